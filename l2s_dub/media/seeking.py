"""Finding a seek position from which decoding yields the same frames as decoding from the start of the file."""

from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av

from l2s_dub.media.probe import MediaInfo, StreamInfo
from l2s_dub.media.video_decoder import open_video_decoder

# These store a presentation timestamp for every frame. In AVI and MPEG-PS, some are inferred from earlier frames.
SEEKABLE_FORMATS = {"mov", "matroska", "mpegts", "mxf", "flv"}
# In these, no frame that is displayed after a key frame references a frame before that key frame.
SEEKABLE_CODECS = set("h264 hevc vp8 vp9 av1 mpeg2video prores dnxhd mjpeg ffv1 rawvideo v210".split())
# How far before the target to seek, tried in order. A seek in MPEG-TS ends between key frames, so it needs more.
PREROLLS_S = (1, 12)
MIN_DECODED_PREROLL_S = 0.5  # the deinterlacer and the frame rate conversion both need preceding frames
MIN_SEEK_TARGET_S = 4  # decoding this much from the start is faster than testing a seek


@dataclass(frozen=True)
class SeekPoint:
    """A verified seek position. Both fields are presentation times in the file."""

    time_s: float  # the position to seek to
    origin_s: Fraction  # the first frame of the video


def decode_origin_s(path: Path, stream: StreamInfo) -> Fraction | None:
    """Return the start time of the video `stream` of the file `path`, or None if no frame can be decoded."""
    with open_video_decoder(path, stream) as decoder:
        for time_s, _ in decoder.decode_frames():
            return decoder.get_origin_s(time_s)
    return None


def has_timestamp_discontinuity(path: Path, stream: StreamInfo) -> bool:
    """Return whether the timestamps of the video `stream` of the file `path` need any correction."""
    with open_video_decoder(path, stream) as decoder:
        return any(decoder.packet_reader.timestamp_offset for _ in decoder.packet_reader)


def decode_keyframe_s(path: Path, stream: StreamInfo, seek_time_s: float) -> Fraction | None:
    """Return the time of the first frame that is decoded from `stream` of `path` after a seek to `seek_time_s`.

    Returns None if that is not the first key frame, or if the file does not support seeking.
    """
    with open_video_decoder(path, stream) as decoder, suppress(av.FFmpegError):
        decoder.seek_to_time(seek_time_s)
        for time_s, _ in decoder.decode_frames():
            return time_s if time_s == decoder.first_keyframe_s else None
    return None


def find_seek_point(media: MediaInfo, stream: StreamInfo, target_s: float) -> SeekPoint | None:
    """Return a seek point for decoding the video `stream` of `media` from `target_s` after its first frame.

    Each candidate is tested: decoding must start with a key frame, early enough before `target_s`. Returns None if
    the stream must be decoded from its start.
    """
    is_seekable = media.format_name in SEEKABLE_FORMATS and stream.codec in SEEKABLE_CODECS
    if target_s < MIN_SEEK_TARGET_S or not is_seekable:
        return None
    origin_s = decode_origin_s(media.path, stream)
    if origin_s is None:
        return None
    # Timestamp corrections accumulate during demuxing, so a seek must not skip a discontinuity.
    if media.format_name == "mpegts" and has_timestamp_discontinuity(media.path, stream):
        return None
    for preroll_s in PREROLLS_S:
        if preroll_s >= target_s:
            break
        seek_time_s = origin_s + target_s - preroll_s
        keyframe_s = decode_keyframe_s(media.path, stream, seek_time_s)
        if keyframe_s is not None and 0 < keyframe_s - origin_s <= target_s - MIN_DECODED_PREROLL_S:
            return SeekPoint(seek_time_s, origin_s)
    return None
