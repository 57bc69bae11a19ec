"""Video decoding with PyAV. It runs in this process, so that frames are not copied through a pipe."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from l2s_dub.errors import DubError
from l2s_dub.media.damage import DamageDetector
from l2s_dub.media.packets import PacketReader, open_container
from l2s_dub.media.probe import StreamInfo
from l2s_dub.utils.concurrency import count_cores

MAX_THREAD_COUNT = 8  # each decoder thread allocates its own frame buffers
# These decoders set no frame flag for invalid data, and report it only with err_detect=explode. The option is not set
# for other codecs, because it also discards intact H.264 frames whose SEI messages are malformed.
STRICTLY_DECODED_CODECS = {"hevc"}
REENCODE_REMEDY = "Export it again with a common codec, such as H.264 or ProRes"

type TimedFrame = tuple[Fraction, av.VideoFrame]  # the presentation time in seconds, and the frame


class VideoDecoder:
    """Decodes the stream of `packet_reader`, and continues after invalid packets.

    `damage_detector` identifies the frames that such packets affect.
    """

    def __init__(self, packet_reader: PacketReader) -> None:
        stream: Any = packet_reader.stream
        self.packet_reader = packet_reader
        self.time_base_s = Fraction(stream.time_base.numerator, stream.time_base.denominator)
        self.codec = stream.codec_context
        self.codec.thread_type = "AUTO"
        self.codec.thread_count = min(count_cores() + 1, MAX_THREAD_COUNT)
        if self.codec.name in STRICTLY_DECODED_CODECS:
            self.codec.options = {"err_detect": "crccheck+explode"}
        self.damage_detector = DamageDetector(self.codec, self.time_base_s)
        self.first_keyframe_s: Fraction | None = None
        self._first_displayed_packet_s: Fraction | None = None
        self._decode_error_message: str | None = None

    @property
    def error_message(self) -> str | None:
        """The first decoding error, else the demuxing error, else None."""
        return self._decode_error_message or self.packet_reader.error_message

    def seek_to_time(self, time_s: float) -> None:
        """Seek to the last key frame before `time_s`. In a file without an index, the position is approximate."""
        self.packet_reader.container.seek(round(time_s / self.time_base_s), stream=self.packet_reader.stream)

    def get_origin_s(self, first_frame_s: Fraction) -> Fraction:
        """Return the video's start time, which precedes `first_frame_s` if the first frames could not be decoded."""
        if not self.damage_detector.has_packet_error or self._first_displayed_packet_s is None:
            return first_frame_s
        return min(first_frame_s, self._first_displayed_packet_s)

    def decode_frames(self) -> Generator[TimedFrame]:
        """Yield the frames in display order, each with its presentation time.

        AVI stores only decoding timestamps (DTS), and a stream copy of an AVI file stores them as its presentation
        timestamps (PTS). So the DTS is used if a frame has no PTS, and from the first PTS that is out of order.
        """
        previous_pts = None
        is_pts_reliable = True
        dts_offset = None  # DTS minus PTS of the first frame
        expected_timestamp = 0
        for frame in self._decode_stream():
            pts = frame.pts
            dts = frame.dts
            if dts_offset is None:
                dts_offset = 0 if pts is None or dts is None else dts - pts
            if pts is not None:
                if previous_pts is not None and pts < previous_pts:
                    is_pts_reliable = False
                previous_pts = pts

            if pts is not None and is_pts_reliable:
                timestamp = pts
            elif dts is not None:
                timestamp = dts - dts_offset
            else:
                timestamp = expected_timestamp
            expected_timestamp = timestamp + frame.duration
            yield timestamp * self.time_base_s, frame

    def _decode_stream(self) -> Iterator[av.VideoFrame]:
        for packet in self.packet_reader:
            if not packet.size:  # the decoder would treat an empty packet as the end of the stream
                continue
            self._record_start_times(packet)
            self.damage_detector.check_packet(packet)
            yield from self._decode_packet(packet)
        yield from self._decode_packet(None)

    def _record_start_times(self, packet: Any) -> None:
        if packet.pts is None:
            return
        if self.first_keyframe_s is None:
            self.first_keyframe_s = packet.pts * self.time_base_s
        if self._first_displayed_packet_s is None and not packet.is_discard:
            self._first_displayed_packet_s = packet.pts * self.time_base_s

    def _decode_packet(self, packet: Any) -> list[av.VideoFrame]:
        """Return the frames that the decoder outputs for `packet`. None flushes the decoder."""
        try:
            return self.codec.decode(packet)
        except av.FFmpegError as error:
            self.damage_detector.record_decode_error()
            if self._decode_error_message is None:
                self._decode_error_message = str(error.strerror)
            return []


@contextmanager
def open_video_decoder(path: Path, stream: StreamInfo) -> Iterator[VideoDecoder]:
    """Yield a decoder for the video `stream` of the file `path`. Raises DubError if its codec is not supported."""
    try:
        container = open_container(path, generate_pts=False)
    except av.FFmpegError as error:
        raise DubError(path, f"cannot be opened ({error.strerror})", REENCODE_REMEDY) from error
    with container:
        packet_reader = PacketReader(container, stream.index)
        if packet_reader.stream.codec_context is None:
            cause = f"its video stream ({stream.codec or 'unknown codec'}) cannot be decoded"
            raise DubError(path, cause, REENCODE_REMEDY)
        yield VideoDecoder(packet_reader)
