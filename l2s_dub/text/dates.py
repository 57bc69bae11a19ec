"""Expands dates, decades and clock times."""

import re
from contextlib import suppress
from datetime import date

from l2s_dub.text.errors import NormalizationError
from l2s_dub.text.number_words import spell_digits, spell_integer, spell_number

MONTHS = "january february march april may june july august september october november december".split()
MONTHS_BY_SPELLING = {spelling: month for month in MONTHS for spelling in (month, month[:3])} | {"sept": "september"}
TWO_DIGIT_YEAR_BASE = 2000

DAY_OF_MONTH = r"(0?[1-9]|[12][0-9]|3[01])(?i:st|nd|rd|th)?"  # 3, 03, 3rd
YEAR_FIRST_DATE = r"^([0-9]{4})([-/.])([0-9]{1,2})\2([0-9]{1,2})$"  # 2021-03-03
YEAR_LAST_DATE = r"^([0-9]{1,2})([-/.])([0-9]{1,2})\2([0-9]{4}|(?<=/)[0-9]{2})$"  # 25.12.2024, 12/25/24
YEAR = r"(?<![0-9,.])(1[0-9]|20)[0-9]{2}(?![0-9]|[,.][0-9])"  # 1000 to 2099
DECADE = r"\b(1[0-9]{2}0|20[0-9]0|[1-9]0)'?[sS]\b"  # 1990s, 90's
MERIDIEM = r"(?i:([ap])\.?m\b\.?)"  # am, P.M.
CLOCK_TIME = r"(?<![0-9])([0-9]{1,2}):([0-5][0-9])(?![0-9])"  # 9:05
CLOCK_TIME_WITH_SECONDS = r"^([0-9]{1,2}:[0-5][0-9]):([0-5][0-9])$"  # 9:05:30
DOTTED_CLOCK_TIME = r"^([0-9]{1,2})\.([0-5][0-9])"  # 9.30, which is a time only before a MERIDIEM


def get_month_name(word: str) -> str | None:
    """Return the month that the capitalized `word` names or abbreviates, or None."""
    if not word[:1].isupper():
        return None
    return MONTHS_BY_SPELLING.get(word.rstrip(".").lower())


def find_valid_dates(first: str, second: str, third: str) -> list[date]:
    """Return the dates that a numeric date's fields `first`, `second` and `third` can denote, in ascending order."""
    if len(first) == 4:
        year = int(first)
        month_day_pairs = {(int(second), int(third))}
    else:
        year = int(third) + TWO_DIGIT_YEAR_BASE if len(third) == 2 else int(third)
        month_day_pairs = {(int(first), int(second)), (int(second), int(first))}
    dates = []
    for month, day in sorted(month_day_pairs):
        with suppress(ValueError):
            dates.append(date(year, month, day))
    return dates


def expand_numeric_date(match: re.Match[str]) -> str:
    """Expand a `match` of YEAR_FIRST_DATE or YEAR_LAST_DATE. Raise NormalizationError if the order is ambiguous."""
    first, _, second, third = match.groups()
    dates = find_valid_dates(first, second, third)
    if not dates:
        return re.sub("[-/.]", " ", match[0])
    if len(dates) > 1:
        alternatives = " or ".join(f"{MONTHS[value.month - 1].title()} {value.day}" for value in dates)
        raise NormalizationError(f"could be {alternatives}", "Write the month as a word")
    month = MONTHS[dates[0].month - 1]
    day = spell_number(dates[0].day, "ordinal")
    year_digits = first if len(first) == 4 else third
    year = (
        f"oh {spell_digits(year_digits[1])}" if re.fullmatch("0.", year_digits) else spell_integer(year_digits, "year")
    )
    is_day_first = 12 < int(first) <= 31
    return f"the {day} of {month} {year}" if is_day_first else f"{month} {day} {year}"


def expand_day_of_month(word: str, previous_word: str, next_word: str) -> str | None:
    """Expand `word` if it is a day or a range of days and `previous_word` or `next_word` is a month, else None."""
    match = re.fullmatch(rf"{DAY_OF_MONTH}(?:-{DAY_OF_MONTH})?", word)
    if not match:
        return None
    days = [spell_number(int(day), "ordinal") for day in match.groups() if day]
    follows_sentence_end = previous_word.endswith(".") and previous_word[:-1].lower() in MONTHS  # "in May. 3 left"
    if get_month_name(previous_word) and not follows_sentence_end:
        return " to ".join(days)
    if get_month_name(next_word.rstrip(",;:?!")):
        article = "" if previous_word.lower() == "the" else "the"
        return f"{article} {' to the '.join(days)} of"
    return None


def expand_decade(match: re.Match[str]) -> str:
    """Expand a `match` of DECADE, as in "nineteen nineties"."""
    return re.sub("y$", "ie", spell_integer(match[1], "year")) + "s"


def expand_clock_time(match: re.Match[str], next_word: str) -> str:
    """Expand a `match` of CLOCK_TIME or DOTTED_CLOCK_TIME. `next_word` may be its "am" or "pm"."""
    hours = int(match[1])
    minutes = int(match[2])
    if minutes >= 10:
        suffix = spell_number(minutes)
    elif minutes > 0:
        suffix = f"oh {spell_number(minutes)}"
    elif re.search(MERIDIEM, match.string) or re.match(MERIDIEM, next_word):
        suffix = ""
    elif 0 < hours <= 12:
        suffix = "o'clock"
    else:
        suffix = "hundred"
    return f"{spell_number(hours)} {suffix}"
