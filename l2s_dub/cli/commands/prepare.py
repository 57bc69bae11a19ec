"""`l2s-dub prepare`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from l2s_dub.cli.exit_codes import exit_on_user_error
from l2s_dub.cli.progress_display import display_progress
from l2s_dub.cli.terminal import print_message, print_warning
from l2s_dub.cli.typer_apps import create_single_command_app
from l2s_dub.constants import LATENT_FRAME_RATE
from l2s_dub.errors import DubError
from l2s_dub.options import TrackerName

if TYPE_CHECKING:
    from l2s_dub.training.data.corpus import ClipMetadata


def format_corpus_summary(clips: Sequence[ClipMetadata]) -> str:
    """Return the counts and the duration of the usable `clips`, and the number that were skipped."""
    usable_clips = [clip for clip in clips if not clip.skip_reason]
    duration_minutes = sum(clip.latent_count for clip in usable_clips) / LATENT_FRAME_RATE / 60
    speaker_count = len({clip.speaker for clip in usable_clips})
    video_count = sum(clip.has_video for clip in usable_clips)
    transcript_count = sum(bool(clip.text) for clip in usable_clips)
    return (
        f"{len(usable_clips)} clips ({duration_minutes:.1f} minutes) of {speaker_count} speakers; "
        f"{video_count} with video, {transcript_count} with transcripts, {len(clips) - len(usable_clips)} skipped"
    )


def run_prepare_command(
    input_paths: Annotated[
        list[Path], Argument(metavar="INPUT...", help="Directories of clips, or .tsv lists of clips.")
    ],
    corpus_directory: Annotated[
        Path, Option("-o", "--output", metavar="CORPUS", help="A new directory, or an existing corpus to extend.")
    ],
    crop_name: Annotated[
        Literal["builtin", "av-hubert"], Option("--crop", help="The mouth crop that the visual front end expects.")
    ] = "builtin",
    tracker: Annotated[TrackerName, Option("--tracker", help="The facial landmark tracker.")] = "mesh",
    process_count: Annotated[
        int | None, Option("--jobs", metavar="N", min=1, help="The number of processes. Default: one per core.")
    ] = None,
) -> None:
    """Convert video or audio clips, with or without transcripts, into a training corpus."""
    from l2s_dub.training.data.prepare import prepare_corpus
    from l2s_dub.utils.concurrency import count_cores

    with exit_on_user_error():
        with display_progress() as on_fraction:

            def report_clip(clip: ClipMetadata, finished_count: int, clip_count: int) -> None:
                if clip.skip_reason:
                    print_warning(f"{clip.source}: skipped, since {clip.skip_reason}")
                on_fraction(f"clip {finished_count} of {clip_count}", finished_count / clip_count)

            process_count = process_count or count_cores()
            clips = prepare_corpus(input_paths, corpus_directory, crop_name, tracker, process_count, report_clip)
        if all(clip.skip_reason for clip in clips):
            raise DubError(corpus_directory, "every clip was skipped", "See the reasons above")
        print_message(f"{corpus_directory}: {format_corpus_summary(clips)}")


app = create_single_command_app(run_prepare_command)
