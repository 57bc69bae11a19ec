"""Signal-level metrics between a dub and its ground truth: pitch error, word timing error and ESTOI."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from l2s_dub.array_types import Waveform
from l2s_dub.audio.features import estimate_pitch
from l2s_dub.constants import LATENT_FRAME_RATE, SAMPLE_RATE
from l2s_dub.training.data.phone_labels import align_transcript, find_word_starts
from l2s_dub.utils.optional_imports import import_optional_module

SEMITONES_PER_LOG_HZ = 12 / np.log(2)


class PitchErrors(NamedTuple):
    """Absolute pitch errors in semitones. An error is None if it has no voiced frames to compare."""

    median_st: float | None = None  # between the median pitches
    frame_st: float | None = None  # the mean over the latent frames that are voiced in both waveforms


def compute_pitch_errors(ground_truth: Waveform, dub: Waveform) -> PitchErrors:
    """Compare the pitch contours of `ground_truth` and `dub`, which have the same length."""
    truth_log_hz, is_truth_voiced = estimate_pitch(ground_truth)
    dub_log_hz, is_dub_voiced = estimate_pitch(dub)
    if not is_truth_voiced.any() or not is_dub_voiced.any():
        return PitchErrors()
    median_error = abs(np.median(truth_log_hz[is_truth_voiced]) - np.median(dub_log_hz[is_dub_voiced]))
    frame_errors = np.abs(truth_log_hz - dub_log_hz)[is_truth_voiced & is_dub_voiced]
    return PitchErrors(
        median_st=float(SEMITONES_PER_LOG_HZ * median_error),
        frame_st=float(SEMITONES_PER_LOG_HZ * frame_errors.mean()) if len(frame_errors) else None,
    )


def align_word_starts(waveform: Waveform, words: list[str]) -> list[float] | None:
    """Return the start of each of `words` in `waveform` in seconds, or None if forced alignment fails."""
    tokens = align_transcript(waveform, words) if words else None
    if tokens is None:
        return None
    starts_s = find_word_starts(tokens) / LATENT_FRAME_RATE
    return starts_s.tolist() if len(starts_s) == len(words) else None


def compute_timing_error_ms(
    ground_truth_starts_s: Sequence[float] | None, dub_starts_s: Sequence[float] | None
) -> float | None:
    """Return the mean absolute difference of `ground_truth_starts_s` and `dub_starts_s`, or None if either is None."""
    if ground_truth_starts_s is None or dub_starts_s is None:
        return None
    return float(1000 * np.abs(np.subtract(ground_truth_starts_s, dub_starts_s)).mean())


def compute_estoi(ground_truth: Waveform, dub: Waveform) -> float | None:
    """Return the extended short-time objective intelligibility of `dub` relative to `ground_truth`.

    The result is None for less than 0.4 s of speech, for which pystoi warns and returns a placeholder.
    """
    pystoi = import_optional_module("pystoi", "evaluate")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Not enough STFT frames")
        try:
            return float(pystoi.stoi(ground_truth, dub, SAMPLE_RATE, extended=True))
        except RuntimeWarning:
            return None
