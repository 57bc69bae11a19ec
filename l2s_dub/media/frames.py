"""Reading a video at the constant frame rate of the analysis, 25 frames per second."""

import math
from collections.abc import Callable, Generator
from fractions import Fraction

import av
import numpy as np

from l2s_dub.array_types import YuvPlanes
from l2s_dub.constants import VIDEO_FRAME_RATE
from l2s_dub.media.frame_conversion import FrameConverter
from l2s_dub.media.probe import VideoInfo, create_truncation_error
from l2s_dub.media.seeking import find_seek_point
from l2s_dub.media.video_decoder import open_video_decoder

TRUNCATION_TOLERANCE_S = 0.25  # a decoder may drop a few frames at either end of an intact file
MIN_PARTIAL_FRAME = 0.25  # a final fraction of a frame counts only if it is longer than this
ROUNDING_TOLERANCE_FRAMES = 1e-6
BLACK_LUMA = 16
NEUTRAL_CHROMA = 128


def count_frames(video: VideoInfo) -> int:
    """Return the number of frames in `video` at `VIDEO_FRAME_RATE`, which is at least 1."""
    return max(1, math.ceil(video.duration_s * VIDEO_FRAME_RATE - MIN_PARTIAL_FRAME))


def create_black_planes(width: int, height: int) -> YuvPlanes:
    """Return a black frame of `width` by `height` pixels."""
    luma = np.full((height, width), BLACK_LUMA, np.uint8)
    chroma = np.full((height // 2, width // 2), NEUTRAL_CHROMA, np.uint8)
    return luma, chroma, chroma


def get_first_frame_index(elapsed_s: Fraction, source_frame_rate: float) -> int:
    """Return the index of the first output frame whose nearest source frame is the one at `elapsed_s`, or a later one.

    A source frame is the nearest from half a period of `source_frame_rate` before its time, and at most from one
    output frame before it.
    """
    half_period_s = 0.5 / max(source_frame_rate, VIDEO_FRAME_RATE / 2)
    return math.ceil((elapsed_s - half_period_s) * VIDEO_FRAME_RATE - ROUNDING_TOLERANCE_FRAMES)


def read_frames(
    video: VideoInfo, frame_range: range | None = None, on_damage: Callable[[range], None] = lambda _: None
) -> Generator[YuvPlanes]:
    """Yield the frames of `video` at `VIDEO_FRAME_RATE`: frame n is the source frame nearest to n / 25 seconds.

    The frames stay in YUV, so that only the pixels of a face need conversion to RGB. A damaged frame is replaced by
    the last intact frame, or by black if there is none.

    Args:
        video: The video to decode.
        frame_range: The indices of the frames to yield, by default all. They equal the same frames of a full read.
        on_damage: Called with the indices of damaged frames before they are yielded.

    Raises:
        DubError: The video cannot be decoded, or is truncated.
    """
    frame_indices = range(count_frames(video))
    if frame_range is not None:
        frame_indices = frame_indices[max(0, frame_range.start) : max(0, frame_range.stop)]
    if not frame_indices:
        return
    seek_point = find_seek_point(video.media, video.stream, frame_indices.start / VIDEO_FRAME_RATE)
    converter = FrameConverter(video.stream)
    origin_s = seek_point.origin_s if seek_point else None
    elapsed_s = Fraction(0)
    next_index = frame_indices.start
    intact_frame: av.VideoFrame | None = None
    is_damaged = True  # until a frame has been decoded

    def repeat_intact_frame(indices: range) -> list[YuvPlanes]:
        if is_damaged:
            on_damage(indices)
        if intact_frame is None:
            return [create_black_planes(video.width, video.height)] * len(indices)
        return [converter.convert_to_planes(intact_frame)] * len(indices)

    with open_video_decoder(video.media.path, video.stream) as decoder:
        if seek_point:
            decoder.seek_to_time(seek_point.time_s)
        source_frames = decoder.damage_detector.mark_frames(decoder.decode_frames())
        for time_s, frame in converter.deinterlace_frames(source_frames):
            if origin_s is None:
                origin_s = decoder.get_origin_s(time_s)
            elapsed_s = time_s - origin_s
            # The previous source frame fills the output up to where this one is nearer.
            stop_index = min(get_first_frame_index(elapsed_s, video.frame_rate), frame_indices.stop)
            if stop_index > next_index:
                yield from repeat_intact_frame(range(next_index, stop_index))
                next_index = stop_index
            if next_index == frame_indices.stop:
                return
            is_damaged = time_s in decoder.damage_detector.damaged_times_s
            if not is_damaged:
                intact_frame = frame

    missing_s = video.duration_s - elapsed_s - 1 / video.frame_rate
    is_truncated = decoder.packet_reader.error_message is not None and missing_s > TRUNCATION_TOLERANCE_S
    if origin_s is None or is_truncated:
        raise create_truncation_error(video.media.path, float(elapsed_s), video.duration_s, decoder.error_message)
    yield from repeat_intact_frame(range(next_index, frame_indices.stop))
