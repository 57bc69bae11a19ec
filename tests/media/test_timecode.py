"""Parsing of seconds, clock times and timecodes."""

from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from l2s_dub.errors import UsageError
from l2s_dub.media.probe import MediaInfo, StreamInfo, VideoInfo
from l2s_dub.media.timecode import get_timecode_clock, parse_time

NTSC_RATE = "30000/1001"
DURATION_S = 4000.0


def create_video_info(frame_rate="25/1", timecode=None, duration_s=DURATION_S, base_rate=None):
    """Return a `VideoInfo` that starts at `timecode`. `base_rate` overrides `frame_rate` as its r_frame_rate."""
    metadata = {
        "r_frame_rate": base_rate or frame_rate,
        "avg_frame_rate": frame_rate,
        "tags": {"TIMECODE": timecode} if timecode else {},
    }
    stream = StreamInfo(0, "video", "h264", metadata)
    media = MediaInfo(Path("in.mov"), (stream,), tags={}, header_duration_s=None)
    average_rate = float(Fraction(frame_rate))
    return VideoInfo(media, stream, width=2, height=2, origin_s=0, duration_s=duration_s, frame_rate=average_rate)


@pytest.mark.parametrize(
    ("time", "video", "expected_s"),
    [
        (12.5, create_video_info(), 12.5),
        ("12.5", create_video_info(), 12.5),
        ("4000.0004", create_video_info(), 4000),
        ("1:02.5", create_video_info(timecode="01:00:00:00"), 62.5),
        ("62:03", create_video_info(), 3723),
        ("00:01:02,500", create_video_info(), 62.5),
        ("01:00:02:12", create_video_info(), 3602.48),
        ("01:00:02:12", create_video_info(timecode="01:00:00:00"), 2.48),
        ("01:00:02;12", create_video_info(timecode="01:00:00:00"), 2.48),
        ("01:00:02:12", create_video_info(timecode="01:00:00:00", base_rate="50/1"), 2.48),
        ("00:00:01:00", create_video_info(timecode="23:59:59:00"), 2),
        ("00:00:01:00", create_video_info(timecode="invalid"), 1),
        ("01:00:01:00", create_video_info("24000/1001", "01:00:00:00"), 1.001),
        ("01:01:00:02", create_video_info(NTSC_RATE, "01:00:00:00"), 1802 * 1.001 / 30),
        ("01:01:00;02", create_video_info(NTSC_RATE, "01:00:00;00"), 60.06),
        ("01:01:00:02", create_video_info(NTSC_RATE, "01:00:00;00"), 60.06),
        ("00:10:00;00", create_video_info(NTSC_RATE), 17982 * 1.001 / 30),
        ("00:01:00;04", create_video_info("60000/1001", "00:00:00;00"), 60.06),
    ],
)
def test_valid_time_is_parsed(time, video, expected_s):
    assert parse_time(time, video, "--from") == pytest.approx(expected_s, abs=1e-9)


@pytest.mark.parametrize(
    ("time", "start_timecode", "expected_pattern"),
    [
        *((time, None, "not a time") for time in ("", "soon", "1,500", "1:75", "1:2", "0:61:00", "nan", "1e1")),
        *((time, "01:00:00;00", "outside") for time in (-1, "-1", float("nan"), 101, "01:00:02", "00:00:02:00")),
        ("01:00:02:30", "01:00:00:00", "not a valid timecode"),
        ("01:01:00;00", "01:00:00;00", "not a valid timecode"),
        ("01:00:02;12", "01:00:00:00", "colons only"),
    ],
)
def test_error_names_option_and_valid_range(time, start_timecode, expected_pattern):
    video = create_video_info(NTSC_RATE, start_timecode, duration_s=100)
    with pytest.raises(UsageError, match=rf"^--to: .*{expected_pattern}") as raised:
        parse_time(time, video, "--to")
    assert f"0 to 100.000 s, or from {start_timecode or '00:00:00:00'}" in str(raised.value)


@given(st.sampled_from(["25/1", "24000/1001", NTSC_RATE, "60000/1001"]), st.sampled_from(":;"), st.integers(0, 90_000))
def test_timecode_round_trip(frame_rate, separator, frame_index):
    video = create_video_info(frame_rate, f"23:30:00{separator}00")
    clock = get_timecode_clock(video)
    timecode = clock.format_timecode(clock.start_frame + frame_index)
    assert parse_time(timecode, video, "--to") == pytest.approx(frame_index / Fraction(frame_rate))


@given(st.text("0123456789:;.,- ", max_size=12))
def test_arbitrary_text_raises_only_usage_error(text):
    with suppress(UsageError):
        assert 0 <= parse_time(text, create_video_info(NTSC_RATE), "--to") <= DURATION_S


@given(st.integers(0, 1), st.integers(0, 65), st.integers(0, 65), st.integers(0, 33))
@example(1, 6, 36, 0)  # the last frame
@example(1, 6, 36, 1)
def test_timecode_is_accepted_only_if_valid_and_within_video(hours, minutes, seconds, frames):
    video = create_video_info(NTSC_RATE)
    timecode = f"{hours:02}:{minutes:02}:{seconds:02}:{frames:02}"
    expected_s = (((hours * 60 + minutes) * 60 + seconds) * 30 + frames) * 1001 / 30000
    if minutes < 60 and seconds < 60 and frames < 30 and expected_s <= DURATION_S:
        assert parse_time(timecode, video, "--to") == pytest.approx(expected_s, abs=1e-9)
    else:
        with pytest.raises(UsageError):
            parse_time(timecode, video, "--to")
