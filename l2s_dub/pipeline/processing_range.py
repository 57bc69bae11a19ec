"""The parts of a video that a dub voices: all of it, the range from --from to --to, or the dropouts in its audio."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from l2s_dub.alignment.forced_alignment import fits_in_duration
from l2s_dub.alignment.range_filter import Interval, intersect_intervals
from l2s_dub.audio.source_audio import SourceAudio
from l2s_dub.constants import VIDEO_FRAME_RATE
from l2s_dub.errors import UsageError
from l2s_dub.media.probe import VideoInfo
from l2s_dub.results import Line
from l2s_dub.text.script import Script

CONTEXT_RADIUS_S = 20  # around a range, for the rest of its sentences and for the speaker's voice
MAX_EDGE_PADDING_S = 0.2  # shorter silence at either end of a track is codec delay or unequal stream durations


@dataclass(frozen=True)
class ProcessingRange:
    """The range from `start_s` to `end_s` in a video of `frame_count` frames. None leaves that side open."""

    frame_count: int
    start_s: float | None
    end_s: float | None
    source_audio: SourceAudio | None  # set in a repair, which voices only this audio's dropouts

    @property
    def has_limits(self) -> bool:
        """True if `start_s` or `end_s` is set."""
        return self.start_s is not None or self.end_s is not None

    @property
    def is_repair(self) -> bool:
        """True for `--audio fill`."""
        return self.source_audio is not None

    @property
    def is_whole_video(self) -> bool:
        """True if every line of the video is voiced."""
        return not self.has_limits and not self.is_repair

    @property
    def limits_s(self) -> Interval:
        """`start_s` and `end_s`, with the ends of the video in place of None."""
        end_s = self.frame_count / VIDEO_FRAME_RATE if self.end_s is None else self.end_s
        return self.start_s or 0.0, end_s

    @property
    def target_intervals(self) -> list[Interval]:
        """The intervals that are voiced: the limits or, in a repair, the dropouts within them."""
        intervals = self.source_audio.dropouts_s if self.source_audio else [self.limits_s]
        return intersect_intervals(*self.limits_s, intervals)

    def find_voiced_intervals(self, lines: Sequence[Line]) -> list[Interval]:
        """Return the target intervals that a voiced line of `lines` overlaps."""
        line_intervals = [(line.start_s, line.end_s) for line in lines if line.voiced]
        return [interval for interval in self.target_intervals if intersect_intervals(*interval, line_intervals)]

    def find_unrepaired_dropouts(self, lines: Sequence[Line]) -> tuple[Interval, ...]:
        """Return each dropout in the range that no voiced line of `lines` overlaps."""
        if not self.is_repair:
            return ()
        repaired_intervals = set(self.find_voiced_intervals(lines))
        duration_s = self.frame_count / VIDEO_FRAME_RATE
        return tuple(
            (start_s, end_s)
            for start_s, end_s in self.target_intervals
            if end_s > MAX_EDGE_PADDING_S
            and start_s < duration_s - MAX_EDGE_PADDING_S
            and (start_s, end_s) not in repaired_intervals
        )

    def create_frame_mask(self, intervals: Sequence[Interval], radius_s: float) -> NDArray[np.bool_]:
        """Return whether each video frame is within `radius_s` of one of `intervals`."""
        mask = np.zeros(self.frame_count, bool)
        for start_s, end_s in intervals:
            start_frame = max(0, round((start_s - radius_s) * VIDEO_FRAME_RATE))
            end_frame = max(0, round((end_s + radius_s) * VIDEO_FRAME_RATE))
            mask[start_frame:end_frame] = True
        return mask

    def get_tracked_frame_range(self, scripts: Sequence[Script]) -> range:
        """Return the frames in which to track faces: all, if one of `scripts` may be that of the whole video.

        Tracking always starts at frame 0, so that face ids do not depend on the range.
        """
        start_s, end_s = self.limits_s
        if not all(script.is_explicit and fits_in_duration(script.words, end_s - start_s) for script in scripts):
            return range(self.frame_count)
        return range(min(self.frame_count, round((end_s + CONTEXT_RADIUS_S) * VIDEO_FRAME_RATE)))


def parse_limits(
    video: VideoInfo, start: str | float | None, end: str | float | None
) -> tuple[float | None, float | None]:
    """Convert `start` (--from) and `end` (--to) to seconds into `video`. Raises UsageError for an invalid range."""
    if start is None and end is None:
        return None, None
    from l2s_dub.media.timecode import parse_time

    start_s = None if start is None else parse_time(start, video, "--from")
    end_s = None if end is None else parse_time(end, video, "--to")
    if (start_s or 0) >= (video.duration_s if end_s is None else end_s):
        raise UsageError("--from", "the range is empty", "Give --to a later time than --from")
    return start_s, end_s
