"""The result of an adaptation: what was measured, and which weights were kept."""

from dataclasses import dataclass
from pathlib import Path

MAX_ONSET_ERROR_MS = 1000  # a word that starts further from its time in the audio is misplaced


@dataclass(frozen=True)
class AlignmentErrors:
    """The errors of a script's alignment to the lips. The ground truth is its alignment to the audio."""

    word_count: int
    dropped_word_count: int
    misplaced_word_count: int
    mean_error_ms: float | None  # of the other words' onsets; None if there are none
    mismatched_script_count: int = 0  # correct scripts that score below the threshold, so a dub would distrust them

    @property
    def lost_word_count(self) -> int:
        """The number of words that are dropped or misplaced."""
        return self.dropped_word_count + self.misplaced_word_count

    @property
    def total_error_ms(self) -> float:
        """The sum of the onset errors, in which a lost word counts as MAX_ONSET_ERROR_MS."""
        placed_word_count = self.word_count - self.lost_word_count
        return placed_word_count * (self.mean_error_ms or 0) + self.lost_word_count * MAX_ONSET_ERROR_MS


@dataclass(frozen=True)
class ClassifierResult:
    """The alignment errors of one phone classifier."""

    fine_tuned_weight: float  # interpolates from the original classifier, at 0, to the fine-tuned one, at 1
    held_out: AlignmentErrors  # on edits of the validation set
    footage: AlignmentErrors  # on whole input videos, which include the training set

    def is_better_than(self, other: ClassifierResult) -> bool:
        """Return whether the held-out error is lower than in `other`, and neither test has more failures."""
        has_more_failures = any(
            errors.lost_word_count > other_errors.lost_word_count
            or errors.mismatched_script_count > other_errors.mismatched_script_count
            for errors, other_errors in ((self.held_out, other.held_out), (self.footage, other.footage))
        )
        return self.held_out.total_error_ms < other.held_out.total_error_ms and not has_more_failures


@dataclass(frozen=True)
class GeneratorResult:
    """The generator's log-mel error on the validation set, before and after fine-tuning."""

    error_before_db: float
    error_after_db: float

    @property
    def is_improved(self) -> bool:
        """True if the error decreased. Otherwise the fine-tuned weights are discarded."""
        return self.error_after_db < self.error_before_db


@dataclass(frozen=True)
class LipReadingResult:
    """Word counts on the validation set."""

    reference_word_count: int
    voiced_word_count: int
    wrong_word_count: int  # of the voiced words
    confidence_threshold: float | None = None  # None if lip reading is disabled; the counts then use no threshold

    @property
    def correct_word_count(self) -> int:
        """At most `reference_word_count`, unlike `voiced_word_count`, which includes insertions."""
        return self.voiced_word_count - self.wrong_word_count


@dataclass(frozen=True)
class AdaptationResult:
    """The adapted bundle's directory, the size of the dataset, and the validation results."""

    output: Path
    training_duration_s: float
    validation_duration_s: float
    classifiers: tuple[ClassifierResult, ...]  # every one that was measured, the original first
    kept_classifier: ClassifierResult  # the one of `classifiers` that the bundle has
    generator: GeneratorResult
    lip_reading: LipReadingResult | None  # None if the vocabulary is too large for lip reading
    notes: tuple[str, ...]  # the videos and scripts that were not used, each with the cause
