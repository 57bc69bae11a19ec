"""Dropout detection: finding the intervals in which an audio track has no signal.

A pause contains room tone and a dropout does not, so the detection threshold follows the local room tone level.
Levels are in dBFS, with one value per hop of about 10 ms.
"""

import math
from collections.abc import Iterable
from contextlib import closing

import numpy as np
from numpy.typing import NDArray

from l2s_dub.array_types import FloatArray, Waveform
from l2s_dub.utils.disk_array import DiskArray
from l2s_dub.utils.signal_processing import find_runs, get_sliding_windows

type SampleInterval = tuple[int, int]  # start and end sample indices, at the track's sample rate

DIGITAL_SILENCE_DB = -130.0
# A hop is a dropout if it is below DITHER_DB and MIN_DROP_FROM_PEAK_DB below the track's loudest hop,
DITHER_DB = -90.0
MIN_DROP_FROM_PEAK_DB = 55.0
# or if it is below MAX_DROPOUT_DB and MIN_DROP_FROM_ROOM_TONE_DB below the local room tone.
MAX_DROPOUT_DB = -65.0
MIN_DROP_FROM_ROOM_TONE_DB = 20.0

MIN_SNR_DB = 18.0  # of speech over room tone
MAX_ROOM_TONE_DB = -40.0  # applies where there is no speech to compare with
STATIONARY_RANGE_DB = 6.0
MIN_ROOM_TONE_FRACTION = 0.04  # of the hops that are at least as loud

# In hops.
THRESHOLD_WINDOW_HOPS = 1000
STATIONARY_RADIUS_HOPS = 10
MIN_DROPOUT_HOPS = 4


def get_hop_length(sample_rate: int) -> int:
    """Return the number of samples in a hop at `sample_rate`."""
    return max(2, sample_rate // 100)


def compute_hop_levels(audio: Waveform, hop_length: int) -> FloatArray:
    """Return the loudest channel's levels (hop, 2) for `audio` (sample, channel), in hops of `hop_length` samples.

    Column 0 is the broadband level. Column 1 is the high-pass level (first difference), which excludes rumble.
    """
    padded = np.pad(audio, [(0, -len(audio) % hop_length), (0, 0)], "edge")
    channels = np.ascontiguousarray(padded.T)
    hops = channels.reshape(len(channels), -1, hop_length)
    powers = hops.var(2).max(0)
    highpass_powers = np.diff(hops).var(2).max(0)
    return 10 * np.log10(np.stack([powers, highpass_powers], 1) + np.float32(1e-15))


def compute_stationary_mask(highpass_levels: FloatArray) -> NDArray[np.bool_]:
    """Return for each hop whether `highpass_levels` vary by less than STATIONARY_RANGE_DB around it.

    The broadband level is unsuitable, because rumble makes it fluctuate in a quiet room.
    """
    smoothed_levels = get_sliding_windows(highpass_levels, 1).mean(-1)
    return np.ptp(get_sliding_windows(smoothed_levels, STATIONARY_RADIUS_HOPS), axis=-1) < STATIONARY_RANGE_DB


def estimate_room_tone_level(levels: FloatArray, highpass_levels: FloatArray) -> float | None:
    """Return the room tone level for the hop `levels` and `highpass_levels`, or None if they contain no room tone.

    It is the median of the loudest frequent cluster of quiet stationary levels. A cluster far below that one is the
    residual noise of a dropout.
    """
    loud_level = float(np.percentile(levels, 95))
    is_stationary = compute_stationary_mask(highpass_levels)
    is_quiet = levels < loud_level - MIN_SNR_DB
    has_no_speech = loud_level < MAX_ROOM_TONE_DB and is_stationary[~is_quiet].mean() > 0.5
    mean_levels = get_sliding_windows(levels, STATIONARY_RADIUS_HOPS).mean(-1)
    candidates = np.sort(mean_levels[is_stationary & (is_quiet | has_no_speech)])

    # The cluster of a candidate consists of the candidates up to STATIONARY_RANGE_DB below it.
    cluster_starts = np.searchsorted(candidates, candidates - STATIONARY_RANGE_DB)
    cluster_sizes = np.arange(len(candidates)) - cluster_starts
    louder_hop_counts = len(levels) - np.searchsorted(np.sort(levels), candidates)
    frequent_indices = np.flatnonzero(cluster_sizes >= MIN_ROOM_TONE_FRACTION * louder_hop_counts)
    if not len(frequent_indices):
        return None
    loudest_index = frequent_indices[-1]
    return float(np.median(candidates[cluster_starts[loudest_index] : loudest_index + 1]))


def fill_room_tone_levels(estimates: list[float | None]) -> list[float]:
    """Return a room tone level for every window, from the per-window `estimates`.

    A window in or beside a long dropout has little or no room tone, so each takes the maximum of itself and its two
    neighbors. Windows that still have no level take the previous one, or the first one at the start of the track.
    """
    maxima = [
        max(filter(None, estimates[max(0, index - 1) : index + 2]), default=None) for index in range(len(estimates))
    ]
    level = next(filter(None, maxima), DIGITAL_SILENCE_DB)
    levels = []
    for maximum in maxima:
        level = maximum or level
        levels.append(level)
    return levels


def compute_dropout_thresholds(hop_levels: DiskArray, hop_count: int) -> list[float]:
    """Return the dropout threshold for each THRESHOLD_WINDOW_HOPS of the first `hop_count` rows of `hop_levels`."""
    context_hops = THRESHOLD_WINDOW_HOPS // 2
    estimates: list[float | None] = []
    peak_level = DIGITAL_SILENCE_DB
    for start in range(0, hop_count, THRESHOLD_WINDOW_HOPS):
        context_end = min(hop_count, start + THRESHOLD_WINDOW_HOPS + context_hops)
        levels, highpass_levels = hop_levels.read(max(0, start - context_hops), context_end).T
        peak_level = max(peak_level, float(levels.max()))
        has_signal = levels.max() >= MAX_DROPOUT_DB
        estimates.append(estimate_room_tone_level(levels, highpass_levels) if has_signal else None)

    silence_threshold = DITHER_DB
    if peak_level > DITHER_DB:
        silence_threshold = min(DITHER_DB, peak_level - MIN_DROP_FROM_PEAK_DB)
    return [
        max(min(MAX_DROPOUT_DB, room_tone_level - MIN_DROP_FROM_ROOM_TONE_DB), silence_threshold, DIGITAL_SILENCE_DB)
        for room_tone_level in fill_room_tone_levels(estimates)
    ]


def merge_intervals(intervals: Iterable[tuple[int, int]], max_gap: int = 0) -> list[tuple[int, int]]:
    """Sort `intervals`, and merge those that overlap or are at most `max_gap` apart."""
    merged: list[tuple[int, int]] = []
    for start, end in sorted(intervals):
        if merged and start <= merged[-1][1] + max_gap:
            previous_start, previous_end = merged[-1]
            merged[-1] = (previous_start, max(end, previous_end))
        else:
            merged.append((start, end))
    return merged


def find_hops_below_threshold(hop_levels: DiskArray, hop_count: int) -> list[tuple[int, int]]:
    """Return the hop intervals in the first `hop_count` rows of `hop_levels` that are below the dropout threshold."""
    intervals = []
    for window_index, threshold in enumerate(compute_dropout_thresholds(hop_levels, hop_count)):
        offset = window_index * THRESHOLD_WINDOW_HOPS
        levels = hop_levels.read(offset, min(offset + THRESHOLD_WINDOW_HOPS, hop_count))[:, 0]
        intervals += [(offset + start, offset + end) for start, end in find_runs(levels < threshold)]
    return merge_intervals(intervals)


def detect_dropouts(blocks: Iterable[Waveform], sample_rate: int) -> list[SampleInterval]:
    """Return the dropouts in the audio `blocks` (sample, channel) at `sample_rate`, in order.

    Every block except the last must be a whole number of hops.
    """
    hop_length = get_hop_length(sample_rate)
    sample_count = 0
    with closing(DiskArray((np.float32, 2))) as hop_levels:
        for block in blocks:
            hop_levels.write(sample_count // hop_length, compute_hop_levels(block, hop_length))
            sample_count += len(block)
        hop_intervals = find_hops_below_threshold(hop_levels, math.ceil(sample_count / hop_length))
    # The signal stops within the preceding hop and resumes within the following one, so both are included.
    return merge_intervals(
        (max(0, (start - 1) * hop_length), min(sample_count, (end + 1) * hop_length))
        for start, end in hop_intervals
        if end - start >= MIN_DROPOUT_HOPS
    )
