"""A portrait predicts a pitch, and the pitch selects a stock voice."""

import csv

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from l2s_dub.audio.stock_pitch import STOCK_VOICE_PITCHES_HZ, rank_stock_voices
from l2s_dub.audio.voice import list_stock_voices, load_stock_voice
from l2s_dub.media.probe import get_video_info, probe_media
from l2s_dub.progress import ignore_progress
from l2s_dub.vision.extraction import LANDMARK_STRIDE, stream_mouth_crops
from l2s_dub.vision.pitch_prediction import (
    MAX_PREDICTED_PITCH_HZ,
    MIN_PREDICTED_PITCH_HZ,
    PitchRegressor,
    load_regressor,
    predict_pitch_hz,
    save_regressor,
)
from l2s_dub.vision.portraits import PORTRAIT_SIZE
from l2s_dub.vision.tracking import FaceTracker
from support.media import LIPS_VIDEO

PORTRAIT_SHAPE = (PORTRAIT_SIZE, PORTRAIT_SIZE, 3)


def extract_portrait(video_path):
    tracker = FaceTracker(LANDMARK_STRIDE)
    list(stream_mouth_crops(get_video_info(probe_media(video_path)), tracker, ignore_progress, range(25)))
    return tracker.portraits[1]


def test_tabulated_pitches_are_those_of_the_stock_voices():
    assert sorted(STOCK_VOICE_PITCHES_HZ) == list_stock_voices()
    for name, expected_hz in STOCK_VOICE_PITCHES_HZ.items():
        log_hz, is_voiced = load_stock_voice(name).pitch
        assert np.exp(np.median(log_hz[is_voiced])) == pytest.approx(expected_hz, rel=0.02)


def test_stock_voices_are_ranked_in_semitones_and_not_in_hertz():
    assert rank_stock_voices(148) == ["alto", "baritone", "bass", "soprano"]


@settings(derandomize=True)
@given(st.floats(20, 2000))
def test_ranking_lists_every_voice_by_ascending_interval(pitch_hz):
    names = rank_stock_voices(pitch_hz)
    intervals = [abs(np.log2(STOCK_VOICE_PITCHES_HZ[name] / pitch_hz)) for name in names]
    assert sorted(names) == list_stock_voices()
    assert np.all(np.diff(intervals) > -1e-9)


def test_prediction_is_silent_and_invariant_to_mirroring(capfd):
    portrait = extract_portrait(LIPS_VIDEO)
    capfd.readouterr()
    pitch_hz = predict_pitch_hz(portrait)
    assert capfd.readouterr() == ("", "")
    assert MIN_PREDICTED_PITCH_HZ < pitch_hz < MAX_PREDICTED_PITCH_HZ
    assert predict_pitch_hz(portrait[:, ::-1]) == pytest.approx(pitch_hz, rel=0.01)


@pytest.mark.parametrize(("low", "high"), [(0, 0), (255, 255), (0, 255)], ids=["black", "white", "noise"])
def test_image_without_a_face_gets_a_pitch_in_range(low, high):
    image = np.random.default_rng(0).integers(low, high, PORTRAIT_SHAPE, np.uint8, endpoint=True)
    assert MIN_PREDICTED_PITCH_HZ <= round(predict_pitch_hz(image)) <= MAX_PREDICTED_PITCH_HZ


@pytest.mark.parametrize(
    ("activation", "expected_hz"), [(np.log(2), 200), (-50, MIN_PREDICTED_PITCH_HZ), (50, MAX_PREDICTED_PITCH_HZ)]
)
def test_saved_regressor_predicts_a_bounded_pitch(tmp_path, activation, expected_hz):
    path = tmp_path / "regressor.safetensors"
    save_regressor(PitchRegressor(123, np.ones(1, np.float32), float(np.log(100))), path)
    regressor = load_regressor(path)
    assert regressor.tensor_index == 123
    assert regressor.predict_pitch_hz(np.array([activation])) == pytest.approx(expected_hz)


def test_shipped_weights_separate_a_low_voice_from_a_high_one(real_data_directory):
    """Both speakers are in the training data, so this checks that the features match the weights, not accuracy."""
    with (real_data_directory / "clips.tsv").open(encoding="utf-8", newline="") as file:
        paths = {row["speaker"]: real_data_directory / row["path"] for row in csv.DictReader(file, delimiter="\t")}
    assert predict_pitch_hz(extract_portrait(paths["grid-s1"])) < 140
    assert predict_pitch_hz(extract_portrait(paths["grid-s31"])) > 165
