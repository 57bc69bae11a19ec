"""The SMPTE timecode of a video, and the parsing of times that the user gives."""

import re
from dataclasses import dataclass, replace
from fractions import Fraction

from timecode.timecode import Timecode

from l2s_dub.errors import UsageError
from l2s_dub.media.probe import StreamInfo, VideoInfo

SECONDS_PATTERN = re.compile(r"-?(\d+\.?\d*|\.\d+)", re.ASCII)  # 12.5
CLOCK_TIME_PATTERN = re.compile(  # 1:02.5 or 00:01:02,500
    r"(?:(?P<hours>\d{1,2}):(?=[0-5]?\d:))?(?P<minutes>\d{1,4}):(?P<seconds>[0-5]\d(?:[.,]\d+)?)", re.ASCII
)
TIMECODE_PATTERN = re.compile(r"(\d{1,2})[:;](\d\d)[:;](\d\d)[:;](\d{2,3})", re.ASCII)  # 01:00:02:12
TIME_FORMAT_REMEDY = "Use seconds (12.5), a clock time (1:02.5) or a timecode (01:00:02:12)"
END_TOLERANCE_S = 0.001  # durations are printed in milliseconds, so a printed duration may exceed the exact one

NTSC_RATE_FACTOR = Fraction(1000, 1001)
DROP_FRAME_RATES = (30 * NTSC_RATE_FACTOR, 60 * NTSC_RATE_FACTOR)
MAX_FRAME_RATE = 240  # a higher value in a header is the inverse of the time base, not a frame rate
FRAME_RATE_RELATIVE_TOLERANCE = 3e-4
MIN_FIELD_RATE_RATIO = 1.9  # a header rate of this many times the measured frame rate counts fields


@dataclass(frozen=True)
class TimecodeClock:
    """The mapping between timecodes and frame numbers, which count from 00:00:00:00."""

    frame_rate: Fraction
    is_drop_frame: bool = False
    start_frame: int = 0  # the frame number of the first displayed frame
    is_from_source: bool = False  # whether the video has a timecode tag

    @property
    def start_s(self) -> Fraction:
        """The time of the first displayed frame, in seconds since 00:00:00:00."""
        return self.start_frame / self.frame_rate

    @property
    def supports_drop_frame(self) -> bool:
        """Whether drop-frame timecode is defined at this frame rate."""
        return self.frame_rate in DROP_FRAME_RATES

    @property
    def frames_per_day(self) -> int:
        """The number of frames after which the timecode wraps around."""
        return Timecode(self._counting_rate, "24:00:00:00").frames - 1

    @property
    def _counting_rate(self) -> Fraction:
        """The rate for `Timecode`. Non-drop-frame timecode counts at the nearest integer rate, such as 30 for 29.97."""
        return self.frame_rate if self.is_drop_frame else Fraction(round(self.frame_rate))

    def format_timecode(self, frame_number: int) -> str:
        """Return the timecode of `frame_number`."""
        return str(Timecode(self._counting_rate, frames=frame_number + 1))  # `Timecode` counts frames from 1

    def parse_timecode(self, timecode: str) -> int | None:
        """Return the frame number of `timecode`, or None if it is malformed or no frame has it."""
        match = TIMECODE_PATTERN.fullmatch(timecode)
        if match is None:
            return None
        frame_number = Timecode(self._counting_rate, timecode).frames - 1
        # `Timecode` accepts out-of-range fields and dropped frame numbers, which a round trip changes.
        normalized_fields = Timecode.parse_timecode(self.format_timecode(frame_number))
        return frame_number if normalized_fields == tuple(map(int, match.groups())) else None


def get_standard_frame_rate(stream: StreamInfo, metadata_key: str) -> Fraction | None:
    """Return the integer or NTSC rate that the fraction at `metadata_key` of `stream` approximates, or None."""
    numerator, denominator = map(int, stream.metadata.get(metadata_key, "0/0").split("/"))
    frame_rate = numerator / denominator if denominator else 0
    if frame_rate > MAX_FRAME_RATE:
        return None
    integer_rate = Fraction(round(frame_rate))
    for standard_rate in (integer_rate, integer_rate * NTSC_RATE_FACTOR):
        if abs(standard_rate - frame_rate) < FRAME_RATE_RELATIVE_TOLERANCE * frame_rate:
            return standard_rate
    return None


def get_nominal_frame_rate(stream: StreamInfo, measured_frame_rate: float) -> Fraction:
    """Return the standard frame rate in the header of the video `stream`, or else `measured_frame_rate`, rounded."""
    base_rate = get_standard_frame_rate(stream, "r_frame_rate")  # may be the field rate, if the video is interlaced
    if base_rate and base_rate < MIN_FIELD_RATE_RATIO * measured_frame_rate:
        return base_rate
    average_rate = get_standard_frame_rate(stream, "avg_frame_rate")
    rounded_rate = min(max(1, round(measured_frame_rate)), MAX_FRAME_RATE)
    return average_rate or base_rate or Fraction(rounded_rate)


def get_timecode_clock(video: VideoInfo) -> TimecodeClock:
    """Return the timecode clock of `video`. It starts at 00:00:00:00 if the timecode tag is missing or invalid."""
    frame_rate = get_nominal_frame_rate(video.stream, video.frame_rate)
    timecode_tracks = [stream for stream in video.media.get_streams("data") if "timecode" in stream.tags]
    file_tags = {key.lower(): value for key, value in video.media.tags.items()}
    tag_sets = [video.stream.tags, file_tags, *(track.tags for track in timecode_tracks)]
    start_timecode = next((tags["timecode"] for tags in tag_sets if "timecode" in tags), None)
    if start_timecode is None:
        return TimecodeClock(frame_rate)
    start_timecode = start_timecode.strip().replace(".", ";")  # both separators denote drop-frame timecode

    timecode_rate = frame_rate
    if timecode_tracks:
        # A camera that records at 50 or 60 frames per second may run its timecode at half that rate.
        track_rate = get_standard_frame_rate(timecode_tracks[0], "avg_frame_rate")
        if track_rate and round(track_rate) != round(frame_rate):
            timecode_rate = track_rate
    clock = TimecodeClock(timecode_rate, is_drop_frame=timecode_rate in DROP_FRAME_RATES and ";" in start_timecode)
    start_frame = clock.parse_timecode(start_timecode)
    if start_frame is None:
        return TimecodeClock(frame_rate)
    return replace(clock, start_frame=start_frame, is_from_source=True)


def parse_time(time: str | float, video: VideoInfo, option_name: str) -> float:
    """Return `time` in seconds from the first displayed frame of `video`.

    Seconds and clock times count from that frame. A timecode is relative to the start timecode of `video`.
    Raises UsageError for `option_name` if `time` is malformed or outside the video.
    """
    clock = get_timecode_clock(video)
    text = str(time).strip()

    def create_error(cause: str, remedy: str) -> UsageError:
        start_timecode = clock.format_timecode(clock.start_frame)
        end_timecode = clock.format_timecode(clock.start_frame + round(video.duration_s * clock.frame_rate))
        valid_range = f"from 0 to {video.duration_s:.3f} s, or from {start_timecode} to {end_timecode}"
        return UsageError(option_name, f"'{text}' {cause}; {video.media.path.name} runs {valid_range}", remedy)

    if not isinstance(time, str) or SECONDS_PATTERN.fullmatch(text):
        time_s = float(time)
    elif match := CLOCK_TIME_PATTERN.fullmatch(text):
        seconds = float(match["seconds"].replace(",", "."))
        time_s = int(match["hours"] or 0) * 3600 + int(match["minutes"]) * 60 + seconds
    elif TIMECODE_PATTERN.fullmatch(text):
        if ";" in text and clock.supports_drop_frame and not clock.is_drop_frame:
            if clock.is_from_source:
                raise create_error("is drop-frame, but the source's timecode is not", "Write it with colons only")
            clock = replace(clock, is_drop_frame=True)
        frame_number = clock.parse_timecode(text)
        if frame_number is None:
            cause = f"is not a valid timecode at {float(clock.frame_rate):.5g} frames per second"
            if clock.is_drop_frame:
                cause += ", drop-frame"
            raise create_error(cause, "Copy the timecode from your editing program")
        elapsed_frame_count = (frame_number - clock.start_frame) % clock.frames_per_day
        time_s = float(elapsed_frame_count / clock.frame_rate)
    else:
        raise create_error("is not a time", TIME_FORMAT_REMEDY)

    if not 0 <= time_s <= video.duration_s + END_TOLERANCE_S:
        raise create_error("is outside the video", "Use a time in that range; a timecode has four fields")
    return min(time_s, video.duration_s)
