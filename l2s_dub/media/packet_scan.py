"""Measuring a video stream from its packets, without decoding. Headers misreport duration, rate and frame count."""

from dataclasses import dataclass
from pathlib import Path

from l2s_dub.media.packets import PacketReader, open_container


@dataclass(frozen=True)
class PacketScan:
    """The extent of the displayed frames of a video stream. All fields are 0 if it has none."""

    first_frame_s: float  # the presentation time of the first displayed frame
    duration_s: float
    frame_count: int


def scan_packets(path: Path, stream_index: int) -> PacketScan:
    """Demux all of video stream `stream_index` of the file `path`, and return its extent."""
    first_timestamp = None
    last_timestamp = 0
    last_frame_duration = 0
    frame_count = 0
    has_discarded_packets = False
    with open_container(path, generate_pts=True) as container:
        time_base_s = container.streams[stream_index].time_base
        for packet in PacketReader(container, stream_index):
            timestamp = packet.dts if packet.pts is None else packet.pts
            if timestamp is None:
                continue
            if packet.is_discard:  # excluded by an edit list
                has_discarded_packets = True
                continue
            if first_timestamp is None:
                first_timestamp = timestamp
                last_timestamp = timestamp
            elif has_discarded_packets:
                # Only an edit list keeps the reference frames of a frame that is displayed before the first packet.
                first_timestamp = min(first_timestamp, timestamp)
            frame_count += 1
            if timestamp >= last_timestamp:
                last_frame_duration = packet.duration or timestamp - last_timestamp
                last_timestamp = timestamp
    if first_timestamp is None or time_base_s is None:
        return PacketScan(first_frame_s=0, duration_s=0, frame_count=0)
    duration = last_timestamp + last_frame_duration - first_timestamp
    return PacketScan(float(first_timestamp * time_base_s), float(duration * time_base_s), frame_count)
