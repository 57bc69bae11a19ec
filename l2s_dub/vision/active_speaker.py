"""Active speaker detection: in each video frame, the face with the highest smoothed lip activity."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from l2s_dub.constants import SPEECH_LIP_ACTIVITY, VIDEO_FRAME_RATE
from l2s_dub.utils.signal_processing import smooth_gaussian
from l2s_dub.vision.cutaways import find_hidden_frames
from l2s_dub.vision.timeline import MIN_LIP_ACTIVITY, FaceTimeline, get_frame_slice

ACTIVITY_SIGMA_FRAMES = VIDEO_FRAME_RATE / 4
MIN_TURN_FRAMES = VIDEO_FRAME_RATE  # a shorter turn does not interrupt a face that keeps speaking


class ActiveSpeakerTrack:
    """Merges the `timelines` of one video. The arrays have one value per video frame.

    `is_hidden` marks the frames without a view of any speaker. If `timelines` is a selection, `all_timelines` keeps
    the other speakers' shots from counting as cutaways.
    """

    def __init__(self, timelines: Sequence[FaceTimeline], all_timelines: Sequence[FaceTimeline] = ()) -> None:
        self.timelines = {timeline.face_id: timeline for timeline in timelines}
        self.latent_count = timelines[0].latent_count
        self.face_ids = _select_most_active_faces(timelines)
        self._remove_interruptions()
        self.lip_activity = np.zeros_like(timelines[0].lip_activity)
        for timeline in timelines:
            np.copyto(self.lip_activity, timeline.lip_activity, where=self.face_ids == timeline.face_id)
        self.is_damaged = timelines[0].get_damage_mask(0, len(self.face_ids))
        self.lip_activity[self.is_damaged] = MIN_LIP_ACTIVITY  # speech is possible there, but was not observed
        self.is_hidden = find_hidden_frames(all_timelines or timelines) | self.is_damaged
        self.cut_frames = timelines[0].cut_frames

    def get_dominant_face_id(self, start_latent: int, end_latent: int) -> int:
        """Return the face that is active for longest between the latent frames `start_latent` and `end_latent`."""
        return int(np.bincount(self.face_ids[get_frame_slice(start_latent, end_latent)]).argmax())

    def get_cooccurring_face_ids(self, face_id: int) -> set[int]:
        """Return the faces that share a frame with `face_id`, and therefore belong to other people."""
        is_visible = self.timelines[face_id].is_visible
        return {
            other_id
            for other_id, timeline in self.timelines.items()
            if other_id != face_id and (is_visible & timeline.is_visible).any()
        }

    def _remove_interruptions(self) -> None:
        """Reassign short turns to the surrounding speaker, so that a listener's laugh or nod does not split a line."""
        turn_starts = np.flatnonzero(np.diff(self.face_ids)) + 1
        for start_frame, end_frame in pairwise(turn_starts.tolist()):
            speaker = self.timelines[int(self.face_ids[start_frame - 1])]
            turn = slice(start_frame, end_frame)
            if end_frame - start_frame >= MIN_TURN_FRAMES or self.face_ids[end_frame] != speaker.face_id:
                continue
            if speaker.is_visible[turn].all() and speaker.lip_activity[turn].mean() >= SPEECH_LIP_ACTIVITY:
                self.face_ids[turn] = speaker.face_id


def _select_most_active_faces(timelines: Sequence[FaceTimeline]) -> NDArray[np.uint8]:
    """Return the id of the most active visible face in each frame. Ties and empty frames go to the first timeline."""
    frame_count = len(timelines[0].lip_activity)
    face_ids = np.full(frame_count, timelines[0].face_id, np.uint8)
    max_activity = np.full(frame_count, -np.inf, np.float32)
    for timeline in timelines:
        activity = smooth_gaussian(timeline.lip_activity.astype(np.float32), ACTIVITY_SIGMA_FRAMES)
        activity *= timeline.lip_activity > 0  # smoothing must not extend a face's activity beyond its chunks
        is_most_active = (activity > max_activity) & (timeline.is_visible | (activity > 0))
        face_ids[is_most_active] = timeline.face_id
        max_activity[is_most_active] = activity[is_most_active]
    return face_ids
