"""An appearance descriptor for re-identifying a face within one video. It is not a face recognition embedding."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from l2s_dub.vision.face_mesh import OUTER_EYE_LANDMARKS, FaceMesh, Landmark
from l2s_dub.vision.regions import Image, Points, Region, YuvFrame

FACE_CROP_SIZE = 96
FACE_CROP_SCALE = 2.4  # side length, in interocular distances

# Mesh vertices on the eyes, brows, nose, cheeks and chin. Each is paired with its mirror image, or with itself.
LATERAL_VERTEX_PAIRS = [
    (33, 263),
    (133, 362),
    (159, 386),
    (70, 300),
    (105, 334),
    (107, 336),
    (129, 358),
    (61, 291),
    (205, 425),
    (118, 347),
]
MIDLINE_VERTICES = [168, 4, 2, 9, 200, 151]
KEYPOINT_VERTEX_PAIRS = np.array(LATERAL_VERTEX_PAIRS + [(vertex, vertex) for vertex in MIDLINE_VERTICES])

# Each keypoint has a histogram of oriented gradients for each cell of a 3 x 3 grid.
CELL_SIZE_PX = 3
CELL_OFFSETS_PX = CELL_SIZE_PX * np.mgrid[-1:2, -1:2].T[..., ::-1]  # (row, column, xy)
ORIENTATIONS_RAD = np.arange(8) * np.pi / 4
MIRRORED_ORIENTATION_INDICES = (4 - np.arange(8)) % 8
LOG_GRAY_OFFSET = 8  # in 8-bit levels; limits the gain on noise in dark areas
EPSILON = 1e-6

SKIN_VERTICES = [205, 425, 118, 347, 9, 151, 197, 5, 50, 280, 101, 330]
FACIAL_FEATURE_VERTICES = [
    [105, 334, 66, 296, 63, 293],  # brows
    [164, 167, 393, 165, 391],  # skin above the upper lip
    [199, 175, 208, 428],  # chin
    [14, 15, 16, 17, 0],  # lips
    [159, 145, 386, 374],  # eyes
]

COLLAR_OFFSET = 0.4  # below the chin, in interocular distances
COLLAR_CROP_SCALE = 2.4  # side length, in interocular distances
COLLAR_CROP_SIZE = 20
COLLAR_ROWS = slice(8, 12)  # a horizontal strip through the center of that crop

# A logistic regression on log(distance + offset). The distances are: gradients, skin chroma, skin lightness, facial
# feature colors and collar colors.
REGRESSION_OFFSETS = np.array([0.18, 4, 4, 10, 15])
REGRESSION_WEIGHTS = np.array([3.6, 1.8, 0.8, 4.0, 3.9])
REGRESSION_BIAS = -30.0


@dataclass(frozen=True)
class AppearanceDescriptor:
    """Gradient and color features of a face, in one frame or averaged over several."""

    gradient_histograms: NDArray[np.floating]  # (keypoint pair, left or right, row, column, orientation)
    # In CIELAB: skin chroma, skin lightness, facial feature colors relative to the skin, and collar colors.
    color_features: tuple[NDArray[np.floating], ...]

    def compute_distance(self, other: AppearanceDescriptor) -> float:
        """Return the log odds that `other` is a different person, so a negative value is a match."""
        # A face that is turned in the opposite direction resembles its mirror image.
        mirrored_histograms = self.gradient_histograms[:, ::-1, :, ::-1][..., MIRRORED_ORIENTATION_INDICES]
        gradient_distance = min(
            float(np.linalg.norm(histograms - other.gradient_histograms))
            for histograms in (self.gradient_histograms, mirrored_histograms)
        )
        color_distances = [
            np.linalg.norm(colors - other_colors)
            for colors, other_colors in zip(self.color_features, other.color_features, strict=True)
        ]
        distances = np.array([gradient_distance, *color_distances])
        return float(np.log(distances + REGRESSION_OFFSETS) @ REGRESSION_WEIGHTS + REGRESSION_BIAS)


def average_descriptors(descriptors: Sequence[AppearanceDescriptor]) -> AppearanceDescriptor:
    """Return the element-wise mean of `descriptors`."""
    gradient_histograms = np.mean([descriptor.gradient_histograms for descriptor in descriptors], axis=0)
    colors_by_feature = zip(*(descriptor.color_features for descriptor in descriptors), strict=True)
    return AppearanceDescriptor(gradient_histograms, tuple(np.mean(colors, axis=0) for colors in colors_by_feature))


def compute_descriptor(frame: YuvFrame, face: FaceMesh) -> AppearanceDescriptor:
    """Return the appearance descriptor of `face` in `frame`."""
    center = face.landmarks[[*OUTER_EYE_LANDMARKS, Landmark.NOSE_BASE], :2].mean(axis=0)
    region = Region(center, FACE_CROP_SCALE * face.interocular_distance, face.region.angle_rad)
    crop = frame.crop_rgb(region, FACE_CROP_SIZE, oversample=2)
    frame_to_crop = region.get_affine_transform(FACE_CROP_SIZE)
    vertices = face.vertices[:, :2] @ frame_to_crop[:, :2].T + frame_to_crop[:, 2]

    columns, rows = vertices.round().astype(int).clip(0, FACE_CROP_SIZE - 1).T
    blurred_crop = np.asarray(cv2.blur(crop, (3, 3)), np.uint8)
    vertex_colors = _convert_to_lab(blurred_crop[rows, columns][None])[0]
    skin_color = np.median(vertex_colors[SKIN_VERTICES], axis=0)
    feature_colors = np.array([vertex_colors[indices].mean(axis=0) - skin_color for indices in FACIAL_FEATURE_VERTICES])

    return AppearanceDescriptor(
        gradient_histograms=_compute_gradient_histograms(crop, vertices[KEYPOINT_VERTEX_PAIRS]),
        color_features=(skin_color[1:], skin_color[:1], feature_colors, _compute_collar_colors(frame, face)),
    )


def _compute_gradient_histograms(crop: Image, keypoints: Points) -> NDArray[np.floating]:
    """Return normalized histograms of oriented gradients at `keypoints` (pair, left or right, xy) of `crop`.

    Gradients of the log intensity are nearly invariant to illumination.
    """
    log_gray = np.log(cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY).astype(np.float32) + LOG_GRAY_OFFSET)
    gradient_x = cv2.Sobel(log_gray, -1, 1, 0)
    gradient_y = cv2.Sobel(log_gray, -1, 0, 1)
    magnitude = np.hypot(gradient_x, gradient_y) + EPSILON
    cell_centers = (keypoints[:, :, None, None] + CELL_OFFSETS_PX).astype(np.float32).reshape(-1, 9, 2)
    histograms = np.empty((*cell_centers.shape[:2], len(ORIENTATIONS_RAD)), np.float32)  # (keypoint, cell, orientation)
    directions = zip(np.cos(ORIENTATIONS_RAD).tolist(), np.sin(ORIENTATIONS_RAD).tolist(), strict=True)
    for bin_index, (cos, sin) in enumerate(directions):
        # Soft binning: a gradient is weighted by the fourth power of its cosine with the bin's direction.
        cosines = ((gradient_x * cos + gradient_y * sin) / magnitude).clip(0)
        votes = np.square(np.square(cosines)) * magnitude
        pooled_votes = cv2.GaussianBlur(votes, (0, 0), CELL_SIZE_PX / 2)
        histograms[..., bin_index] = cv2.remap(
            pooled_votes, cell_centers[..., 0], cell_centers[..., 1], cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
        )
    # After the square root, the Euclidean distance between histograms is proportional to the Hellinger distance.
    keypoint_totals = histograms.sum(axis=(1, 2), keepdims=True) + EPSILON
    return np.sqrt(histograms / keypoint_totals / len(histograms)).reshape(*keypoints.shape[:2], 3, 3, -1)


def _compute_collar_colors(frame: YuvFrame, face: FaceMesh) -> NDArray[np.floating]:
    """Return the color quartiles (quartile, Lab) below the chin. Within one video, clothing discriminates well."""
    angle_rad = face.region.angle_rad
    offset = face.interocular_distance * COLLAR_OFFSET * np.array([-np.sin(angle_rad), np.cos(angle_rad)])
    center = face.landmarks[Landmark.CHIN, :2] + offset
    region = Region(center, COLLAR_CROP_SCALE * face.interocular_distance, angle_rad)
    collar = frame.crop_rgb(region, COLLAR_CROP_SIZE, oversample=2)[COLLAR_ROWS]
    return np.quantile(_convert_to_lab(collar).reshape(-1, 3), [0.25, 0.5, 0.75], axis=0)


def _convert_to_lab(rgb_image: Image) -> NDArray[np.float32]:
    return np.asarray(cv2.cvtColor(rgb_image * np.float32(1 / 255), cv2.COLOR_RGB2Lab), np.float32)
