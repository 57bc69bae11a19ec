"""Expands notation that is not read as an ordinary number: exponents, musical notes and digit-by-digit codes."""

import re

from l2s_dub.text.errors import NormalizationError
from l2s_dub.text.number_words import NUMBER, spell_decimal, spell_digits, spell_integer, spell_number
from l2s_dub.text.units import get_unit_name

SUPERSCRIPT_RUN = "[⁺⁻]?[⁰¹²³\u2074-\u2079ⁿ]+"  # \u2074-\u2079 are the superscripts 4 to 9
SCIENTIFIC_NOTATION = r"^(-?[0-9](?:\.[0-9]+)?)(?:e|E(?=[-+]))([-+]?)0?([0-9]{1,2})$"  # 1.5e-9, 2E+06
EXPONENT = rf"\^(?P<sign>[-+]?)(?P<power>{NUMBER}|[a-z]\b)"  # ^-3, ^n
UNIT_WITH_EXPONENT = rf"(?P<amount>{NUMBER})?(?P<symbol>[A-Za-z/]+)\^(?P<power>[23])"  # 5m^2, m/s^2
POSSIBLE_FOOTNOTE_MARK = (
    r"(?:^|[A-Za-z]{3}|[.,;:?!\"'%]|\b(?:19|20)[0-9]{2})\^[0-9]"  # alone, or after a word, punctuation or a year
    r"|\^1(?![0-9])"  # nobody writes a power of 1
)
POWER_SUFFIXES = {"2": "squared", "3": "cubed"}
POWER_PREFIXES = {"2": "square", "3": "cubic"}

MUSICAL_NOTE = r"(?<![A-Za-z0-9])([A-GJa-g])([#♯♭])(maj|min|m|)(?![A-Za-z]|[0-9]{2})"  # F#m, B♭, and the language J#
ACCIDENTALS = {"#": "sharp", "♯": "sharp", "♭": "flat"}
CHORD_QUALITIES = {"": "", "m": "minor", "min": "minor", "maj": "major"}

SERVICE_NUMBERS = frozenset("101 111 112 119 211 311 411 511 811 911 988 999".split())
CALL_WORDS = r"(?:call|dial|dialle|phon|ring|text)(?:e|es|s|d|ed|ing|ling)?|rang|tel|telephone|fax"
CALL_NOUNS = r"calls?|callers?|operators?|dispatch(?:ers?)?|emergency|hotline"
CODE_WORDS = r"dial(?:l?ed|l?ing|s)?|pin|zip|code|passcode|postcode|extension|ext"
IDENTIFIER_WORDS = frozenset("apartment boeing flight gate highway interstate room route suite".split())
PLURAL_NOUN = r"people|men|women|children|[a-z]{2,}[^isu]s"
MIN_TELEPHONE_DIGIT_COUNT = 7
# Digit groups separated by spaces, in the forms of telephone and card numbers.
DIGIT_GROUPS = (
    r"(?<![\w.,:/$£€+-])(?:"
    r"(?:\+[0-9]{1,3}|\(?0[0-9]{1,4}\)?)(?:[ \u00a0-](?:\([0-9]{1,4}\) ?)?[0-9]{1,8}){1,6}"  # +44 20 7946 0000
    r"|(?:1[ -])?\(?[0-9]{3}\)? [0-9]{3}[ -][0-9]{4}"  # (555) 123 4567
    r"|(?!(?:19|20)[0-9]{2} )[0-9]{4}(?: [0-9]{4}){2,3}"  # 4000 1234 5678 9010, but not a list of years
    r"|[0-9]{3,4} 0[0-9]{3}"  # 555 0123
    r"|(?i:(?<=call )|(?<=dial ))[0-9]{3,5}(?: [0-9]{3,6}){1,3}"  # call 123 4567
    r")(?![\w%]|[.,:/-][0-9])"
)
PUNCTUATED_DIGIT_GROUPS = rf"[\"'(“]?({DIGIT_GROUPS})\S*"


def mark_exponents(text: str) -> str:
    """Insert "^" before each run of superscripts in `text`, which Unicode normalization would turn into digits."""
    return re.sub(SUPERSCRIPT_RUN, r"^\g<0>", text)


def split_digit_groups(row: str) -> list[tuple[str, bool]]:
    """Split `row` at word boundaries into (text, is_code) segments. A code is read digit by digit."""
    segments = []
    start = 0
    for match in re.finditer(PUNCTUATED_DIGIT_GROUPS, row):
        starts_word = match.start() == 0 or row[match.start() - 1].isspace()
        if starts_word and sum(map(str.isdigit, match[1])) >= MIN_TELEPHONE_DIGIT_COUNT:
            segments.append((row[start : match.start()], False))
            segments.append((match[0], True))
            start = match.end()
    return [*segments, (row[start:], False)]


def expand_digit_group(word: str) -> str:
    """Replace each digit in `word` with its name, and keep its punctuation."""
    return re.sub("[0-9]+", lambda match: spell_digits(match[0]).replace(" ", "-"), word).replace("+", "plus-")


def expand_unit_with_exponent(word: str, previous_word: str) -> str | None:
    """Expand `word` if it is a squared or cubed unit, else None. Its amount may be `previous_word`."""
    match = re.fullmatch(UNIT_WITH_EXPONENT, word)
    if not match:
        return None
    attached_amount, symbol, power = match.groups("")
    amount = attached_amount or previous_word
    if not amount[-1:].isdigit():
        return None
    name = "inches" if symbol == "in" else get_unit_name(symbol, is_singular=amount == "1")
    if not name:
        return None
    if "/" in symbol:
        return f"{attached_amount} {name} {POWER_SUFFIXES[power]}"
    return f"{attached_amount} {POWER_PREFIXES[power]} {name}"


def expand_exponents(word: str, previous_word: str) -> str:
    """Expand the exponents in `word`, such as "10^6". Raise NormalizationError for a possible footnote mark."""

    def expand_match(match: re.Match[str]) -> str:
        power = match["power"]
        if not match["sign"] and power in POWER_SUFFIXES:
            return f" {POWER_SUFFIXES[power]} "
        sign_word = "minus" if match["sign"] == "-" else ""
        power_words = f"{power}." if power.isalpha() else spell_decimal(power)
        return f" to the power of {sign_word} {power_words} "

    if unit := expand_unit_with_exponent(word, previous_word):
        return unit
    if re.search(POSSIBLE_FOOTNOTE_MARK, word):
        remedy = "Write the power in words, or delete the footnote mark"
        raise NormalizationError("has a superscript that could be an exponent or a footnote mark", remedy)
    return re.sub(EXPONENT, expand_match, word)


def expand_musical_note(match: re.Match[str]) -> str:
    """Expand a `match` of MUSICAL_NOTE."""
    letter, accidental, quality = match.groups()
    return f" {letter}. {ACCIDENTALS[accidental]} {CHORD_QUALITIES[quality]} "


def expand_notation(word: str, previous_word: str) -> str:
    """Expand exponents, scientific notation and sharps or flats in `word`, which has no surrounding punctuation."""
    word = re.sub(SCIENTIFIC_NOTATION, r"\1 times 10^\2\3", word)
    if "^" in word:
        word = re.sub(r"(?<=[0-9])[x*](?=10\^)", " times ", word)  # 3x10^8
        word = expand_exponents(word, previous_word)
    return re.sub(MUSICAL_NOTE, expand_musical_note, word)


def find_code_readings(word: str, previous_word: str, next_word: str) -> list[str]:
    """Return the readings of `word` if it is an identifier such as "911" or a room number, the most probable first."""
    if not re.fullmatch("[1-9][0-9]{2,14}", word):
        return []
    next_word = next_word.rstrip(".,;:?!")
    is_count = re.fullmatch(PLURAL_NOUN, next_word) and not re.fullmatch(f"{CALL_NOUNS}|does|always", next_word)
    if is_count:
        return []
    previous_word = previous_word.lower().rstrip(":")
    follows_call_word = re.fullmatch(rf"(?:{CALL_WORDS})\.?", previous_word)
    if word in SERVICE_NUMBERS and (follows_call_word or re.fullmatch(CALL_NOUNS, next_word)):
        return [spell_digits(word)]
    if re.fullmatch(CODE_WORDS, previous_word) or previous_word == "ext.":
        return [spell_digits(word)]
    if follows_call_word and len(word) > 4 and not word.endswith("000"):
        return [spell_digits(word)]
    if word == "911":
        return [spell_digits(word), "nine eleven", spell_integer(word)]
    if previous_word in IDENTIFIER_WORDS and len(word) <= 4 and not word.endswith("00"):
        last_pair = f"oh {spell_digits(word[-1])}" if word[-2] == "0" else spell_number(int(word[-2:]))
        return [f"{spell_number(int(word[:-2]))} {last_pair}", spell_digits(word), spell_integer(word)]
    return []
