"""Restricts lines to the words that fall within given time intervals."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from l2s_dub.alignment.aligned_lines import AlignedLine, SpeechSpec
from l2s_dub.results import Line, Word

type Interval = tuple[float, float]  # start and end, in seconds

MIN_WORD_OVERLAP_S = 0.03  # for a partial word to be kept
MIN_UNVOICED_DURATION_S = 0.15
UNTIMED_LINE_RADIUS_S = 2


def intersect_intervals(start_s: float, end_s: float, intervals: Iterable[Interval]) -> list[Interval]:
    """Return the non-empty intersections of `intervals` with the interval from `start_s` to `end_s`."""
    intersections = [(max(start_s, other_start_s), min(end_s, other_end_s)) for other_start_s, other_end_s in intervals]
    return [interval for interval in intersections if interval[1] > interval[0]]


def is_word_selected(word: Word, intervals: Sequence[Interval], keep_partial_words: bool) -> bool:
    """Return True if half of `word` lies in `intervals` or, with `keep_partial_words`, MIN_WORD_OVERLAP_S of it."""
    overlap_s = sum(end_s - start_s for start_s, end_s in intersect_intervals(word.start_s, word.end_s, intervals))
    return overlap_s >= (MIN_WORD_OVERLAP_S if keep_partial_words else (word.end_s - word.start_s) / 2)


def trim_voiced_line(line: Line, intervals: Sequence[Interval], keep_partial_words: bool) -> Line | None:
    """Return `line` with only its words in `intervals`, or None if nothing remains."""
    overlaps = intersect_intervals(line.start_s, line.end_s, intervals)
    if not line.words:
        return replace(line, start_s=overlaps[0][0], end_s=overlaps[-1][1]) if overlaps else None
    words = tuple(word for word in line.words if is_word_selected(word, overlaps, keep_partial_words))
    if not words:
        return None
    text = " ".join(word.text for word in words)
    return replace(line, start_s=words[0].start_s, end_s=words[-1].end_s, text=text, words=words)


def trim_unvoiced_line(line: Line, intervals: Sequence[Interval]) -> list[Line]:
    """Return the parts of `line` in `intervals`. A line with text yields at most one, to list its text once."""
    if line.start_s == line.end_s:  # skipped words, which have no time of their own
        is_near = any(
            start_s - UNTIMED_LINE_RADIUS_S <= line.start_s <= end_s + UNTIMED_LINE_RADIUS_S
            for start_s, end_s in intervals
        )
        return [line] if is_near or line.start_s == 0 else []
    trimmed_lines = [
        replace(line, start_s=start_s, end_s=end_s)
        for start_s, end_s in intersect_intervals(line.start_s, line.end_s, intervals)
        if end_s - start_s >= MIN_UNVOICED_DURATION_S
    ]
    return trimmed_lines[:1] if line.text else trimmed_lines


def mute_outside_line(speech: SpeechSpec, line: Line) -> SpeechSpec:
    """Make only `line` audible in `speech`. The other phones remain as context, which preserves the pitch contour."""
    start_index, end_index = line.latent_range
    return replace(speech, audible_range=(start_index - speech.start_index, end_index - speech.start_index))


def restrict_to_intervals(
    aligned_lines: Iterable[AlignedLine], intervals: Sequence[Interval], keep_partial_words: bool
) -> list[AlignedLine]:
    """Return the parts of `aligned_lines` that fall within `intervals`.

    A repair sets `keep_partial_words`. Its lines then stay audible in full, because the mix cuts out the dropout
    and takes its level from the whole line.
    """
    results = []
    for aligned_line in aligned_lines:
        speech = aligned_line.speech
        if speech is None:
            results += [replace(aligned_line, line=line) for line in trim_unvoiced_line(aligned_line.line, intervals)]
        elif line := trim_voiced_line(aligned_line.line, intervals, keep_partial_words):
            if not keep_partial_words and line != aligned_line.line:
                speech = mute_outside_line(speech, line)
            results.append(replace(aligned_line, line=line, speech=speech))
    return results
