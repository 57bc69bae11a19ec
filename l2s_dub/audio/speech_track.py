"""The speech track: a disk-backed 16 kHz mono timeline into which the synthesized lines are mixed."""

import numpy as np
from numpy.typing import NDArray

from l2s_dub.array_types import Waveform
from l2s_dub.audio.features import MAX_AMPLITUDE
from l2s_dub.constants import SAMPLES_PER_LATENT
from l2s_dub.phones import SILENCE, encode_pronunciation
from l2s_dub.utils.disk_array import DiskArray
from l2s_dub.utils.signal_processing import find_runs

RELEASE_LATENTS = 2  # by which a phone's audio may extend into the following pause
STOP_CLOSURE_LATENTS = 2  # the silent closure of a stop consonant that follows a pause
WORD_INITIAL_STOP_TOKENS = {encode_pronunciation([stop])[0] for stop in "BDGKPT"}
FADE_SAMPLES = 64  # only room tone is faded, so this short a fade does not click
MAX_LINE_AMPLITUDE = 0.85 * MAX_AMPLITUDE  # headroom for the overshoot of resampling and lossy encoding
# Just above loudness.MAX_TRUE_PEAK_DB, so that a line that already met that limit is not attenuated again.
MAX_OUTPUT_PEAK_DB = -0.9


def mute_pauses(waveform: Waveform, tokens: NDArray[np.int64]) -> Waveform:
    """Fade `waveform` to silence wherever `tokens`, one per latent frame, has a pause.

    The generator fills pauses with the breaths and hum of its training data.
    """
    is_speech = tokens != SILENCE
    for start, _ in find_runs(is_speech):
        if tokens[start] in WORD_INITIAL_STOP_TOKENS:
            _, stop_duration = find_runs(tokens[start:] == tokens[start])[0]
            is_speech[start : start + min(STOP_CLOSURE_LATENTS, stop_duration - 1)] = False
    is_audible = np.convolve(is_speech, np.ones(1 + RELEASE_LATENTS))[: len(is_speech)] > 0
    gains = np.convolve(np.repeat(is_audible, SAMPLES_PER_LATENT), np.full(FADE_SAMPLES, 1 / FADE_SAMPLES), "same")
    return waveform * gains.astype(np.float32)


class SpeechTrack(DiskArray):
    """Float32 samples, initially silent.

    `gain_db` is the output gain, if that is fixed before synthesis. The gain then cannot be lowered to meet the
    true-peak limit, so each line is attenuated instead.
    """

    def __init__(self, gain_db: float | None = None) -> None:
        super().__init__("<f4")
        self._max_line_amplitude = MAX_LINE_AMPLITUDE
        if gain_db is not None:
            self._max_line_amplitude = min(MAX_LINE_AMPLITUDE, 10 ** ((MAX_OUTPUT_PEAK_DB - gain_db) / 20))

    def mix_waveform(self, waveform: Waveform, start_sample: int) -> None:
        """Add `waveform` at `start_sample`, attenuated if it could clip. Samples before index 0 are discarded."""
        waveform = waveform[max(0, -start_sample) :]
        start = max(0, start_sample)
        gain = min(1.0, self._max_line_amplitude / (np.abs(waveform).max() + 1e-9))
        mixed = self.read(start, start + len(waveform)) + waveform * gain
        self.write(start, mixed.clip(-MAX_AMPLITUDE, MAX_AMPLITUDE).astype(self.dtype))
