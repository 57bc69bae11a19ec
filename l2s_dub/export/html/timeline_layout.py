"""The geometry of the inspection page's timeline. It is drawn in SVG, which needs no inline styles for positioning."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from l2s_dub.constants import SPEECH_LIP_ACTIVITY, VIDEO_FRAME_RATE
from l2s_dub.results import Line
from l2s_dub.utils.signal_processing import find_runs
from l2s_dub.vision.timeline import FaceTimeline

MAX_ROW_COUNT = 12
MAX_BINS_PER_ROW = 400  # bounds the size of a row's markup, whatever its duration
MAX_RULER_LABEL_COUNT = 10
RULER_INTERVALS_S = (1, 2, 5, 10, 30, 60, 120, 300, 600)
MIN_AXIS_DURATION_S = 1e-3
# As fractions of the axis width.
MAX_RULER_LABEL_POSITION = 0.95
MIN_BOX_WIDTH = 0.002
MIN_LABELED_BOX_WIDTH = 0.03


@dataclass(frozen=True)
class Box:
    """A horizontal extent, in fractions of the axis width."""

    left: float
    width: float

    @property
    def has_label(self) -> bool:
        """True if the box is wide enough for text."""
        return self.width >= MIN_LABELED_BOX_WIDTH


@dataclass(frozen=True)
class BinnedMask:
    """A per-frame boolean mask, downsampled to `bin_count` bins. `runs` are the (start, end) of its true bins."""

    bin_count: int
    runs: list[tuple[int, int]]


@dataclass(frozen=True)
class TimeAxis:
    """A linear map from an interval of time to horizontal positions from 0 to 1."""

    start_s: float
    duration_s: float

    def get_position(self, time_s: float) -> float:
        """Return the position of `time_s`, clamped to the axis."""
        position = (time_s - self.start_s) / max(self.duration_s, MIN_AXIS_DURATION_S)
        return min(1, max(0, position))

    def create_box(self, start_s: float, end_s: float) -> Box:
        """Return the extent of the interval from `start_s` to `end_s`, at least MIN_BOX_WIDTH wide."""
        left = self.get_position(start_s)
        return Box(left, max(MIN_BOX_WIDTH, self.get_position(end_s) - left))

    def list_ruler_times_s(self) -> range:
        """Return the times that the ruler labels."""
        interval_s = next(
            (interval_s for interval_s in RULER_INTERVALS_S if self.duration_s / interval_s <= MAX_RULER_LABEL_COUNT),
            RULER_INTERVALS_S[-1],
        )
        end_s = self.start_s + MAX_RULER_LABEL_POSITION * self.duration_s
        return range(round(self.start_s), math.ceil(end_s), interval_s)

    def downsample_mask(self, frame_mask: NDArray[np.bool_]) -> BinnedMask:
        """Bin the part of the whole video's `frame_mask` that is on the axis. A bin is true if any frame in it is."""
        start_frame = round(self.start_s * VIDEO_FRAME_RATE)
        frame_count = max(1, round(self.duration_s * VIDEO_FRAME_RATE))
        bin_count = min(MAX_BINS_PER_ROW, frame_count)
        frame_offsets = np.flatnonzero(frame_mask[start_frame : start_frame + frame_count])
        bins = np.zeros(bin_count, np.bool_)
        bins[frame_offsets * bin_count // frame_count] = True
        return BinnedMask(bin_count, find_runs(bins))


@dataclass(frozen=True)
class TimelineTrack:
    """The content of one row for one face, or for the lines without a face if `face_id` is None."""

    face_id: int | None
    lines: dict[int, Line]  # by line number
    masks: dict[str, BinnedMask]  # by CSS class, in drawing order


@dataclass(frozen=True)
class TimelineRow:
    """An interval of the video, with a track for each face that is visible or has a line in it."""

    axis: TimeAxis
    tracks: list[TimelineTrack]


def create_tracks(
    axis: TimeAxis, lines: Mapping[int, Line], face_timelines: Mapping[int, FaceTimeline]
) -> Iterator[TimelineTrack]:
    """Yield the tracks of the `lines` and `face_timelines` that overlap `axis`, in order of face ID."""
    end_s = axis.start_s + axis.duration_s
    row_lines = {number: line for number, line in lines.items() if line.end_s >= axis.start_s and line.start_s <= end_s}
    frame_slice = slice(round(axis.start_s * VIDEO_FRAME_RATE), round(end_s * VIDEO_FRAME_RATE))
    face_ids = {line.face or None for line in row_lines.values()}
    face_ids.update(face_id for face_id, timeline in face_timelines.items() if timeline.is_visible[frame_slice].any())
    for face_id in sorted(face_ids, key=lambda face_id: face_id or 0):
        masks = {}
        if face_id is not None and face_id in face_timelines:
            timeline = face_timelines[face_id]
            masks["visible"] = axis.downsample_mask(timeline.is_visible)
            masks["speaking"] = axis.downsample_mask(timeline.lip_activity >= SPEECH_LIP_ACTIVITY)
        face_lines = {number: line for number, line in row_lines.items() if (line.face or None) == face_id}
        yield TimelineTrack(face_id, face_lines, masks)


def create_timeline_rows(
    duration_s: float, lines: Mapping[int, Line], face_timelines: Mapping[int, FaceTimeline]
) -> list[TimelineRow]:
    """Lay out `lines` (by line number) and `face_timelines` (by face ID) for a video of `duration_s`.

    A video longer than a minute is wrapped into at most MAX_ROW_COUNT rows, each a whole number of minutes.
    """
    row_duration_s = duration_s if duration_s <= 60 else 60 * math.ceil(duration_s / 60 / MAX_ROW_COUNT)
    row_count = math.ceil(duration_s / row_duration_s)
    axes = [TimeAxis(row_index * row_duration_s, row_duration_s) for row_index in range(row_count)]
    return [TimelineRow(axis, list(create_tracks(axis, lines, face_timelines))) for axis in axes]
