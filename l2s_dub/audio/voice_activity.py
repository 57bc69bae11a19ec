"""Pitch-based voice activity detection, and extraction of one speaker's speech for use as a reference voice."""

import math
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from l2s_dub.array_types import Waveform
from l2s_dub.audio.features import compute_frame_rms, estimate_pitch, split_into_latent_frames
from l2s_dub.constants import SAMPLE_RATE, SAMPLES_PER_LATENT
from l2s_dub.utils.signal_processing import find_runs

MIN_REFERENCE_DURATION_S = 0.5
MAX_REFERENCE_DURATION_S = 8.0
SILENCE_RMS = 10 ** (-65 / 20)
MAX_SPEECH_RMS_RATIO = 100  # of a block's loudest frame to a voiced frame
PITCH_INPUT_PEAK = 0.5  # the amplitude to which the pitch tracker's input is scaled

MAX_SPEECH_GAP_LATENTS = 15
SPEECH_PAD_LATENTS = 6
MIN_VOICED_RUN_LATENTS = 3
MAX_VOICED_RUN_LATENTS = 150

# Speech varies in both pitch and level. A tone, a hum or a sustained note does not.
MIN_PITCH_DELTA = 0.004  # median absolute change of log pitch per latent frame
MIN_RMS_MODULATION = 1.8  # ratio of the 90th to the 10th percentile of frame RMS
MAX_SPEAKER_PITCH_DISTANCE = 7 * np.log(2) / 12  # 7 semitones, in log Hz


@dataclass(frozen=True)
class SpeechSegment:
    """Continuous speech and its median pitch."""

    waveform: Waveform
    median_log_hz: float


def is_silent(waveform: Waveform) -> bool:
    """Return whether every latent frame of `waveform` is below SILENCE_RMS."""
    return bool(compute_frame_rms(waveform).max(initial=0) < SILENCE_RMS)


def filter_voiced_runs(
    is_voiced: NDArray[np.bool_], min_length: int, max_length: float = math.inf
) -> NDArray[np.bool_]:
    """Return the mask `is_voiced` without the runs that are shorter than `min_length` or longer than `max_length`."""
    filtered = np.zeros_like(is_voiced)
    for start, end in find_runs(is_voiced):
        filtered[start:end] = min_length <= end - start <= max_length
    return filtered


def find_speech_intervals(
    is_voiced: NDArray[np.bool_], max_gap: int = MAX_SPEECH_GAP_LATENTS, padding: int = SPEECH_PAD_LATENTS
) -> list[tuple[int, int]]:
    """Return the (start, end) indices of the speech around the voiced frames of `is_voiced`.

    Voiced runs at most `max_gap` frames apart are merged. Each interval is then extended by `padding` frames on both
    sides to include unvoiced consonants, so its end can exceed `len(is_voiced)`.
    """
    return [(max(0, start - padding), end + padding) for start, end in find_runs(is_voiced, max_gap)]


def find_speech_segments(block: Waveform, latent_mask: NDArray[np.bool_]) -> Iterator[SpeechSegment]:
    """Yield the speech in `block` whose voiced frames are selected by `latent_mask`."""
    frame_rms = compute_frame_rms(block)
    if not latent_mask.any() or frame_rms[latent_mask].max() < SILENCE_RMS:
        return
    log_hz, is_voiced = estimate_pitch(block * np.float32(PITCH_INPUT_PEAK / np.abs(block).max()))
    min_rms = np.maximum(SILENCE_RMS, frame_rms.max() / MAX_SPEECH_RMS_RATIO)
    is_voiced &= latent_mask & (frame_rms > min_rms)
    is_voiced = filter_voiced_runs(is_voiced, MIN_VOICED_RUN_LATENTS, MAX_VOICED_RUN_LATENTS)
    for start, end in find_speech_intervals(is_voiced):
        voiced_indices = start + np.flatnonzero(is_voiced[start:end])
        pitch_deltas = np.abs(log_hz[voiced_indices[1:]] - log_hz[voiced_indices[1:] - 1])
        low_rms, high_rms = np.percentile(frame_rms[start:end], [10, 90])
        if np.median(pitch_deltas) >= MIN_PITCH_DELTA and high_rms >= MIN_RMS_MODULATION * low_rms:
            waveform = split_into_latent_frames(block)[start:end].ravel()
            yield SpeechSegment(waveform, float(np.median(log_hz[voiced_indices])))


def concatenate_main_speaker(segments: Sequence[SpeechSegment]) -> Waveform:
    """Concatenate the `segments` whose pitch is near the duration-weighted median pitch."""
    if not segments:
        return np.zeros(0, np.float32)
    pitches = np.array([segment.median_log_hz for segment in segments])
    sample_counts = np.array([len(segment.waveform) for segment in segments], float)
    distances = np.abs(pitches - pitches[:, None])
    medoid_index = (distances @ sample_counts).argmin()
    main_indices = np.flatnonzero(distances[medoid_index] < MAX_SPEAKER_PITCH_DISTANCE)
    return np.concatenate([segments[index].waveform for index in main_indices.tolist()])


def extract_track_speech(blocks: Iterable[Waveform], latent_mask: NDArray[np.bool_] | None) -> Waveform:
    """Return the main speaker's first speech in one track's `blocks`. `latent_mask` is as in `extract_speech`."""
    max_sample_count = round(MAX_REFERENCE_DURATION_S * SAMPLE_RATE)
    segments: list[SpeechSegment] = []
    start = 0
    for block in blocks:
        end = start + len(block) // SAMPLES_PER_LATENT
        block_mask = np.ones(end - start, bool) if latent_mask is None else latent_mask[start:end]
        segments += find_speech_segments(block, block_mask)
        is_past_mask = latent_mask is not None and not latent_mask[end:].any()
        if is_past_mask or len(concatenate_main_speaker(segments)) >= max_sample_count:
            break
        start = end
    return concatenate_main_speaker(segments)[:max_sample_count]


def extract_speech(tracks: Iterable[Generator[Waveform]], latent_mask: NDArray[np.bool_] | None = None) -> Waveform:
    """Return up to MAX_REFERENCE_DURATION_S of speech from the first of `tracks` that has MIN_REFERENCE_DURATION_S.

    If no track has that much, return the longest speech of any track. `latent_mask` restricts the search to the latent
    frames that it selects; no block after the last of them is decoded.
    """
    longest_speech = np.zeros(0, np.float32)
    for blocks in tracks:
        with closing(blocks):
            speech = extract_track_speech(blocks, latent_mask)
        longest_speech = max(longest_speech, speech, key=len)
        if len(longest_speech) >= MIN_REFERENCE_DURATION_S * SAMPLE_RATE:
            break
    return longest_speech
