"""Formatting of scores as text, for both the terminal and the HTML report."""

from dataclasses import dataclass

from l2s_dub.evaluation.results import Evaluation, MeanScore, Scores

GROUND_TRUTH_LABEL = "Ground truth"
COLUMN_SEPARATOR = "   "


@dataclass(frozen=True)
class ScoreFormat:
    """The display format of the attribute `score_name` of Scores, which `metric` produces."""

    score_name: str
    metric: str
    label: str
    format_spec: str

    def format_mean(self, mean: MeanScore | None) -> str:
        """Return the value of `mean`, or a dash if it is None."""
        return format(mean.value, self.format_spec) if mean else "-"


SCORE_FORMATS = (
    ScoreFormat("wer", "wer", "WER, %", ".1f"),
    ScoreFormat("mos", "mos", "MOS, 1 to 5", ".2f"),
    ScoreFormat("similarity", "similarity", "Speaker similarity", ".3f"),
    ScoreFormat("estoi", "estoi", "ESTOI", ".3f"),
    ScoreFormat("pitch_median_st", "pitch", "Median pitch error, semitones", ".2f"),
    ScoreFormat("pitch_frame_st", "pitch", "Frame pitch error, semitones", ".2f"),
    ScoreFormat("timing_ms", "timing", "Word timing error, ms", ".0f"),
)


def format_scores(scores: Scores) -> list[str]:
    """Return "label: value" for each of `scores` that is not None."""
    return [
        f"{score_format.label}: {value:{score_format.format_spec}}"
        for score_format in SCORE_FORMATS
        if (value := getattr(scores, score_format.score_name)) is not None
    ]


def create_summary_rows(evaluation: Evaluation) -> list[tuple[str, str, str, str]]:
    """Return a header row, then a row for each score of the metrics that `evaluation` requested."""
    rows = [("", GROUND_TRUTH_LABEL, "Dub", "Clips")]
    for score_format in SCORE_FORMATS:
        if score_format.metric not in evaluation.settings.metrics:
            continue
        truth_mean = evaluation.summary.ground_truth.get(score_format.score_name)
        dub_mean = evaluation.summary.dub.get(score_format.score_name)
        coverage = f"{dub_mean.clip_count if dub_mean else 0} of {len(evaluation.clips)}"
        rows.append(
            (score_format.label, score_format.format_mean(truth_mean), score_format.format_mean(dub_mean), coverage)
        )
    return rows


def format_summary_table(evaluation: Evaluation) -> str:
    """Return the summary of `evaluation` as plain text in aligned columns."""
    rows = create_summary_rows(evaluation)
    label_width, *value_widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    text_rows = []
    for label, *values in rows:
        cells = [value.rjust(width) for value, width in zip(values, value_widths, strict=True)]
        text_rows.append(COLUMN_SEPARATOR.join([label.ljust(label_width), *cells]))
    return "\n".join(text_rows)
