"""Corpus statistics that the decoder needs: the phone prior, and the pronunciations and durations of each word."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from l2s_dub.models.config import Pronunciation
from l2s_dub.phones import PHONES, SILENCE, STRESSED_PHONES, TOKEN_TO_PHONE, encode_pronunciation
from l2s_dub.text.g2p import get_pronunciations
from l2s_dub.training.data.corpus import Clip
from l2s_dub.training.data.phone_labels import WORD_START_OFFSET, find_word_starts

MIN_PHONE_PROBABILITY = 0.002
MIN_PRONUNCIATION_FREQUENCY = 0.15  # relative to the word's most frequent pronunciation
# The prior on a phone's log duration in latent frames, and its weight in observations.
PRIOR_LOG_DURATION_MEAN = 1.4
PRIOR_LOG_DURATION_STD = 0.4
PRIOR_OBSERVATION_COUNT = 3
MIN_LOG_DURATION_STD = 0.2

type WordTokens = tuple[int, ...]
type PhoneDurations = tuple[int, ...]  # in latent frames, one per token


def fit_log_prior(clips: Sequence[Clip]) -> tuple[float, ...]:
    """Return the log frequency of each phone in `clips`, with add-one smoothing and a floor."""
    counts = np.ones(len(PHONES))
    for clip in clips:
        counts += np.bincount(TOKEN_TO_PHONE[clip.load_labels()["token"]], minlength=len(PHONES))
    probabilities = (counts / counts.sum()).clip(MIN_PHONE_PROBABILITY)
    return tuple(np.log(probabilities).round(3).tolist())


def run_length_encode(tokens: NDArray[np.integer]) -> list[tuple[int, int]]:
    """Convert `tokens`, one per latent frame, to (token, duration) pairs."""
    return [(token, len(list(repeats))) for token, repeats in groupby(tokens.tolist())]


def group_tokens_by_word(tokens: NDArray[np.integer]) -> list[list[tuple[int, int]]]:
    """Return the (token, duration) pairs of each word in `tokens`, which has one token per latent frame."""
    _, *words = np.split(tokens, find_word_starts(tokens))
    return [[(token, duration) for token, duration in run_length_encode(word) if token != SILENCE] for word in words]


def iterate_aligned_words(clip: Clip) -> Iterator[tuple[str, WordTokens, PhoneDurations]]:
    """Yield each word of `clip` with its tokens and durations, unless labels and transcript differ in word count."""
    aligned_words = group_tokens_by_word(clip.load_labels()["token"])
    words = (clip.metadata.text or "").split()
    if len(words) != len(aligned_words):
        return
    for word, phones in zip(words, aligned_words, strict=True):
        tokens, durations = zip(*phones, strict=True)
        yield word, tokens, durations


def fit_pronunciation(word: str, tokens: WordTokens, observations: Sequence[PhoneDurations]) -> Pronunciation:
    """Estimate the log durations of the `tokens` of `word` from `observations`, shrunk towards the prior."""
    log_durations = np.log(np.array(observations).reshape(-1, len(tokens)))
    prior_observations = np.full((PRIOR_OBSERVATION_COUNT, len(tokens)), PRIOR_LOG_DURATION_MEAN)
    medians = np.median(np.vstack([log_durations, prior_observations]), 0)
    squared_errors = np.square(log_durations - medians).sum(0) + PRIOR_OBSERVATION_COUNT * PRIOR_LOG_DURATION_STD**2
    stds = np.sqrt(squared_errors / (len(log_durations) + PRIOR_OBSERVATION_COUNT)).clip(MIN_LOG_DURATION_STD)
    return Pronunciation(
        word=word,
        phones=" ".join(STRESSED_PHONES[token % WORD_START_OFFSET] for token in tokens),
        log_durations=tuple(zip(medians.round(2).tolist(), stds.round(2).tolist(), strict=True)),
    )


def fit_word_pronunciations(
    word: str, observations: Mapping[WordTokens, Sequence[PhoneDurations]]
) -> list[Pronunciation]:
    """Return the frequent pronunciations of `word` in `observations`, or the dictionary's if there are none."""
    if not observations:
        observations = {encode_pronunciation(phones): [] for phones in get_pronunciations(word.lower())}
    min_count = MIN_PRONUNCIATION_FREQUENCY * max(map(len, observations.values()), default=0)
    return [
        fit_pronunciation(word, tokens, durations)
        for tokens, durations in sorted(observations.items())
        if len(durations) >= min_count
    ]


def fit_grammar(slots: Sequence[Sequence[str]], clips: Sequence[Clip]) -> tuple[tuple[Pronunciation, ...], ...]:
    """Return the pronunciations of the words in each of `slots`, as they are observed in `clips`."""
    observations: dict[str, dict[WordTokens, list[PhoneDurations]]] = defaultdict(lambda: defaultdict(list))
    for clip in clips:
        for word, tokens, durations in iterate_aligned_words(clip):
            observations[word][tokens].append(durations)
    return tuple(
        tuple(
            pronunciation
            for word in slot
            for pronunciation in fit_word_pronunciations(word, observations[word.lower()])
        )
        for slot in slots
    )
