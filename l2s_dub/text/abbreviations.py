"""Decides from context whether a word is an abbreviation, and expands it with abbr2words."""

import re

from l2s_dub.text.characters import strip_punctuation
from l2s_dub.text.dates import DAY_OF_MONTH, get_month_name
from l2s_dub.text.g2p import get_interjection_phones, is_in_lexicon

# Titles that precede a name. abbr2words expands those that are not in TITLE_EXPANSIONS.
TITLE_EXPANSIONS = {
    "Ms": "ms",
    "Sen": "senator",
    "Rep": "representative",
    "Gov": "governor",
    "Pres": "president",
    "Fr": "father",
}
TITLES = frozenset({*TITLE_EXPANSIONS, *"Mr Mrs Dr Prof Rev Lt Gen Col Maj Capt Sgt Cpl St Mt Mx".split()})
COMMON_ABBREVIATIONS = frozenset("approx assn assoc ave co corp dept e.g esq etc govt i.e inc misc".split())
NUMBER_PREFIXES = frozenset("No Apt Fig Vol apt c ca est fig vol".split())  # abbreviations only before a digit
ABBREVIATION_CANDIDATE = "[A-Za-z][A-Za-z.]{0,6}"
DOTTED_INITIALISM = r"(?:[A-Za-z]\.)+[A-Za-z]|Ph\.D"  # without the final period: U.S, a.m
MAX_UNLISTED_ABBREVIATION_LENGTH = 5


def is_date_context(has_period: bool, previous_word: str, next_word: str) -> bool:
    """Return whether a month's abbreviation between `previous_word` and `next_word` is a month, unlike "Ask Jan."."""
    if next_word[:1].isdigit() or re.fullmatch(DAY_OF_MONTH, previous_word):
        return True
    return has_period and next_word[:1].islower()


def is_title(word: str, has_period: bool, next_word: str) -> bool:
    """Return whether `word` is an abbreviated title. One that could be a whole word needs a name as `next_word`."""
    if word not in TITLES:
        return False
    return (has_period and next_word[:1].isupper()) or not re.search("[aeiou]", word)


def is_abbreviation(word: str, has_period: bool, previous_word: str, next_word: str) -> bool:
    """Return whether `word` is an abbreviation. `has_period` is not sufficient, since it may end a sentence."""
    has_lower_case_tail = word[1:].islower()
    if word.lower() == "etc" or (has_lower_case_tail and not re.search("[aeiouy]", word.lower())):
        return True
    if not has_period:
        return False
    if word.lower() in COMMON_ABBREVIATIONS or word == "v":
        return True
    is_negation = word == "No" and previous_word.endswith(",")
    if word in NUMBER_PREFIXES and next_word[:1].isdigit() and not is_negation:
        return True
    return has_lower_case_tail and len(word) <= MAX_UNLISTED_ABBREVIATION_LENGTH and not is_in_lexicon(word.lower())


def look_up_abbreviation(word: str, previous_word: str, next_word: str) -> str | None:
    """Return abbr2words' expansion of `word`, or None. `previous_word` and `next_word` disambiguate "St." and "Dr."."""
    from abbr2words import abbr2words_with_replacements

    prefix = f"{previous_word.title() if previous_word.isupper() else previous_word} "
    replacements = abbr2words_with_replacements(f"{prefix}{word}. {next_word}", lang="en").replacements
    return next((replacement.text for replacement in replacements if replacement.start == len(prefix)), None)


def expand_abbreviation(text: str, previous_word: str, next_word: str) -> str | None:
    """Expand the word `text` if it is an abbreviation, else None. All three words keep their punctuation."""
    word = strip_punctuation(text)
    if not re.fullmatch(ABBREVIATION_CANDIDATE, word) or get_interjection_phones(word.lower()):
        return None
    has_period = text.endswith(".") or ".," in text
    month = get_month_name(word)
    if month and is_date_context(has_period, previous_word, next_word):
        return month
    if word.isupper() and (has_period or word in ("MR", "MRS", "VS") or (word == "DR" and next_word.isupper())):
        word = word.title()
    if is_title(word, has_period, next_word):
        return TITLE_EXPANSIONS.get(word) or look_up_abbreviation(word, previous_word, next_word)
    if is_abbreviation(word, has_period, previous_word, next_word):
        return look_up_abbreviation(word, previous_word, next_word)
    return None
