"""Merges subtitle cues that display the same speech repeatedly: layers, word highlights and rolling captions."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from l2s_dub.text.annotations import AnnotatedText, find_matches

STYLE_TAGS = r"(?:<[^<>]*>|\{[^{}]*\})+"  # <u>, {\b1}
NON_BLANK_ROW = r".*\S.*"
MAX_CONTIGUOUS_GAP_MS = 100
MIN_REPEAT_COUNT = 2  # of cues that repeat their predecessor, for a file without karaoke tags to count as rolling


@dataclass(frozen=True)
class RawCue:
    """A cue as it is stored in a subtitle file, before its text is cleaned."""

    start_ms: int
    end_ms: int
    styled_text: str  # with its tags
    content: AnnotatedText
    line_number: int
    number: int = 0  # from 1, in time order; set by `remove_layers`

    @property
    def text(self) -> str:
        """The text without annotations."""
        return self.content.text


def get_rows(cue: RawCue) -> list[str]:
    """Return the non-blank rows of `cue`, with normalized whitespace."""
    return [" ".join(row.split()) for row in cue.text.split("\n") if row.strip()]


def remove_layers(cues: Sequence[RawCue]) -> list[RawCue]:
    """Keep one of the `cues` that share a start time and words, and number the result."""
    unique_cues: dict[tuple[int, tuple[str, ...]], RawCue] = {}
    for cue in cues:
        unique_cues.setdefault((cue.start_ms, tuple(cue.text.split())), replace(cue, number=len(unique_cues) + 1))
    return list(unique_cues.values())


def has_highlight(cue: RawCue) -> bool:
    """Return whether a style tag lies between two words of `cue`."""
    segments = re.split(STYLE_TAGS, cue.styled_text.replace("\\N", " "))  # \N is a line break in ASS
    return sum(1 for segment in segments if re.search(r"\w", segment)) > 1


def merge_highlights(cues: Sequence[RawCue]) -> Iterator[RawCue]:
    """Merge consecutive `cues` that differ only in the highlighted word. A restarted highlight is a new utterance."""
    for _, group in groupby(cues, lambda cue: cue.text.split()):
        run = list(group)
        if len({cue.styled_text for cue in run if has_highlight(cue)}) < 2:
            yield from run
            continue
        merged = run[0]
        highlights: list[str] = []
        for cue in run:
            if cue.styled_text in highlights[:-1]:
                yield merged
                merged = cue
                highlights = []
            if has_highlight(cue) and cue.styled_text not in highlights:
                highlights.append(cue.styled_text)
            merged = replace(merged, end_ms=max(merged.end_ms, cue.end_ms))
        yield merged


def is_extension(previous: RawCue, cue: RawCue) -> bool:
    """Return whether `cue` directly follows `previous` and appends words to it."""
    previous_words = previous.text.split()
    words = cue.text.split()
    is_contiguous = cue.start_ms - previous.end_ms <= MAX_CONTIGUOUS_GAP_MS
    return is_contiguous and 0 < len(previous_words) < len(words) and words[: len(previous_words)] == previous_words


def is_dominant(pair_flags: Sequence[bool]) -> bool:
    """Return whether at least half of `pair_flags`, one for each pair of consecutive cues, are set."""
    return sum(pair_flags) >= max(MIN_REPEAT_COUNT, len(pair_flags) / 2)


def merge_extensions(cues: list[RawCue]) -> list[RawCue]:
    """Merge `cues` that reveal a sentence word by word, if that is the file's style."""
    pair_flags = [is_extension(previous, cue) for previous, cue in pairwise(cues)]
    if not is_dominant(pair_flags):
        return cues
    merged = cues[:1]
    for cue, extends_previous in zip(cues[1:], pair_flags, strict=True):
        if extends_previous:
            merged[-1] = replace(cue, start_ms=merged[-1].start_ms, number=merged[-1].number)
        else:
            merged.append(cue)
    return merged


def is_rolling(cues: Sequence[RawCue]) -> bool:
    """Return whether `cues` show each row again above the next, as automatic captions do."""
    if any("><c>" in cue.styled_text for cue in cues):  # WebVTT karaoke tags, as in YouTube's automatic captions
        return True
    pairs = list(pairwise(filter(None, map(get_rows, cues))))
    has_scroll = any(len(rows) > 1 and rows != previous and rows[0] in previous for previous, rows in pairs)
    return has_scroll and is_dominant([rows[0] in previous for previous, rows in pairs])


def remove_rolled_rows(cues: Sequence[RawCue]) -> Iterator[RawCue]:
    """Blank the leading rows of each of `cues` that the preceding cue ended with."""
    previous_rows: list[str] = []
    for cue in cues:
        rows = get_rows(cue)
        overlaps = [count for count in range(1, len(rows) + 1) if previous_rows[-count:] == rows[:count]]
        previous_rows = rows or previous_rows
        if overlaps:
            rolled_rows = find_matches(NON_BLANK_ROW, cue.text)[: max(overlaps)]
            yield replace(cue, content=cue.content.replace_matches(rolled_rows, lambda _: ""))
        else:
            yield cue


def merge_repeated_cues(cues: Sequence[RawCue]) -> list[RawCue]:
    """Return `cues`, which are sorted by start time, with each utterance once."""
    merged = list(merge_highlights(remove_layers(cues)))
    return list(remove_rolled_rows(merged)) if is_rolling(merged) else merge_extensions(merged)
