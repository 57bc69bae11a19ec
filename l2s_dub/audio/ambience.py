"""Estimation of the audio around a dropout: the loudness and channel balance of its speech, and its room tone.

The track is analyzed on demand in blocks of 4 s, outward from the dropout. Hops are those of `dropouts`, about 10 ms.
"""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from l2s_dub.array_types import FloatArray, Waveform
from l2s_dub.audio.dropouts import (
    STATIONARY_RADIUS_HOPS,
    STATIONARY_RANGE_DB,
    SampleInterval,
    compute_hop_levels,
    compute_stationary_mask,
    get_hop_length,
)
from l2s_dub.audio.features import estimate_pitch
from l2s_dub.audio.loudness import HOPS_PER_BLOCK, apply_k_weighting, compute_gated_power, convert_lufs_to_power
from l2s_dub.audio.source_audio import SourceAudio
from l2s_dub.audio.voice_activity import PITCH_INPUT_PEAK, filter_voiced_runs, find_speech_intervals
from l2s_dub.constants import SAMPLE_RATE, SAMPLES_PER_LATENT
from l2s_dub.media.audio_track import AudioTrack
from l2s_dub.options import DEFAULT_LOUDNESS_LUFS

# In hops.
BLOCK_HOPS = 400
GRAIN_HOPS = 2 * STATIONARY_RADIUS_HOPS
GATING_STRIDE_HOPS = 10  # the 100 ms between the gating blocks of BS.1770
MIN_VOICED_RUN_HOPS = 6
MAX_SPEECH_GAP_HOPS = 30
SPEECH_PAD_HOPS = 10
MIN_SPEECH_HOPS = 20  # with less speech, the default loudness applies
TARGET_SPEECH_HOPS = 300  # the search stops at this much speech

SEARCH_RADIUS_BLOCKS = 7
MAX_GRAINS_PER_BLOCK = 8
QUIET_PERCENTILE = 5
MIN_VOICED_SNR_DB = 6.0
MIN_VOICED_LEVEL_DB = -65.0
CENTER_LAYOUT_PREFIXES = ("3.", "4.", "5.", "6.", "7.")  # FFmpeg channel layouts whose third channel is the center


@dataclass(frozen=True)
class BlockStatistics:
    """Measurements of the valid hops of one block."""

    speech_powers: FloatArray  # (valid hop,): K-weighted and summed over channels; 0 outside speech
    speech_covariance: FloatArray  # (channel, channel): K-weighted and summed over the speech samples
    noise_floor_db: float
    grains: list[Waveform]  # room tone, each (sample, channel)


def compute_voicing_mask(waveform: Waveform, sample_rate: int, hop_count: int) -> NDArray[np.bool_]:
    """Return whether each of the `hop_count` hops of the mono `waveform` at `sample_rate` is voiced."""
    resampled_count = round(len(waveform) * SAMPLE_RATE / sample_rate)
    resampled = np.fft.irfft(np.fft.rfft(waveform)[: resampled_count // 2 + 1], resampled_count)
    gain = PITCH_INPUT_PEAK / (np.abs(resampled).max() + 1e-12)
    _, is_voiced = estimate_pitch((resampled * gain).astype(np.float32))
    latent_indices = np.arange(hop_count) * resampled_count // hop_count // SAMPLES_PER_LATENT
    return is_voiced[np.minimum(latent_indices, len(is_voiced) - 1)]


def find_room_tone_grains(
    levels: FloatArray, highpass_levels: FloatArray, is_valid: NDArray[np.bool_]
) -> tuple[float, NDArray[np.intp]]:
    """Return a block's noise floor in dB, and the first hop of each of its room tone grains.

    A grain is GRAIN_HOPS hops that are all in `is_valid`, stationary, and near the minimum of both `levels` and
    `highpass_levels`.
    """
    grain_levels = sliding_window_view(levels, GRAIN_HOPS).mean(1)
    is_grain_valid = sliding_window_view(is_valid, GRAIN_HOPS).all(1)
    noise_floor_db = float(grain_levels[is_grain_valid].min() if is_grain_valid.any() else levels[is_valid].min())
    max_highpass_level = np.percentile(highpass_levels[is_valid], QUIET_PERCENTILE) + STATIONARY_RANGE_DB
    is_background = (highpass_levels < max_highpass_level) & compute_stationary_mask(highpass_levels)
    is_center_background = is_background[STATIONARY_RADIUS_HOPS : 1 - STATIONARY_RADIUS_HOPS]
    is_near_floor = grain_levels < noise_floor_db + STATIONARY_RANGE_DB
    starts = np.flatnonzero(is_grain_valid & is_center_background & is_near_floor)
    stride = max(1, len(starts) // MAX_GRAINS_PER_BLOCK)
    return noise_floor_db, starts[::stride][:MAX_GRAINS_PER_BLOCK]


def compute_speech_mask(audio: Waveform, sample_rate: int, is_audible: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return whether each hop of the block `audio` (sample, channel) at `sample_rate` is speech.

    Only the hops in `is_audible` can count as voiced.
    """
    is_speech = np.zeros(BLOCK_HOPS, bool)
    if not is_audible.any():
        return is_speech
    loudest_channel = audio[:, audio.var(0).argmax()]
    is_voiced = is_audible & compute_voicing_mask(loudest_channel, sample_rate, BLOCK_HOPS)
    is_voiced = filter_voiced_runs(is_voiced, MIN_VOICED_RUN_HOPS)
    for start, end in find_speech_intervals(is_voiced, MAX_SPEECH_GAP_HOPS, SPEECH_PAD_HOPS):
        is_speech[start:end] = True
    return is_speech


def compute_block_statistics(audio: Waveform, is_valid: NDArray[np.bool_], sample_rate: int) -> BlockStatistics:
    """Measure the hops in `is_valid` of the block `audio` (sample, channel) at `sample_rate`."""
    hop_length = get_hop_length(sample_rate)
    levels, highpass_levels = compute_hop_levels(audio, hop_length).T
    noise_floor_db, grain_starts = find_room_tone_grains(levels, highpass_levels, is_valid)
    grains = [audio[start * hop_length : (start + GRAIN_HOPS) * hop_length].copy() for start in grain_starts]

    background_db = noise_floor_db if grains else float(np.percentile(levels[is_valid], QUIET_PERCENTILE))
    is_audible = is_valid & (levels > max(MIN_VOICED_LEVEL_DB, background_db + MIN_VOICED_SNR_DB))
    is_speech = compute_speech_mask(audio, sample_rate, is_audible)

    # (channel, hop, sample)
    weighted = apply_k_weighting(np.ascontiguousarray(audio.T), sample_rate).reshape(-1, BLOCK_HOPS, hop_length)
    speech_powers = np.square(weighted).mean(2).sum(0) * is_speech
    speech_samples = weighted[:, is_speech & is_valid].reshape(len(weighted), -1)
    return BlockStatistics(speech_powers[is_valid], speech_samples @ speech_samples.T, noise_floor_db, grains)


def get_default_channel_gains(track: AudioTrack) -> FloatArray:
    """Return unit-power gains that pan speech to the center channel of `track`, or else to its first two channels."""
    layout = track.channel_layout or ""
    # Layout variants other than "(side)", such as "3.0(back)", can lack the center channel.
    has_center = layout.startswith(CENTER_LAYOUT_PREFIXES) and "(" not in layout.removesuffix("(side)")
    weights = np.zeros(track.channel_count, np.float32)
    if has_center:
        weights[2:3] = 1
    else:
        weights[:2] = 1
    return np.sqrt(weights / weights.sum())


class AmbienceEstimator:
    """Measures `source_audio` near an interval, ignoring the sorted and disjoint `excluded_intervals`."""

    def __init__(self, source_audio: SourceAudio, excluded_intervals: list[SampleInterval]) -> None:
        self._source_audio = source_audio
        self._track = source_audio.track
        self._excluded_intervals = excluded_intervals
        self._hop_length = get_hop_length(self._track.sample_rate)
        self._block_length = BLOCK_HOPS * self._hop_length
        # The cache holds the blocks of a full search in both directions, so adjacent intervals share them.
        self._get_block = lru_cache(maxsize=2 * SEARCH_RADIUS_BLOCKS + 5)(self._analyze_block)

    def _analyze_block(self, block_index: int) -> BlockStatistics | None:
        """Return the statistics of block `block_index`, or None if it has no valid hop."""
        start = block_index * self._block_length
        end = start + self._block_length
        hop_ends = start + self._hop_length * np.arange(1, BLOCK_HOPS + 1)
        is_valid = hop_ends <= self._source_audio.sample_count
        first_index = bisect_right(self._excluded_intervals, start, key=lambda interval: interval[1])
        for excluded_start, excluded_end in self._excluded_intervals[first_index:]:
            if excluded_start >= end:
                break
            first_hop = max(0, excluded_start - start) // self._hop_length
            last_hop = (excluded_end - start - 1) // self._hop_length
            is_valid[first_hop : last_hop + 1] = False
        if not is_valid.any():
            return None
        audio = self._track.convert_to_float(self._source_audio.samples.read(start, end))
        return compute_block_statistics(audio, is_valid, self._track.sample_rate)

    def _iterate_neighborhoods(self, interval: SampleInterval) -> Iterator[list[BlockStatistics]]:
        """Yield the blocks at both ends of `interval`, then repeatedly with one more block on each side."""
        start, end = interval
        padding = SPEECH_PAD_HOPS * self._hop_length
        left_index = max(0, start - padding) // self._block_length
        right_index = (end + padding) // self._block_length
        blocks: dict[int, BlockStatistics] = {}
        for distance in range(SEARCH_RADIUS_BLOCKS + 1):
            for index in (left_index - distance, right_index + distance):
                if index >= 0 and (block := self._get_block(index)):
                    blocks[index] = block
            yield [blocks[index] for index in sorted(blocks)]

    def estimate_speech_level(self, interval: SampleInterval) -> tuple[float, FloatArray]:
        """Return the gated power of the speech nearest to `interval`, and its signed, unit-power channel gains.

        Without nearby speech, return the power at DEFAULT_LOUDNESS_LUFS and the default channel gains.
        """
        for blocks in self._iterate_neighborhoods(interval):
            speech_hop_count = sum(np.count_nonzero(block.speech_powers) for block in blocks)
            if speech_hop_count >= TARGET_SPEECH_HOPS:
                break
        if speech_hop_count >= MIN_SPEECH_HOPS:
            hop_powers = np.concatenate([block.speech_powers for block in blocks])
            gating_hop_count = min(GATING_STRIDE_HOPS * HOPS_PER_BLOCK, len(hop_powers))
            gating_powers = sliding_window_view(hop_powers, gating_hop_count)[::GATING_STRIDE_HOPS].mean(1)
            if power := compute_gated_power(lambda: [gating_powers]):
                covariance = np.sum([block.speech_covariance for block in blocks], 0)
                power_fractions = covariance.diagonal() / covariance.trace()
                # Each channel's polarity is relative to the loudest channel.
                return power, np.copysign(np.sqrt(power_fractions), covariance[power_fractions.argmax()])
        return convert_lufs_to_power(DEFAULT_LOUDNESS_LUFS), get_default_channel_gains(self._track)

    def find_room_tone(self, interval: SampleInterval) -> list[Waveform]:
        """Return the room tone grains nearest to `interval`, or none if the audio around it has no pause."""
        for blocks in self._iterate_neighborhoods(interval):
            noise_floor_db = min((block.noise_floor_db for block in blocks if block.grains), default=0)
            quiet_blocks = [block for block in blocks if block.noise_floor_db < noise_floor_db + STATIONARY_RANGE_DB]
            if grains := [grain for block in quiet_blocks for grain in block.grains]:
                return grains
        return []
