"""Selects the adapted bundle's phone classifier: the original, the fine-tuned one, or an interpolation of the two."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch

from l2s_dub.adaptation.alignment_validation import ValidationVideo, measure_alignment_errors
from l2s_dub.adaptation.results import ClassifierResult
from l2s_dub.models.bundle import Bundle
from l2s_dub.models.phone_classifier import VisualPhoneClassifier
from l2s_dub.pipeline.model_cache import ModelCache

FINE_TUNED_WEIGHTS = (0.0, 0.5, 1.0)  # the original classifier is first


def interpolate_classifiers(original: Bundle, fine_tuned: Bundle, weight: float) -> VisualPhoneClassifier:
    """Return a phone classifier whose tensors are those of `original` at `weight` 0, and of `fine_tuned` at 1."""
    assert isinstance(original.phone_classifier, VisualPhoneClassifier)
    assert isinstance(fine_tuned.phone_classifier, VisualPhoneClassifier)
    classifier = copy.deepcopy(original.phone_classifier)
    fine_tuned_state = fine_tuned.phone_classifier.state_dict()
    state = {
        name: torch.lerp(tensor, fine_tuned_state[name], weight) if tensor.is_floating_point() else tensor
        for name, tensor in classifier.state_dict().items()
    }
    classifier.load_state_dict(state)
    return classifier


@contextmanager
def substitute_classifier(bundle: Bundle, classifier: VisualPhoneClassifier) -> Iterator[None]:
    """Make `classifier` the phone classifier of `bundle` within the block."""
    previous_classifier = bundle.phone_classifier
    bundle.phone_classifier = classifier
    try:
        yield
    finally:
        bundle.phone_classifier = previous_classifier


def measure_classifiers(
    model_cache: ModelCache,
    fine_tuned: Bundle,
    held_out_edits: Sequence[ValidationVideo],
    footage: Sequence[ValidationVideo],
) -> Iterator[ClassifierResult]:
    """Yield the errors on `held_out_edits` and `footage` at each of FINE_TUNED_WEIGHTS.

    The classifiers interpolate from the bundle of `model_cache` to `fine_tuned`.
    """
    original = model_cache.bundle
    for weight in FINE_TUNED_WEIGHTS:
        with substitute_classifier(original, interpolate_classifiers(original, fine_tuned, weight)):
            held_out_errors = measure_alignment_errors(held_out_edits, model_cache)
            footage_errors = measure_alignment_errors(footage, model_cache)
        yield ClassifierResult(weight, held_out_errors, footage_errors)


def rank_classifiers(results: Sequence[ClassifierResult]) -> list[ClassifierResult]:
    """Return the `results` that beat the original, which is the first, with the best first; or else the original."""
    original = results[0]
    improved_results = [result for result in results if result.is_better_than(original)]
    improved_results.sort(
        key=lambda result: (
            result.held_out.lost_word_count + result.footage.lost_word_count,
            result.held_out.total_error_ms,
        )
    )
    return improved_results or [original]
