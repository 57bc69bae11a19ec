"""Expands a Roman numeral that follows a name ("Henry VIII") or a numbered noun ("Chapter IV")."""

import re

from l2s_dub.text.characters import strip_punctuation
from l2s_dub.text.number_words import spell_number

ROMAN_NUMERAL = r"(?=[IVXL])(?:XL|L?X{0,3})(?:IX|IV|V?I{0,3})"  # I to LXXXIX
NUMBERED_NOUNS = frozenset(
    "act book bowl chapter class episode level part phase scene section stage type volume war".split()
)
REGNAL_NAMES = frozenset(
    "charles edward elizabeth george henry james john louis mary paul peter philip richard william".split()
)
AMBIGUOUS_NUMERALS = frozenset({"XL", "XXX", "LI", "LIV"})  # more often a size, a placeholder or a name


def find_roman_numeral_readings(word: str, previous_word: str, next_word: str) -> list[str]:
    """Return the readings of `word`, the most probable first, if `previous_word` and `next_word` make it a numeral."""
    match = re.fullmatch(rf"({ROMAN_NUMERAL})('[sS])?", word)
    if not match or not previous_word[-1:].isalpha():
        return []
    numeral, possessive = match.groups("")
    follows_numbered_noun = previous_word.lower() in NUMBERED_NOUNS
    follows_regnal_name = strip_punctuation(previous_word).lower() in REGNAL_NAMES
    if len(numeral) == 1:  # more often a pronoun or a letter
        is_pronoun = word == "I" and next_word.islower()  # "Tell Paul I left"
        if not previous_word.istitle() or not (follows_numbered_noun or (follows_regnal_name and not is_pronoun)):
            return []
    elif numeral in AMBIGUOUS_NUMERALS and not follows_numbered_noun:
        return []
    from roman import fromRoman

    value = fromRoman(numeral)
    cardinal = f"{spell_number(value)}{possessive}"
    ordinal = f"the {spell_number(value, 'ordinal')}{possessive}"
    if follows_numbered_noun or not previous_word[0].isupper():
        return [cardinal]
    if follows_regnal_name:
        return [ordinal]
    return [ordinal, cardinal]  # "Pius XII" is an ordinal, and "Rocky II" a cardinal
