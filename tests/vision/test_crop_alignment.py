"""The mouth crops of the pretrained networks. Points are complex numbers, x + iy."""

import cv2
import numpy as np
import pytest

from l2s_dub.media.frames import read_frames
from l2s_dub.media.probe import get_video_info, probe_media
from l2s_dub.vision.crop_alignment import (
    AUTO_AVSR_KEYPOINTS,
    AV_HUBERT_MEAN_FACE,
    CROP_ALIGNMENTS,
    NOSE_TIP_OFFSET_RATIO,
    compute_av_hubert_geometry,
)
from l2s_dub.vision.face_mesh import Landmark
from l2s_dub.vision.regions import Region
from l2s_dub.vision.tracking import FaceTracker
from support.media import LIPS_VIDEO

CROP_SIZE = 96
CROP_CENTER = 48 + 48j
TRANSLATION = 40 + 70j


def transform_to_crop(points, geometry, frame_index):
    region = Region(*(values[frame_index] for values in geometry))
    return [1, 1j] @ region.get_affine_transform(CROP_SIZE) @ np.array([points.real, points.imag, np.ones(len(points))])


def extract_mouth_frames(frames, crop_style):
    return np.concatenate([batch.frames for batch in FaceTracker(4, "mesh", crop_style).track_faces(frames)])


@pytest.mark.parametrize(("scale", "angle_rad"), [(1, 0), (3, 0.4), (0.5, -1)])
def test_av_hubert_crop_undoes_a_similarity_transform_of_the_mean_face(scale, angle_rad):
    mouth_center = 129.3 + 157.8j
    mean_face = np.array([AV_HUBERT_MEAN_FACE.get(landmark, mouth_center) for landmark in Landmark])
    points = mean_face * scale * np.exp(1j * angle_rad) + TRANSLATION
    landmarks = np.column_stack([points.real, points.imag, np.ones(len(Landmark))])
    crop_points = transform_to_crop(points, compute_av_hubert_geometry(landmarks[None]), frame_index=0)
    assert crop_points == pytest.approx(mean_face - mouth_center + CROP_CENTER)


def test_auto_avsr_crop_undoes_a_similarity_transform_of_its_keypoints():
    keypoints = AUTO_AVSR_KEYPOINTS * 2.5 * np.exp(0.3j) + TRANSLATION
    left_eye, right_eye, nose_tip, mouth_center = keypoints
    eye_center = (left_eye + right_eye) / 2
    points = np.full(len(Landmark), mouth_center)
    points[[Landmark.LEFT_OUTER_EYE, Landmark.LEFT_INNER_EYE]] = left_eye
    points[[Landmark.RIGHT_OUTER_EYE, Landmark.RIGHT_INNER_EYE]] = right_eye
    points[Landmark.NOSE_BASE] = (nose_tip - NOSE_TIP_OFFSET_RATIO * eye_center) / (1 - NOSE_TIP_OFFSET_RATIO)
    landmarks = np.tile(np.column_stack([points.real, points.imag, np.zeros(len(Landmark))]), (3, 1, 1))
    crop_points = transform_to_crop(keypoints, CROP_ALIGNMENTS["auto-avsr"].compute_geometry(landmarks), frame_index=1)
    assert crop_points == pytest.approx(AUTO_AVSR_KEYPOINTS - AUTO_AVSR_KEYPOINTS[3] + CROP_CENTER)


def test_av_hubert_crop_contains_the_builtin_crop():
    frames = list(read_frames(get_video_info(probe_media(LIPS_VIDEO))))
    builtin_frames = extract_mouth_frames(frames, "builtin")
    av_hubert_frames = extract_mouth_frames(frames, "av-hubert")
    assert av_hubert_frames["crop"].shape == (len(frames), CROP_SIZE, CROP_SIZE)
    assert np.array_equal(av_hubert_frames["measures"], builtin_frames["measures"])
    for builtin_crop, av_hubert_crop in zip(builtin_frames["crop"][::20], av_hubert_frames["crop"][::20], strict=True):
        template = cv2.resize(builtin_crop, (74, 74))  # one interocular distance
        _, max_correlation, _, offset = cv2.minMaxLoc(cv2.matchTemplate(av_hubert_crop, template, cv2.TM_CCOEFF_NORMED))
        assert max_correlation > 0.9
        assert offset == pytest.approx((11, 11), abs=4)
