"""Classifies the digits and symbols in one written word, and expands them to words with an ordered list of rules.

In the expanded text, a letter followed by a period denotes the letter's name: "9pm" becomes "nine p. m.".
"""

import re
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from l2s_dub.text import currency, dates
from l2s_dub.text.currency import CURRENCY
from l2s_dub.text.errors import NormalizationError
from l2s_dub.text.number_words import (
    INTEGER,
    NUMBER,
    SCALE_SUFFIXES,
    SCALE_WORD,
    spell_decimal,
    spell_digits,
    spell_integer,
    spell_number,
)
from l2s_dub.text.units import MEASUREMENT, expand_measurement, get_unit_name

type Replacement = str | Callable[[re.Match[str]], str]  # a template such as r"\1 to", or a function

SYMBOL_NAMES = {
    "%": "percent",
    "‰": "per mille",
    "&": "and",
    "@": "at",
    "°": "degrees",
    "¢": "cents",
    "§": "section",
    "+": "plus",
    "±": "plus or minus",
    "\N{MULTIPLICATION SIGN}": "times",
    "÷": "divided by",
    "√": "the square root of",
    "=": "equals",
    "≈": "approximately",
    "<": "less than",
    ">": "more than",
    "≤": "less than or equal to",
    "≥": "greater than or equal to",
    "∞": "infinity",
    "π": "pi",
}
SYMBOL = f"[{''.join(SYMBOL_NAMES)}]"
FRACTION_DENOMINATORS = frozenset({*range(2, 11), 16, 32, 64, 100, 1000})
IRREGULAR_DENOMINATOR_NAMES = {2: "half", 4: "quarter"}

NONSTANDARD_GROUPING = (
    r"(?<![0-9.,'vV])"  # not within a number or a version
    r"(?:[1-9][0-9]{0,2}"
    r"(?:(?:\.[0-9]{3}){2,}(?!\.[0-9])"  # 10.000.000
    r"|(?:['_][0-9]{3})+)"  # 10'000, 10_000
    r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3})"  # 1,00,000
    r"(?![0-9])"
)
DECIMAL_COMMA = rf"^{CURRENCY}?[0-9][0-9.]*,[0-9]{{1,2}}(?![0-9,])"  # 3,50
AMBIGUOUS_POINT = r"(?<![0-9.,])[1-9][0-9]{0,2}\.[0-9]{2}0(?![0-9]|\.[0-9])"  # 10.000, but not 3.142
AMBIGUOUS_POINT_IN_AMOUNT = (
    rf"^{CURRENCY}[1-9][0-9]{{0,2}}\.[0-9]{{3}}$"  # €1.234
    rf"|^[1-9][0-9]{{0,2}}\.[0-9]{{3}}{CURRENCY}$"  # 1.234€
)

OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])"  # 0 to 255
IP_ADDRESS = rf"{OCTET}(?:\.{OCTET}){{3}}"
TEN_DIGIT_TELEPHONE_NUMBER = r"^\+?(?:[0-9]{1,3}[-.])*[0-9]{3}[-.][0-9]{3}[-.][0-9]{4}$"  # 1-555-123-4567
SEVEN_DIGIT_TELEPHONE_NUMBER = r"^[0-9]{3}-[0-9]{2,3}[1-9][0-9]?(?<=-....)$"  # 123-4567, but not the range 500-1000
INTERNATIONAL_TELEPHONE_NUMBER = r"^\+[0-9][0-9-]{7,}(?<!000)$"  # +442079460123
HYPHENATED_IDENTIFIER = (
    r"^(?=(?:-?[0-9]){7})(?=.*[0-9]{4})[0-9]+(?:-[0-9]+){2,}$"  # 020-7946-0000: 3+ groups, 7+ digits, 4 adjacent
    r"|^0[0-9]{2,}-[0-9]{4,}$"  # 0800-1111
)
VERSION_NUMBER = r"[0-9]+(?:\.[0-9]+){2,}"  # 1.2.3

MULTIPLICATION_ASTERISK = r"(?<=[0-9])\*(?=[0-9])"  # 2*3
MINUS_SIGN = rf"^-(?={CURRENCY}?\.?[0-9])"  # -5, -$.50
NUMBER_SIGN = "^#(?=[0-9])"  # #1
APPROXIMATION_TILDE = r"^~(?=.?[0-9])"  # ~5, ~$5
RATIO_COLON = r"(?<=[0-9]):(?=[0-9])"  # 16:9
DIMENSION_SEPARATOR = r"(?<=[0-9])x(?=[0-9])"  # 4x4
RANGE_START = r"^([0-9][0-9,.:]*(?:%|s|st|nd|rd|th|[ap]m)?)[-~](?=[0-9][^-]*$)"  # "9am-" in 9am-5pm
FEET_AND_INCHES = r"^([1-7])'([0-9]|1[01])$"  # 5'11
FRACTION = r"(?<![0-9/])([0-9]{1,3})/([0-9]{1,4})(?![0-9/])"  # 3/4
ORDINAL = rf"({INTEGER})(?i:st|nd|rd|th)\b"  # 21st
SCALED_NUMBER = rf"({NUMBER})(k|M|bn)\b"  # 5k


def reject_decimal_comma(match: re.Match[str]) -> NoReturn:
    """Raise NormalizationError for a `match` of DECIMAL_COMMA."""
    remedy = "Write a decimal point, or a space after the comma"
    raise NormalizationError("has a comma where English has a decimal point", remedy)


def reject_ambiguous_point(match: re.Match[str]) -> NoReturn:
    """Raise NormalizationError for a `match` such as "10.000", whose point may separate thousands or decimals."""
    remedy = "Write thousands with a comma (10,000), and a decimal without trailing zeros or in words"
    raise NormalizationError("has a point that could separate thousands or decimals", remedy)


def normalize_grouping(word: str) -> str:
    """Rewrite the nonstandard thousands separators in `word` as commas."""
    has_decimal_comma = re.search(r"\.[0-9]{3},[0-9]", word)  # 1.234.567,89 is rejected later
    if has_decimal_comma or re.fullmatch(IP_ADDRESS, word):
        return word
    return re.sub(NONSTANDARD_GROUPING, lambda match: f"{int(re.sub('[^0-9]', '', match[0])):,}", word)


def expand_fraction(match: re.Match[str], previous_word: str) -> str:
    """Expand a `match` of FRACTION. `previous_word` may be the integer part of a mixed number."""
    numerator = int(match[1])
    denominator = int(match[2])
    if not 0 < numerator < denominator or denominator not in FRACTION_DENOMINATORS:  # 24/7, 9/11, 50/50
        return f"{match[1]} {match[2]}"
    denominator_name = IRREGULAR_DENOMINATOR_NAMES.get(denominator)
    if denominator_name is None:
        denominator_name = spell_number(denominator, "ordinal").removeprefix("one ")
    if numerator > 1:
        denominator_name += "s"
    is_mixed_number = previous_word.isdigit() or match.string[: match.start()].strip(" -").isdigit()
    if not is_mixed_number:
        return f" {spell_number(numerator)} {denominator_name}"
    if numerator > 1:
        return f"and {spell_number(numerator)} {denominator_name}"
    article = "an" if denominator == 8 else "a"
    return f"and {article} {denominator_name}"


def build_rules(previous_word: str, next_word: str) -> list[tuple[str, Replacement]]:
    """Return the (pattern, replacement) rules for a word between `previous_word` and `next_word`.

    The order matters, since each rule is applied to the output of the previous one.
    """
    is_attributive = previous_word.lower() in ("a", "an") and next_word.isalpha()  # "a $5 bill"
    is_quantity = re.match(SCALE_WORD, next_word) or get_unit_name(next_word.rstrip(".,;:?!"), is_singular=False)
    expand_clock_time = partial(dates.expand_clock_time, next_word=next_word)
    dotted_clock_time = dates.DOTTED_CLOCK_TIME
    if not re.match(dates.MERIDIEM, next_word):
        dotted_clock_time += f"(?={dates.MERIDIEM})"
    return [
        # Ambiguous separators.
        (DECIMAL_COMMA, reject_decimal_comma),
        (AMBIGUOUS_POINT, reject_ambiguous_point),
        (AMBIGUOUS_POINT_IN_AMOUNT, reject_ambiguous_point),
        # Formats that span the whole word.
        (rf"^{IP_ADDRESS}$", lambda match: " dot ".join(map(spell_digits, match[0].split(".")))),
        (dates.YEAR_FIRST_DATE, dates.expand_numeric_date),
        (dates.YEAR_LAST_DATE, dates.expand_numeric_date),
        (TEN_DIGIT_TELEPHONE_NUMBER, lambda match: spell_digits(match[0])),
        (SEVEN_DIGIT_TELEPHONE_NUMBER, lambda match: spell_digits(match[0])),
        (INTERNATIONAL_TELEPHONE_NUMBER, lambda match: f"plus {spell_digits(match[0])}"),
        (HYPHENATED_IDENTIFIER, lambda match: spell_digits(match[0])),
        # Operators and prefixes.
        (MULTIPLICATION_ASTERISK, "times"),
        (MINUS_SIGN, "minus"),
        (NUMBER_SIGN, "number"),
        (APPROXIMATION_TILDE, "about"),
        # Compounds of several numbers.
        (
            currency.PREFIXED_AMOUNT,
            partial(currency.expand_prefixed_amount, next_word=next_word, is_attributive=is_attributive),
        ),
        (FEET_AND_INCHES, r"\1 foot \2"),
        (FRACTION, partial(expand_fraction, previous_word=previous_word)),
        (RANGE_START, r"\1 to"),
        (dates.CLOCK_TIME_WITH_SECONDS, lambda match: f"{match[1]} and {int(match[2])} seconds"),
        (dates.CLOCK_TIME, expand_clock_time),
        (dotted_clock_time, expand_clock_time),
        (RATIO_COLON, "to"),
        # Numbers with a suffix.
        (rf"(?<=[0-9 ]){dates.MERIDIEM}", r"\1. m."),
        (dates.DECADE, dates.expand_decade),
        (ORDINAL, lambda match: spell_integer(match[1], "ordinal")),
        (VERSION_NUMBER, lambda match: match[0].replace(".", " point ")),
        (SCALED_NUMBER, lambda match: f"{spell_decimal(match[1])} {SCALE_SUFFIXES[match[2].lower()]}"),
        (MEASUREMENT, partial(expand_measurement, is_attributive=is_attributive)),
        (currency.SUFFIXED_AMOUNT, currency.expand_suffixed_amount),
        (DIMENSION_SEPARATOR, "by"),
        # All remaining digits.
        (dates.YEAR, lambda match: spell_integer(match[0], "cardinal" if is_quantity else "year")),
        (NUMBER, lambda match: spell_decimal(match[0])),
    ]


def apply_rule(pattern: str, replacement: Replacement, text: str) -> str:
    """Substitute `replacement`, padded with spaces, for each match of `pattern` in `text`."""

    def expand_match(match: re.Match[str]) -> str:
        words = match.expand(replacement) if isinstance(replacement, str) else replacement(match)
        return f" {words} "

    return re.sub(pattern, expand_match, text).strip()


def expand_digits(word: str, previous_word: str, next_word: str) -> str:
    """Expand all digits in `word`, in the context of `previous_word` and `next_word`."""
    if day := dates.expand_day_of_month(word, previous_word, next_word):
        return day
    text = normalize_grouping(word)
    for pattern, replacement in build_rules(previous_word, next_word):
        text = apply_rule(pattern, replacement, text)
    return text


def expand_number_suffix(word: str, previous_word: str) -> str | None:
    """Expand `word` if it is the scale, currency, "am"/"pm" or unit of the number `previous_word`, else None."""
    if re.fullmatch(SCALE_WORD, word) and (match := re.search(currency.PREFIXED_AMOUNT, previous_word)):
        return f"{word} {currency.get_currency_name(match['currency'])}"
    is_singular = previous_word == "1"
    if currency.is_currency(word):
        return currency.get_currency_name(word, is_singular)
    if match := re.fullmatch(dates.MERIDIEM, word):
        return f"{match[1]}. m."
    return get_unit_name(word, is_singular)


def expand_numbers(word: str, previous_word: str = "", next_word: str = "") -> str:
    """Expand the digits and symbols in `word`.

    `word` has no surrounding punctuation, whereas `previous_word` and `next_word` keep theirs.
    """
    if previous_word[-1:].isdigit() and (suffix := expand_number_suffix(word, previous_word)):
        return suffix
    text = expand_digits(word, previous_word, next_word) if re.search("[0-9]", word) else word
    text = re.sub(CURRENCY, lambda match: f" {currency.get_currency_name(match[0])} ", text)
    return re.sub(SYMBOL, lambda match: f" {SYMBOL_NAMES[match[0]]} ", text)
