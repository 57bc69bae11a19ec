"""The rule that selects the adapted bundle's phone classifier, and the error counts that it uses."""

import numpy as np

from l2s_dub.adaptation.alignment_validation import compute_onset_errors_ms, summarize_onset_errors
from l2s_dub.adaptation.classifier_selection import FINE_TUNED_WEIGHTS, rank_classifiers
from l2s_dub.adaptation.results import AlignmentErrors, ClassifierResult
from l2s_dub.constants import LATENT_FRAME_RATE


def test_dropped_and_misplaced_words_are_counted_apart_from_the_mean():
    starts = {0: LATENT_FRAME_RATE // 10, 1: 10 * LATENT_FRAME_RATE, 7: 0}
    errors = summarize_onset_errors(list(compute_onset_errors_ms(starts, {0: 0, 1: 0, 2: 0})))
    assert errors == AlignmentErrors(word_count=3, dropped_word_count=1, misplaced_word_count=1, mean_error_ms=100)
    assert errors.total_error_ms == 2100
    assert summarize_onset_errors([None]) == AlignmentErrors(1, 1, 0, None)


def test_lower_held_out_error_does_not_excuse_a_dropped_sentence():
    original = ClassifierResult(0, AlignmentErrors(20, 0, 0, 150), AlignmentErrors(160, 0, 0, 90))
    fine_tuned = ClassifierResult(1, AlignmentErrors(20, 0, 0, 10), AlignmentErrors(160, 8, 0, 10))
    assert rank_classifiers([original, fine_tuned]) == [original]


def test_classifier_that_scores_a_correct_script_below_the_threshold_is_discarded():
    original = ClassifierResult(0, AlignmentErrors(20, 0, 0, 150), AlignmentErrors(160, 0, 0, 90))
    footage_errors = AlignmentErrors(160, 0, 0, 10, mismatched_script_count=1)
    fine_tuned = ClassifierResult(1, AlignmentErrors(20, 0, 0, 10), footage_errors)
    assert rank_classifiers([original, fine_tuned]) == [original]


def test_ranked_classifiers_are_never_worse_than_the_original():
    rng = np.random.default_rng(0)

    def sample_errors():
        return AlignmentErrors(100, *rng.integers(2, size=2).tolist(), rng.uniform(10, 150))

    best_weights = set()
    for _ in range(200):
        results = [ClassifierResult(weight, sample_errors(), sample_errors()) for weight in FINE_TUNED_WEIGHTS]
        original = results[0]
        ranked_results = rank_classifiers(results)
        best_weights.add(ranked_results[0].fine_tuned_weight)
        for result in ranked_results:
            assert result.footage.lost_word_count <= original.footage.lost_word_count
            assert result.held_out.lost_word_count <= original.held_out.lost_word_count
            assert result.held_out.total_error_ms <= original.held_out.total_error_ms
    assert best_weights == set(FINE_TUNED_WEIGHTS)
