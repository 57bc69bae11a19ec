"""Integrated loudness and true peak, as defined by ITU-R BS.1770."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from l2s_dub.array_types import FloatArray, Waveform
from l2s_dub.audio.speech_track import SpeechTrack
from l2s_dub.constants import SAMPLE_RATE
from l2s_dub.media.resampling import RESAMPLER_TAP_COUNT
from l2s_dub.utils.disk_array import DiskArray

MAX_TRUE_PEAK_DB = -1.0
TRUE_PEAK_TOLERANCE_DB = 0.05  # meters differ slightly in their interpolation filters
LOUDNESS_TOLERANCE_LU = 0.05

# The two biquads of the K-weighting filter, as (numerator, denominator).
K_FILTER_SAMPLE_RATE = 48_000
K_FILTER_BIQUADS = (
    ((1.53512485958697, -2.69169618940638, 1.19839281085285), (1.0, -1.69065929318241, 0.73248077421585)),
    ((1.0, -2.0, 1.0), (1.0, -1.99004745483398, 0.99007225036621)),
)
LOUDNESS_OFFSET_DB = -0.691
ABSOLUTE_GATE_LUFS = -70
RELATIVE_GATE_RATIO = 0.1  # -10 LU

HOP_SAMPLES = SAMPLE_RATE // 10
HOPS_PER_BLOCK = 4  # a gating block is 400 ms
CHUNK_SAMPLES = 39 * HOP_SAMPLES  # with one hop of filter warm-up, an efficient FFT length
BLOCKS_PER_BATCH = 62_400  # bounds the memory of gating

OVERSAMPLING_FACTOR = 12  # to 192 kHz
KAISER_BETA = 9
MIN_PEAK_NEIGHBOR_RATIO = 0.35  # an inter-sample peak is assumed to have an adjacent sample of this relative size


@lru_cache(maxsize=4)
def compute_k_response(sample_count: int, sample_rate: int) -> NDArray[np.complex64]:
    """Return the K-weighting frequency response at the real FFT bins of `sample_count` samples at `sample_rate`."""
    frequencies_hz = np.fft.rfftfreq(sample_count, 1 / sample_rate)
    unit_delay = np.exp(-2j * np.pi * np.minimum(frequencies_hz / K_FILTER_SAMPLE_RATE, 0.5))
    responses = [
        np.polyval(numerator[::-1], unit_delay) / np.polyval(denominator[::-1], unit_delay)
        for numerator, denominator in K_FILTER_BIQUADS
    ]
    return np.prod(responses, 0).astype(np.complex64)


def apply_k_weighting(audio: Waveform, sample_rate: int = SAMPLE_RATE) -> Waveform:
    """Filter `audio` at `sample_rate` along its last axis. The circular convolution distorts the first 50 ms."""
    sample_count = audio.shape[-1]
    spectrum = np.fft.rfft(audio) * compute_k_response(sample_count, sample_rate)
    return np.asarray(np.fft.irfft(spectrum, sample_count), np.float32)


def convert_lufs_to_power(lufs: float) -> float:
    """Return the K-weighted mean square whose loudness is `lufs`."""
    return 10 ** ((lufs - LOUDNESS_OFFSET_DB) / 10)


def compute_gated_power(read_block_powers: Callable[[], Iterable[FloatArray]]) -> float:
    """Return the mean power of the gating blocks that pass the absolute and the relative gate, or 0 if none does.

    `read_block_powers` yields the powers of all blocks in batches. It is called once for each gate.
    """

    def compute_mean_above(threshold: float) -> float:
        total_power = 0.0
        block_count = 0
        for powers in read_block_powers():
            passing_powers = powers[powers > threshold]
            total_power += float(passing_powers.sum())
            block_count += len(passing_powers)
        return total_power / max(block_count, 1)

    absolute_threshold = convert_lufs_to_power(ABSOLUTE_GATE_LUFS)
    relative_threshold = RELATIVE_GATE_RATIO * compute_mean_above(absolute_threshold)
    return compute_mean_above(max(absolute_threshold, relative_threshold))


def read_zero_padded(track: DiskArray, start: int, end: int) -> Waveform:
    """Return the samples of `track` from `start` to `end`. Those at negative indices are zero."""
    return np.pad(track.read(max(0, start), end), (max(0, -start), 0))


def measure_power_and_peak(track: DiskArray, start: int, end: int) -> tuple[float, float]:
    """Return the gated power and the sample peak of the 16 kHz `track` from sample `start` to `end`.

    The power counts complete gating blocks only, as the standard requires.
    """
    hop_count = max(HOPS_PER_BLOCK, (end - start) // HOP_SAMPLES)

    def read_block_powers() -> Iterator[FloatArray]:
        for first_hop in range(0, hop_count - HOPS_PER_BLOCK + 1, BLOCKS_PER_BATCH):
            powers = hop_powers.read(first_hop, min(first_hop + BLOCKS_PER_BATCH + HOPS_PER_BLOCK - 1, hop_count))
            yield sliding_window_view(powers, HOPS_PER_BLOCK).mean(1)

    sample_peak = 0.0
    with closing(DiskArray(np.float32)) as hop_powers:
        for chunk_start in range(start, end, CHUNK_SAMPLES):
            waveform = read_zero_padded(track, chunk_start - HOP_SAMPLES, chunk_start + CHUNK_SAMPLES)
            chunk_peak = float(np.abs(waveform).max())
            if not chunk_peak:
                continue
            sample_peak = max(sample_peak, chunk_peak)
            weighted = apply_k_weighting(waveform)[HOP_SAMPLES:]
            hop_powers.write((chunk_start - start) // HOP_SAMPLES, np.square(weighted).reshape(-1, HOP_SAMPLES).mean(1))
        return compute_gated_power(read_block_powers), sample_peak


def create_interpolation_kernels(radius: int) -> FloatArray:
    """Return Kaiser-windowed sinc kernels (tap, offset), with `radius` taps per side, for offsets within one sample."""
    offsets = np.arange(1 - OVERSAMPLING_FACTOR, OVERSAMPLING_FACTOR) / OVERSAMPLING_FACTOR
    lags = np.arange(-radius, radius + 1)[:, None] - offsets
    window = np.i0(KAISER_BETA * np.sqrt(np.maximum(0, 1 - (lags / radius) ** 2))) / np.i0(KAISER_BETA)
    return (np.sinc(lags) * window).astype(np.float32)


def measure_true_peak(track: DiskArray, sample_count: int, min_peak: float) -> float:
    """Return the peak amplitude that the first `sample_count` samples of `track` have after resampling.

    Only samples near a possible peak are interpolated, so a result below `min_peak` can be an underestimate.
    """
    radius = RESAMPLER_TAP_COUNT // 2
    kernels = create_interpolation_kernels(radius)
    peak = 0.0
    for chunk_start in range(0, sample_count, CHUNK_SAMPLES):
        waveform = read_zero_padded(track, chunk_start - radius, chunk_start + CHUNK_SAMPLES + radius)
        min_amplitude = MIN_PEAK_NEIGHBOR_RATIO * max(min_peak, peak)
        candidate_indices = np.flatnonzero(np.abs(waveform[radius:-radius]) > min_amplitude)
        interpolated = sliding_window_view(waveform, len(kernels))[candidate_indices] @ kernels
        peak = max(peak, float(np.abs(interpolated).max(initial=0)))
    return peak


def compute_normalization_gain(track: SpeechTrack, target_lufs: float) -> tuple[float, str]:
    """Return the gain in dB that brings `track` to `target_lufs` without exceeding MAX_TRUE_PEAK_DB, and a note.

    The note is empty unless the true-peak limit keeps the loudness below the target.
    """
    sample_count = os.fstat(track.file.fileno()).st_size // track.dtype.itemsize
    # The video continues after the last line, so the gating blocks that overlap that line's end also count.
    power, sample_peak = measure_power_and_peak(track, 0, sample_count + HOPS_PER_BLOCK * HOP_SAMPLES)
    if not power:
        return 0.0, ""
    target_gain_db = 10 * math.log10(convert_lufs_to_power(target_lufs) / power)
    ceiling_db = MAX_TRUE_PEAK_DB - TRUE_PEAK_TOLERANCE_DB
    min_limiting_peak = 10 ** ((ceiling_db - target_gain_db) / 20)
    true_peak = measure_true_peak(track, sample_count, max(sample_peak, min_limiting_peak))
    max_gain_db = ceiling_db - 20 * math.log10(max(true_peak, sample_peak))
    gain_db = min(target_gain_db, max_gain_db)
    max_lufs = target_lufs + max_gain_db - target_gain_db
    if max_lufs > target_lufs - LOUDNESS_TOLERANCE_LU:
        return gain_db, ""
    note = (
        f"the speech is at {max_lufs:.1f} LUFS, not {target_lufs:g}: more gain would exceed {MAX_TRUE_PEAK_DB:g} dBTP"
    )
    return gain_db, note
