"""Spectrogram images for the HTML report."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from l2s_dub.array_types import Waveform
from l2s_dub.constants import SAMPLE_RATE

WINDOW_SAMPLE_COUNT = 512
MIN_HOP_SAMPLE_COUNT = 128
FFT_SIZE = 1024
HEIGHT_PX = 160
TARGET_MAX_WIDTH_PX = 2400  # the hop length grows with the duration to stay near this width
DYNAMIC_RANGE_DB = 75
MEL_BREAK_FREQUENCY_HZ = 700


def draw_spectrogram(waveform: Waveform) -> NDArray[np.uint8]:
    """Return a BGR image of `waveform`: time on x, mel-scaled frequency on y, and dB below the maximum as color."""
    hop_sample_count = max(MIN_HOP_SAMPLE_COUNT, len(waveform) // TARGET_MAX_WIDTH_PX)
    windows = sliding_window_view(np.pad(waveform, WINDOW_SAMPLE_COUNT // 2), WINDOW_SAMPLE_COUNT)[::hop_sample_count]
    magnitudes = np.abs(np.fft.rfft(windows * np.hanning(WINDOW_SAMPLE_COUNT), FFT_SIZE))  # (time, bin)
    row_mels = np.linspace(np.log1p(SAMPLE_RATE / 2 / MEL_BREAK_FREQUENCY_HZ), 0, HEIGHT_PX)
    row_frequencies_hz = MEL_BREAK_FREQUENCY_HZ * np.expm1(row_mels)
    row_bins = np.round(row_frequencies_hz * FFT_SIZE / SAMPLE_RATE).astype(int)
    levels_db = 20 * np.log10(magnitudes[:, row_bins].T + 1e-9)  # (row, time)
    intensities = (1 + (levels_db - levels_db.max()) / DYNAMIC_RANGE_DB).clip(0, 1)
    return np.asarray(cv2.applyColorMap((255 * intensities).astype(np.uint8), cv2.COLORMAP_MAGMA), np.uint8)
