"""Face timelines built from lip activity values, for tests that need no video."""

import numpy as np

from l2s_dub.vision.mouth_crops import create_mouth_dtype
from l2s_dub.vision.timeline import FaceTimeline


def create_timeline(face_id, lip_activity, is_visible=True, damaged_ranges=()):
    """Return a FaceTimeline without mouth frames. `lip_activity` has one value for each video frame."""
    timeline = FaceTimeline(face_id, len(lip_activity), create_mouth_dtype(1))
    timeline.close()
    timeline.lip_activity[:] = lip_activity
    timeline.is_visible[:] = np.asarray(is_visible)
    timeline.damaged_ranges = damaged_ranges
    return timeline
