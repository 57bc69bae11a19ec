"""Rotated square regions of a video frame, and crops of them."""

import math
from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from l2s_dub.array_types import YuvPlanes

type Image = NDArray[np.uint8]  # (height, width) or (height, width, RGB)
type Points = NDArray[np.floating]  # pixel coordinates on the last axis: (x, y) or (x, y, depth)

SAME_FACE_DISTANCE_RATIO = 0.3  # maximum distance between the centers of two regions, relative to the larger side


@dataclass(frozen=True)
class Region:
    """A square in pixel coordinates, rotated about its `center` by `angle_rad`."""

    center: Points
    side_length: float
    angle_rad: float = 0.0

    def get_affine_transform(self, size: int) -> NDArray[np.floating]:
        """Return the (2, 3) matrix that maps this region onto an upright image of `size` x `size` pixels."""
        cos = math.cos(self.angle_rad) * size / self.side_length
        sin = math.sin(self.angle_rad) * size / self.side_length
        x, y = self.center.tolist()
        return np.array([[cos, sin, size / 2 - cos * x - sin * y], [-sin, cos, size / 2 + sin * x - cos * y]])

    def is_near(self, other: Region) -> bool:
        """Return whether this region and `other` are close enough to contain the same face."""
        distance = np.linalg.norm(self.center - other.center)
        return bool(distance < SAME_FACE_DISTANCE_RATIO * max(self.side_length, other.side_length))


def compute_roll(left: Points, right: Points) -> NDArray[np.floating]:
    """Return the angle in radians of the line from `left` to `right`, which may have leading batch axes."""
    return np.arctan2(right[..., 1] - left[..., 1], right[..., 0] - left[..., 0])


def crop_plane(plane: Image, region: Region, size: int, oversample: int = 1) -> Image:
    """Resample `region` of `plane` to `size` x `size` pixels, replicating the border of `plane` where needed.

    An `oversample` factor above 1 warps to that multiple of `size` and averages down, which reduces aliasing.
    """
    warp_size = oversample * size
    transform = region.get_affine_transform(warp_size)
    crop = cv2.warpAffine(plane, transform, (warp_size, warp_size), borderMode=cv2.BORDER_REPLICATE)
    if oversample > 1:
        crop = cv2.resize(crop, (size, size), interpolation=cv2.INTER_AREA)
    return cast(Image, crop)


class YuvFrame:
    """A video frame in planar YUV 4:2:0."""

    def __init__(self, planes: YuvPlanes) -> None:
        self.luma = planes[0]
        self.chroma_planes = planes[1:]
        self.height, self.width = self.luma.shape

    def crop_rgb(self, region: Region, size: int, oversample: int = 1) -> Image:
        """Return `region` as a `size` x `size` RGB image. `oversample` is passed to `crop_plane` for the luma.

        Only the crop is converted to RGB, so the cost does not depend on the frame size.
        """
        chroma_region = Region(region.center / 2, region.side_length / 2, region.angle_rad)
        luma_crop = crop_plane(self.luma, region, size, oversample)
        chroma_crops = [crop_plane(plane, chroma_region, size // 2) for plane in self.chroma_planes]
        i420 = np.concatenate([crop.ravel() for crop in (luma_crop, *chroma_crops)]).reshape(-1, size)
        return cast(Image, cv2.cvtColor(i420, cv2.COLOR_YUV2RGB_I420))
