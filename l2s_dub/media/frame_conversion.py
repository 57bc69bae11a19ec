"""Conversion of decoded frames to progressive, upright, 8-bit YUV 4:2:0 with square pixels."""

from collections import deque
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any

import av
import cv2
import numpy as np
from av.video.plane import VideoPlane
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter
from numpy.typing import NDArray

from l2s_dub.array_types import YuvPlanes
from l2s_dub.media.display_geometry import get_display_geometry
from l2s_dub.media.filters import apply_filter
from l2s_dub.media.probe import StreamInfo
from l2s_dub.media.video_decoder import TimedFrame

INTERLACED_FIELD_ORDERS = {"tt", "bb", "tb", "bt"}
UNSPECIFIED_COLOR_TAG = 2  # AVCOL_TRC_UNSPECIFIED and AVCOL_PRI_UNSPECIFIED
OPENCV_FLIP_CODES = {(True, False): 1, (False, True): 0, (True, True): -1}  # by (horizontal, vertical)


class FrameConverter:
    """Converts the frames of the video `stream`. A frame that already has the target format is not copied."""

    def __init__(self, stream: StreamInfo) -> None:
        geometry = get_display_geometry(stream.metadata)
        self._is_interlaced = stream.metadata.get("field_order") in INTERLACED_FIELD_ORDERS
        self._coded_size = (stream.metadata["width"], stream.metadata["height"])
        self._is_transposed = geometry.is_transposed
        self._flip_code = OPENCV_FLIP_CODES.get((geometry.is_flipped_horizontally, geometry.is_flipped_vertically))
        # Frames are scaled before they are transposed.
        display_size = (geometry.width, geometry.height)
        self._scaled_size = display_size[::-1] if geometry.is_transposed else display_size
        self._reformatter = VideoReformatter()

    def deinterlace_frames(self, frames: Iterable[TimedFrame]) -> Iterable[TimedFrame]:
        """Return `frames` deinterlaced, or unchanged if the stream is progressive."""
        return self._apply_yadif(frames) if self._is_interlaced else frames

    def convert_to_planes(self, frame: av.VideoFrame) -> YuvPlanes:
        """Return the Y, U and V planes of `frame`, in display size and orientation."""
        luma, chroma_u, chroma_v = self._convert_to_yuv420(frame, *self._scaled_size).planes
        return self._orient_plane(luma), self._orient_plane(chroma_u), self._orient_plane(chroma_v)

    def _orient_plane(self, plane: VideoPlane) -> NDArray[np.uint8]:
        pixels: NDArray[Any] = np.ndarray((plane.height, plane.width), np.uint8, plane, strides=(plane.line_size, 1))
        if self._is_transposed:
            pixels = cv2.transpose(pixels)
        if self._flip_code is not None:
            pixels = cv2.flip(pixels, self._flip_code)
        return pixels

    def _convert_to_yuv420(self, frame: av.VideoFrame, width: int, height: int) -> av.VideoFrame:
        """Scale `frame` to `width` by `height`, in limited range."""
        is_full_range = frame.color_range == ColorRange.JPEG or frame.format.name.startswith("yuvj")
        # The color tags are reset, because FFmpeg's scaler rejects values that it does not support.
        frame.color_trc = UNSPECIFIED_COLOR_TAG
        frame.color_primaries = UNSPECIFIED_COLOR_TAG
        frame.colorspace = Colorspace.ITU601
        frame.color_range = ColorRange.JPEG if is_full_range else ColorRange.MPEG
        return self._reformatter.reformat(
            frame, width, height, "yuv420p", src_color_range=frame.color_range, dst_color_range=ColorRange.MPEG
        )

    def _apply_yadif(self, frames: Iterable[TimedFrame]) -> Iterator[TimedFrame]:
        width, height = self._coded_size
        pending_times_s: deque[Fraction] = deque()

        def scale_frames() -> Iterator[av.VideoFrame]:
            """Yield `frames` at the coded size, and queue their times.

            A broadcast can change resolution in mid-stream, but the filter requires a constant one.
            """
            for time_s, frame in frames:
                pending_times_s.append(time_s)
                yield self._convert_to_yuv420(frame, width, height)

        frame_format = f"video_size={width}x{height}:pix_fmt=yuv420p:time_base=1/1"
        for frame in apply_filter(scale_frames(), "buffer", frame_format, "yadif"):
            yield pending_times_s.popleft(), frame
