"""Phone labels: forced alignment of a transcript to its audio with PocketSphinx, and word starts in the result."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from l2s_dub.array_types import Waveform
from l2s_dub.audio.features import SPEECH_RMS, compute_frame_rms
from l2s_dub.constants import SAMPLES_PER_LATENT
from l2s_dub.phones import SILENCE, STRESSED_PHONES, encode_pronunciation
from l2s_dub.text.g2p import get_pronunciations
from l2s_dub.training.data.sphinx import (
    SPHINX_HOP_SAMPLES,
    SPHINX_PADDING_SAMPLES,
    create_sphinx_decoder,
    decode_utterance,
    encode_pcm,
)
from l2s_dub.utils.signal_processing import find_runs

DITHER_STD = 1e-4
QUIET_RMS = 0.02 * SPEECH_RMS  # measured on the first difference of the waveform, which attenuates rumble
MAX_CLOSURE_LATENTS = 3  # the quiet interval that a phone may start with: the closure of a stop
PHRASE_PAUSE_LATENTS = 7  # a pause of about this length separates two phrases
WORD_START_OFFSET = len(STRESSED_PHONES)  # added to the token of the first phone of a word
# Matches "word" and "word(2)", PocketSphinx's name for a second pronunciation, but not fillers such as "<sil>".
DICTIONARY_ENTRY_PATTERN = re.compile(r"(?P<word>[a-z']+)(?:\((?P<variant>\d+)\))?")


@cache
def get_alignment_decoder() -> Any:
    """Return this process's decoder, whose dictionary grows as words are added."""
    return create_sphinx_decoder("train")


def add_words(decoder: Any, words: Iterable[str]) -> None:
    """Add all pronunciations of `words` to the dictionary of `decoder`, without stress marks."""
    for word in words:
        if decoder.lookup_word(word) is not None:
            continue
        for variant, phones in enumerate(get_pronunciations(word), 1):
            entry_name = word if variant == 1 else f"{word}({variant})"
            decoder.add_word(entry_name, " ".join(phone.rstrip("012") for phone in phones), False)


def align_transcript(waveform: Waveform, words: Sequence[str]) -> NDArray[np.uint8] | None:
    """Return one token per latent frame of `waveform`, or None if `words` cannot be aligned to it."""
    decoder = get_alignment_decoder()
    add_words(decoder, words)
    pcm = encode_pcm(waveform, DITHER_STD)
    try:
        decoder.reinit_feat()
        decoder.set_align_text(" ".join(words))  # The first pass aligns words.
        decode_utterance(decoder, pcm)
        decoder.set_alignment()  # The second pass aligns phones.
        decode_utterance(decoder, pcm)
    except RuntimeError:
        return None

    hop_count = (len(waveform) + 2 * SPHINX_PADDING_SAMPLES) // SPHINX_HOP_SAMPLES + 2
    tokens_by_hop = np.zeros(hop_count, np.uint8)
    aligned_word_count = 0
    for aligned_word in decoder.get_alignment():
        match = DICTIONARY_ENTRY_PATTERN.fullmatch(aligned_word.name)
        if not match:
            continue
        aligned_word_count += 1
        pronunciation = get_pronunciations(match["word"])[int(match["variant"] or 1) - 1]
        for phone, token in zip(aligned_word, encode_pronunciation(pronunciation), strict=True):
            tokens_by_hop[phone.start : phone.start + phone.duration] = token
    if aligned_word_count != len(words):
        return None

    first_hop = SPHINX_PADDING_SAMPLES // SPHINX_HOP_SAMPLES
    hops_per_latent = SAMPLES_PER_LATENT // SPHINX_HOP_SAMPLES
    return tokens_by_hop[first_hop::hops_per_latent][: len(waveform) // SAMPLES_PER_LATENT]


def trim_phrase_onsets(tokens: NDArray[np.uint8], waveform: Waveform) -> NDArray[np.uint8]:
    """Return a copy of `tokens` in which each phrase starts after the last quiet interval within its first phone.

    The aligner often starts a phrase at a breath or a lip smack that precedes the speech in `waveform`.
    """
    tokens = tokens.copy()
    is_quiet = compute_frame_rms(np.diff(waveform, prepend=waveform[:1])) < QUIET_RMS
    for phrase_start, _ in find_runs(tokens != SILENCE):
        _, first_phone_length = find_runs(tokens[phrase_start:] == tokens[phrase_start])[0]
        quiet_runs = find_runs(is_quiet[phrase_start : phrase_start + first_phone_length])
        quiet_ends = [end for start, end in quiet_runs if end - start >= MAX_CLOSURE_LATENTS]
        if quiet_ends:
            tokens[phrase_start : phrase_start + quiet_ends[-1] - MAX_CLOSURE_LATENTS] = SILENCE
    return tokens


def find_word_starts(tokens: NDArray[np.integer]) -> NDArray[np.intp]:
    """Return the index of the first latent frame of each word in `tokens`, which has one token per latent frame."""
    is_phone_start = np.diff(tokens, prepend=SILENCE) != 0
    return np.flatnonzero(is_phone_start & (tokens >= WORD_START_OFFSET))
