"""Facial landmarks from MediaPipe's face mesh model."""

from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property

import cv2
import numpy as np

from l2s_dub.vision.face_detection import FACE_REGION_SCALE
from l2s_dub.vision.litert import LiteRtModel
from l2s_dub.vision.regions import Points, Region, YuvFrame, compute_roll


class Landmark(IntEnum):
    """Row indices of `FaceMesh.landmarks`. Left and right are those of the image."""

    LEFT_OUTER_EYE = 0
    RIGHT_OUTER_EYE = 1
    LEFT_MOUTH_CORNER = 2
    RIGHT_MOUTH_CORNER = 3
    OUTER_LIP_TOP = 4
    OUTER_LIP_BOTTOM = 5
    INNER_LIP_TOP = 6
    INNER_LIP_BOTTOM = 7
    NOSE_BASE = 8
    CHIN = 9
    LEFT_INNER_EYE = 10
    RIGHT_INNER_EYE = 11


LANDMARK_VERTEX_INDICES = [33, 263, 61, 291, 0, 17, 13, 14, 2, 152, 133, 362]  # in the order of Landmark
OUTER_EYE_LANDMARKS = [Landmark.LEFT_OUTER_EYE, Landmark.RIGHT_OUTER_EYE]
OUTER_LIP_LANDMARKS = [
    Landmark.LEFT_MOUTH_CORNER,
    Landmark.RIGHT_MOUTH_CORNER,
    Landmark.OUTER_LIP_TOP,
    Landmark.OUTER_LIP_BOTTOM,
]
MESH_MODEL = LiteRtModel("face_landmark", input_size=192)


@dataclass(frozen=True)
class FaceMesh:
    """One face in one frame. Coordinates are x, y and depth, in pixels of the frame."""

    landmarks: Points  # (Landmark, 3)
    region: Region  # the mesh model's input region for the next frame
    vertices: Points = field(default_factory=lambda: np.empty((0, 3)))  # (468, 3)
    presence_logit: float = 0.0  # the mesh model's score that its input is an upright face

    @cached_property
    def interocular_distance(self) -> float:
        """The distance in pixels between the outer eye corners, by which other lengths are normalized."""
        return float(np.linalg.norm(self.landmarks[Landmark.LEFT_OUTER_EYE] - self.landmarks[Landmark.RIGHT_OUTER_EYE]))

    @property
    def yaw_rad(self) -> float:
        """The rotation of the head about its vertical axis. It is 0 for a frontal face."""
        x, y, depth = self.landmarks[Landmark.RIGHT_OUTER_EYE] - self.landmarks[Landmark.LEFT_OUTER_EYE]
        return float(np.arctan2(depth, np.hypot(x, y)))


def predict_mesh(frame: YuvFrame, region: Region) -> FaceMesh | None:
    """Run the mesh model on `region` of `frame`. Return None if its presence logit is negative."""
    input_size = MESH_MODEL.input_size
    coordinates, presence_logit = MESH_MODEL.run_inference(frame.crop_rgb(region, input_size) * np.float32(1 / 255))
    if presence_logit.item() < 0:
        return None
    crop_vertices = coordinates.reshape(-1, 3)
    crop_to_frame = cv2.invertAffineTransform(region.get_affine_transform(input_size))
    frame_xy = crop_to_frame[:, :2] @ crop_vertices[:, :2].T + crop_to_frame[:, 2:]  # (xy, vertex)
    depths = crop_vertices[:, 2] * region.side_length / input_size
    vertices = np.column_stack([frame_xy.T, depths])
    landmarks = vertices[LANDMARK_VERTEX_INDICES]
    top_left = frame_xy.min(axis=1)
    bottom_right = frame_xy.max(axis=1)
    next_region = Region(
        center=(top_left + bottom_right) / 2,
        side_length=FACE_REGION_SCALE * (bottom_right - top_left).max(),
        angle_rad=float(compute_roll(*landmarks[OUTER_EYE_LANDMARKS])),
    )
    return FaceMesh(landmarks, next_region, vertices, presence_logit.item())
