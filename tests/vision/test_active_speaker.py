"""Active speaker detection on synthetic lip activity."""

import numpy as np

from l2s_dub.vision.active_speaker import ActiveSpeakerTrack
from support.timelines import create_timeline


def test_brief_activity_of_a_listener_does_not_interrupt_the_speaker():
    speaker = create_timeline(1, np.repeat([2.0, 0.0], [100, 50]))
    listener = create_timeline(2, np.repeat([0.0, 6.0, 0.0, 3.0], [40, 12, 48, 50]))
    assert ActiveSpeakerTrack([speaker, listener]).face_ids.tolist() == [1] * 100 + [2] * 50
