"""Muting of pauses in synthesized speech."""

import numpy as np
import pytest

from l2s_dub.audio.speech_track import mute_pauses
from l2s_dub.constants import SAMPLES_PER_LATENT
from l2s_dub.phones import SILENCE, encode_pronunciation


def test_pauses_and_the_closure_of_an_initial_stop_are_muted():
    phone_tokens = [SILENCE, *encode_pronunciation(["B", "AY1"]), SILENCE, *encode_pronunciation(["S"])]
    tokens = np.repeat(phone_tokens, [4, 4, 6, 10, 4])
    waveform = mute_pauses(np.ones(len(tokens) * SAMPLES_PER_LATENT, np.float32), tokens)
    latent_center_gains = waveform[SAMPLES_PER_LATENT // 2 :: SAMPLES_PER_LATENT]
    assert latent_center_gains.tolist() == pytest.approx([0] * 6 + [1] * 10 + [0] * 8 + [1] * 4)
