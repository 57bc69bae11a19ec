"""Patterns and English words for integers, decimals and digit strings."""

from typing import Literal

type NumberForm = Literal["cardinal", "ordinal", "year"]

INTEGER = r"(?:[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+)"  # 43,000 or 43000
NUMBER = rf"(?:{INTEGER}(?:\.[0-9]+)?|(?<![A-Za-z.])\.[0-9]+)"  # 43,000 or 3.14 or .5
SCALE_WORD = "(?i:thousand|million|billion|trillion)"
SCALE_SUFFIXES = {"k": "thousand", "m": "million", "mn": "million", "b": "billion", "bn": "billion", "tn": "trillion"}
MAX_INTEGER_DIGIT_COUNT = 15  # a longer digit string is an identifier


def spell_number(value: int, form: NumberForm = "cardinal") -> str:
    """Return the words for `value` in `form`."""
    from num2words import num2words

    return str(num2words(value, to=form))


def spell_digits(text: str) -> str:
    """Return the name of each digit in `text`. Other characters are dropped."""
    return " ".join(spell_number(int(character)) for character in text if character.isdigit())


def spell_integer(text: str, form: NumberForm = "cardinal") -> str:
    """Return the words for the INTEGER `text` in `form`, or its digits if it is very long or has a leading zero."""
    digits = text.replace(",", "")
    has_leading_zero = len(digits) > 1 and digits[0] == "0"
    if has_leading_zero or len(digits) > MAX_INTEGER_DIGIT_COUNT:
        return spell_digits(digits)
    return spell_number(int(digits), form)


def spell_decimal(text: str) -> str:
    """Return the words for the NUMBER `text`, such as "three point one four"."""
    integer_part, _, fractional_part = text.partition(".")
    words = spell_integer(integer_part) if integer_part else ""
    if fractional_part:
        words += f" point {spell_digits(fractional_part)}"
    return words
