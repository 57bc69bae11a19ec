"""Times the sentences that are spoken wholly off screen, where only the duration model and the neighbors apply."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from l2s_dub.alignment.viterbi import AlignedSegment
from l2s_dub.constants import LATENTS_PER_VIDEO_FRAME
from l2s_dub.text.script import ScriptWord
from l2s_dub.utils.signal_processing import find_runs
from l2s_dub.vision.timeline import get_frame_slice

MIN_HIDDEN_FRACTION = 0.85  # of a sentence's frames
EDGE_PAUSE_LATENTS = 7  # left at each end of the available interval
SENTENCE_PAUSE_LATENTS = 15  # between two off-screen sentences, before stretching
MAX_STRETCH_RATIO = 1.7  # a longer cutaway is mostly without speech


def split_into_sentences(
    segments: Sequence[AlignedSegment], script: Sequence[ScriptWord]
) -> list[list[AlignedSegment]]:
    """Group the word `segments` by the sentences of `script`."""
    sentences: list[list[AlignedSegment]] = [[]]
    for segment in segments:
        sentences[-1].append(segment)
        if segment.arc and script[segment.arc.source].is_sentence_end:
            sentences.append([])
    return [sentence for sentence in sentences if sentence]


def stretch_sentences(sentences: Sequence[list[AlignedSegment]], start: int, end: int) -> list[AlignedSegment] | None:
    """Stretch `sentences` evenly from latent frame `start` to `end`, or return None if the ratio is implausible."""
    packed_segments = []
    offset = 0
    for sentence in sentences:
        for segment in sentence:
            packed_segments.append(segment.shift_frames(offset - segment.start))
            offset += segment.latent_count
        offset += SENTENCE_PAUSE_LATENTS
    ratio = (end - start) / packed_segments[-1].end
    if not 1 <= ratio <= MAX_STRETCH_RATIO:
        return None
    return [
        replace(segment, boundaries=tuple(start + int(ratio * boundary) for boundary in segment.boundaries))
        for segment in packed_segments
    ]


def spread_off_screen_sentences(
    segments: Sequence[AlignedSegment], script: Sequence[ScriptWord], is_hidden: NDArray[np.bool_]
) -> list[AlignedSegment]:
    """Return `segments` with each run of hidden sentences of `script` spread over the time between its neighbors.

    The search gives such sentences the average speaking rate and an arbitrary position. Speech usually continues
    throughout a cutaway of about its own length, so filling the `is_hidden` video frames is the better estimate.
    """
    cutaways = np.array(find_runs(is_hidden), int).reshape(-1, 2) * LATENTS_PER_VIDEO_FRAME

    def find_cutaway_index(sentence: list[AlignedSegment]) -> int | None:
        start = sentence[0].start
        end = sentence[-1].end
        if is_hidden[get_frame_slice(start, end)].mean() < MIN_HIDDEN_FRACTION:
            return None
        return int(cutaways[:, 1].searchsorted((start + end) // 2).clip(max=len(cutaways) - 1))

    results: list[AlignedSegment] = []
    for cutaway_index, group in groupby(split_into_sentences(segments, script), find_cutaway_index):
        sentences = list(group)
        sentence_segments = [segment for sentence in sentences for segment in sentence]
        if cutaway_index is not None:
            start, end = cutaways[cutaway_index].tolist()
            next_index = len(results) + len(sentence_segments)
            if results:
                start = max(start, results[-1].end)
            if next_index < len(segments):
                end = min(end, segments[next_index].start)
            stretched = stretch_sentences(sentences, start + EDGE_PAUSE_LATENTS, end - EDGE_PAUSE_LATENTS)
            sentence_segments = stretched or sentence_segments
        results += sentence_segments
    return results
