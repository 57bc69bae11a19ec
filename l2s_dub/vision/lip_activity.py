"""Lip activity: a per-frame measure of articulation, scaled so that speech reaches `SPEECH_LIP_ACTIVITY`.

It is the minimum of a pixel-based and a landmark-based measure, because each has its own false positives: landmarks
jitter on a static face with sensor noise, and pixels change when the head turns.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from l2s_dub.utils.signal_processing import get_sliding_windows, smooth_gaussian

ANALYSIS_SIZE = 32  # pixels; the crops are downsampled to this
# The value of each measure at the speech threshold.
PIXEL_MOTION_SCALE = 0.06  # in standard deviations of the crop's intensity
LANDMARK_MOTION_SCALE = 0.002  # in interocular distances
# A difference of two Gaussians passes the syllable rate.
NOISE_SIGMA_FRAMES = 0.8
BASELINE_SIGMA_FRAMES = 3
NOISE_ENERGY_WEIGHT = 2.5  # applied to the median energy outside the lips
MAX_NOISE_ENERGY = 0.08**2  # more than this outside the lips is head motion, which must not mask speech
RIDGE_PENALTY = 1e-3  # keeps the fit of global motion solvable on a uniform crop
MEDIAN_RADIUS_FRAMES = 5  # the median filter rejects a jump cut, and spans a sustained phone
LIP_DISTANCE_COUNT = 4  # leading "measures": lip aperture, mouth height, mouth width and jaw opening

# Pixel coordinates from -1 to 1.
GRID_Y, GRID_X = np.meshgrid(*[np.linspace(-1, 1, ANALYSIS_SIZE).astype(np.float32)] * 2, indexing="ij")
LIP_MASK = ((np.abs(GRID_X) < 0.5) & (GRID_Y > -0.3) & (GRID_Y < 0.5)).ravel()


def compute_lip_activity(frames: NDArray[np.void]) -> NDArray[np.floating]:
    """Return the lip activity (frame,) of the consecutive mouth `frames` of one face."""
    pixel_activity = _compute_pixel_motion(frames["crop"]) / PIXEL_MOTION_SCALE
    landmark_activity = _compute_landmark_motion(frames["measures"]) / LANDMARK_MOTION_SCALE
    activities = np.column_stack([pixel_activity, landmark_activity])
    return np.median(get_sliding_windows(activities, MEDIAN_RADIUS_FRAMES), axis=-1).min(axis=1)


def _split_syllable_band(signal: NDArray[np.floating]) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
    """Return the syllable-rate band of `signal` (frame, ...), and the baseline below that band."""
    baseline = smooth_gaussian(signal, BASELINE_SIGMA_FRAMES)
    return smooth_gaussian(signal, NOISE_SIGMA_FRAMES) - baseline, baseline


def _compute_landmark_motion(lip_distances: NDArray[np.float32]) -> NDArray[np.floating]:
    """Return the RMS (frame,) of the syllable-rate band of `lip_distances` (frame, pair)."""
    syllable_band, _ = _split_syllable_band(lip_distances[:, :LIP_DISTANCE_COUNT].copy())
    return np.sqrt(np.square(syllable_band).mean(axis=1))


def _compute_pixel_motion(crops: NDArray[np.uint8]) -> NDArray[np.floating]:
    """Return the RMS change (frame,) on the lips in `crops`, after subtracting global motion and noise."""
    size = (ANALYSIS_SIZE, ANALYSIS_SIZE)
    pixels = np.stack([cv2.resize(crop, size, interpolation=cv2.INTER_AREA) for crop in crops]).astype(np.float32)
    pixels = (pixels - pixels.mean(axis=(1, 2), keepdims=True)) / (pixels.std(axis=(1, 2), keepdims=True) + 1)
    syllable_band, baseline = _split_syllable_band(pixels)

    changes = syllable_band.reshape(len(crops), -1, 1)  # (frame, pixel, 1)
    basis = _compute_global_motion_basis(baseline)
    regularizer = RIDGE_PENALTY * np.eye(basis.shape[1], dtype=np.float32)
    global_changes = basis.mT @ np.linalg.solve(basis @ basis.mT + regularizer, basis @ changes)

    residual_energy = np.square(changes - global_changes)[..., 0]
    noise_energy = (NOISE_ENERGY_WEIGHT * np.median(residual_energy[:, ~LIP_MASK], axis=1)).clip(max=MAX_NOISE_ENERGY)
    return np.sqrt((residual_energy[:, LIP_MASK].mean(axis=1) - noise_energy).clip(0))


def _compute_global_motion_basis(images: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return the first-order changes (frame, component, pixel) of `images` under rigid motion and lighting."""
    gradient_y, gradient_x = np.gradient(images, axis=(1, 2))
    components = [
        gradient_x,  # horizontal translation
        gradient_y,  # vertical translation
        GRID_X * gradient_y - GRID_Y * gradient_x,  # rotation
        GRID_X * gradient_x + GRID_Y * gradient_y,  # zoom
        images,  # contrast
        np.ones_like(images),  # brightness
    ]
    return np.stack(components, axis=1).reshape(len(images), len(components), -1)
