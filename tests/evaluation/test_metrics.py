"""The signal-level and learned metrics, on inputs with known answers."""

import sys

import numpy as np
import pytest

from l2s_dub.audio.voice import load_stock_voice
from l2s_dub.constants import SAMPLE_RATE
from l2s_dub.evaluation.learned_metrics import MosPredictor, SpeakerSimilarity
from l2s_dub.evaluation.metrics import align_word_starts, compute_estoi, compute_pitch_errors, compute_timing_error_ms
from support.media import LIPS_TEXT, decode_audio
from support.optional_modules import skip_unless_installed


def create_harmonic_tone(frequencies_hz):
    phase = 2 * np.pi * np.cumsum(frequencies_hz) / SAMPLE_RATE
    return (0.1 * sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 12))).astype(np.float32)


def add_noise(waveform):
    """Add white noise at 0 dB SNR."""
    return waveform + np.random.default_rng(0).normal(0, waveform.std(), len(waveform)).astype(np.float32)


def test_pitch_errors_equal_a_known_shift():
    frequencies_hz = np.linspace(120, 160, SAMPLE_RATE)
    shifted_tone = create_harmonic_tone(frequencies_hz * 2 ** (3 / 12))
    assert compute_pitch_errors(create_harmonic_tone(frequencies_hz), shifted_tone) == pytest.approx((3, 3), abs=0.2)


def test_reversed_pitch_contour_has_a_frame_error_but_no_median_error():
    frequencies_hz = 140 * 2 ** (np.linspace(-4, 4, 2 * SAMPLE_RATE) / 12)
    tone = create_harmonic_tone(frequencies_hz)
    assert compute_pitch_errors(tone, create_harmonic_tone(frequencies_hz[::-1])) == pytest.approx((0, 4), abs=0.3)
    assert compute_pitch_errors(tone, np.zeros_like(tone)) == (None, None)


def test_timing_error_equals_a_known_delay(speech_path):
    skip_unless_installed("pocketsphinx")
    waveform = decode_audio(speech_path)
    words = LIPS_TEXT.split()
    starts_s = align_word_starts(waveform, words)
    delayed_starts_s = align_word_starts(np.pad(waveform, (SAMPLE_RATE // 5, 0)), words)
    assert compute_timing_error_ms(starts_s, delayed_starts_s) == pytest.approx(200, abs=15)
    assert align_word_starts(waveform[: SAMPLE_RATE // 4], words * 5) is None


def test_estoi_is_one_for_identical_audio_and_none_for_short_audio():
    skip_unless_installed("pystoi")
    waveform = load_stock_voice("bass").waveform[: 2 * SAMPLE_RATE]
    assert compute_estoi(waveform, waveform) == pytest.approx(1)
    assert compute_estoi(waveform, add_noise(waveform)) < 0.8
    assert compute_estoi(waveform[: SAMPLE_RATE // 4], waveform[: SAMPLE_RATE // 4]) is None


def test_noise_lowers_the_predicted_mos(capsys):
    skip_unless_installed("distillmos")
    was_torchaudio_imported = "torchaudio" in sys.modules
    predictor = MosPredictor("cpu")
    waveform = load_stock_voice("alto").waveform
    assert 1 <= predictor.predict_mos(add_noise(waveform)) < predictor.predict_mos(waveform) - 1 <= 4
    assert ("torchaudio" in sys.modules) == was_torchaudio_imported
    assert not capsys.readouterr().out


def test_similarity_is_higher_within_a_speaker_than_between_speakers():
    skip_unless_installed("resemblyzer")
    metric = SpeakerSimilarity("cpu")
    first_half, second_half = np.array_split(load_stock_voice("alto").waveform, 2)
    other_speaker = load_stock_voice("bass").waveform
    assert metric.compare_speakers(first_half, second_half) > metric.compare_speakers(first_half, other_speaker) + 0.15
