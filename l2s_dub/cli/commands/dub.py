"""The default command, `l2s-dub INPUT... -o OUT`."""

import glob
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from l2s_dub.cli import shared_options
from l2s_dub.cli.exit_codes import exit_on_user_error
from l2s_dub.cli.typer_apps import create_single_command_app
from l2s_dub.errors import UsageError
from l2s_dub.options import Options

FACE_ID_PATTERN = re.compile(r"[0-9]{1,9}")


def print_version(is_requested: bool) -> None:
    """Print the installed version and exit, if `is_requested`."""
    if is_requested:
        from importlib.metadata import version

        typer.echo(f"l2s-dub {version('l2s-dub')}")
        raise typer.Exit


def parse_voice_argument(argument: str) -> tuple[int | str | None, str]:
    """Split `argument`, of the form `[N=|NAME=]REF`, into the face id or speaker's name and the voice.

    An existing path is never split, nor is a path within an existing directory.
    """
    key, separator, voice = argument.partition("=")
    if not separator or os.path.lexists(argument) or os.path.isdir(os.path.dirname(key)):
        return None, argument
    key = key.strip()
    target = int(key) if FACE_ID_PATTERN.fullmatch(key) else key
    if not target or not voice:
        cause = "expected a face number from 1 or a speaker's name, followed by = and a voice"
        raise UsageError(f"--voice {argument}", cause, "Write it as 2=ben.flac or ANN=ann.flac")
    return target, voice


def parse_voices(arguments: Sequence[str]) -> tuple[str | None, dict[int | str, str]]:
    """Return the voice for all faces, and the voices by face id or speaker name, from the `arguments` of `--voice`."""
    voices: dict[int | str | None, str] = {}
    for argument in arguments:
        target, voice = parse_voice_argument(argument)
        if target in voices:
            description = f"face {target}" if isinstance(target, int) else target or "all faces"
            cause = f"a voice is already set for {description}"
            raise UsageError(f"--voice {argument}", cause, "Pass one voice per face or speaker, as in 2=ann.flac")
        voices[target] = voice
    return voices.get(None), {target: voice for target, voice in voices.items() if target is not None}


def parse_loudness(argument: str | None) -> float | Literal["auto"] | None:
    """Return the value of `Options.loudness` for the `argument` of `--loudness`, which is None if it is absent."""
    if argument is None:
        return "auto"
    if argument.lower() == "off":
        return None
    try:
        return float(argument)
    except ValueError:
        raise UsageError(f"--loudness {argument}", "not a number", "Pass LUFS, such as -16, or off") from None


def expand_input_patterns(input_paths: list[Path]) -> list[Path]:
    """On Windows, whose shells do not, expand `*` and `?` in `input_paths`. A pattern without a match is kept."""
    if sys.platform != "win32":
        return input_paths
    expanded_paths: list[Path] = []
    for path in input_paths:
        matches = sorted(glob.glob(str(path).replace("[", "[[]")))  # brackets are legal in Windows file names
        expanded_paths += [Path(match) for match in matches] or [path]
    return expanded_paths


def run_dub_command(
    input_paths: Annotated[
        list[Path], Argument(metavar="INPUT...", help="Videos, or directories of videos.", readable=False)
    ],
    output: Annotated[
        str,
        Option("-o", "--output", metavar="OUT", help="The output file or directory. A .wav file gets only the speech."),
    ],
    text: shared_options.TextOption = None,
    script: shared_options.ScriptOption = None,
    find_script: shared_options.FindScriptOption = True,
    retake: shared_options.RetakeOption = None,
    guess: shared_options.GuessOption = False,
    face_id: shared_options.FaceOption = None,
    start: shared_options.StartOption = None,
    end: shared_options.EndOption = None,
    voice_arguments: Annotated[
        list[str] | None,
        Option(
            "--voice",
            metavar="[N=|NAME=]REF",
            help="The voice: an audio file, a video or a stock voice. With N= or NAME=, only for that face or "
            "that speaker of the script. Repeatable. Default: the speech in the input.",
        ),
    ] = None,
    audio_mode: shared_options.AudioOption = None,
    loudness_argument: Annotated[
        str | None, Option("--loudness", metavar="LUFS|off", help="The loudness of the new speech. Default: -23.")
    ] = None,
    seed: Annotated[
        int | None, Option("--seed", metavar="N", help="The random seed. Each gives a different take. Default: 0.")
    ] = None,
    stem_pattern: Annotated[
        str | None, Option("--stem", metavar="FILE.wav", help="Also write the new speech as a dry stem.")
    ] = None,
    subtitle_pattern: Annotated[
        str | None, Option("--subtitles", metavar="FILE", help="Write the lines as subtitles.")
    ] = None,
    marker_pattern: Annotated[
        str | None, Option("--markers", metavar="FILE", help="Write the lines as timeline markers for a video editor.")
    ] = None,
    line_file_pattern: shared_options.LinesOption = None,
    report_destination: shared_options.ReportOption = None,
    overwrite: shared_options.OverwriteOption = False,
    model: shared_options.ModelOption = None,
    lip_reader: shared_options.ReaderOption = "auto",
    tracker: shared_options.TrackerOption = "mesh",
    step_count: shared_options.StepsOption = None,
    device: shared_options.DeviceOption = "auto",
    cluster_address: Annotated[
        str | None, Option("--cluster", metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
    ] = None,
    is_version_requested: Annotated[
        bool, Option("--version", callback=print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Generate speech for muted footage, synchronized to the lips.

    With several inputs, put {name} in the names of the stem, subtitles, markers and lines: --subtitles out/{name}.srt

    Other commands: l2s-dub inspect, adapt, voice, models, prepare, train and evaluate.

    Exit codes: 0 written; 1 an input failed; 2 usage error; 3 written, and something needs review.
    """
    with exit_on_user_error():
        voice, voices = parse_voices(voice_arguments or ())
        options = Options(
            voice=voice,
            voices=voices,
            text=text,
            script=script,
            find_script=find_script,
            face=face_id,
            start=start,
            end=end,
            retake=retake,
            audio=audio_mode,
            loudness=parse_loudness(loudness_argument),
            model=model,
            reader=lip_reader,
            tracker=tracker,
            steps=step_count,
            seed=seed,
            device=device,
            guess=guess,
            overwrite=overwrite,
        )
        sidecar_arguments = {
            "stem": stem_pattern,
            "subtitles": subtitle_pattern,
            "markers": marker_pattern,
            "lines": line_file_pattern,
        }
        sidecar_patterns = {kind: pattern for kind, pattern in sidecar_arguments.items() if pattern is not None}

        from l2s_dub.cli.batch_run import run_batch
        from l2s_dub.pipeline.speaker_names import check_sidecar_speaker_names

        input_paths = expand_input_patterns(input_paths)
        if len(input_paths) == 1:
            check_sidecar_speaker_names(options, input_paths[0])
        exit_code = run_batch(input_paths, output, sidecar_patterns, options, report_destination, cluster_address)
    raise typer.Exit(exit_code.value)


app = create_single_command_app(run_dub_command)
