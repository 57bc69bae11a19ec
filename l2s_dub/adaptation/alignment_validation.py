"""Measures a phone classifier as a dub uses it: on edited video, through the pipeline's own script selection."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from l2s_dub.adaptation.results import MAX_ONSET_ERROR_MS, AlignmentErrors
from l2s_dub.constants import LATENT_FRAME_RATE
from l2s_dub.pipeline.model_cache import ModelCache
from l2s_dub.pipeline.script_selection import AlignedScript, select_script
from l2s_dub.pipeline.source import SourceVideo
from l2s_dub.pipeline.visual_inference import VisualInference
from l2s_dub.vision.active_speaker import ActiveSpeakerTrack
from l2s_dub.vision.extraction import FaceTracks


@dataclass(frozen=True)
class ValidationVideo:
    """A tracked video whose word onsets are known from its audio. Close it to delete its mouth crops."""

    source: SourceVideo  # has exactly one script
    face_tracks: FaceTracks
    expected_starts: Mapping[int, int]  # from a word's index in the script to its first latent frame

    def close(self) -> None:
        """Delete the mouth crops."""
        self.face_tracks.close()


def align_video(video: ValidationVideo, model_cache: ModelCache) -> AlignedScript:
    """Return the script of `video` as a dub with `model_cache` aligns it when the script is explicit."""
    classifier_config = model_cache.config.phone_classifier
    assert classifier_config, "a bundle without a phone classifier is rejected earlier"
    source = replace(video.source, scripts=[replace(video.source.scripts[0], is_explicit=True)])
    speakers = ActiveSpeakerTrack(video.face_tracks.timelines)
    with closing(VisualInference(model_cache)) as inference:
        emission_source = inference.create_emission_source(speakers)
        selected, _ = select_script(source, speakers, emission_source, None, classifier_config.min_alignment_score)
    assert selected, "an explicit script is always selected"
    return selected


def compute_onset_errors_ms(starts: Mapping[int, int], expected_starts: Mapping[int, int]) -> Iterator[float | None]:
    """Yield the absolute error in `starts` of each word of `expected_starts`, or None if `starts` lacks the word."""
    for word_index, expected_start in expected_starts.items():
        start = starts.get(word_index)
        yield None if start is None else 1000 * abs(start - expected_start) / LATENT_FRAME_RATE


def summarize_onset_errors(errors_ms: Sequence[float | None]) -> AlignmentErrors:
    """Return the counts and the mean of `errors_ms`, in which None is a dropped word."""
    aligned_errors_ms = [error_ms for error_ms in errors_ms if error_ms is not None]
    placed_errors_ms = [error_ms for error_ms in aligned_errors_ms if error_ms <= MAX_ONSET_ERROR_MS]
    return AlignmentErrors(
        word_count=len(errors_ms),
        dropped_word_count=len(errors_ms) - len(aligned_errors_ms),
        misplaced_word_count=len(aligned_errors_ms) - len(placed_errors_ms),
        mean_error_ms=float(np.mean(placed_errors_ms)) if placed_errors_ms else None,
    )


def measure_alignment_errors(videos: Sequence[ValidationVideo], model_cache: ModelCache) -> AlignmentErrors:
    """Return the errors of the bundle in `model_cache` over all words of `videos`."""
    errors_ms: list[float | None] = []
    mismatched_script_count = 0
    for video in videos:
        aligned_script = align_video(video, model_cache)
        starts = {segment.arc.source: segment.start for segment in aligned_script.alignment.segments if segment.arc}
        errors_ms += compute_onset_errors_ms(starts, video.expected_starts)
        mismatched_script_count += not aligned_script.matches_lips
    return replace(summarize_onset_errors(errors_ms), mismatched_script_count=mismatched_script_count)
