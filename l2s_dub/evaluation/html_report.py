"""The HTML report of an evaluation: the summary table, then each ground-truth spectrogram above that of its dub."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from l2s_dub.constants import SAMPLE_RATE
from l2s_dub.evaluation.results import ClipResult, Evaluation, Scores
from l2s_dub.evaluation.scoring import ScoredAudio
from l2s_dub.evaluation.spectrogram import draw_spectrogram
from l2s_dub.evaluation.summary_table import GROUND_TRUTH_LABEL, create_summary_rows, format_scores
from l2s_dub.export.html.images import EmbeddedImage, encode_image
from l2s_dub.export.html.rendering import render_template
from l2s_dub.text.script import normalize_text

GENERATOR_TAG = '<meta name="generator" content="l2s-dub evaluate">'  # identifies a page that may be replaced
MIN_PIXELS_PER_SECOND = 260  # wide enough for the word labels; a longer clip scrolls horizontally
SPECTROGRAM_JPEG_QUALITY = 80


@dataclass(frozen=True)
class SpectrogramPanel:
    """The spectrogram and the scores of one waveform."""

    label: str
    spectrogram: EmbeddedImage
    duration_s: float
    timed_words: list[tuple[str, float]]  # (word, start_s)
    scores: Scores

    @property
    def min_width_px(self) -> int:
        """The minimum display width of the spectrogram."""
        return round(MIN_PIXELS_PER_SECOND * self.duration_s)

    @property
    def formatted_scores(self) -> list[str]:
        """A labeled value for each score that was computed."""
        return format_scores(self.scores)


@dataclass(frozen=True)
class ClipSection:
    """The report's data for one clip. It contains no waveforms, so that they can be freed after scoring."""

    clip: ClipResult
    panels: list[SpectrogramPanel]


def create_clip_section(clip: ClipResult, ground_truth: ScoredAudio, dub: ScoredAudio) -> ClipSection:
    """Return the section for `clip`, with a panel for each of `ground_truth` and `dub` that has a waveform."""
    words = normalize_text(clip.transcript or "", "the transcript")
    panels = [
        SpectrogramPanel(
            label=label,
            spectrogram=encode_image(draw_spectrogram(audio.waveform), SPECTROGRAM_JPEG_QUALITY),
            duration_s=len(audio.waveform) / SAMPLE_RATE,
            timed_words=list(zip(words, audio.word_starts_s or (), strict=False)),
            scores=audio.scores,
        )
        for label, audio in ((GROUND_TRUTH_LABEL, ground_truth), ("Dub", dub))
        if audio.waveform is not None
    ]
    return ClipSection(clip, panels)


def render_html_report(evaluation: Evaluation, sections: Sequence[ClipSection]) -> str:
    """Return the HTML document for `evaluation` and the `sections` of its clips."""
    return render_template(
        "evaluation.html.jinja",
        generator_tag=GENERATOR_TAG,
        evaluation=evaluation,
        settings=msgspec.to_builtins(evaluation.settings),
        summary_rows=create_summary_rows(evaluation),
        sections=sections,
    )
