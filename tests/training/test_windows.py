"""Training windows and their labels."""

import numpy as np
import pytest

from l2s_dub.constants import SAMPLES_PER_VIDEO_FRAME
from l2s_dub.phones import SILENCE, BoundaryTone, encode_pronunciation
from l2s_dub.training.data.corpus import LABEL_DTYPE, read_clips
from l2s_dub.training.data.phone_labels import find_word_starts
from l2s_dub.training.data.phone_statistics import group_tokens_by_word
from l2s_dub.training.data.windows import SEMITONE, estimate_boundary_tones, sample_voice_reference, sample_window


def test_reference_is_mostly_speech(corpus):
    (clip,) = read_clips(corpus)
    reference = sample_voice_reference(clip, 45, np.random.default_rng(0))
    assert (reference.tokens != SILENCE).mean() > 0.8


def test_speed_perturbation_shifts_pitch_and_keeps_window_length(corpus):
    (clip,) = read_clips(corpus)
    original, _ = sample_window(clip, 40, np.random.default_rng(0))
    faster, _ = sample_window(clip, 40, np.random.default_rng(0), speed=1.1)
    assert len(faster.waveform) == len(original.waveform) == 40 * SAMPLES_PER_VIDEO_FRAME
    pitch_shift = np.median(faster.clip_voiced_log_hz - original.clip_voiced_log_hz)
    assert pitch_shift == pytest.approx(np.log(1.1), abs=0.005)


@pytest.mark.parametrize(
    ("semitones", "expected_tone"), [(-5, BoundaryTone.FALL), (0, BoundaryTone.LEVEL), (6, BoundaryTone.RISE)]
)
def test_boundary_tone_follows_phrase_final_pitch(semitones, expected_tone):
    labels = np.zeros(80, LABEL_DTYPE)
    labels["token"][:60] = 30
    labels["voiced"][:60] = True
    labels["log_hz"] = 5 + np.interp(np.arange(80), [40, 60], [0, semitones * SEMITONE])
    expected = [BoundaryTone.NONE] * 40 + [expected_tone] * 20 + [BoundaryTone.NONE] * 20
    assert estimate_boundary_tones(labels).tolist() == expected


def test_tokens_are_grouped_into_words_with_or_without_a_pause():
    onset, vowel = encode_pronunciation(["B", "IY1"])
    tokens = np.repeat([SILENCE, onset, vowel, onset, vowel, SILENCE, onset], [2, 3, 4, 1, 2, 5, 2]).astype(np.uint8)
    assert find_word_starts(tokens).tolist() == [2, 9, 17]
    assert group_tokens_by_word(tokens) == [[(onset, 3), (vowel, 4)], [(onset, 1), (vowel, 2)], [(onset, 2)]]
