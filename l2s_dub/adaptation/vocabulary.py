"""The grammar and confidence thresholds for lip reading with an adapted phone classifier.

Lip reading is enabled only if some thresholds give a low enough error rate on the validation set.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from l2s_dub.adaptation.results import LipReadingResult
from l2s_dub.adaptation.utterances import Utterance
from l2s_dub.adaptation.validation import open_emission_cache
from l2s_dub.alignment.emission_cache import EmissionCache
from l2s_dub.alignment.grammar_decoding import GrammarDecoder
from l2s_dub.evaluation.word_errors import count_correct_words
from l2s_dub.models.bundle import Bundle
from l2s_dub.models.config import ConfidenceThresholds, RecognitionConfig
from l2s_dub.results import Line
from l2s_dub.training.data.phone_statistics import fit_grammar, fit_log_prior

MAX_VOCABULARY_SIZE = 200
MIN_FIXED_LENGTH_FRACTION = 0.8  # if this fraction of the lines has one word count, each position gets its own slot

# Other faces and words are not available as negative examples, so the thresholds start just below a low percentile
# of the speaker's own confidences.
CONFIDENCE_PERCENTILE = 5
CONFIDENCE_MARGIN = 0.03
MIN_THRESHOLD = 0.4
THRESHOLD_STEP = 0.04
LINE_TO_WORD_THRESHOLD_RATIO = 3
ZERO_THRESHOLDS = ConfidenceThresholds(face=0, line=0, word=0, edge_word=0)

MAX_ERROR_RATE = 0.2  # wrong words per voiced word, at the upper confidence bound
MIN_VOICED_FRACTION = 0.3  # voiced words per reference word
MAX_FALSE_POSITIVE_RATE = 0.03  # words voiced from time-reversed video, per reference word
ONE_SIDED_95_PERCENT_Z = 1.645


def infer_grammar_slots(utterances: Sequence[Utterance]) -> list[list[str]]:
    """Return the words at each position if `utterances` mostly have one word count, or else one slot of all words."""
    lines = [utterance.words for utterance in utterances]
    modal_word_count, modal_line_count = Counter(map(len, lines)).most_common(1)[0]
    if modal_line_count < MIN_FIXED_LENGTH_FRACTION * len(lines):
        return [sorted({word for line in lines for word in line})]
    modal_lines = [line for line in lines if len(line) == modal_word_count]
    return [sorted(set(slot_words)) for slot_words in zip(*modal_lines, strict=True)]


def compute_error_rate_bound(error_count: int, word_count: int) -> float:
    """Return the upper end of the one-sided 95% Wilson interval for `error_count` of `word_count` words.

    The result is infinite if `word_count` is 0.
    """
    if word_count == 0:
        return math.inf
    z = ONE_SIDED_95_PERCENT_Z
    margin = z * math.sqrt(error_count * (word_count - error_count) / word_count + z * z / 4)
    return (error_count + z * z / 2 + margin) / (word_count + z * z)


def decode_voiced_lines(emission_cache: EmissionCache, config: RecognitionConfig) -> list[Line]:
    """Return the lines in `emission_cache` that pass the confidence thresholds of `config`."""
    aligned_lines = GrammarDecoder(emission_cache, config, guess=False).decode_lines()
    return [aligned_line.line for aligned_line in aligned_lines if aligned_line.line.voiced]


def decode_voiced_words(emission_cache: EmissionCache, config: RecognitionConfig) -> list[str]:
    """Return the words of the lines in `emission_cache` that pass the confidence thresholds of `config`."""
    return [word.text for line in decode_voiced_lines(emission_cache, config) for word in line.words]


def score_lip_reading(
    utterances: Sequence[Utterance], emission_caches: Sequence[EmissionCache], config: RecognitionConfig
) -> LipReadingResult:
    """Decode `emission_caches` with `config`, and compare the words with those of the corresponding `utterances`."""
    references = [utterance.words for utterance in utterances]
    hypotheses = [decode_voiced_words(emission_cache, config) for emission_cache in emission_caches]
    voiced_word_count = sum(map(len, hypotheses))
    correct_word_count = sum(map(count_correct_words, references, hypotheses, strict=True))
    return LipReadingResult(
        reference_word_count=sum(map(len, references)),
        voiced_word_count=voiced_word_count,
        wrong_word_count=voiced_word_count - correct_word_count,
    )


def generate_threshold_candidates(
    emission_caches: Sequence[EmissionCache], unthresholded_config: RecognitionConfig
) -> Iterator[ConfidenceThresholds]:
    """Yield increasingly strict thresholds, from the confidences of `unthresholded_config` on `emission_caches`."""
    confidence_pairs = [
        (line.confidence or 0, emission_cache.get_mean_max_posterior(*line.latent_range).mean())
        for emission_cache in emission_caches
        for line in decode_voiced_lines(emission_cache, unthresholded_config)
    ]
    # Shape (line, 2): the line confidence and the face confidence.
    confidences: NDArray[np.float64] = np.array(confidence_pairs, np.float64) if confidence_pairs else np.ones((1, 2))
    initial_thresholds = np.percentile(confidences, CONFIDENCE_PERCENTILE, axis=0) - CONFIDENCE_MARGIN
    min_line_threshold, face_threshold = initial_thresholds.clip(MIN_THRESHOLD).tolist()
    for line_threshold in np.arange(min_line_threshold, 1, THRESHOLD_STEP).round(2).tolist():
        yield ConfidenceThresholds(
            face=round(face_threshold, 2),
            line=line_threshold,
            word=round(line_threshold / LINE_TO_WORD_THRESHOLD_RATIO, 2),
            edge_word=line_threshold,
        )


def select_thresholds(
    unthresholded_config: RecognitionConfig,
    validation_set: Sequence[Utterance],
    forward_caches: Sequence[EmissionCache],
    reversed_caches: Sequence[EmissionCache],
) -> tuple[RecognitionConfig | None, LipReadingResult]:
    """Return `unthresholded_config` with the lowest thresholds that meet the error limits, or None, and the counts.

    `forward_caches` and `reversed_caches` are the emissions for the original and the time-reversed `validation_set`.
    """
    for thresholds in generate_threshold_candidates(forward_caches, unthresholded_config):
        config = structs.replace(unthresholded_config, confidence_thresholds=thresholds)
        result = score_lip_reading(validation_set, forward_caches, config)
        if result.voiced_word_count < MIN_VOICED_FRACTION * result.reference_word_count:
            break
        if compute_error_rate_bound(result.wrong_word_count, result.voiced_word_count) > MAX_ERROR_RATE:
            continue
        false_positive_count = sum(len(decode_voiced_words(cache, config)) for cache in reversed_caches)
        if false_positive_count <= MAX_FALSE_POSITIVE_RATE * result.reference_word_count:
            return config, replace(result, confidence_threshold=thresholds.line)
    return None, score_lip_reading(validation_set, forward_caches, unthresholded_config)


def fit_recognition_config(
    bundle: Bundle, training_set: Sequence[Utterance], validation_set: Sequence[Utterance]
) -> tuple[RecognitionConfig | None, LipReadingResult | None]:
    """Fit a grammar on `training_set`, and select its thresholds for `bundle` on `validation_set`.

    The config is None if lip reading is not reliable. The result is also None if the vocabulary is too large to try.
    """
    slots = infer_grammar_slots(training_set)
    if len({word for slot in slots for word in slot}) > MAX_VOCABULARY_SIZE:
        return None, None
    unthresholded_config = RecognitionConfig(
        log_prior=fit_log_prior(training_set),
        confidence_thresholds=ZERO_THRESHOLDS,
        grammar=fit_grammar(slots, training_set),
    )
    with ExitStack() as exit_stack:

        def open_cache(mouth_frames: NDArray[np.void]) -> EmissionCache:
            return exit_stack.enter_context(
                open_emission_cache(mouth_frames, lambda frames: bundle.compute_visual_log_probs(frames["crop"]))
            )

        forward_caches = [open_cache(utterance.mouth_frames) for utterance in validation_set]
        reversed_caches = [open_cache(utterance.mouth_frames[::-1]) for utterance in validation_set]
        return select_thresholds(unthresholded_config, validation_set, forward_caches, reversed_caches)
