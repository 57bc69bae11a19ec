"""The results of an evaluation. These structs also define the format of evaluation.json."""

from collections.abc import Sequence
from statistics import fmean
from typing import Literal

from msgspec import Struct

FORMAT_VERSION = 1
FORMAT_VERSION_KEY = "l2s_dub_evaluation"
# The key in evaluation.json of each field whose name differs from it.
STORED_KEYS = {
    "format_version": FORMAT_VERSION_KEY,
    "hypothesis": "heard",
    "word_error_count": "n_wrong",
    "word_count": "n_words",
    "clip_count": "n_clips",
    "transcript": "text",
    "voiced_text": "said",
    "ground_truth": "true",
    "word_source": "words",
    "recognizer_name": "recogniser",
}

METRICS = ("wer", "mos", "similarity", "estoi", "pitch", "timing")  # the values of --metrics
AVERAGED_SCORE_NAMES = ("mos", "similarity", "estoi", "pitch_median_st", "pitch_frame_st", "timing_ms")

ClipStatus = Literal["dubbed", "partial", "refused", "failed"]
VoiceOrigin = Literal["speaker", "given", "stock"]
WordSource = Literal["lips", "script"]


class StoredStruct(Struct, frozen=True, rename=STORED_KEYS):
    """The base of the structs that are serialized to evaluation.json."""


class Scores(StoredStruct, frozen=True, kw_only=True):
    """The scores of one waveform. A score is None if it was not requested or could not be computed."""

    hypothesis: str | None = None  # the speech recognizer's output
    word_error_count: int | None = None
    word_count: int | None = None  # of the transcript
    mos: float | None = None
    similarity: float | None = None
    estoi: float | None = None
    pitch_median_st: float | None = None  # in semitones
    pitch_frame_st: float | None = None
    timing_ms: float | None = None

    @property
    def wer(self) -> float | None:
        """The word error rate in percent."""
        if not self.word_count:
            return None
        return 100 * (self.word_error_count or 0) / self.word_count


class ClipResult(StoredStruct, frozen=True, kw_only=True):
    """The outcome and the scores of one clip."""

    input: str
    speaker: str
    transcript: str | None
    status: ClipStatus
    reason: str | None  # None if `status` is "dubbed"
    voice: str
    voice_origin: VoiceOrigin
    voiced_text: str
    output: str | None  # relative to the output directory
    ground_truth: Scores
    dub: Scores


class SkippedClip(StoredStruct, frozen=True):
    """A clip that is unusable regardless of the model, and is excluded from all scores."""

    input: str
    reason: str


class MeanScore(StoredStruct, frozen=True):
    """A score aggregated over `clip_count` clips."""

    value: float
    clip_count: int


class Summary(StoredStruct, frozen=True):
    """The aggregated scores, by score name."""

    ground_truth: dict[str, MeanScore]
    dub: dict[str, MeanScore]


class EvaluationSettings(StoredStruct, frozen=True, kw_only=True):
    """The settings that the scores depend on."""

    model: str
    reader: str
    tracker: str
    word_source: WordSource
    guess: bool
    steps: int
    seed: int
    recognizer_name: str | None  # None unless `metrics` includes "wer"
    metrics: tuple[str, ...]


class Evaluation(StoredStruct, frozen=True, kw_only=True):
    """The root object of evaluation.json."""

    format_version: int = FORMAT_VERSION
    settings: EvaluationSettings
    summary: Summary
    counts: dict[str, int]
    notes: list[str]
    clips: list[ClipResult]
    skipped: list[SkippedClip]


def aggregate_scores(clip_scores: Sequence[Scores]) -> dict[str, MeanScore]:
    """Return the mean of each score over the `clip_scores` that have it.

    WER is corpus-level: total errors over total words, so each clip is weighted by its word count.
    """
    means = {}
    transcribed_scores = [scores for scores in clip_scores if scores.word_count]
    if transcribed_scores:
        error_count = sum(scores.word_error_count or 0 for scores in transcribed_scores)
        word_count = sum(scores.word_count or 0 for scores in transcribed_scores)
        means["wer"] = MeanScore(100 * error_count / word_count, len(transcribed_scores))
    for name in AVERAGED_SCORE_NAMES:
        values = [getattr(scores, name) for scores in clip_scores if getattr(scores, name) is not None]
        if values:
            means[name] = MeanScore(fmean(values), len(values))
    return means
