"""Probing a media file: its streams, and the size and timing of its main video stream."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import ffmpeg

from l2s_dub.errors import DubError
from l2s_dub.media.display_geometry import get_display_geometry
from l2s_dub.media.packet_scan import PacketScan, scan_packets
from l2s_dub.media.packets import DISCONTINUOUS_FORMATS
from l2s_dub.media.process import (
    INPUT_WHITELIST_OPTIONS,
    create_file_input,
    get_file_url,
    parse_error_message,
    require_ffmpeg,
    run_ffmpeg,
)

MAX_DIMENSION_PIXELS = 8192
MAX_DURATION_HOURS = 12
HEADER_DURATION_TOLERANCE_S = 0.1
MIN_MAIN_STREAM_FRAME_RATIO = 0.25  # of the largest frame count; a stream with less is a thumbnail or preview track
SYNTHETIC_TITLE = "Synthetic speech (l2s-dub)"
REEXPORT_REMEDY = "Export or copy it again, as a self-contained file"


@dataclass(frozen=True)
class StreamInfo:
    """One stream of a media file."""

    index: int
    codec_type: str  # "video", "audio", "subtitle", "data" or "attachment"
    codec: str  # empty if FFmpeg does not recognize it
    metadata: Mapping[str, Any]  # the stream's entry in ffprobe's JSON output

    @property
    def tags(self) -> dict[str, str]:
        """The stream's tags, with lowercase keys."""
        return {key.lower(): value for key, value in self.metadata.get("tags", {}).items()}

    @property
    def dispositions(self) -> list[str]:
        """The names of the disposition flags that are set, such as "default" and "forced"."""
        return [name for name, is_set in self.metadata.get("disposition", {}).items() if is_set]

    @property
    def is_cover_art(self) -> bool:
        """Whether the stream is an attached still image."""
        return "attached_pic" in self.dispositions

    @property
    def is_synthetic(self) -> bool:
        """Whether the stream is tagged as an audio track that l2s-dub wrote."""
        return SYNTHETIC_TITLE in self.tags.values()


@dataclass(frozen=True)
class MediaInfo:
    """A video or audio file, as its header describes it."""

    path: Path
    streams: tuple[StreamInfo, ...]
    tags: Mapping[str, str]
    header_duration_s: float | None
    format_name: str = ""  # the name of FFmpeg's demuxer
    start_s: float = 0.0  # the earliest presentation time of any stream

    def get_streams(self, codec_type: str) -> list[StreamInfo]:
        """Return the streams of `codec_type`, excluding cover art."""
        return [stream for stream in self.streams if stream.codec_type == codec_type and not stream.is_cover_art]


@dataclass(frozen=True)
class VideoInfo:
    """The main video stream of a file, with its timing as measured from its packets."""

    media: MediaInfo
    stream: StreamInfo
    width: int  # as displayed: upright, with square pixels
    height: int
    origin_s: float  # the time of the first displayed frame, relative to `media.start_s`
    duration_s: float
    frame_rate: float  # the average

    def get_origin_s(self, other_streams: Iterable[StreamInfo]) -> float:
        """Return the time of the first displayed frame in an ffmpeg command that maps the video and `other_streams`.

        In formats with timestamp discontinuities, FFmpeg counts from the earliest mapped stream, not `media.start_s`.
        """
        mapped_streams = (self.stream, *other_streams)
        start_times_s = [
            float(stream.metadata["start_time"]) for stream in mapped_streams if "start_time" in stream.metadata
        ]
        if start_times_s and self.media.format_name in DISCONTINUOUS_FORMATS:
            return self.origin_s - (min(start_times_s) - self.media.start_s)
        return self.origin_s


def run_ffprobe(path: Path) -> dict[str, Any]:
    """Return ffprobe's description of the file `path`. Raises DubError if that is not a readable media file."""
    try:
        if path.exists() and not path.is_file():
            raise DubError(path, "not a regular file", "Pass a regular file; a pipe cannot be read twice")
        with path.open("rb") as file:
            if not file.read(1):
                raise DubError(path, "the file is empty", "Export or copy it again")
        return ffmpeg.probe(get_file_url(path), loglevel="error", **INPUT_WHITELIST_OPTIONS)
    except OSError as error:
        raise DubError(path, f"cannot be opened ({error.strerror})", "Check the path and its permissions") from error
    except ffmpeg.Error as error:
        reason = parse_error_message(error.stderr) or "ffprobe failed"
        if "whitelist" in reason:  # FFmpeg's message would name an option that the user did not pass
            reason = "a playlist, still image or raw stream"
        remedy = "Pass a self-contained file, such as an MP4"
        raise DubError(path, f"not a video or audio file ({reason})", remedy) from error


def probe_media(path: Path) -> MediaInfo:
    """Read the header of the file `path`. Raises DubError if FFmpeg is missing or the file is not supported."""
    require_ffmpeg()
    description = run_ffprobe(path)
    streams = tuple(
        StreamInfo(metadata["index"], metadata.get("codec_type", "data"), metadata.get("codec_name", ""), metadata)
        for metadata in description["streams"]
    )
    header = description["format"]
    return MediaInfo(
        path=path,
        streams=streams,
        tags=header.get("tags", {}),
        header_duration_s=float(header["duration"]) if header.get("duration") else None,
        format_name=header["format_name"].partition(",")[0],
        start_s=float(header.get("start_time", 0)),
    )


def find_demux_error(path: Path, stream_index: int) -> str | None:
    """Return the first error that FFmpeg logs while it demuxes stream `stream_index` of `path`, or None.

    This runs the ffmpeg command, because PyAV has one log for the whole process and cannot attribute it to a file.
    """
    with run_ffmpeg(create_file_input(path)[str(stream_index)].output("-", format="null", c="copy")) as process:
        return process.get_error_message()


def select_main_video_stream(scanned_streams: Sequence[tuple[StreamInfo, PacketScan]]) -> tuple[StreamInfo, PacketScan]:
    """Return the item of `scanned_streams`, each a video stream with its packet scan, that is the main video.

    Streams with few frames are excluded. Of the rest, a default stream is preferred, then the largest, then the first.
    """
    min_frame_count = MIN_MAIN_STREAM_FRAME_RATIO * max(scan.frame_count for _, scan in scanned_streams)

    def get_priority(scanned_stream: tuple[StreamInfo, PacketScan]) -> tuple[bool, bool, int]:
        stream, scan = scanned_stream
        pixel_count = stream.metadata["width"] * stream.metadata["height"]
        return scan.frame_count > min_frame_count, "default" in stream.dispositions, pixel_count

    return max(scanned_streams, key=get_priority)


def check_duration_limit(path: Path, duration_s: float) -> None:
    """Raise DubError for the file `path` if `duration_s` exceeds `MAX_DURATION_HOURS`."""
    if duration_s > MAX_DURATION_HOURS * 3600:
        raise DubError(path, f"it is longer than {MAX_DURATION_HOURS} hours", "Split it into shorter files")


def create_truncation_error(path: Path, actual_s: float, expected_s: float, error_message: str | None) -> DubError:
    """Return the error for the video `path`, which ends at `actual_s` instead of `expected_s` with `error_message`."""
    cause = f"the video stream stops at {actual_s:.2f} s of {expected_s:.2f} s"
    if error_message:
        cause += f" ({error_message})"
    return DubError(path, cause, "The file is truncated or damaged: copy or export it again")


def get_video_info(media: MediaInfo) -> VideoInfo:
    """Select the main video stream of `media` and measure it, which reads all of its packets.

    Raises DubError if there is no video stream, or if it is empty, truncated, too large or too long.
    """
    path = media.path
    video_streams = [stream for stream in media.get_streams("video") if stream.metadata.get("width")]
    if not video_streams:
        raise DubError(path, "it has no video stream", "Pass a video file; an audio file is passed with --voice")
    if media.format_name not in DISCONTINUOUS_FORMATS:  # a discontinuity inflates the header's duration
        check_duration_limit(path, media.header_duration_s or 0)

    try:
        scanned_streams = [(stream, scan_packets(path, stream.index)) for stream in video_streams]
    except av.FFmpegError as error:
        raise DubError(path, f"its video stream cannot be read ({error.strerror})", REEXPORT_REMEDY) from error
    stream, scan = select_main_video_stream(scanned_streams)

    geometry = get_display_geometry(stream.metadata)
    if max(geometry.width, geometry.height) > MAX_DIMENSION_PIXELS:
        remedy = f"Scale it to a width and height of at most {MAX_DIMENSION_PIXELS} pixels"
        raise DubError(path, f"the video resolution is {geometry.width}x{geometry.height}", remedy)
    if not scan.duration_s:
        reason = find_demux_error(path, stream.index) or "the video stream is empty"
        raise DubError(path, f"it has no frames ({reason})", REEXPORT_REMEDY)
    check_duration_limit(path, scan.duration_s)

    origin_s = scan.first_frame_s - media.start_s
    header_duration_s = float(stream.metadata.get("duration", media.header_duration_s or 0))
    ends_early = max(0, origin_s) + scan.duration_s < header_duration_s - HEADER_DURATION_TOLERANCE_S
    # An intact video stream also ends early if the audio is longer, so truncation requires an error from FFmpeg.
    if ends_early and (error_message := find_demux_error(path, stream.index)):
        raise create_truncation_error(path, scan.duration_s, header_duration_s, error_message)

    frame_rate = scan.frame_count / scan.duration_s
    return VideoInfo(media, stream, geometry.width, geometry.height, origin_s, scan.duration_s, frame_rate)


def get_usable_audio_streams(media: MediaInfo) -> list[StreamInfo]:
    """Return the audio streams of `media`, default streams first.

    A stream without channels or a sample rate is excluded: an MPEG file can declare a stream that has no packets.
    """
    streams = [
        stream
        for stream in media.get_streams("audio")
        if stream.metadata.get("channels") and int(stream.metadata["sample_rate"])
    ]
    return sorted(streams, key=lambda stream: "default" not in stream.dispositions)


def get_original_audio_streams(media: MediaInfo) -> list[StreamInfo]:
    """Return the usable audio streams of `media` that are not an earlier dub, default streams first."""
    return [stream for stream in get_usable_audio_streams(media) if not stream.is_synthetic]
