"""PocketSphinx decoding, shared by transcript alignment and evaluation."""

from typing import Any

import numpy as np

from l2s_dub.array_types import Waveform
from l2s_dub.constants import SAMPLE_RATE
from l2s_dub.utils.optional_imports import import_optional_module

SPHINX_HOP_SAMPLES = 160
SPHINX_PADDING_SAMPLES = 1600  # on each side; without it, a word at the edge of a waveform is not found
PCM_SCALE = 32000


def create_sphinx_decoder(extra: str) -> Any:
    """Return a decoder with an empty dictionary. `extra` is the extra to suggest if PocketSphinx is missing."""
    pocketsphinx = import_optional_module("pocketsphinx", extra)
    # With the default beam widths, about a third of read speech fails to align.
    beam_widths = {"beam": 1e-80, "wbeam": 1e-60, "pbeam": 1e-80}
    return pocketsphinx.Decoder(
        samprate=SAMPLE_RATE, lm=None, dict=None, loglevel="FATAL", bestpath=False, **beam_widths
    )


def encode_pcm(waveform: Waveform, dither_std: float) -> bytes:
    """Pad `waveform` by SPHINX_PADDING_SAMPLES, add noise of `dither_std`, and return it as 16-bit PCM.

    The acoustic model was not trained on digital silence, hence the dither.
    """
    padded = np.pad(waveform, SPHINX_PADDING_SAMPLES)
    dithered = padded + np.random.default_rng(0).normal(0, dither_std, len(padded))
    return (dithered.clip(-1, 1) * PCM_SCALE).astype("<i2").tobytes()


def decode_utterance(decoder: Any, pcm: bytes) -> None:
    """Run one pass of the active search of `decoder` over `pcm`.

    Call `decoder.reinit_feat()` before a clip's first pass, or the previous clip's noise estimate carries over.
    """
    decoder.start_utt()
    decoder.process_raw(pcm, full_utt=True)
    decoder.end_utt()
