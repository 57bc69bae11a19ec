"""Face detection with MediaPipe's short-range and full-range BlazeFace models."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from l2s_dub.vision.litert import LiteRtModel
from l2s_dub.vision.regions import Points, Region, YuvFrame, compute_roll

TILE_SIZE_PX = 1280  # at this size, the full-range model detects any face that is large enough for lip reading
TILE_OVERLAP_PX = 240
FACE_REGION_SCALE = 1.5  # side of the input region that the mesh model expects, relative to the face's bounding box


class AnchorLayer(NamedTuple):
    """One square grid of SSD anchors."""

    cells_per_side: int
    anchors_per_cell: int

    def compute_centers(self) -> Points:
        """Return the anchor centers (anchor, xy) in row-major order, as fractions of the input size."""
        cell_indices = np.mgrid[: self.cells_per_side, : self.cells_per_side][::-1].reshape(2, -1).T
        return np.repeat((cell_indices + 0.5) / self.cells_per_side, self.anchors_per_cell, axis=0)


class BlazeFaceDetector:
    """Runs a BlazeFace `model`, and decodes its outputs relative to `anchor_layers`."""

    def __init__(self, model: LiteRtModel, anchor_layers: Sequence[AnchorLayer]) -> None:
        self._model = model
        self._anchor_centers = np.concatenate([layer.compute_centers() for layer in anchor_layers])

    def detect_faces(self, frame: YuvFrame, area: Region) -> list[Region]:
        """Return the faces that are roughly upright in `area`, in `frame` coordinates, by descending score."""
        input_size = self._model.input_size
        image = frame.crop_rgb(area, input_size, oversample=2) / np.float32(127.5) - 1
        boxes, logits = self._model.run_inference(image)
        positive_indices = np.flatnonzero(logits[:, 0] > 0)
        cos = math.cos(area.angle_rad)
        sin = math.sin(area.angle_rad)
        area_to_frame = area.side_length * np.array([[cos, -sin], [sin, cos]])
        regions: list[Region] = []
        for anchor_index in positive_indices[np.argsort(-logits[positive_indices, 0])]:
            offset, box_size, left_eye, right_eye = boxes[anchor_index].reshape(-1, 2)[:4] / input_size
            region = Region(
                center=area.center + area_to_frame @ (self._anchor_centers[anchor_index] + offset - 0.5),
                side_length=FACE_REGION_SCALE * box_size.max() * area.side_length,
                angle_rad=area.angle_rad + float(compute_roll(left_eye, right_eye)),
            )
            if region.side_length > 0 and not any(map(region.is_near, regions)):  # non-maximum suppression
                regions.append(region)
        return regions


# The full-range model misses close-ups.
SHORT_RANGE_DETECTOR = BlazeFaceDetector(
    LiteRtModel("face_detection_short_range", input_size=128), [AnchorLayer(16, 2), AnchorLayer(8, 6)]
)
FULL_RANGE_DETECTOR = BlazeFaceDetector(
    LiteRtModel("face_detection_full_range_sparse", input_size=192), [AnchorLayer(48, 1)]
)


def get_frame_region(frame: YuvFrame) -> Region:
    """Return the smallest upright square that is centered on `frame` and contains it."""
    return Region(np.array([frame.width, frame.height]) / 2, max(frame.width, frame.height))


def split_into_tiles(frame: YuvFrame) -> list[Region]:
    """Return overlapping tiles of `frame`, for detecting small faces. A frame that fits in one tile has none."""
    if max(frame.width, frame.height) <= TILE_SIZE_PX:
        return []
    return [
        Region(np.array([x, y]), TILE_SIZE_PX)
        for y in _compute_tile_centers(frame.height)
        for x in _compute_tile_centers(frame.width)
    ]


def _compute_tile_centers(length_px: int) -> list[float]:
    tile_count = math.ceil((length_px - TILE_OVERLAP_PX) / (TILE_SIZE_PX - TILE_OVERLAP_PX))
    if tile_count <= 1:
        return [length_px / 2]
    return list(np.linspace(TILE_SIZE_PX / 2, length_px - TILE_SIZE_PX / 2, tile_count))
