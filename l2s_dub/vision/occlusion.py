"""Detects a mouth that is covered, as by a hand or a microphone, while the face is still tracked."""

import cv2
import numpy as np
from numpy.typing import NDArray

from l2s_dub.array_types import FloatArray
from l2s_dub.constants import SPEECH_LIP_ACTIVITY
from l2s_dub.utils.signal_processing import find_runs

THUMBNAIL_SIZE = 16  # pixels; coarse, so that the shape of the lips matters little
MIN_TEMPLATE_FRAMES = 12
MAX_COVERED_CORRELATION = 0.25
MIN_COVERED_FRAMES = 8


def compute_thumbnails(crops: NDArray[np.uint8]) -> FloatArray:
    """Return the central half of each of `crops` as a vector (frame, pixel) with zero mean and at most unit length."""
    border = crops.shape[1] // 4
    size = (THUMBNAIL_SIZE, THUMBNAIL_SIZE)
    centers = crops[:, border:-border, border:-border]
    pixels = np.stack([cv2.resize(center, size, interpolation=cv2.INTER_AREA).ravel() for center in centers])
    deviations = pixels - pixels.mean(1, keepdims=True, dtype=np.float32)
    # The added length makes a uniform crop correlate with nothing.
    return deviations / (np.linalg.norm(deviations, axis=1, keepdims=True) + THUMBNAIL_SIZE)


class OcclusionDetector:
    """Compares the mouth crops of one face with a template of its most recent speaking frames."""

    def __init__(self) -> None:
        self._template: FloatArray | None = None

    def find_covered_frames(self, crops: NDArray[np.uint8], lip_activity: NDArray[np.floating]) -> NDArray[np.bool_]:
        """Return which consecutive `crops` are covered. Those with speech in `lip_activity` update the template."""
        thumbnails = compute_thumbnails(crops)
        is_speaking = lip_activity >= SPEECH_LIP_ACTIVITY
        if is_speaking.sum() >= MIN_TEMPLATE_FRAMES:
            template = np.median(thumbnails[is_speaking], axis=0)
            self._template = template / max(float(np.linalg.norm(template)), 1e-6)
        is_covered = np.zeros(len(crops), bool)
        if self._template is not None:
            for start_index, end_index in find_runs(thumbnails @ self._template < MAX_COVERED_CORRELATION):
                is_covered[start_index:end_index] = end_index - start_index >= MIN_COVERED_FRAMES
        return is_covered
