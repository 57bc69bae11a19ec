"""`l2s-dub voice`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from l2s_dub.cli.exit_codes import exit_on_user_error
from l2s_dub.cli.progress_display import display_stage_progress
from l2s_dub.cli.terminal import print_success
from l2s_dub.cli.typer_apps import create_single_command_app
from l2s_dub.constants import SAMPLE_RATE


def run_voice_command(
    reference_path: Annotated[
        Path, Argument(metavar="REF", help="An audio or video file of the person speaking.", readable=False)
    ],
    output_path: Annotated[
        Path, Option("-o", "--output", metavar="FILE.flac", help="The voice file, which is also playable audio.")
    ],
    face_id: Annotated[
        int | None, Option("--face", metavar="N", min=1, help="Use only the audio during which this face speaks.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing file.")] = False,
) -> None:
    """Save a voice for later use with --voice."""
    from l2s_dub.pipeline.voice_export import save_voice

    with exit_on_user_error():
        with display_stage_progress(reference_path) as on_progress:
            voice = save_voice(reference_path, output_path, face_id, overwrite, on_progress)
        duration_s = len(voice.waveform) / SAMPLE_RATE
        print_success(f"{output_path}: {duration_s:.1f} s of speech. Use it with --voice")


app = create_single_command_app(run_voice_command)
