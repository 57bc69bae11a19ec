"""Character-level normalization: Unicode folding, and removal of the punctuation around a word."""

import re
import unicodedata

from l2s_dub.text.currency import CURRENCY
from l2s_dub.text.notation import mark_exponents

TYPOGRAPHIC_TO_ASCII = str.maketrans(
    {
        "\N{LEFT SINGLE QUOTATION MARK}": "'",
        "\N{RIGHT SINGLE QUOTATION MARK}": "'",
        "\N{MODIFIER LETTER APOSTROPHE}": "'",
        "\N{ACUTE ACCENT}": "'",
        "\N{GRAVE ACCENT}": "'",
        "\N{PRIME}": "'",
        "\N{HYPHEN}": "-",
        "\N{NON-BREAKING HYPHEN}": "-",
        "\N{EN DASH}": "-",
        "\N{MINUS SIGN}": "-",
        "\N{FRACTION SLASH}": "/",
        "\N{TRADE MARK SIGN}": "",
    }
)
INVISIBLE_CATEGORIES = ("Mn", "Cf")  # combining marks and format characters
IMPLICIT_WORD_BOUNDARY = "(?<=[0-9])(?=[¼-¾⅐-⅞])|(?<=№)(?=.)"  # within 1½ and №5
PUNCTUATION = "-\"'“”„«»()[]{}*_.,;:!?¿¡—~"
NUMBER_START = rf"[-~]?{CURRENCY}?\.?[0-9]"  # 5, -5, ~$.5
LEADING_PUNCTUATION = rf"^(?:(?!{NUMBER_START})[{re.escape(PUNCTUATION)}])+"


def fold_unicode(text: str) -> str:
    """Return `text` without diacritics, ligatures, typographic variants and invisible characters.

    Letters of non-Latin scripts are kept, so that they can be rejected.
    """
    if text.isascii():
        return text
    from anyascii import anyascii

    text = re.sub(IMPLICIT_WORD_BOUNDARY, " ", text.translate(TYPOGRAPHIC_TO_ASCII))
    text = mark_exponents(text.replace("№", "number"))
    characters = []
    for character in unicodedata.normalize("NFKD", text):
        if unicodedata.category(character) not in INVISIBLE_CATEGORIES:
            is_latin = "LATIN" in unicodedata.name(character, "")
            characters.append(anyascii(character) if is_latin else character)
    return "".join(characters).translate(TYPOGRAPHIC_TO_ASCII)  # NFKD can emit a fraction slash or a minus sign


def strip_punctuation(word: str) -> str:
    """Return `word` without surrounding punctuation. A sign or decimal point before a digit is kept."""
    return re.sub(LEADING_PUNCTUATION, "", word).rstrip(PUNCTUATION)
