"""`l2s-dub evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from l2s_dub.cli.exit_codes import exit_on_user_error
from l2s_dub.cli.progress_display import display_progress
from l2s_dub.cli.shared_options import DeviceOption, GuessOption, StepsOption
from l2s_dub.cli.terminal import print_success, print_warning
from l2s_dub.cli.typer_apps import create_single_command_app
from l2s_dub.options import Options, ReaderName, TrackerName

if TYPE_CHECKING:
    from l2s_dub.evaluation.results import ClipResult


def select_metrics(argument: str | None) -> tuple[str, ...]:
    """Return the metrics in the `argument` of `--metrics`. For None, return those that are installed."""
    from l2s_dub.evaluation.learned_metrics import INSTALL_COMMAND, list_unavailable_metrics
    from l2s_dub.evaluation.results import METRICS

    if argument is not None:
        return tuple(argument.lower().replace(",", " ").split())
    unavailable_metrics = list_unavailable_metrics()
    if unavailable_metrics:
        print_warning(f"note: {' and '.join(unavailable_metrics)} will be omitted until you run: {INSTALL_COMMAND}")
    return tuple(metric for metric in METRICS if metric not in unavailable_metrics)


def run_evaluate_command(
    input_paths: Annotated[
        list[Path], Argument(metavar="INPUT...", help="Directories of clips, or .tsv lists of clips.")
    ],
    output_directory: Annotated[
        Path, Option("-o", "--output", metavar="DIRECTORY", help="The directory for the scores, the page and the dubs.")
    ],
    model: Annotated[str, Option("--model", metavar="NAME|PATH", help="The model bundle.")] = "builtin",
    word_source: Annotated[
        Literal["lips", "script"],
        Option("--words", help="lips: read the words from the lips. script: use each clip's transcript."),
    ] = "lips",
    lip_reader: Annotated[
        ReaderName, Option("--reader", help="The lip reader. none: generate audio from the lips, without words.")
    ] = "builtin",
    tracker: Annotated[TrackerName, Option("--tracker", help="The facial landmark tracker.")] = "mesh",
    guess: GuessOption = False,
    voice: Annotated[
        str | None,
        Option("--voice", metavar="REF", help="One voice for all clips. Default: another clip of the same speaker."),
    ] = None,
    step_count: StepsOption = None,
    seed: Annotated[int, Option("--seed", metavar="N", help="The random seed. Each gives a different take.")] = 0,
    device: DeviceOption = "auto",
    max_clip_count: Annotated[
        int | None, Option("--limit", metavar="N", min=1, help="Score only N evenly spaced clips.")
    ] = None,
    recognizer_name: Annotated[
        str,
        Option(
            "--recogniser",
            metavar="ID|grammar",
            help="A Whisper model, or grammar for PocketSphinx restricted to the model's grammar.",
        ),
    ] = "openai/whisper-small",
    metrics_argument: Annotated[
        str | None,
        Option(
            "--metrics",
            metavar="A,B",
            help="Any of wer, mos, similarity, estoi, pitch, timing. Default: all that are installed.",
        ),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier evaluation in the directory.")] = False,
) -> None:
    """Dub clips that have their original audio, and score the dubs against it."""
    from l2s_dub.evaluation.evaluator import EvaluationRequest, evaluate_clips
    from l2s_dub.evaluation.output_directory import PAGE_FILE_NAME, SCORES_FILE_NAME
    from l2s_dub.evaluation.results import SkippedClip
    from l2s_dub.evaluation.summary_table import format_summary_table

    with exit_on_user_error():
        options = Options(
            voice=voice,
            model=model,
            reader=lip_reader,
            tracker=tracker,
            steps=step_count,
            seed=seed,
            device=device,
            guess=guess,
            overwrite=overwrite,
        )
        request = EvaluationRequest(
            options=options,
            word_source=word_source,
            metrics=select_metrics(metrics_argument),
            recognizer_name=recognizer_name,
            max_clip_count=max_clip_count,
        )
        with display_progress() as on_fraction:

            def report_clip(clip: ClipResult | SkippedClip, finished_count: int, clip_count: int) -> None:
                if clip.reason:
                    status = "skipped" if isinstance(clip, SkippedClip) else clip.status
                    print_warning(f"{clip.input}: {status}, since {clip.reason}")
                on_fraction(f"clip {finished_count} of {clip_count}", finished_count / clip_count)

            evaluation = evaluate_clips(input_paths, output_directory, request, report_clip)

    typer.echo(format_summary_table(evaluation))
    for note in evaluation.notes:
        print_warning(f"note: {note}")
    counts = f"{len(evaluation.clips)} scored, {len(evaluation.skipped)} skipped"
    print_success(f"{counts}: {output_directory / SCORES_FILE_NAME}, {output_directory / PAGE_FILE_NAME}")


app = create_single_command_app(run_evaluate_command)
