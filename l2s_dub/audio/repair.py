"""Dropout repair: replacing intervals of the source audio with synthesized speech over matching room tone."""

import itertools
import math
from collections.abc import Iterable, Iterator
from contextlib import closing

import numpy as np

from l2s_dub.array_types import FloatArray, Waveform
from l2s_dub.audio.ambience import GRAIN_HOPS, AmbienceEstimator
from l2s_dub.audio.dropouts import SampleInterval, get_hop_length, merge_intervals
from l2s_dub.audio.loudness import MAX_TRUE_PEAK_DB, measure_power_and_peak
from l2s_dub.audio.source_audio import SourceAudio
from l2s_dub.audio.speech_track import SpeechTrack
from l2s_dub.constants import SAMPLE_RATE
from l2s_dub.media.resampling import resample_speech
from l2s_dub.utils.disk_array import DiskArray

CROSSFADE_S = 0.01  # outside each end of an interval
# Loudness is measured with this much context on each side, so that a weak syllable is not raised to a vowel's level.
LOUDNESS_CONTEXT_S = 1.0
MAX_MIX_AMPLITUDE = 10 ** (MAX_TRUE_PEAK_DB / 20)


def synthesize_room_tone(
    grains: list[Waveform], block_length: int, channel_count: int, seed: int
) -> Iterator[Waveform]:
    """Yield endless blocks (`block_length`, `channel_count`) by overlap-adding `grains` of twice that length.

    Each grain gets random phases from `seed`, so that a short pause does not loop audibly. All channels share the
    phase shifts, which preserves the stereo image. Without grains, the blocks are silent.
    """
    rng = np.random.default_rng(seed)
    grain_length = 2 * block_length
    bin_count = block_length + 1
    window = np.sin(np.pi * (np.arange(grain_length) + 0.5) / grain_length)[:, None]
    spectra = [np.fft.rfft((grain - grain.mean(0)) * window * math.sqrt(2), axis=0) for grain in grains]
    if not spectra:
        spectra = [np.zeros((bin_count, channel_count), complex)]

    def synthesize_grain() -> Waveform:
        phase_shifts = np.exp(2j * np.pi * rng.random((bin_count, 1)))
        spectrum = spectra[rng.integers(len(spectra))]
        return np.fft.irfft(spectrum * phase_shifts, axis=0) * window

    for previous_grain, grain in itertools.pairwise(synthesize_grain() for _ in itertools.count()):
        yield (previous_grain[block_length:] + grain[:block_length]).astype(np.float32)


def compute_speech_gains(
    speech_track: SpeechTrack, interval: SampleInterval, source_audio: SourceAudio, ambience: AmbienceEstimator
) -> FloatArray:
    """Return a gain per channel of `source_audio` that matches `speech_track` to the `ambience` of `interval`."""
    start, end = (round(index / source_audio.track.sample_rate * SAMPLE_RATE) for index in interval)
    context_length = round(LOUDNESS_CONTEXT_S * SAMPLE_RATE)
    power, _ = measure_power_and_peak(speech_track, max(0, start - context_length), end + context_length)
    if not power:
        return np.zeros(source_audio.track.channel_count, np.float32)
    target_power, channel_gains = ambience.estimate_speech_level(interval)
    return channel_gains * math.sqrt(target_power / power)


def replace_interval(
    source_audio: SourceAudio,
    interval: SampleInterval,
    speech: DiskArray,
    channel_gains: FloatArray,
    grains: list[Waveform],
) -> None:
    """Overwrite `interval` of `source_audio` with `speech` times `channel_gains`, over room tone from `grains`.

    `speech` is mono, at the sample rate of `source_audio`. The crossfades lie just outside the interval. Their two
    weights sum to 1, so they cannot clip.
    """
    track = source_audio.track
    interval_start, interval_end = interval
    fade_length = round(CROSSFADE_S * track.sample_rate)
    block_length = GRAIN_HOPS // 2 * get_hop_length(track.sample_rate)
    start = max(0, interval_start - fade_length)
    end = min(source_audio.sample_count, interval_end + fade_length)

    def iterate_blocks() -> Iterator[tuple[int, Waveform, Waveform]]:
        """Yield the start index, the speech and the room tone of each block. Every call yields the same values."""
        tone_blocks = synthesize_room_tone(grains, block_length, track.channel_count, seed=interval_start)
        for block_start, tone_block in zip(range(start, end, block_length), tone_blocks, strict=False):
            speech_block = speech.read(block_start, min(block_start + block_length, end))[:, None] * channel_gains
            yield block_start, speech_block, tone_block[: len(speech_block)]

    # The first pass finds the gains that keep the mix below MAX_MIX_AMPLITUDE, of which room tone may use half.
    speech_peak = np.float32(1e-9)
    tone_peak = np.float32(1e-9)
    for _, speech_block, tone_block in iterate_blocks():
        speech_peak = np.maximum(speech_peak, np.abs(speech_block).max())
        tone_peak = np.maximum(tone_peak, np.abs(tone_block).max())
    tone_gain = np.minimum(1, MAX_MIX_AMPLITUDE / 2 / tone_peak)
    speech_gain = np.minimum(1, (MAX_MIX_AMPLITUDE - tone_gain * tone_peak) / speech_peak)

    for block_start, speech_block, tone_block in iterate_blocks():
        block_end = block_start + len(speech_block)
        sample_indices = np.arange(block_start, block_end)[:, None]
        distances = np.maximum(interval_start - sample_indices, sample_indices + 1 - interval_end).clip(0)
        original_weights = np.sin(np.pi / 2 * (distances / (fade_length + 1))) ** 2
        original = track.convert_to_float(source_audio.samples.read(block_start, block_end))
        replacement = speech_gain * speech_block + tone_gain * tone_block
        mixed = original_weights * original + (1 - original_weights) * replacement
        source_audio.samples.write(block_start, track.convert_from_float(mixed))


def repair_dropouts(
    source_audio: SourceAudio, speech_track: SpeechTrack, intervals_s: Iterable[tuple[float, float]]
) -> None:
    """Replace the (start, end) times `intervals_s` of `source_audio` with `speech_track` and room tone, in place."""
    sample_rate = source_audio.track.sample_rate
    fade_length = round(CROSSFADE_S * sample_rate)
    requested_intervals = []
    for start_s, end_s in intervals_s:
        start = max(0, round(start_s * sample_rate))
        end = min(source_audio.sample_count, round(end_s * sample_rate))
        if start < end:
            requested_intervals.append((start, end))
    intervals = merge_intervals(requested_intervals, max_gap=2 * fade_length)

    # Excluding every sample that will be overwritten keeps one repair from affecting the measurements for the next.
    modified_intervals = [(start - fade_length, end + fade_length) for start, end in intervals]
    ambience = AmbienceEstimator(source_audio, merge_intervals([*source_audio.dropouts, *modified_intervals]))
    with closing(DiskArray("<f4")) as resampled_speech:
        resampled_speech.file.writelines(resample_speech(speech_track.file, sample_rate))
        for interval in intervals:
            channel_gains = compute_speech_gains(speech_track, interval, source_audio, ambience)
            grains = ambience.find_room_tone(interval)
            replace_interval(source_audio, interval, resampled_speech, channel_gains, grains)
