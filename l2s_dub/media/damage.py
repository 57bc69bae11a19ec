"""Identify the video frames that the decoder concealed, and the frames that may be predicted from them."""

import heapq
from collections import deque
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any

from av.video.frame import PictureType, VideoFrame

from l2s_dub.media.bitstream import PacketStatus, create_checker

MAX_BUFFERED_FRAMES = 9  # an I or P frame and the B frames after it
SPLICE_LOOKAHEAD_PACKETS = 2
MAX_MISSING_FINAL_FRAMES = 2  # the last packets of an intact file may be single fields or empty pictures


class DamageDetector:
    """Combines packet checks, decoder errors and frame flags. Damage ends at the next intact key frame.

    Args:
        codec: The decoder's codec context.
        time_base_s: The unit of packet timestamps.
    """

    def __init__(self, codec: Any, time_base_s: Fraction) -> None:
        self.codec = codec
        self.time_base_s = time_base_s
        self.checker = create_checker(codec.name, codec.extradata or b"")
        self.damaged_times_s: set[Fraction] = set()  # of the damaged frames that `mark_frames` has yielded
        self.has_packet_error = False
        self._first_packet_s: Fraction | None = None
        self._error_times_s: list[Fraction] = []  # a heap of the errors that no output frame has reached yet
        self._pending_packet_times_s: deque[Fraction | None] = deque()  # None for a packet without a picture
        self._corrupt_packet_times_s: deque[Fraction | None] = deque()  # None for a packet without the flag
        self._recent_display_times_s: deque[Fraction] = deque(maxlen=MAX_BUFFERED_FRAMES)

    def check_packet(self, packet: Any) -> None:
        """Inspect `packet` before it is sent to the decoder."""
        timestamp = packet.pts
        if timestamp is None and packet.dts is not None:
            timestamp = packet.dts + self.codec.reorder_depth * (packet.duration or 0)
        time_s = None if timestamp is None else timestamp * self.time_base_s
        if self._first_packet_s is None:
            self._first_packet_s = time_s
        status = self.checker.check_packet(bytes(packet), packet.is_keyframe) if self.checker else PacketStatus.NO_ERROR
        if status is PacketStatus.DATA_LOST:
            self._add_error(time_s)
        self._check_corrupt_flag(packet, time_s)
        self._pending_packet_times_s.append(None if status is PacketStatus.METADATA_ONLY else time_s)
        while len(self._pending_packet_times_s) > self.codec.delay + 1:
            self._pending_packet_times_s.popleft()
        if time_s is not None and not packet.is_discard:
            self._recent_display_times_s.append(time_s)

    def _check_corrupt_flag(self, packet: Any, time_s: Fraction | None) -> None:
        """Record an error at `time_s` if `packet` is flagged as corrupt, unless a key frame follows shortly.

        The MPEG-TS demuxer also sets the flag just before the key frame at which two intact files are joined.
        """
        if packet.is_keyframe:
            self._corrupt_packet_times_s.clear()
        self._corrupt_packet_times_s.append(time_s if packet.is_corrupt else None)
        if len(self._corrupt_packet_times_s) > SPLICE_LOOKAHEAD_PACKETS:
            self._add_error(self._corrupt_packet_times_s.popleft())

    def record_decode_error(self) -> None:
        """Attribute an error to its packet. With frame threads, it is raised `codec.delay` packets late."""
        if self._pending_packet_times_s:
            self._add_error(self._pending_packet_times_s[0])

    def _add_error(self, time_s: Fraction | None) -> None:
        """Record a packet error at the presentation time `time_s`.

        Frames displayed before the first key frame lack their references in an intact file too, and are ignored.
        """
        if time_s is None or self._first_packet_s is None or time_s < self._first_packet_s:
            return
        heapq.heappush(self._error_times_s, time_s)
        self.has_packet_error = True

    def mark_frames(self, frames: Iterable[tuple[Fraction, VideoFrame]]) -> Iterator[tuple[Fraction, VideoFrame]]:
        """Yield `frames` unchanged, first adding the time of each damaged one to `damaged_times_s`.

        B frames are buffered because they are predicted from a frame that is output after them. The frame before
        them is marked too, because it is displayed in place of any frames that were lost.
        """
        buffered: deque[tuple[Fraction, VideoFrame]] = deque()
        is_damaged = False
        for time_s, frame in frames:
            error_times_s = []
            while self._error_times_s and self._error_times_s[0] <= time_s:
                error_times_s.append(heapq.heappop(self._error_times_s))
            is_concealed = frame.is_corrupt or bool(frame.decode_error_flags) or time_s in error_times_s
            if is_concealed or error_times_s:
                self.damaged_times_s.update(buffered_time_s for buffered_time_s, _ in buffered)
                is_damaged = True
            if frame.key_frame and not is_concealed:
                is_damaged = False
            if is_damaged:
                self.damaged_times_s.add(time_s)
            while buffered and (frame.pict_type != PictureType.B or len(buffered) == MAX_BUFFERED_FRAMES):
                yield buffered.popleft()
            buffered.append((time_s, frame))
        # While it drains the decoder, PyAV discards an error and every frame after it.
        missing_count = sum(time_s > buffered[-1][0] for time_s in self._recent_display_times_s) if buffered else 0
        if self._error_times_s or missing_count > MAX_MISSING_FINAL_FRAMES:
            self.damaged_times_s.update(buffered_time_s for buffered_time_s, _ in buffered)
        yield from buffered
