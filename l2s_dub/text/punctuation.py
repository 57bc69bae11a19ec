"""Derives a word's boundary tone from the punctuation that follows it."""

import re
from collections.abc import Sequence

from l2s_dub.phones import BoundaryTone
from l2s_dub.text.abbreviations import COMMON_ABBREVIATIONS, DOTTED_INITIALISM, TITLES, expand_abbreviation
from l2s_dub.text.characters import strip_punctuation

CLAUSE_PREFIX = r"\W*((and|but|so|then|now|well|oh|to|for|in|at|with|from|by)\W+)*"  # "Well, so for"
WH_QUESTION = CLAUSE_PREFIX + r"(who|whom|whose|what|when|where|which|why|how)\b"
YES_NO_QUESTION = CLAUSE_PREFIX + (
    r"(am|are|is|was|were|do|does|did|have|has|had|can|could|will|wo|would|shall|should|may)(n't|\b)"
)
CONTINUATION_MARK = r"[,;:—]|\.\.|--| -"  # a comma, semicolon, colon, dash or ellipsis
SENTENCE_OPENERS = frozenset(
    "A And But He How I If In It She So That The Then There They This We What When Why You".split()
)
STREET_SUFFIXES = ("Dr", "St")  # titles that can also end a sentence, as "Drive" and "Street"


def get_question_tone(sentence: Sequence[str]) -> BoundaryTone:
    """Return FALL if the words of `sentence` form a wh-question, otherwise RISE.

    The last interrogative clause decides, so "When you go, will you call?" rises. The echo question "What?" rises too.
    """
    for clause in reversed(re.split("[,;:]", " ".join(sentence).lower())):
        if re.match(YES_NO_QUESTION, clause):
            return BoundaryTone.RISE
        is_echo_question = len(sentence) == 1 and strip_punctuation(clause) == "what"
        if re.match(WH_QUESTION, clause) and not is_echo_question:
            return BoundaryTone.FALL
    return BoundaryTone.RISE


def is_abbreviation_period(text: str, previous_word: str, next_word: str) -> bool:
    """Return whether the period of the word `text` marks only an abbreviation, and not also the end of a sentence."""
    word = strip_punctuation(text)
    is_expandable = text.endswith(".") and expand_abbreviation(text, previous_word, next_word) is not None
    if is_expandable and word.title() in TITLES and word.title() not in STREET_SUFFIXES:
        return True
    if not next_word or strip_punctuation(next_word).partition("'")[0] in SENTENCE_OPENERS:
        return False
    is_initial = len(word) == 1 and word.isupper() and word != "I"
    is_initialism = bool(re.fullmatch(rf"[0-9:]*(?:{DOTTED_INITIALISM})", word))  # U.S, 9:30a.m
    return is_expandable or is_initial or is_initialism or word.lower() in COMMON_ABBREVIATIONS


def is_date_comma(text: str, next_word: str) -> bool:
    """Return whether `text` is a day with a comma and `next_word` is a year, as in "March 3, 2021"."""
    is_day = re.fullmatch("[0-9]{1,2}(st|nd|rd|th)?,", text)
    return bool(is_day and re.fullmatch("[0-9]{4}", strip_punctuation(next_word)))


def get_boundary_tone(sentence: Sequence[str], previous_word: str, next_word: str) -> BoundaryTone:
    """Return the boundary tone of the last word in `sentence`, which lies between `previous_word` and `next_word`.

    `sentence` holds the words of the current sentence so far, with their punctuation.
    """
    text = sentence[-1]
    if text[-1:].isalnum():
        return BoundaryTone.NONE
    punctuation = re.sub(r".*\w", "", text)
    if "?" in punctuation:
        return get_question_tone(sentence)
    if "!" in punctuation:
        return BoundaryTone.FALL
    if is_date_comma(text, next_word):
        return BoundaryTone.NONE
    if re.search(CONTINUATION_MARK, punctuation):
        return BoundaryTone.LEVEL
    if punctuation == "." and is_abbreviation_period(text, previous_word, next_word):
        return BoundaryTone.NONE
    return BoundaryTone.FALL if "." in punctuation else BoundaryTone.NONE
