"""Lines with their frame-level phones, and the grouping of aligned words into such lines."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

from l2s_dub.alignment.viterbi import AlignedSegment, expand_to_frame_tokens
from l2s_dub.constants import LATENT_FRAME_RATE, LATENTS_PER_VIDEO_FRAME, VIDEO_FRAME_RATE
from l2s_dub.phones import BOUNDARY_TONE_LATENTS, BoundaryTone, PhoneSequence
from l2s_dub.results import Line
from l2s_dub.utils.signal_processing import find_runs

LINE_BREAK_PAUSE_LATENTS = 15  # a pause this long ends a line
MAX_LINE_LATENTS = 1500
LIP_PADDING_LATENTS = 10  # the lips move this long before and after a line's audio
CONTEXT_LATENTS = 30  # the silence that the generator receives on each side of a line


class UnvoicedCause(Enum):
    """The causes of an unvoiced line on which later stages act."""

    UNREADABLE = auto()
    DAMAGED_VIDEO = auto()


@dataclass(frozen=True)
class SpeechSpec:
    """What the generator needs to synthesize one line, apart from the voice and the seed."""

    start_index: int  # the latent frame at which `phones` begins; negative near the start of the video
    phones: PhoneSequence
    audible_range: tuple[int, int] | None = None  # latent frames of `phones`; the rest is only context
    lip_start_index: int | None = None  # the latent frame from which lip features are read, if they are used


@dataclass(frozen=True)
class AlignedLine:
    """A line of the plan. `speech` is set if the line is voiced; a line file may set `voice_name` and `seed`."""

    line: Line
    speech: SpeechSpec | None = None
    unvoiced_cause: UnvoicedCause | None = None
    voice_name: str | None = None
    seed: int | None = None


def group_segments(
    segments: Iterable[AlignedSegment], is_line_break: Callable[[AlignedSegment, AlignedSegment], bool]
) -> Iterator[list[AlignedSegment]]:
    """Split `segments` into lines: at long pauses, at MAX_LINE_LATENTS, and where `is_line_break(previous, next)`."""
    line_segments: list[AlignedSegment] = []
    for segment in segments:
        if line_segments and (
            segment.start - line_segments[-1].end >= LINE_BREAK_PAUSE_LATENTS
            or segment.end - line_segments[0].start > MAX_LINE_LATENTS
            or is_line_break(line_segments[-1], segment)
        ):
            yield line_segments
            line_segments = []
        line_segments.append(segment)
    if line_segments:
        yield line_segments


def get_interval_s(segments: Sequence[AlignedSegment]) -> tuple[float, float]:
    """Return the start of the first of `segments` and the end of the last, in seconds."""
    return segments[0].start / LATENT_FRAME_RATE, segments[-1].end / LATENT_FRAME_RATE


def pad_latent_range(start_index: int, end_index: int, padding: int = LIP_PADDING_LATENTS) -> tuple[int, int]:
    """Extend a range of latent frames by `padding` on each side, and then to whole video frames."""
    padded_start = start_index - padding - start_index % LATENTS_PER_VIDEO_FRAME
    padded_end = end_index + padding + -end_index % LATENTS_PER_VIDEO_FRAME
    return padded_start, padded_end


def get_padded_frame_slice(start_index: int, end_index: int) -> slice:
    """Return the video frames in which the lips move for speech from latent frame `start_index` to `end_index`."""
    padded_start, padded_end = pad_latent_range(start_index, end_index)
    return slice(max(0, padded_start // LATENTS_PER_VIDEO_FRAME), padded_end // LATENTS_PER_VIDEO_FRAME)


def create_speech_spec(segments: Sequence[AlignedSegment], boundary_tones: Sequence[BoundaryTone] = ()) -> SpeechSpec:
    """Expand `segments` to one token for each latent frame, with silence as context.

    `boundary_tones` has one entry for each segment, or is empty if the punctuation is unknown.
    """
    start_index, end_index = pad_latent_range(segments[0].start, segments[-1].end, CONTEXT_LATENTS)
    frame_tones = np.full(end_index - start_index, BoundaryTone.NONE)
    for segment, tone in zip(segments, boundary_tones, strict=False):
        if tone != BoundaryTone.NONE:
            tone_start = max(segments[0].start, segment.end - BOUNDARY_TONE_LATENTS)
            frame_tones[tone_start - start_index : segment.end - start_index] = tone
    tokens = expand_to_frame_tokens(segments, start_index, end_index)
    return SpeechSpec(start_index, PhoneSequence(tokens, frame_tones))


def create_unvoiced_lines(
    is_speaking: NDArray[np.bool_], min_duration_s: float, face_id: int, reason: str
) -> Iterator[Line]:
    """Yield a line with `reason` for each run of `is_speaking` video frames that holds `min_duration_s` of them."""
    max_gap = LINE_BREAK_PAUSE_LATENTS // LATENTS_PER_VIDEO_FRAME
    for start_frame, end_frame in find_runs(is_speaking, max_gap=max_gap):
        if is_speaking[start_frame:end_frame].sum() >= min_duration_s * VIDEO_FRAME_RATE:
            yield Line(start_frame / VIDEO_FRAME_RATE, end_frame / VIDEO_FRAME_RATE, face_id, "none", reason=reason)
