"""Text normalization: converts one written word, in context, to its readings.

A reading is a list of lower-case spoken words. In it, a letter followed by a period denotes the letter's name.
"""

import re

from l2s_dub.text.abbreviations import DOTTED_INITIALISM, expand_abbreviation
from l2s_dub.text.characters import strip_punctuation
from l2s_dub.text.errors import NormalizationError
from l2s_dub.text.g2p import is_in_lexicon
from l2s_dub.text.notation import expand_notation, find_code_readings
from l2s_dub.text.number_words import spell_digits
from l2s_dub.text.numbers import expand_numbers
from l2s_dub.text.roman_numerals import find_roman_numeral_readings

type Reading = list[str]

AMBIGUOUS_INITIALISMS = frozenset("AD AI ER ID IT LA OS UN US WHO".split())  # also dictionary words
MAX_INITIALISM_LENGTH = 4  # up to this length, repeated capitals ("AAA") are not an elongation
INITIALISM = "([A-Z]{2,3}|[B-DF-HJ-NP-TV-XZ]{4,8})('?s|'S)?"  # short, or without vowels: NDA, GDPR's
CAMEL_CASE_BOUNDARY = "(?<=[a-z]{2})(?<!^Mac)(?=[A-Z])"  # within GitHub, but not MacLeod
SPOKEN_WORD = (
    r"(?<![A-Za-z'])[A-Za-z]\.(?:'s)?(?![A-Za-z]{2})"  # a letter's name: a., a.'s
    r"|[A-Za-z]+(?:'[A-Za-z]+)*"  # don't
)

ARROW_OR_MARKUP = r"<[-!/<]+|[-=/>]+>"  # "->" and "<!--" are not comparison operators
AREA_CODE = r"\([0-9]{3}\)"  # (555)
DOTTED_DOMAIN = r"\W*(?<!\.)\.(?:NET|com|org|net)\b"  # .NET, .com
INTERNET_ADDRESS = (
    r"(?i)https?://.+|www\..+"  # a URL
    r"|[\w.+-]+@[\w-]+\.[\w.-]+"  # ann@example.com
    r"|[\w.-]+\.(com|org|net|edu|gov|io|co\.uk)(/.*)?"  # example.com/news
)
ADDRESS_SEPARATOR_NAMES = {".": "dot", "/": "slash", "-": "dash", "_": "underscore", ":": "colon", "?": "question mark"}
ADDRESS_SEPARATOR = f"[{re.escape(''.join(ADDRESS_SEPARATOR_NAMES))}]"


def spell_letters(word: str, has_s_suffix: bool = False) -> str:
    """Return the letter names of `word`, as in "F. B. I.", followed by "'s" if `has_s_suffix`."""
    letter_names = " ".join(f"{character}." for character in word if character.isalpha())
    return f"{letter_names}'s" if has_s_suffix else letter_names


def expand_internet_address(address: str) -> str:
    """Expand the separators, initialisms and digits in the URL or email `address`."""
    text = re.sub(r"^https?://|/$", "", address, flags=re.IGNORECASE)
    text = re.sub(ADDRESS_SEPARATOR, lambda match: f" {ADDRESS_SEPARATOR_NAMES[match[0]]} ", text)
    text = re.sub(r"(?i)\b(www|io|uk|edu)\b", lambda match: spell_letters(match[0]), text)
    return expand_numbers(text)


def shorten_elongation(word: str) -> str | None:
    """Return the dictionary word that the lower-case `word` elongates, such as "so" for "sooo", or None."""
    has_triple_letter = re.search(r"([a-z])\1\1", word)
    if not has_triple_letter or re.fullmatch(r"[ivxl]+|(.)\1+", word):  # a Roman numeral, or one repeated letter
        return None
    single_form = re.sub(r"([a-z])\1{2,}", r"\1", word)
    double_form = re.sub(r"([a-z])\1{2,}", r"\1\1", word)
    prefers_single_form = re.search("aaa|iii|uuu|yyy|ooo$", word)
    forms = (single_form, double_form) if prefers_single_form else (double_form, single_form)
    return next(filter(is_in_lexicon, forms), None)


def normalize_alphabetic_word(word: str) -> Reading:
    """Return the reading of `word`. If it is out of vocabulary, it may be an elongation, initialism or camel case."""
    if is_in_lexicon(word.lower()):
        return [word.lower()]
    may_be_initialism = word.isupper() and len(word) <= MAX_INITIALISM_LENGTH
    if not may_be_initialism and (shortened := shorten_elongation(word.lower())):
        return [shortened]
    if match := re.fullmatch(INITIALISM, word):
        return spell_letters(match[1], has_s_suffix=bool(match[2])).lower().split()
    components = re.split(CAMEL_CASE_BOUNDARY, word)
    if len(components) == 1:
        return [word.lower()]
    return [spoken_word for component in components for spoken_word in normalize_alphabetic_word(component)]


def build_reading(text: str) -> Reading:
    """Split `text`, whose digits and symbols are already expanded, into spoken words."""
    if any(character.isalnum() and not character.isascii() for character in text):
        remedy = "Only English is supported: add a respelling, as in word~wurd"
        raise NormalizationError("is not in English letters", remedy)
    return [spoken_word for word in re.findall(SPOKEN_WORD, text) for spoken_word in normalize_alphabetic_word(word)]


def expand_word(word: str, text: str, previous_word: str, next_word: str) -> str:
    """Expand the notation, numbers, abbreviation or initialism in `word`, which is `text` without its punctuation."""
    expansion = expand_numbers(expand_notation(word, previous_word), previous_word, next_word)
    if expansion == word:
        expansion = expand_abbreviation(text, previous_word, next_word) or re.sub("^#(?=.)", "hashtag ", word)
    if match := re.fullmatch(rf"({DOTTED_INITIALISM})(\.'s)?", expansion):
        expansion = spell_letters(match[1], has_s_suffix=bool(match[2]))
    if re.search("[0-9&]", word):
        expansion = re.sub(r"\bA\b(?!\.)", "A.", expansion)  # the letter, as in A4 and Q&A
    return expansion


def find_readings(text: str, previous_word: str = "", next_word: str = "") -> list[Reading]:
    """Return the readings of the written word `text`, the most probable first.

    `text`, `previous_word` and `next_word` are results of `fold_unicode`, with their punctuation.
    """
    word = strip_punctuation(re.sub(ARROW_OR_MARKUP, "", text))
    is_sentence_final_number = text.endswith(".") and word[-1:].isdigit() and next_word[:1].isupper()
    if text[-1:] in ",;:?!" or is_sentence_final_number:
        next_word = ""  # it belongs to the next phrase
    if re.fullmatch(AREA_CODE, text) and re.match("[0-9]{3}-", next_word):
        return [build_reading(spell_digits(word))]
    if re.fullmatch(INTERNET_ADDRESS, word):
        return [build_reading(expand_internet_address(word))]
    if expansions := find_roman_numeral_readings(word, previous_word, next_word):
        return [build_reading(expansion) for expansion in expansions]
    if expansions := find_code_readings(word, previous_word, next_word):
        return [build_reading(expansion) for expansion in expansions]
    if re.match(DOTTED_DOMAIN, text):
        return [["dot", *build_reading(word)]]
    reading = build_reading(expand_word(word, text, previous_word, next_word))
    # Capitals indicate letter names only if the adjacent words are not in capitals too.
    is_upper_case_context = any(len(neighbor) > 1 and neighbor.isupper() for neighbor in (previous_word, next_word))
    if word == "A" and (text == "A." or (previous_word[-1:].islower() and not is_upper_case_context)):
        return [["a."], reading]
    if word in AMBIGUOUS_INITIALISMS and (previous_word.lower() == "the" or not is_upper_case_context):
        return [build_reading(spell_letters(word)), reading]
    return [reading]
