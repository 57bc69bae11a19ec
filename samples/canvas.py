"""Anti-aliased 2D drawing. Coordinates are in interocular distances, so that they do not depend on the resolution."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from colors import Color

type Image = NDArray[Any]  # (height, width, channel), or (height, width) for a mask
type Curve = NDArray[Any]  # (point,): one coordinate of each point
type Polygon = NDArray[Any]  # (point, xy)

FRACTIONAL_BITS = 4  # of OpenCV's fixed-point pixel coordinates
SMOOTHING_ITERATIONS = 4
CIRCLE_ANGLES = np.arange(40) * np.pi / 20
UNIT_CIRCLE = np.stack([np.cos(CIRCLE_ANGLES), np.sin(CIRCLE_ANGLES)], axis=1)


def make_ellipse(x: float, y: float, half_width: float, half_height: float) -> Polygon:
    """Return an axis-aligned ellipse centered at (`x`, `y`)."""
    return np.asarray(UNIT_CIRCLE * (half_width, half_height) + (x, y))


def smooth_polygon(vertices: ArrayLike) -> Polygon:
    """Round the closed polygon `vertices` by Chaikin's corner cutting. A repeated vertex stays nearly sharp."""
    points = np.asarray(vertices, float)
    for _ in range(SMOOTHING_ITERATIONS):
        edges = np.roll(points, -1, axis=0) - points
        points = np.stack([points + edges / 4, points + 3 * edges / 4], axis=1).reshape(-1, 2)
    return points


def make_symmetric_polygon(right_half: ArrayLike) -> Polygon:
    """Mirror the vertices `right_half` about x = 0, and smooth the result."""
    points = np.asarray(right_half, float)
    return smooth_polygon(np.concatenate([points, points[::-1] * (-1, 1)]))


def make_strip(x: Curve, top: Curve, bottom: Curve) -> Polygon:
    """Return the region between the curves `top` and `bottom`, which are sampled at `x`."""
    return np.concatenate([np.stack([x, top], axis=1), np.stack([x, bottom], axis=1)[::-1]])


@dataclass(frozen=True)
class Canvas:
    """An RGB image with a coordinate system whose unit is `interocular_distance_px` pixels."""

    image: Image
    origin_px: tuple[float, float]
    interocular_distance_px: float

    def _convert_to_fixed_point(self, polygon: Polygon) -> Polygon:
        points_px = polygon * self.interocular_distance_px + self.origin_px
        return np.asarray(np.rint(points_px * 2**FRACTIONAL_BITS), np.int32)

    def fill_polygon(self, polygon: Polygon, color: Color) -> None:
        """Fill `polygon` with the opaque `color`."""
        cv2.fillPoly(self.image, [self._convert_to_fixed_point(polygon)], color, cv2.LINE_AA, FRACTIONAL_BITS)

    def create_mask(self, polygon: Polygon) -> Image:
        """Return each pixel's coverage by `polygon`, from 0 to 255."""
        mask = np.zeros(self.image.shape[:2], np.uint8)
        cv2.fillPoly(mask, [self._convert_to_fixed_point(polygon)], (255,), cv2.LINE_AA, FRACTIONAL_BITS)
        return mask

    def blend_polygon(
        self, polygon: Polygon, color: Color, opacity: float, blur_sigma: float, clip_mask: Image | None = None
    ) -> None:
        """Alpha-blend `color` into `polygon` at `opacity`, with a Gaussian edge of `blur_sigma`, within `clip_mask`."""
        sigma_px = blur_sigma * self.interocular_distance_px
        mask = self.create_mask(polygon)
        x, y, width, height = cv2.boundingRect(mask)
        padding = int(3 * sigma_px) + 1
        region = np.s_[max(y - padding, 0) : y + height + padding, max(x - padding, 0) : x + width + padding]
        kernel_size = 2 * round(2.3 * sigma_px) + 1
        blurred_mask = cv2.GaussianBlur(mask[region].astype(np.float32), (kernel_size, kernel_size), sigma_px)
        alpha = blurred_mask * np.float32(opacity / 255)
        if clip_mask is not None:
            alpha *= clip_mask[region] / np.float32(255)
        overlay = np.empty_like(self.image[region])
        cv2.rectangle(overlay, (0, 0), overlay.shape[1::-1], color, cv2.FILLED)
        self.image[region] = cv2.blendLinear(overlay, self.image[region], alpha, 1 - alpha)

    def create_layer(self) -> Canvas:
        """Return a black canvas with the same size and coordinate system."""
        return Canvas(np.zeros_like(self.image), self.origin_px, self.interocular_distance_px)

    def paste_layer(self, layer: Canvas, polygon: Polygon) -> None:
        """Copy the pixels of `layer` that `polygon` covers by at least half."""
        cv2.copyTo(layer.image, self.create_mask(polygon) // 128, self.image)
