"""Finds the video frames that say nothing about speech, because the speaker's mouth is not in them."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from l2s_dub.constants import SPEECH_LIP_ACTIVITY, VIDEO_FRAME_RATE
from l2s_dub.utils.signal_processing import find_runs
from l2s_dub.vision.timeline import FaceTimeline

# A view shows a speaker if either is reached. Otherwise it shows a listener, whose lips move only briefly.
MIN_SPEAKING_FRACTION = 0.25
MIN_SPEAKING_FRAMES = VIDEO_FRAME_RATE


def split_into_views(timeline: FaceTimeline) -> Iterator[slice]:
    """Yield each range of video frames in which the face of `timeline` is visible without a cut."""
    cut_frames = np.array(timeline.cut_frames, int)
    for start_frame, end_frame in find_runs(timeline.is_visible):
        inner_cuts = cut_frames[cut_frames.searchsorted(start_frame, "right") : cut_frames.searchsorted(end_frame)]
        for view_start, view_end in pairwise([start_frame, *inner_cuts.tolist(), end_frame]):
            yield slice(view_start, view_end)


def find_hidden_frames(timelines: Sequence[FaceTimeline]) -> NDArray[np.bool_]:
    """Return the video frames that show no face of `timelines`, only listeners, or a covered mouth.

    A pause within a view of the speaker is not hidden, because the still lips are evidence of silence.
    """
    is_hidden = np.ones(len(timelines[0].is_visible), bool)
    for timeline in timelines:
        for view in split_into_views(timeline):
            is_speaking = timeline.lip_activity[view] >= SPEECH_LIP_ACTIVITY
            if is_speaking.mean() >= MIN_SPEAKING_FRACTION or is_speaking.sum() >= MIN_SPEAKING_FRAMES:
                is_hidden[view] &= timeline.is_mouth_covered[view]
    return is_hidden
