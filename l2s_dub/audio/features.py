"""Level and pitch of a 16 kHz waveform, with one value per latent frame."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from l2s_dub.array_types import FloatArray, Waveform
from l2s_dub.constants import LATENT_FRAME_RATE, SAMPLE_RATE, SAMPLES_PER_LATENT

SPEECH_RMS = 0.1  # the frame RMS at SPEECH_RMS_PERCENTILE in the codec's training data
SPEECH_RMS_PERCENTILE = 90
MAX_AMPLITUDE = 0.98
MIN_PITCH_HZ = 55
MAX_PITCH_HZ = 550
MIN_VOICING_CONFIDENCE = 0.6
UNVOICED_LOG_HZ = 5  # about 150 Hz; the pitch contour of a waveform that has no voiced frame


def split_into_latent_frames(waveform: Waveform) -> Waveform:
    """Return `waveform` as (latent frame, sample), without its incomplete last frame."""
    latent_count = len(waveform) // SAMPLES_PER_LATENT
    return waveform[: latent_count * SAMPLES_PER_LATENT].reshape(-1, SAMPLES_PER_LATENT)


def compute_frame_rms(waveform: Waveform) -> FloatArray:
    """Return the RMS of each latent frame of `waveform`, excluding the frame's DC offset."""
    return split_into_latent_frames(waveform).std(1)


def normalize_speech_level(waveform: Waveform) -> Waveform:
    """Scale `waveform` to SPEECH_RMS, or lower if its peak would exceed MAX_AMPLITUDE."""
    speech_rms = np.percentile(compute_frame_rms(waveform), SPEECH_RMS_PERCENTILE)
    peak = np.abs(waveform).max()
    gain = min(SPEECH_RMS / (speech_rms + 1e-9), MAX_AMPLITUDE / (peak + 1e-9))
    return waveform * np.float32(gain)


@cache
def load_pitch_tracker() -> Any:
    """Return the process's SwiftF0 model."""
    import onnxruntime
    from swift_f0 import SwiftF0

    onnxruntime.disable_telemetry_events()  # Windows event tracing; see also l2s_dub.utils.telemetry
    return SwiftF0(threads=1, spin=False)


def create_unvoiced_pitch(latent_count: int) -> tuple[FloatArray, NDArray[np.bool_]]:
    """Return what `estimate_pitch` returns for `latent_count` unvoiced frames."""
    return np.full(latent_count, UNVOICED_LOG_HZ, np.float32), np.zeros(latent_count, bool)


def estimate_pitch(waveform: Waveform) -> tuple[FloatArray, NDArray[np.bool_]]:
    """Return the pitch contour of `waveform` in log Hz and its voicing mask, both per latent frame.

    The contour is interpolated linearly across unvoiced frames.
    """
    estimate = load_pitch_tracker().detect(waveform, SAMPLE_RATE, fmin=MIN_PITCH_HZ, fmax=MAX_PITCH_HZ)
    latent_count = len(waveform) // SAMPLES_PER_LATENT
    is_confident = estimate.confidence > MIN_VOICING_CONFIDENCE
    if not is_confident.any():
        return create_unvoiced_pitch(latent_count)
    frame_centers_s = (np.arange(latent_count) + 0.5) / LATENT_FRAME_RATE
    log_hz = np.interp(frame_centers_s, estimate.timestamps[is_confident], np.log(estimate.pitch_hz[is_confident]))
    confidence = np.interp(frame_centers_s, estimate.timestamps, estimate.confidence)
    return log_hz.astype(np.float32), confidence > MIN_VOICING_CONFIDENCE
