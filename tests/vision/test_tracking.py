"""Each person keeps one face id across cuts, and no two people share an id."""

from functools import cache

import cv2
import numpy as np
import pytest

from l2s_dub import DubError
from l2s_dub.media.frames import read_frames
from l2s_dub.media.probe import get_video_info, probe_media
from l2s_dub.vision.cut_detection import CutDetector
from l2s_dub.vision.regions import YuvFrame
from l2s_dub.vision.tracking import MAX_TRACK_COUNT, FaceTracker
from support.media import LIPS_VIDEO, pack_i420, unpack_i420

SHOT_FRAME_COUNT = 30


@cache
def read_shot(video_path=LIPS_VIDEO):
    """Return the first `SHOT_FRAME_COUNT` frames of `video_path`, in RGB."""
    frames = read_frames(get_video_info(probe_media(video_path)), range(SHOT_FRAME_COUNT))
    return [cv2.cvtColor(pack_i420(planes), cv2.COLOR_YUV2RGB_I420) for planes in frames]


def convert_to_yuv(rgb_frame):
    return unpack_i420(cv2.cvtColor(np.ascontiguousarray(rgb_frame), cv2.COLOR_RGB2YUV_I420))


def track_intervals(tracker, rgb_frames, start_frame=0):
    """Return (start_frame, end_frame, face_id) for each mouth crop batch, sorted."""
    batches = tracker.track_faces(map(convert_to_yuv, rgb_frames), start_frame)
    return sorted((batch.start_frame, batch.end_frame, batch.face_id) for batch in batches)


def track_face_ids(tracker, rgb_frames):
    return [face_id for _, _, face_id in track_intervals(tracker, rgb_frames)]


@pytest.fixture
def tracker():
    return FaceTracker(stride=4)


@pytest.fixture
def shot():
    return read_shot()


@pytest.fixture
def other_person_shot(shot):
    """The same shot, darkened and with other colors."""
    return [(frame[..., [1, 0, 2]] * [0.8, 0.6, 0.5]).astype(np.uint8) for frame in shot]


def test_face_ids_and_portraits_persist_across_cuts(tracker, shot, other_person_shot):
    mirrored_close_up = [cv2.resize(frame[30:-30, 40:-40], (480, 360))[:, ::-1] for frame in shot]
    frames = shot + other_person_shot + mirrored_close_up + other_person_shot
    intervals = track_intervals(tracker, frames, start_frame=100)
    assert intervals == [(100, 130, 1), (130, 160, 2), (160, 190, 1), (190, 220, 2)]
    assert {face_id: image.shape for face_id, image in tracker.portraits.items()} == {1: (96, 96, 3), 2: (96, 96, 3)}
    assert tracker.portraits[1].mean() > tracker.portraits[2].mean()
    assert not tracker.notes


@pytest.mark.parametrize("quarter_turn_count", [1, 2, 3])
def test_rotated_shot_has_the_mouth_crops_of_the_upright_shot(tracker, shot, quarter_turn_count):
    upright_frames = [np.pad(frame, [(60, 60), (0, 0), (0, 0)]) for frame in shot[:8]]
    rotated_frames = [np.rot90(frame, quarter_turn_count) for frame in upright_frames]
    upright_batch, rotated_batch = tracker.track_faces(map(convert_to_yuv, upright_frames + rotated_frames))
    assert (rotated_batch.face_id, rotated_batch.start_frame) == (1, 8)
    assert np.abs(upright_batch.frames["crop"].astype(int) - rotated_batch.frames["crop"]).mean() < 3


def test_cut_in_one_corner_of_the_frame_starts_a_new_face_id(tracker, shot, other_person_shot):
    frames = [np.pad(frame[:, 120:360], [(0, 360), (0, 1040), (0, 0)]) for frame in shot + other_person_shot]
    assert not CutDetector().detect_cut(YuvFrame(convert_to_yuv(frames[29])), YuvFrame(convert_to_yuv(frames[30])))
    assert track_intervals(tracker, frames) == [(0, 30, 1), (30, 60, 2)]


def test_dissolve_ends_with_a_new_face_id(tracker, shot, other_person_shot):
    dissolve = [cv2.addWeighted(shot[i], 1 - i / 20, other_person_shot[i], i / 20, 0) for i in range(20)]
    face_ids = track_face_ids(tracker, shot + dissolve + other_person_shot * 2)
    assert face_ids[0] == 1
    assert face_ids[-1] == 2


def test_transient_face_gets_no_id(tracker, shot, other_person_shot):
    frames = shot[:15] + other_person_shot[:2] + shot[17:]
    assert track_intervals(tracker, frames) == [(0, 15, 1), (17, 30, 1)]


def test_too_many_identities_raise_an_error(tracker, shot, other_person_shot, monkeypatch):
    monkeypatch.setattr("l2s_dub.vision.identity_assignment.MAX_IDENTITY_COUNT", 1)
    with pytest.raises(DubError, match=r"different faces by 1 s.*Split"):
        track_intervals(tracker, shot + other_person_shot)


def test_faces_beyond_the_track_limit_are_reported(tracker, shot):
    nine_face_frames = [np.tile(frame[40:320, 110:370], (3, 3, 1)) for frame in shot[:6]]
    assert track_face_ids(tracker, nine_face_frames) == list(range(1, MAX_TRACK_COUNT + 1))
    assert "more than 8 faces are visible" in tracker.notes[0]


def test_real_speakers_in_the_same_studio_are_distinguished(tracker, real_data_directory):
    clip_names = ["s26_bgbsza", "s31_bgix8n", "s26_bwaq8s", "lipnet_lbax4n", "s31_lbig7s"]
    shots = [read_shot(real_data_directory / f"grid/others/{clip_name}.mp4") for clip_name in clip_names]
    frames = [cv2.resize(frame, (360, 288)) for shot in shots for frame in shot]
    assert track_face_ids(tracker, frames) == [1, 2, 1, 3, 2]
