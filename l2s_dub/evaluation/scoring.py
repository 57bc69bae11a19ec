"""Scoring of one clip with the requested metrics."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from l2s_dub.array_types import Waveform
from l2s_dub.errors import DubError, UsageError
from l2s_dub.evaluation.learned_metrics import MosPredictor, SpeakerSimilarity, import_metric_package
from l2s_dub.evaluation.metrics import (
    PitchErrors,
    align_word_starts,
    compute_estoi,
    compute_pitch_errors,
    compute_timing_error_ms,
)
from l2s_dub.evaluation.recognizers import GRAMMAR_RECOGNIZER_NAME, load_recognizer
from l2s_dub.evaluation.results import METRICS, Scores
from l2s_dub.evaluation.word_errors import count_word_errors
from l2s_dub.models.config import BundleConfig
from l2s_dub.text.script import normalize_text
from l2s_dub.utils.optional_imports import import_optional_module

NORMALIZED_PEAK = 0.7  # Resemblyzer's embedding depends on the level, so all waveforms are peak-normalized
# The learned metrics come last, because their installation command also installs the `evaluate` extra.
IMPORT_CHECK_ORDER = ("wer", "estoi", "timing", "mos", "similarity")


@dataclass(frozen=True)
class ScoredAudio:
    """A peak-normalized waveform and its scores. `waveform` is None for a dub that was refused or failed."""

    waveform: Waveform | None
    scores: Scores
    word_starts_s: list[float] | None = None  # of the transcript's words


def import_dependency(metric: str, recognizer_name: str) -> None:
    """Import the optional package that `metric` needs with `recognizer_name`, or raise DubError."""
    match metric:
        case "wer" if recognizer_name != GRAMMAR_RECOGNIZER_NAME:
            import_optional_module("transformers", "evaluate")
        case "wer" | "timing":
            import_optional_module("pocketsphinx", "evaluate")
        case "estoi":
            import_optional_module("pystoi", "evaluate")
        case "mos" | "similarity":
            import_metric_package(metric)


def check_metrics(metrics: Sequence[str], recognizer_name: str) -> None:
    """Raise UsageError if `metrics` is invalid, or one DubError that names every metric with a missing package.

    The package for WER depends on `recognizer_name`.
    """
    if not metrics or not set(metrics) <= set(METRICS):
        raise UsageError(
            f"--metrics {','.join(metrics)}", "invalid list of metrics", f"Choose from {','.join(METRICS)}"
        )
    errors_by_metric: dict[str, DubError] = {}
    for metric in IMPORT_CHECK_ORDER:
        if metric in metrics:
            try:
                import_dependency(metric, recognizer_name)
            except DubError as error:
                errors_by_metric[metric] = error
    if not errors_by_metric:
        return
    errors = list(errors_by_metric.values())
    unique_causes = dict.fromkeys(f"{error.subject} {error.cause}" for error in errors)
    remedy = errors[-1].remedy
    available_metrics = [metric for metric in metrics if metric not in errors_by_metric]
    if available_metrics:
        remedy += f" (or pass --metrics {','.join(available_metrics)})"
    raise DubError(", ".join(errors_by_metric), "; ".join(unique_causes), remedy)


def normalize_peak(waveform: Waveform) -> Waveform:
    """Scale the non-silent `waveform` to NORMALIZED_PEAK."""
    return waveform * np.float32(NORMALIZED_PEAK / np.abs(waveform).max())


class ClipScorer:
    """Computes `metrics`, with the models that they need loaded on `device`.

    `recognizer_name` and the bundle's `config` select the speech recognizer for WER.
    """

    def __init__(self, metrics: Sequence[str], recognizer_name: str, config: BundleConfig, device: str) -> None:
        self._metrics = metrics
        self._recognizer = load_recognizer(recognizer_name, config, device) if "wer" in metrics else None
        self._mos_predictor = MosPredictor(device) if "mos" in metrics else None
        self._speaker_similarity = SpeakerSimilarity(device) if "similarity" in metrics else None

    def score_clip(
        self, ground_truth: Waveform, dub: Waveform | None, transcript: str | None
    ) -> tuple[ScoredAudio, ScoredAudio]:
        """Score `ground_truth` and `dub`, which have the same length and are not silent.

        If `dub` is None, every word of `transcript` counts as an error.
        """
        ground_truth = normalize_peak(ground_truth)
        scored_truth = self._score_waveform(ground_truth, transcript)
        if dub is None:
            word_count = scored_truth.scores.word_count
            return scored_truth, ScoredAudio(None, Scores(word_error_count=word_count, word_count=word_count))
        dub = normalize_peak(dub)
        scored_dub = self._score_waveform(dub, transcript)
        pitch_errors = compute_pitch_errors(ground_truth, dub) if "pitch" in self._metrics else PitchErrors()
        dub_scores = structs.replace(
            scored_dub.scores,
            similarity=self._speaker_similarity.compare_speakers(ground_truth, dub)
            if self._speaker_similarity
            else None,
            estoi=compute_estoi(ground_truth, dub) if "estoi" in self._metrics else None,
            pitch_median_st=pitch_errors.median_st,
            pitch_frame_st=pitch_errors.frame_st,
            timing_ms=compute_timing_error_ms(scored_truth.word_starts_s, scored_dub.word_starts_s),
        )
        return scored_truth, replace(scored_dub, scores=dub_scores)

    def _score_waveform(self, waveform: Waveform, transcript: str | None) -> ScoredAudio:
        """Compute the scores of `waveform` that need no second waveform, and align `transcript` to it."""
        scores = Scores(mos=self._mos_predictor.predict_mos(waveform) if self._mos_predictor else None)
        if not transcript:
            return ScoredAudio(waveform, scores)
        if self._recognizer and (reference_words := self._recognizer.normalize_words(transcript)):
            hypothesis = self._recognizer.transcribe(waveform)
            error_count = count_word_errors(reference_words, self._recognizer.normalize_words(hypothesis))
            scores = structs.replace(
                scores, hypothesis=hypothesis, word_error_count=error_count, word_count=len(reference_words)
            )
        if "timing" not in self._metrics:
            return ScoredAudio(waveform, scores)
        return ScoredAudio(waveform, scores, align_word_starts(waveform, normalize_text(transcript, "the transcript")))
