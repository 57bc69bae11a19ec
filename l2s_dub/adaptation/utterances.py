"""Segmentation of a video into utterances: lines that are present in the audio and spoken by the target face."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from l2s_dub.adaptation.transcription import (
    SILENCE_POSTERIOR_THRESHOLD,
)
from l2s_dub.alignment.phone_posteriors import AcousticFeatures
from l2s_dub.alignment.viterbi import AlignedSegment, expand_to_frame_tokens
from l2s_dub.array_types import Waveform
from l2s_dub.audio.features import split_into_latent_frames
from l2s_dub.constants import LATENT_FRAME_RATE, LATENTS_PER_VIDEO_FRAME
from l2s_dub.phones import SILENCE
from l2s_dub.text.script import ScriptWord, normalize_text
from l2s_dub.training.data.corpus import LABEL_DTYPE, ClipMetadata
from l2s_dub.training.data.phone_labels import trim_phrase_onsets
from l2s_dub.utils.signal_processing import find_runs
from l2s_dub.vision.timeline import FaceTimeline

# In video frames.
MIN_LINE_FRAME_COUNT = 15
MAX_CONTEXT_FRAME_COUNT = 20  # of silence on each side of a line
BOUNDARY_TOLERANCE_FRAME_COUNT = 2  # speech this close to a line is attributed to it


@dataclass(frozen=True, eq=False)
class Utterance:
    """One line with its surrounding silence. It implements the `Clip` protocol of the training tasks."""

    metadata: ClipMetadata
    mouth_frames: NDArray[np.void]  # per video frame
    waveform: Waveform
    labels: NDArray[np.void]  # LABEL_DTYPE per latent frame
    script_words: tuple[ScriptWord, ...]
    word_starts: tuple[int, ...]  # the first latent frame of each of `script_words`

    @property
    def words(self) -> list[str]:
        """The normalized words of the line."""
        return (self.metadata.text or "").split()

    def load_waveform(self) -> Waveform:
        """Return `waveform`."""
        return self.waveform

    def load_labels(self) -> NDArray[Any]:
        """Return `labels`."""
        return self.labels

    def load_mouth_crops(self, frame_indices: Sequence[int]) -> NDArray[np.uint8]:
        """Return the mouth crops at `frame_indices`."""
        return self.mouth_frames["crop"][np.asarray(frame_indices)]


def get_total_duration_s(utterances: Sequence[Utterance]) -> float:
    """Return the sum of the durations of `utterances`."""
    return sum(utterance.metadata.latent_count for utterance in utterances) / LATENT_FRAME_RATE


def find_utterance_frames(
    segments: Sequence[AlignedSegment], phone_posteriors: NDArray[np.floating], timeline: FaceTimeline
) -> range | None:
    """Return the video frames of the line `segments`, extended over adjacent silence that has mouth crops.

    Silence is detected in `phone_posteriors`. The result is None if the line is too short, or if `timeline` lacks a
    mouth crop within it.
    """
    line_start = segments[0].start // LATENTS_PER_VIDEO_FRAME
    line_end = math.ceil(segments[-1].end / LATENTS_PER_VIDEO_FRAME)
    if line_end - line_start < MIN_LINE_FRAME_COUNT:
        return None
    context_start = max(0, line_start - MAX_CONTEXT_FRAME_COUNT)
    context_end = min(len(timeline.lip_activity), line_end + MAX_CONTEXT_FRAME_COUNT)
    frame_indices = np.arange(context_start, context_end)

    latent_slice = slice(context_start * LATENTS_PER_VIDEO_FRAME, context_end * LATENTS_PER_VIDEO_FRAME)
    is_silent_latent = phone_posteriors[latent_slice, SILENCE] > SILENCE_POSTERIOR_THRESHOLD
    is_silent_frame = is_silent_latent.reshape(-1, LATENTS_PER_VIDEO_FRAME).any(axis=1)
    is_in_line = (frame_indices >= line_start - BOUNDARY_TOLERANCE_FRAME_COUNT) & (
        frame_indices < line_end + BOUNDARY_TOLERANCE_FRAME_COUNT
    )
    has_crop = timeline.read_mouth_frames(range(context_start, context_end))["crop"].any(axis=(1, 2))
    for start_offset, end_offset in find_runs((is_in_line | is_silent_frame) & has_crop):
        frame_range = range(context_start + start_offset, context_start + end_offset)
        if frame_range.start <= line_start and line_end <= frame_range.stop:
            return frame_range
    return None


def create_utterance(
    segments: Sequence[AlignedSegment],
    script: Sequence[ScriptWord],
    recording: Waveform,
    features: AcousticFeatures,
    timeline: FaceTimeline,
    source_name: str,
) -> Utterance | None:
    """Cut the line `segments` of `script` out of the `recording`, `features` and `timeline` of the file `source_name`.

    The result is None if the line has no usable frame range or no voiced frame.
    """
    frame_range = find_utterance_frames(segments, features.phone_posteriors, timeline)
    if frame_range is None:
        return None
    latent_start = frame_range.start * LATENTS_PER_VIDEO_FRAME
    latent_end = frame_range.stop * LATENTS_PER_VIDEO_FRAME
    waveform = split_into_latent_frames(recording)[latent_start:latent_end].ravel()
    tokens = expand_to_frame_tokens(segments, latent_start, latent_end).astype(np.uint8)
    labels = np.zeros(latent_end - latent_start, LABEL_DTYPE)
    labels["token"] = trim_phrase_onsets(tokens, waveform)
    labels["log_hz"] = features.log_hz[latent_start:latent_end]
    labels["voiced"] = features.is_voiced[latent_start:latent_end]
    if not labels["voiced"].any():
        return None
    script_text = " ".join(segment.arc.text for segment in segments if segment.arc)
    metadata = ClipMetadata(
        source=source_name,
        speaker="the person",
        text=" ".join(normalize_text(script_text, source_name)),
        latent_count=len(labels),
        has_video=True,
    )
    script_words = tuple(script[segment.arc.source] for segment in segments if segment.arc)
    aligned_starts = [segment.start - latent_start for segment in segments if segment.arc]
    word_starts = tuple(start + int((labels["token"][start:] != SILENCE).argmax()) for start in aligned_starts)
    return Utterance(metadata, timeline.read_mouth_frames(frame_range), waveform, labels, script_words, word_starts)
