"""Filters and run-length operations along the first axis of an array."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

GAUSSIAN_RADIUS_SIGMAS = 4


def get_sliding_windows(signal: NDArray[np.floating], radius: int) -> NDArray[np.floating]:
    """Return centered windows of 2 * `radius` + 1 elements on a new last axis. `signal` is padded symmetrically."""
    pad_widths = [(radius, radius)] + [(0, 0)] * (signal.ndim - 1)
    return sliding_window_view(np.pad(signal, pad_widths, mode="symmetric"), 2 * radius + 1, axis=0)


def smooth_gaussian(signal: NDArray[np.floating], sigma: float) -> NDArray[np.floating]:
    """Filter `signal` with a Gaussian whose standard deviation is `sigma` elements. It is padded symmetrically."""
    kernel_size = (1, 2 * round(GAUSSIAN_RADIUS_SIGMAS * sigma) + 1)
    columns = signal.reshape(len(signal), -1)
    smoothed = cv2.GaussianBlur(columns, kernel_size, 0, sigmaY=sigma, borderType=cv2.BORDER_REFLECT)
    return np.asarray(smoothed, signal.dtype).reshape(signal.shape)


def find_runs(mask: NDArray[np.bool_], max_gap: int = 0) -> list[tuple[int, int]]:
    """Return (start, exclusive end) for each run of True in `mask`, merging runs at most `max_gap` elements apart."""
    true_indices = np.flatnonzero(mask)
    if not len(true_indices):
        return []
    is_gap = np.diff(true_indices) > max_gap + 1
    starts = true_indices[np.r_[True, is_gap]]
    ends = true_indices[np.r_[is_gap, True]] + 1
    return list(zip(starts.tolist(), ends.tolist(), strict=True))


def dilate_mask(mask: NDArray[np.bool_], radius: int) -> NDArray[np.bool_]:
    """Return a mask that is true within `radius` elements of any true element of the one-dimensional `mask`."""
    return sliding_window_view(np.pad(mask, radius), 2 * radius + 1).any(axis=1)
