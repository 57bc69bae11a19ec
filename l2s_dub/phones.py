"""The phone set that the lip reader, the aligner and the generator share.

A *phone* is one of ARPAbet's 39 phonemes, or silence. A *token* is a phone with its stress, marked where it starts a
word. The order of both lists is part of the bundle format, since weights are indexed by it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

VOWELS = "AA AE AH AO AW AY EH ER EY IH IY OW OY UH UW".split()
CONSONANTS = "B CH D DH F G HH JH K L M N NG P R S SH T TH V W Y Z ZH".split()
PHONES = ["SIL", *CONSONANTS, *VOWELS]
STRESSED_PHONES = ["SIL", *CONSONANTS, *(vowel + stress for vowel in VOWELS for stress in "012")]

SILENCE = 0
TOKEN_COUNT = 2 * len(STRESSED_PHONES)
UNKNOWN_TOKEN = TOKEN_COUNT  # tells the generator to use the lip features alone
TOKEN_TO_PHONE = np.array([PHONES.index(name.rstrip("012")) for name in STRESSED_PHONES] * 2)
IS_PITCHED_TOKEN = np.append(len(CONSONANTS) < TOKEN_TO_PHONE, True)  # indexed by token: the vowels and UNKNOWN_TOKEN
BOUNDARY_TONE_LATENTS = 20  # the final latent frames of a phrase, which carry its boundary tone


class BoundaryTone(IntEnum):
    """How the pitch of a phrase ends: as a statement, before a comma, or as a question."""

    NONE = 0
    FALL = 1
    LEVEL = 2
    RISE = 3


@dataclass(frozen=True)
class PhoneSequence:
    """The generator's frame-level input for one line. It spans a whole number of video frames."""

    tokens: NDArray[np.int64]  # (latent frame,)
    boundary_tones: NDArray[np.int64]  # (latent frame,)
    lip_features: NDArray[np.float32] | None = None  # (video frame, channel)


class WordContext(NamedTuple):
    """A word's tokens, with the token on each side of it. That is SILENCE where a phrase begins or ends."""

    previous_token: int
    tokens: tuple[int, ...]
    next_token: int


def encode_pronunciation(pronunciation: Sequence[str]) -> tuple[int, ...]:
    """Return the tokens of one word's `pronunciation`, such as ["B", "IH1", "N"]."""
    tokens = [STRESSED_PHONES.index(name) for name in pronunciation]
    if tokens:
        tokens[0] += len(STRESSED_PHONES)  # word-initial tokens are the second half of the token set
    return tuple(tokens)
