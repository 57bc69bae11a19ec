"""A second pass that re-estimates the phone boundaries of an accepted alignment.

The first pass decides which words are spoken and approximately where. It needs absolute scores for that, which include
a slowly varying bias from the face, the head pose and the lighting. Once the words are fixed, only the changes of the
scores locate a boundary. This pass therefore normalizes the scores by their local mean and standard deviation, and runs
`refine_boundaries` on each line, with a prior around the first pass's word starts.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from l2s_dub.alignment.aligned_lines import group_segments
from l2s_dub.alignment.boundary_refinement import PAUSE_SHIFT_RADIUS_LATENTS, refine_boundaries
from l2s_dub.alignment.cue_constraints import WORD_HINT_STD_LATENTS
from l2s_dub.alignment.forced_alignment import Alignment
from l2s_dub.alignment.script_search import EmissionSource
from l2s_dub.alignment.viterbi import AlignedSegment
from l2s_dub.constants import LATENTS_PER_VIDEO_FRAME
from l2s_dub.phones import SILENCE
from l2s_dub.text.script import ScriptWord
from l2s_dub.utils.signal_processing import smooth_gaussian

# In latent frames.
BIAS_SIGMA_LATENTS = 15
SCALE_SIGMA_LATENTS = 25
CONTEXT_LATENTS = 50  # read on each side of a line, for the local statistics
VISIBLE_START_STD_LATENTS = 50  # of a word's start around that of the first pass
HIDDEN_START_STD_LATENTS = 1  # the lips add nothing to the cuts and cue times that the first pass used

BIAS_WEIGHT = 0.8  # the fraction of the local mean that is subtracted
SCALE_EXPONENT = 0.7  # 1 would equalize the local standard deviation, and 0 would leave it unchanged
REFERENCE_STD = 0.45  # the typical standard deviation of a frame's scores across the speech phones
MIN_STD = 0.2  # limits the amplification of a nearly still mouth
EMISSION_SCALE = 0.8
MIN_WEIGHT_SUM = 0.05  # shrinks a local statistic to 0 where few frames contribute to it

# In nats.
MID_PHRASE_PAUSE_COST = 5.0
PHRASE_BOUNDARY_PAUSE_COST = 2.0


def compute_local_mean(values: NDArray[np.floating], mask: NDArray[np.bool_], sigma: float) -> NDArray[np.floating]:
    """Return the Gaussian-weighted mean of `values` (latent frame, column) over the frames in `mask`."""
    weights = mask[:, None].astype(float)
    return smooth_gaussian(values * weights, sigma) / smooth_gaussian(weights, sigma).clip(MIN_WEIGHT_SUM)


def normalize_scores(scores: NDArray[np.floating], is_active: NDArray[np.bool_]) -> NDArray[np.floating]:
    """Return `scores` (latent frame, phone) normalized by local statistics over the frames that `is_active` marks."""
    centered = scores - BIAS_WEIGHT * compute_local_mean(scores, is_active, BIAS_SIGMA_LATENTS)
    variances = np.delete(centered, SILENCE, 1).var(1, keepdims=True)
    local_stds = np.sqrt(compute_local_mean(variances, is_active, SCALE_SIGMA_LATENTS)).clip(MIN_STD)
    return EMISSION_SCALE * centered * (REFERENCE_STD / local_stds) ** SCALE_EXPONENT


def compute_timing_scores(source: EmissionSource, latent_range: range) -> NDArray[np.floating]:
    """Return the normalized scores (latent frame, phone) of `source` in `latent_range`.

    Hidden frames keep their scores, and are excluded from the statistics.
    """
    start = max(0, latent_range.start - CONTEXT_LATENTS)
    end = min(source.latent_count, latent_range.stop + CONTEXT_LATENTS)
    scores, _ = source.get_scores(start, end)
    frame_indices = np.arange(start, end) // LATENTS_PER_VIDEO_FRAME
    is_hidden = np.zeros(end - start, bool) if source.is_hidden is None else source.is_hidden[frame_indices]
    normalized = normalize_scores(scores, source.is_active[frame_indices] & ~is_hidden)
    return np.where(is_hidden[:, None], scores, normalized)[latent_range.start - start : latent_range.stop - start]


def get_start_std(segment: AlignedSegment, word: ScriptWord, source: EmissionSource) -> float:
    """Return the standard deviation, in latent frames, of the start of `word` around that of its `segment`."""
    if source.count_observed_latents(segment.start, segment.start + 1) == 0:
        return HIDDEN_START_STD_LATENTS
    return VISIBLE_START_STD_LATENTS if word.start_hint_s is None else WORD_HINT_STD_LATENTS


def retime_line(
    segments: Sequence[AlignedSegment],
    script: Sequence[ScriptWord],
    source: EmissionSource,
    latent_range: range,
) -> list[AlignedSegment]:
    """Return the `segments` of one line of `script`, with boundaries re-estimated from `source` in `latent_range`."""
    arcs = [segment.arc for segment in segments if segment.arc]
    times = np.arange(latent_range.start, latent_range.stop + 1)
    relative_segments = []
    pause_costs = np.empty(len(segments))
    start_costs = np.empty((len(times), len(segments)))
    for node, (segment, arc) in enumerate(zip(segments, arcs, strict=True)):
        relative_segments.append(segment.shift_nodes(node - arc.source).shift_frames(-latent_range.start))
        previous_word = script[arc.source - 1]
        is_phrase_start = previous_word.is_sentence_end or previous_word.boundary_tone
        pause_costs[node] = PHRASE_BOUNDARY_PAUSE_COST if is_phrase_start else MID_PHRASE_PAUSE_COST
        start_std = get_start_std(segment, script[arc.source], source)
        start_costs[:, node] = 0.5 * np.square((times - segment.start) / start_std)
    scores = compute_timing_scores(source, latent_range)
    refined_segments = refine_boundaries(relative_segments, scores, scores[:, SILENCE], pause_costs, start_costs)
    return [
        replace(segment, boundaries=refined.shift_frames(latent_range.start).boundaries)
        for segment, refined in zip(segments, refined_segments, strict=True)
    ]


def retime_alignment(alignment: Alignment, script: Sequence[ScriptWord], source: EmissionSource) -> Alignment:
    """Return the `alignment` of `script` with its boundaries re-estimated from the visual scores of `source`.

    The words, their pronunciations, their confidences and the alignment's scores are unchanged.
    """
    if not alignment.segments:
        return alignment
    search_range = alignment.latent_range or range(source.latent_count)
    lines = list(group_segments(alignment.segments, lambda *_: False))
    next_starts = [*(line[0].start for line in lines[1:]), search_range.stop]
    segments: list[AlignedSegment] = []
    for line, next_start in zip(lines, next_starts, strict=True):
        previous_end = segments[-1].end if segments else search_range.start
        start = max(previous_end, line[0].start - PAUSE_SHIFT_RADIUS_LATENTS)
        end = min(next_start, line[-1].end + PAUSE_SHIFT_RADIUS_LATENTS)
        segments += retime_line(line, script, source, range(start, end))
    return replace(alignment, segments=segments)
