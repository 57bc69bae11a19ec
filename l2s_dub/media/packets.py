"""Demuxing with PyAV. It yields the packets and timestamps that `ffmpeg -c copy` writes to the output."""

from collections.abc import Iterator
from itertools import dropwhile
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from l2s_dub.media.process import INPUT_WHITELIST_OPTIONS, get_file_url

DISCONTINUOUS_FORMATS = {"mpegts", "mpeg", "ogg"}  # those with FFmpeg's AVFMT_TS_DISCONT flag
# In those formats, a larger step between decoding timestamps is a discontinuity, which the ffmpeg command removes.
MAX_FORWARD_STEP_S = 10
MAX_BACKWARD_STEP_S = 0.1


def open_container(path: Path, *, generate_pts: bool) -> InputContainer:
    """Open the media file `path` for demuxing.

    `generate_pts` fills in missing presentation timestamps. Stream copy needs them, but they would put decoded frames
    out of order.
    """
    options = {**INPUT_WHITELIST_OPTIONS, "fflags": "+genpts" if generate_pts else "-genpts"}
    return av.open(get_file_url(path), "r", container_options=options)


class PacketReader:
    """Iterates over the packets of stream `stream_index` of `container`, starting at its first key frame.

    Timestamp discontinuities are removed. A demuxing error ends the iteration, and is recorded in `error_message`.
    """

    def __init__(self, container: InputContainer, stream_index: int) -> None:
        self.container = container
        self.stream = container.streams[stream_index]
        self.timestamp_offset = 0  # the sum of the discontinuity corrections so far, in the stream's time base
        self.error_message: str | None = None

    def __iter__(self) -> Iterator[Any]:
        # PyAV ends a stream with a flush packet that has neither data nor a timestamp.
        packets = (packet for packet in self.container.demux(self.stream) if packet.size or packet.dts is not None)
        decodable_packets: Iterator[Any] = dropwhile(lambda packet: not packet.is_keyframe, packets)
        if self.container.format.name in DISCONTINUOUS_FORMATS:
            decodable_packets = self._remove_discontinuities(decodable_packets)
        try:
            yield from decodable_packets
        except av.FFmpegError as error:
            self.error_message = str(error.strerror)

    def _remove_discontinuities(self, packets: Iterator[Any]) -> Iterator[Any]:
        time_base_s = float(self.stream.time_base or 0)
        previous_dts = None
        expected_dts = 0
        for packet in packets:
            if packet.dts is not None:
                step_s = 0 if previous_dts is None else (packet.dts - previous_dts) * time_base_s
                if not -MAX_BACKWARD_STEP_S <= step_s <= MAX_FORWARD_STEP_S:
                    self.timestamp_offset += expected_dts - packet.dts
                previous_dts = packet.dts
                expected_dts = packet.dts + (packet.duration or 0)
                packet.dts += self.timestamp_offset
            if packet.pts is not None:
                packet.pts += self.timestamp_offset
            yield packet
