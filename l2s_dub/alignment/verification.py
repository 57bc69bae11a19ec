"""Hypothesis test for a sidecar script that the user did not specify: does it match the lips?

The statistic is a log Bayes factor: the likelihood of the emission scores under the script, over their mean likelihood
under all alternative scripts. The forward algorithm sums over all alignments on both sides, so per-face bias and the
alignment's degrees of freedom cancel. For a script drawn from the alternatives, Markov's inequality bounds the false
accept rate by exp(-threshold), however the emission model is calibrated. bench/script_fit.py measures the actual rate.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from l2s_dub.alignment.forced_alignment import (
    Alignment,
    compute_score_uncertainty,
    count_aligned_latents,
    count_skipped_phones,
)
from l2s_dub.alignment.grammar_decoding import GRAMMAR_COSTS, PRIOR_WEIGHT
from l2s_dub.alignment.script_search import MID_PHRASE_PAUSE_COST, REFINEMENT_PAUSE_COST, EmissionSource, count_phones
from l2s_dub.alignment.viterbi import MAX_PHONE_LATENTS, PHONE_DURATIONS, Arc, compute_duration_log_prior
from l2s_dub.constants import LATENT_FRAME_RATE, LATENTS_PER_VIDEO_FRAME
from l2s_dub.models.config import LipReaderConfig, Pronunciation, RecognitionConfig
from l2s_dub.phones import PHONES, SILENCE, TOKEN_TO_PHONE, encode_pronunciation
from l2s_dub.text.characters import strip_punctuation
from l2s_dub.text.script import ScriptWord

MIN_LOG_BAYES_FACTOR = 10.5  # against random phones; the tail of wrong scripts has a mass of about 1e-4 above it
MIN_IN_GRAMMAR_LOG_BAYES_FACTOR = 3.0  # the same, for a script that is also tested against the grammar
MIN_GRAMMAR_LOG_BAYES_FACTOR = 6.0  # against the sentences of the lip reader's grammar
MIN_IN_GRAMMAR_WORD_RATIO = 0.8
MAX_TESTED_SPEECH_S = 30  # beyond this, the variance of the alignment score is low enough to decide without this test
MIN_SPLIT_PAUSE_LATENTS = 50  # a shorter pause stays inside its window
CONTEXT_LATENTS = 10  # on each side of a window; more would include unscripted speech

# Weights of the emission scores, which are below 1 because the errors of adjacent frames are correlated.
EMISSION_WEIGHT = 0.85
GRAMMAR_EMISSION_WEIGHT = 0.35
GRAMMAR_LIP_READER_WEIGHT = 0.15
PAUSE_PROBABILITY = np.exp(-MID_PHRASE_PAUSE_COST - REFINEMENT_PAUSE_COST)

# Occurrences per 1,000 phones, counted in transcripts of spoken English.
PHONE_FREQUENCIES = {
    "B": 19, "CH": 6, "D": 39, "DH": 30, "F": 16, "G": 8, "HH": 14, "JH": 7, "K": 36, "L": 41, "M": 25, "N": 65,
    "NG": 9, "P": 22, "R": 42, "S": 52, "SH": 7, "T": 79, "TH": 4, "V": 20, "W": 24, "Y": 11, "Z": 26, "ZH": 1,
    "AA": 19, "AE": 31, "AH": 98, "AO": 17, "AW": 8, "AY": 22, "EH": 27, "ER": 22, "EY": 15, "IH": 53, "IY": 33,
    "OW": 16, "OY": 2, "UH": 5, "UW": 26,
}  # fmt: skip
PHONE_PRIOR = np.array([PHONE_FREQUENCIES.get(phone, 0) for phone in PHONES]) / sum(PHONE_FREQUENCIES.values())

# Likelihood ratios against silence, indexed by (phone, end frame, duration as in PHONE_DURATIONS).
type SegmentLikelihoods = NDArray[np.float64]
# The alternatives for one word: the prior probability of each, and the likelihoods of its phones in order.
type WordModel = Sequence[tuple[float, SegmentLikelihoods]]


@dataclass(frozen=True)
class GrammarModel:
    """A lip reader's vocabulary, and a function from `(start, end)` to its log probabilities (latent frame, phone)."""

    vocabulary: LipReaderConfig | RecognitionConfig
    get_log_probabilities: Callable[[int, int], NDArray[np.floating]]


@dataclass(frozen=True)
class ScoringWindow:
    """Consecutive aligned words, and the range of latent frames in which they are scored."""

    arcs: Sequence[Arc]
    start: int
    end: int


def compute_segment_likelihoods(emissions: NDArray[np.floating]) -> SegmentLikelihoods:
    """Score every phone over every segment of `emissions`, which are log likelihoods (latent frame, phone)."""
    log_ratios = emissions - emissions[:, SILENCE, None]
    prefix_sums = np.pad(log_ratios.T.cumsum(1, dtype=float), ((0, 0), (1, 0)))  # (phone, time)
    padded_sums = np.pad(prefix_sums[:, :-1], ((0, 0), (MAX_PHONE_LATENTS, 0)), constant_values=np.inf)
    return np.exp(prefix_sums[..., None] - sliding_window_view(padded_sums, MAX_PHONE_LATENTS, axis=1))


def compute_duration_probabilities(log_durations: NDArray[np.float64], weight: float = 1) -> NDArray[np.float64]:
    """Return the duration distribution (phone, 1, duration) for `log_durations`, raised to the power `weight`."""
    densities = np.exp(weight * compute_duration_log_prior(PHONE_DURATIONS, log_durations[:, None, None]))
    return densities / densities.sum(-1, keepdims=True)


def compute_log_likelihood(words: Sequence[WordModel]) -> float:
    """Run the forward algorithm over `words` in order, with optional pauses and free leading and trailing silence."""
    _, first_likelihoods = words[0][0]
    forward = np.ones(first_likelihoods.shape[1])  # by end time
    state = np.zeros(MAX_PHONE_LATENTS + len(forward))
    history = sliding_window_view(state[:-1], MAX_PHONE_LATENTS)
    log_likelihood = 0.0
    for index, alternatives in enumerate(words):
        if index:
            forward += PAUSE_PROBABILITY * forward.cumsum()
        word_ends = np.zeros_like(forward)
        for prior, phones in alternatives:
            state[MAX_PHONE_LATENTS:] = forward
            for phone in phones:
                state[MAX_PHONE_LATENTS:] = np.vecdot(history, phone)
            word_ends += prior * state[MAX_PHONE_LATENTS:]
        total = word_ends.sum()
        if not total:
            return -np.inf
        forward = word_ends / total
        log_likelihood += float(np.log(total))
    return log_likelihood


def compute_log_ratio(script_words: Sequence[WordModel], alternative_words: Sequence[WordModel]) -> float:
    """Return the log likelihood ratio of `script_words` to `alternative_words`, which must include them."""
    log_likelihood = compute_log_likelihood(script_words)
    return log_likelihood if log_likelihood == -np.inf else log_likelihood - compute_log_likelihood(alternative_words)


def split_into_windows(alignment: Alignment, source: EmissionSource) -> Iterator[ScoringWindow]:
    """Split `alignment` to `source` at long pauses. A window's context excludes other words and unsearched frames."""
    latent_range = alignment.latent_range or range(source.latent_count)
    segments = alignment.segments
    previous_ends = [latent_range.start, *(segment.end for segment in segments)]
    next_starts = [*(segment.start for segment in segments), latent_range.stop]
    pauses = np.subtract(next_starts, previous_ends)[1:-1]
    boundaries = [0, *(1 + np.flatnonzero(pauses >= MIN_SPLIT_PAUSE_LATENTS)).tolist(), len(segments)]
    for first, stop in pairwise(boundaries):
        start = max(previous_ends[first], segments[first].start - CONTEXT_LATENTS)
        end = min(next_starts[stop], segments[stop - 1].end + CONTEXT_LATENTS)
        yield ScoringWindow([segment.arc for segment in segments[first:stop] if segment.arc], start, end)


def score_against_random_phones(window: ScoringWindow, source: EmissionSource, script: Sequence[ScriptWord]) -> float:
    """Return the log Bayes factor of `window.arcs` against all phone sequences with the same length and durations.

    Each word is averaged over its pronunciations in `script` that have the aligned one's phone count.
    """
    emissions, _ = source.get_scores(window.start, window.end)
    likelihoods = compute_segment_likelihoods(EMISSION_WEIGHT * emissions)
    mean_likelihoods = np.tensordot(PHONE_PRIOR, likelihoods, 1)
    script_words = []
    random_words = []
    for arc in window.arcs:
        durations = compute_duration_probabilities(arc.log_durations)
        variants = [list(tokens) for tokens in script[arc.source].pronunciations if len(tokens) == len(arc.tokens)]
        prior = 1 / len(variants)
        script_words.append([(prior, likelihoods[TOKEN_TO_PHONE[tokens]] * durations) for tokens in variants])
        random_words.append([(1.0, mean_likelihoods * durations)])
    return compute_log_ratio(script_words, random_words)


def get_phones(pronunciation: Pronunciation) -> list[int]:
    """Return the phone indices of the grammar `pronunciation`."""
    return [int(TOKEN_TO_PHONE[token]) for token in encode_pronunciation(pronunciation.phones.split())]


def get_slot(arc: Arc, vocabulary: LipReaderConfig | RecognitionConfig) -> Sequence[Pronunciation]:
    """Return the grammar slot of `vocabulary` for the position of `arc` in its script."""
    return vocabulary.grammar[arc.source % len(vocabulary.grammar)]


def find_grammar_words(arc: Arc, vocabulary: LipReaderConfig | RecognitionConfig) -> set[str]:
    """Return the words in the slot of `arc` that have its spelling or its phones."""
    phones = TOKEN_TO_PHONE[list(arc.tokens)].tolist()
    spelling = strip_punctuation(arc.text).lower()
    return {
        pronunciation.word
        for pronunciation in get_slot(arc, vocabulary)
        if pronunciation.word == spelling or get_phones(pronunciation) == phones
    }


def is_in_grammar(windows: Sequence[ScoringWindow], vocabulary: LipReaderConfig | RecognitionConfig) -> bool:
    """Return whether nearly all words of `windows` are in their slots of the grammar of `vocabulary`."""
    matches = [bool(find_grammar_words(arc, vocabulary)) for window in windows for arc in window.arcs]
    return sum(matches) >= MIN_IN_GRAMMAR_WORD_RATIO * len(matches)


def score_against_grammar(window: ScoringWindow, source: EmissionSource, grammar: GrammarModel) -> float:
    """Return the log Bayes factor of `window.arcs` against all word sequences of `grammar`.

    Sentences of a small grammar share words, so a wrong one can score far above random phones. A script word that is
    not in its slot is marginalized out.
    """
    vocabulary = grammar.vocabulary
    log_probabilities = grammar.get_log_probabilities(window.start, window.end)
    emissions = GRAMMAR_LIP_READER_WEIGHT * (log_probabilities - PRIOR_WEIGHT * np.array(vocabulary.log_prior))
    source_emissions, _ = source.get_scores(window.start, window.end)
    emissions += GRAMMAR_EMISSION_WEIGHT * source_emissions
    likelihoods = compute_segment_likelihoods(emissions)

    def build_word_model(pronunciations: Sequence[Pronunciation]) -> WordModel:
        pronunciation_counts = Counter(pronunciation.word for pronunciation in pronunciations)
        alternatives = []
        for pronunciation in pronunciations:
            prior = 1 / (len(pronunciation_counts) * pronunciation_counts[pronunciation.word])
            durations = compute_duration_probabilities(
                np.array(pronunciation.log_durations), GRAMMAR_COSTS.duration_weight
            )
            alternatives.append((prior, likelihoods[get_phones(pronunciation)] * durations))
        return alternatives

    build_cached_word_model = cache(build_word_model)
    script_words = []
    grammar_words = []
    for arc in window.arcs:
        slot = get_slot(arc, vocabulary)
        matches = find_grammar_words(arc, vocabulary)
        script_words.append(
            build_cached_word_model(
                tuple(pronunciation for pronunciation in slot if pronunciation.word in matches) or slot
            )
        )
        grammar_words.append(build_cached_word_model(slot))
    return compute_log_ratio(script_words, grammar_words)


def compute_selection_penalty(alignment: Alignment, source: EmissionSource, script: Sequence[ScriptWord]) -> float:
    """Return the Bonferroni correction per window: the log of the number of candidates that the aligner chose it from.

    Without subtitle times, the aligner selects the best sentences of a long `script`, and the best speech in `source`.
    """
    if alignment.cue_shift_s is not None:
        return 0
    active_count = LATENTS_PER_VIDEO_FRAME * source.count_active_frames(alignment.latent_range)
    position_count = max(1, active_count // count_aligned_latents(alignment.segments))
    phone_count = count_phones(script)
    aligned_phone_count = phone_count - count_skipped_phones(alignment.segments, script)
    return float(np.log(position_count * phone_count / aligned_phone_count))


def compute_verification_margin(
    alignment: Alignment, source: EmissionSource, script: Sequence[ScriptWord], grammar: GrammarModel | None
) -> float:
    """Return the smallest amount, in nats, by which a log Bayes factor of `alignment` exceeds its threshold."""
    windows = list(split_into_windows(alignment, source))
    penalty = len(windows) * compute_selection_penalty(alignment, source, script)
    score = sum(score_against_random_phones(window, source, script) for window in windows) - penalty
    if not (grammar and is_in_grammar(windows, grammar.vocabulary)):
        return score - MIN_LOG_BAYES_FACTOR
    grammar_score = sum(score_against_grammar(window, source, grammar) for window in windows) - penalty
    return min(score - MIN_IN_GRAMMAR_LOG_BAYES_FACTOR, grammar_score - MIN_GRAMMAR_LOG_BAYES_FACTOR)


def verify_script(
    alignment: Alignment,
    source: EmissionSource,
    script: Sequence[ScriptWord],
    min_alignment_score: float,
    grammar: GrammarModel | None,
) -> bool:
    """Return whether `script`, with `alignment` to `source`, may be voiced although the user did not specify it.

    `min_alignment_score` is the bundle's `least_fit`. `grammar` is None if the bundle has no vocabulary.
    """
    if not alignment.segments or alignment.score < min_alignment_score:
        return False
    has_significant_score = bool(alignment.score >= min_alignment_score + compute_score_uncertainty(alignment))
    if alignment.observed_latent_count > MAX_TESTED_SPEECH_S * LATENT_FRAME_RATE:
        return has_significant_score
    # The Bayes factor is a sum, in which one true sentence could outweigh several wrong ones.
    has_several_sentences = any(word.is_sentence_end for word in script[:-1])
    if has_several_sentences and not has_significant_score:
        return False
    return compute_verification_margin(alignment, source, script, grammar) >= 0
