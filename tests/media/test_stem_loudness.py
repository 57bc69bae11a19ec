"""The loudness and true peak of normalized outputs, as FFmpeg measures them."""

import re
import subprocess
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from l2s_dub.audio.loudness import compute_normalization_gain
from l2s_dub.audio.speech_track import SpeechTrack
from l2s_dub.audio.voice import load_stock_voice
from support.media import LIPS_VIDEO, create_media, decode_audio, probe_streams
from support.muxing import remux_speech

SPEECH = load_stock_voice("alto").waveform[:40_000]


def compute_gain(waveform, target_lufs):
    """Return the gain in dB that normalizes `waveform` to `target_lufs`, and the note about peak limiting."""
    with closing(SpeechTrack()) as track:
        track.write(0, waveform.astype("<f4"))
        return compute_normalization_gain(track, target_lufs)


def prepend_silence(waveform, sample_count):
    return np.concatenate([np.zeros(sample_count), waveform])


def measure_loudness(path):
    """Return the integrated loudness of `path` in LUFS, and its true peak in dBTP."""
    command_line = ["ffmpeg", "-nostdin", "-i", path, "-af", "ebur128=peak=true", "-f", "null", "-"]
    log = subprocess.run(command_line, capture_output=True, text=True, check=True).stderr
    summary = log.rpartition("Summary")[2]
    return [float(re.search(rf"{key}: +(\S+)", summary)[1]) for key in ("I", "Peak")]


@pytest.mark.parametrize("waveform", [SPEECH, prepend_silence(SPEECH[8000:11000], 9000)], ids=["line", "syllable"])
def test_stem_has_target_loudness(waveform, tmp_path):
    gain_db, note = compute_gain(waveform, -27)
    assert not note
    loudness_lufs, _ = measure_loudness(remux_speech(LIPS_VIDEO, tmp_path / "stem.wav", waveform, gain_db))
    assert loudness_lufs == pytest.approx(-27, abs=0.15)


def test_inter_sample_peak_limits_the_gain(tmp_path):
    waveform = SPEECH / 10
    # A burst at a quarter of the sample rate, with every peak halfway between two samples.
    waveform[5000:5400] = 0.5 * np.hanning(400) * np.sin(np.pi / 2 * np.arange(400) + np.pi / 4)
    gain_db, note = compute_gain(waveform, -10)
    loudness_lufs, peak_db = measure_loudness(remux_speech(LIPS_VIDEO, tmp_path / "stem.wav", waveform, gain_db))
    assert -1.2 <= peak_db <= -1
    reported_lufs = float(re.search(r"at (\S+) LUFS, not -10", note)[1])
    assert reported_lufs == pytest.approx(loudness_lufs, abs=0.15)


@pytest.mark.parametrize("sample_count", [0, 50_000])
def test_gain_for_silence_is_zero(sample_count):
    gain_db, note = compute_gain(np.zeros(sample_count), -23)
    assert gain_db == 0
    assert not note


@settings(max_examples=15)
@given(st.floats(-20, 6), st.integers(4, 100))
def test_gain_compensates_for_level_and_ignores_leading_silence(level_change_db, silent_hop_count):
    hop_sample_count = 1600
    reference_gain_db, _ = compute_gain(prepend_silence(SPEECH, 4 * hop_sample_count), -30)
    waveform = prepend_silence(SPEECH * 10 ** (level_change_db / 20), silent_hop_count * hop_sample_count)
    gain_db, _ = compute_gain(waveform, -30)
    assert gain_db + level_change_db == pytest.approx(reference_gain_db, abs=0.01)


@pytest.mark.parametrize("frame_count", [1, 83])
def test_aac_track_matches_stem_and_stays_below_peak_ceiling(frame_count, tmp_path):
    video_path = create_media(tmp_path / "in.mp4", "-i", LIPS_VIDEO, f"-frames:v {frame_count}")
    speech = SPEECH[8000:]
    gain_db, _ = compute_gain(speech, -5)
    stem_waveform = decode_audio(remux_speech(video_path, tmp_path / "stem.wav", speech, gain_db), 48000)
    aac_path = remux_speech(video_path, tmp_path / "out.mp4", speech, gain_db)
    aac_waveform = decode_audio(aac_path, 48000)
    assert probe_streams(aac_path, "audio")[0]["duration_ts"] == len(stem_waveform)
    assert np.std(aac_waveform[: len(stem_waveform)] - stem_waveform) < np.std(stem_waveform) / 50
    assert np.abs(aac_waveform).max() < 10 ** (-1 / 20)
