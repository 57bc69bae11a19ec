"""JPEG images that are embedded in a page as data URLs."""

from base64 import b64encode
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from l2s_dub.constants import VIDEO_FRAME_RATE
from l2s_dub.vision.timeline import FaceTimeline

DEFAULT_JPEG_QUALITY = 72
CROPS_PER_STRIP = 14


@dataclass(frozen=True)
class EmbeddedImage:
    """The `src`, `width` and `height` attributes of an `img` element."""

    data_url: str
    width: int
    height: int


def encode_image(pixels: NDArray[np.uint8], jpeg_quality: int = DEFAULT_JPEG_QUALITY) -> EmbeddedImage:
    """Encode the grayscale or BGR `pixels` as a JPEG of `jpeg_quality`."""
    _, jpeg = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, jpeg_quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1])
    data_url = f"data:image/jpeg;base64,{b64encode(jpeg.tobytes()).decode()}"
    return EmbeddedImage(data_url, width=pixels.shape[1], height=pixels.shape[0])


def encode_rgb_image(rgb_pixels: NDArray[np.uint8]) -> EmbeddedImage:
    """Encode `rgb_pixels` as a JPEG."""
    return encode_image(np.ascontiguousarray(rgb_pixels[..., ::-1]))


def create_mouth_strip(
    timeline: FaceTimeline, start_s: float, end_s: float, max_height_px: int
) -> EmbeddedImage | None:
    """Return a row of mouth crops of `timeline`, at most `max_height_px` high, or None if no crops were stored.

    The interval from `start_s` to `end_s` is divided into CROPS_PER_STRIP bins, each sampled at its midpoint.
    A bin in which the face is not visible is black.
    """
    times_s = start_s + (np.arange(CROPS_PER_STRIP) + 0.5) / CROPS_PER_STRIP * (end_s - start_s)
    frame_indices = np.clip(times_s * VIDEO_FRAME_RATE, 0, len(timeline.lip_activity) - 1).astype(int)
    crops = [timeline.read_mouth_frames(range(index, index + 1))["crop"][0] for index in frame_indices.tolist()]
    strip = np.hstack([crop * timeline.is_visible[index] for crop, index in zip(crops, frame_indices, strict=True)])
    if not strip.any():
        return None
    height_px = min(max_height_px, len(strip))
    resized_strip = cv2.resize(strip, (height_px * CROPS_PER_STRIP, height_px), interpolation=cv2.INTER_AREA)
    return encode_image(np.asarray(resized_strip, np.uint8))
