"""The position, scale and rotation of mouth crops. Each visual front end was trained with a different alignment.

Every `landmarks` parameter has the shape (frame, Landmark, 3) and covers consecutive frames of one face.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from l2s_dub.utils.signal_processing import get_sliding_windows, smooth_gaussian
from l2s_dub.vision.face_mesh import OUTER_EYE_LANDMARKS, OUTER_LIP_LANDMARKS, Landmark
from l2s_dub.vision.regions import Points, compute_roll

type ComplexPoints = NDArray[np.complexfloating]  # x + iy, in pixels

XY_TO_COMPLEX = np.array([1, 1j])

BUILTIN_CROP_SIZE = 64
# The crop follows the head closely and the lips slowly, so that articulation stays visible in it.
HEAD_POSITION_SIGMA_FRAMES = 1
MOUTH_OFFSET_SIGMA_FRAMES = 4
SCALE_AND_ROLL_SIGMA_FRAMES = 3

AV_HUBERT_CROP_SIZE = 96
# The landmarks of AV-HuBERT's mean face that speech does not move, as x + iy at the scale of its crops.
AV_HUBERT_MEAN_FACE = {
    Landmark.LEFT_OUTER_EYE: 92.52 + 94.37j,
    Landmark.LEFT_INNER_EYE: 112.77 + 94.94j,
    Landmark.RIGHT_INNER_EYE: 145.53 + 94.53j,
    Landmark.RIGHT_OUTER_EYE: 166.68 + 93.57j,
    Landmark.NOSE_BASE: 128.87 + 137.30j,
}
# AV-HuBERT centers its crops on the mean of 20 lip landmarks. Each weight counts those nearest to one of ours.
LIP_CENTER_WEIGHTS = {
    Landmark.LEFT_MOUTH_CORNER: 2,
    Landmark.RIGHT_MOUTH_CORNER: 2,
    Landmark.OUTER_LIP_TOP: 5,
    Landmark.OUTER_LIP_BOTTOM: 5,
    Landmark.INNER_LIP_TOP: 3,
    Landmark.INNER_LIP_BOTTOM: 3,
}
MOVING_AVERAGE_RADIUS_FRAMES = 6  # for the landmarks that set the scale and rotation in AV-HuBERT and Auto-AVSR

AUTO_AVSR_CROP_SIZE = 96
# Auto-AVSR's targets for BlazeFace's keypoints on the same mean face: left eye, right eye, nose tip and mouth.
AUTO_AVSR_KEYPOINTS = np.array([102.07 + 94.27j, 156.36 + 93.58j, 129.00 + 135.90j, 129.31 + 157.82j])
NOSE_TIP_OFFSET_RATIO = 0.2  # BlazeFace's nose tip is at this fraction of the distance from NOSE_BASE to the eyes


class CropGeometry(NamedTuple):
    """The fields of the crop's `Region` in each frame."""

    centers: Points  # (frame, xy)
    side_lengths: NDArray[np.floating]  # (frame,)
    angles_rad: NDArray[np.floating]  # (frame,)


@dataclass(frozen=True)
class CropAlignment:
    """The mouth crop convention of one visual front end."""

    crop_size: int  # in pixels
    patch_radius: float  # in interocular distances: a patch of this radius contains the crop at any rotation
    compute_geometry: Callable[[Points], CropGeometry]  # takes `landmarks`


def compute_interocular_distances(landmarks: Points) -> NDArray[np.floating]:
    """Return the smoothed distance between the outer eye corners in each frame of `landmarks`."""
    eye_vectors = landmarks[:, Landmark.RIGHT_OUTER_EYE] - landmarks[:, Landmark.LEFT_OUTER_EYE]
    return smooth_gaussian(np.linalg.norm(eye_vectors, axis=1), SCALE_AND_ROLL_SIGMA_FRAMES)


def compute_builtin_geometry(landmarks: Points) -> CropGeometry:
    """Return crops that are one interocular distance wide, level with the eyes and centered on the mouth."""
    head_positions = landmarks[:, OUTER_EYE_LANDMARKS, :2].mean(axis=1)
    mouth_offsets = landmarks[:, OUTER_LIP_LANDMARKS, :2].mean(axis=1) - head_positions
    head_positions = smooth_gaussian(head_positions, HEAD_POSITION_SIGMA_FRAMES)
    mouth_offsets = smooth_gaussian(mouth_offsets, MOUTH_OFFSET_SIGMA_FRAMES)
    rolls_rad = compute_roll(landmarks[:, Landmark.LEFT_OUTER_EYE], landmarks[:, Landmark.RIGHT_OUTER_EYE])
    return CropGeometry(
        centers=head_positions + mouth_offsets,
        side_lengths=compute_interocular_distances(landmarks),
        angles_rad=smooth_gaussian(np.unwrap(rolls_rad), SCALE_AND_ROLL_SIGMA_FRAMES),
    )


def compute_av_hubert_geometry(landmarks: Points) -> CropGeometry:
    """Return crops that align the eyes and nose with the mean face, centered on the unsmoothed lip `landmarks`."""
    stable_points = _compute_moving_average(landmarks[:, list(AV_HUBERT_MEAN_FACE), :2])
    target_points = np.array(list(AV_HUBERT_MEAN_FACE.values()))
    side_lengths, angles_rad = _fit_scale_and_rotation(stable_points, target_points, AV_HUBERT_CROP_SIZE)
    return CropGeometry(_compute_lip_centers(landmarks), side_lengths, angles_rad)


def compute_auto_avsr_geometry(landmarks: Points) -> CropGeometry:
    """Return crops that align four keypoints, derived from `landmarks`, with `AUTO_AVSR_KEYPOINTS`.

    The keypoints are smoothed relative to their centroid, which is not smoothed. The crop is centered on the mouth.
    """
    left_eyes = landmarks[:, [Landmark.LEFT_OUTER_EYE, Landmark.LEFT_INNER_EYE], :2].mean(axis=1)
    right_eyes = landmarks[:, [Landmark.RIGHT_OUTER_EYE, Landmark.RIGHT_INNER_EYE], :2].mean(axis=1)
    nose_bases = landmarks[:, Landmark.NOSE_BASE, :2]
    nose_tips = (1 - NOSE_TIP_OFFSET_RATIO) * nose_bases + NOSE_TIP_OFFSET_RATIO * (left_eyes + right_eyes) / 2
    keypoints = np.stack([left_eyes, right_eyes, nose_tips, _compute_lip_centers(landmarks)], axis=1)
    centroids = keypoints.mean(axis=1, keepdims=True)
    keypoints = _compute_moving_average(keypoints - centroids) + centroids
    side_lengths, angles_rad = _fit_scale_and_rotation(keypoints, AUTO_AVSR_KEYPOINTS, AUTO_AVSR_CROP_SIZE)
    return CropGeometry(keypoints[:, -1], side_lengths, angles_rad)


def _compute_moving_average(points: Points) -> Points:
    return get_sliding_windows(points, MOVING_AVERAGE_RADIUS_FRAMES).mean(axis=-1)


def _compute_lip_centers(landmarks: Points) -> Points:
    return np.average(landmarks[:, list(LIP_CENTER_WEIGHTS), :2], axis=1, weights=list(LIP_CENTER_WEIGHTS.values()))


def _fit_scale_and_rotation(
    points: Points, target_points: ComplexPoints, crop_size: int
) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
    """Return the side length and angle of the crops that best map `points` (frame, point, xy) to `target_points`."""
    complex_points = points @ XY_TO_COMPLEX
    centered_points = complex_points - complex_points.mean(axis=1, keepdims=True)
    # In the complex plane, the least-squares scale and rotation are one factor. The clips guard the divisions.
    factors = centered_points.conj() @ target_points / (np.abs(centered_points) ** 2).sum(axis=1).clip(min=1)
    return crop_size / np.abs(factors).clip(min=1e-3), -np.angle(factors)


# By the value of the `crop` setting.
CROP_ALIGNMENTS = {
    "builtin": CropAlignment(BUILTIN_CROP_SIZE, patch_radius=0.9, compute_geometry=compute_builtin_geometry),
    "av-hubert": CropAlignment(AV_HUBERT_CROP_SIZE, patch_radius=1.2, compute_geometry=compute_av_hubert_geometry),
    "auto-avsr": CropAlignment(AUTO_AVSR_CROP_SIZE, patch_radius=1.3, compute_geometry=compute_auto_avsr_geometry),
}
