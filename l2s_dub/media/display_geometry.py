"""The size and orientation with which a video stream is displayed."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class DisplayGeometry:
    """The transform from coded frames to upright frames with square pixels: transposition first, then flips."""

    width: int  # after the transform; even, as 4:2:0 chroma subsampling requires
    height: int
    is_transposed: bool
    is_flipped_horizontally: bool
    is_flipped_vertically: bool


def parse_display_matrix(stream_metadata: Mapping[str, Any]) -> tuple[int, int, int, int]:
    """Return the coefficients (a, b, c, d) of the display matrix in ffprobe's `stream_metadata`, or the identity.

    The coded pixel (x, y) is displayed at (ax + cy, bx + dy), as in ISO/IEC 14496-12.
    """
    for side_data in stream_metadata.get("side_data_list", []):
        if "displaymatrix" in side_data:
            a, b, _, c, d, *_ = map(int, re.findall(r" (-?\d+)", side_data["displaymatrix"]))
            return a, b, c, d
    return 1, 0, 0, 1


def parse_sample_aspect_ratio(stream_metadata: Mapping[str, Any]) -> float:
    """Return the ratio of a pixel's width to its height in ffprobe's `stream_metadata`, or 1 if it is unknown."""
    numerator, denominator = map(int, stream_metadata.get("sample_aspect_ratio", "1:1").split(":"))
    return numerator / denominator if numerator else 1


def round_to_even_size(size: float) -> int:
    """Return the positive even number of pixels that is nearest to `size`."""
    return max(2, 2 * round(size / 2))


def get_display_geometry(stream_metadata: Mapping[str, Any]) -> DisplayGeometry:
    """Return the display geometry of the video stream that ffprobe describes with `stream_metadata`.

    Only a rotation by 90 or 270 degrees transposes the frame. The face tracker handles what remains of other angles.
    """
    width = round_to_even_size(stream_metadata["width"] * parse_sample_aspect_ratio(stream_metadata))
    height = round_to_even_size(stream_metadata["height"])
    a, b, c, d = parse_display_matrix(stream_metadata)
    rotation_degrees = round(math.degrees(math.atan2(b, a)))
    is_transposed = rotation_degrees % 180 == 90
    return DisplayGeometry(
        width=height if is_transposed else width,
        height=width if is_transposed else height,
        is_transposed=is_transposed,
        is_flipped_horizontally=(c if is_transposed else a) < 0,
        is_flipped_vertically=(b if is_transposed else d) < 0,
    )
