"""The details of a line that the terminal, the markers and the inspection page have in common."""

import heapq

from l2s_dub.results import Line, Word

LOW_WORD_CONFIDENCE = 0.8
MAX_LOW_CONFIDENCE_WORD_COUNT = 3


def list_line_attributes(line: Line) -> list[str]:
    """Return a label for each of the speaker name, off-screen flag and confidence that `line` has."""
    labels = [line.speaker] if line.speaker else []
    if line.off_screen:
        labels.append("off screen")
    if line.confidence is not None:
        labels.append(f"confidence {line.confidence:.0%}")
    return labels


def find_low_confidence_words(line: Line) -> list[Word]:
    """Return the few least confident words of `line` that are below LOW_WORD_CONFIDENCE, lowest first."""
    words = (word for word in line.words if word.confidence is not None and word.confidence < LOW_WORD_CONFIDENCE)
    return heapq.nsmallest(MAX_LOW_CONFIDENCE_WORD_COUNT, words, key=lambda word: word.confidence or 0)


def get_review_priority(line: Line) -> tuple[bool, float]:
    """Return a sort key that puts the lines that need review first: unvoiced ones, then by ascending confidence."""
    if not line.needs_review:
        return True, 0
    return False, (line.confidence or 0) if line.voiced else -1
