"""Aggregation of the clip results into an Evaluation."""

from collections.abc import Sequence
from typing import get_args

from l2s_dub.audio.voice import DEFAULT_STOCK_VOICE
from l2s_dub.evaluation.results import (
    ClipResult,
    ClipStatus,
    Evaluation,
    EvaluationSettings,
    SkippedClip,
    Summary,
    aggregate_scores,
)


def count_clips(clips: Sequence[ClipResult], skipped_count: int) -> dict[str, int]:
    """Return the `counts` object of evaluation.json for the scored `clips` and `skipped_count` other clips."""
    status_counts = {status: sum(clip.status == status for clip in clips) for status in get_args(ClipStatus)}
    return status_counts | {
        "skipped": skipped_count,
        "stock_voice": sum(clip.voice_origin == "stock" for clip in clips),
        "no_transcript": sum(not clip.transcript for clip in clips),
    }


def create_notes(clips: Sequence[ClipResult], counts: dict[str, int], has_requested_voice: bool) -> list[str]:
    """Return the caveats on the scores of `clips`, from their `counts`. `has_requested_voice` is true with --voice."""
    substituted_voice_count = sum(clip.voice_origin != "given" for clip in clips) if has_requested_voice else 0
    caveats = [
        (
            counts["refused"] + counts["failed"],
            "were refused or failed: all their words count as errors, and the dub's other scores exclude them",
        ),
        (
            counts["stock_voice"],
            f"had no other clip of their speaker as a reference, and use the stock voice '{DEFAULT_STOCK_VOICE}'",
        ),
        (substituted_voice_count, "use another voice, because --voice is their own audio"),
        (counts["no_transcript"], "have no transcript, and therefore no WER or word timing error"),
    ]
    return [f"{clip_count} of {len(clips)} clips {caveat}" for clip_count, caveat in caveats if clip_count]


def create_evaluation(
    settings: EvaluationSettings, clips: list[ClipResult], skipped_clips: list[SkippedClip], has_requested_voice: bool
) -> Evaluation:
    """Aggregate the `clips` and `skipped_clips` of a run with `settings`. `has_requested_voice` means --voice."""
    counts = count_clips(clips, len(skipped_clips))
    return Evaluation(
        settings=settings,
        summary=Summary(
            ground_truth=aggregate_scores([clip.ground_truth for clip in clips]),
            dub=aggregate_scores([clip.dub for clip in clips]),
        ),
        counts=counts,
        notes=create_notes(clips, counts, has_requested_voice),
        clips=clips,
        skipped=skipped_clips,
    )
