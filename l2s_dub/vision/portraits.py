"""A thumbnail of each face, which shows the user who has which face id."""

import cv2
import numpy as np

from l2s_dub.vision.face_mesh import FaceMesh
from l2s_dub.vision.regions import Image, YuvFrame

PORTRAIT_SIZE = 96


class PortraitSelector:
    """Keeps the best candidate for each face id in `images`, by resolution, frontal pose and sharpness."""

    def __init__(self) -> None:
        self.images: dict[int, Image] = {}
        self._quality_scores: dict[int, float] = {}

    def add_candidate(self, face_id: int, frame: YuvFrame, face: FaceMesh) -> None:
        """Make `face` in `frame` the portrait of `face_id`, unless an earlier candidate scored at least as high."""
        image = frame.crop_rgb(face.region, PORTRAIT_SIZE, oversample=2)
        border = PORTRAIT_SIZE // 4
        central_green = image[border:-border, border:-border, 1]
        sharpness = float(cv2.Laplacian(central_green, cv2.CV_32F).std())
        resolution = min(face.interocular_distance, PORTRAIT_SIZE)
        quality_score = resolution * np.cos(face.yaw_rad) ** 4 * np.sqrt(sharpness)
        if face_id not in self.images or quality_score > self._quality_scores[face_id]:
            self.images[face_id] = image
            self._quality_scores[face_id] = quality_score
