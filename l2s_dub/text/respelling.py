"""User-specified pronunciations: `Siobhan~shiv-AWN`, or in ARPAbet `Siobhan~SH-IH0-V-AO1-N`.

The tilde has no meaning in SRT, WebVTT or ASS, or within a shell word. Two tildes apply to the whole script.
"""

import re
from dataclasses import dataclass

from l2s_dub.phones import PHONES, STRESSED_PHONES, VOWELS
from l2s_dub.text.errors import NormalizationError
from l2s_dub.text.g2p import Pronunciation, get_pronunciations

RESPELLING = (
    r"(?<=[^\s~])(?P<tildes>~~?)"  # directly after the word
    r"(?P<spelling>[A-Za-z][A-Za-z0-9']*(?:-[A-Za-z0-9']+)*)"  # shiv-AWN
    r"(?<!')"  # a final apostrophe is a closing quote
)
MIN_UNSTRESSED_ARPABET_LENGTH = 3  # fewer parts, as in "B-OW", can be a letter and a syllable


@dataclass(frozen=True)
class Respelling:
    """The `spelling` after the tilde. If `is_global`, it applies to every occurrence of the word."""

    spelling: str
    is_global: bool


def extract_respelling(text: str) -> tuple[str, Respelling | None]:
    """Return the written word `text` without its respelling, and the respelling if it has one."""
    match = re.search(RESPELLING, text) if "~" in text else None
    if not match:
        return text, None
    respelling = Respelling(match["spelling"], is_global=match["tildes"] == "~~")
    return text[: match.start()] + text[match.end() :], respelling


def is_arpabet(parts: list[str]) -> bool:
    """Return whether a respelling's `parts` are meant as ARPAbet, even if the stress digits are missing."""
    if any(character.isdigit() for part in parts for character in part):
        return True
    has_vowel = any(part in VOWELS for part in parts)
    return has_vowel and len(parts) >= MIN_UNSTRESSED_ARPABET_LENGTH and all(part in PHONES for part in parts)


def parse_arpabet(parts: list[str]) -> Pronunciation:
    """Return `parts` in upper case. Raise NormalizationError if one is not a speech phone with its stress digit."""
    for part in parts:
        if part.upper() == "SIL" or part.upper() not in STRESSED_PHONES:
            remedy = "Join ARPAbet phones with hyphens, and end each vowel with 0, 1 or 2, as in SH-IH0-V-AO1-N"
            raise NormalizationError(f"is respelled with {part!r}, which is not an ARPAbet phone", remedy)
    return [part.upper() for part in parts]


def parse_syllables(syllables: list[str]) -> Pronunciation:
    """Return the phones of `syllables`. Upper-case syllables take the stress, and a single capital is a letter name."""
    has_marked_stress = any(len(syllable) > 1 and syllable.isupper() for syllable in syllables)
    phones = []
    for syllable in syllables:
        if not syllable.strip("'"):
            continue
        is_letter_name = len(syllable) == 1 and syllable.isupper()
        word = f"{syllable}." if is_letter_name else syllable
        syllable_phones = get_pronunciations(word.lower())[0]
        if has_marked_stress and not syllable.isupper():
            syllable_phones = [phone.replace("1", "0") for phone in syllable_phones]
        phones += syllable_phones
    return phones


def get_respelling_phones(respelling: Respelling) -> Pronunciation:
    """Return the phones that `respelling` specifies."""
    parts = respelling.spelling.split("-")
    return parse_arpabet(parts) if is_arpabet(parts) else parse_syllables(parts)
