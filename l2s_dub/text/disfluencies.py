"""Phones of stutters ("w-what"), cut-off words ("wh-") and elisions ("th'", "goin'")."""

import re

from l2s_dub.text.characters import PUNCTUATION, strip_punctuation
from l2s_dub.text.g2p import get_pronunciations, is_in_lexicon, look_up_pronunciations

ELISIONS = {
    "'e": "IY0",
    "'em": "AH0 M",
    "'er": "ER0",
    "'ere": "IY1 R",
    "'im": "IH0 M",
    "'n": "AH0 N",
    "'n'": "AH0 N",
    "n'": "AH0 N",
    "'s": "S",
    "'t": "T",
    "d'": "D AH0",
    "m'": "M AH0",
    "t'": "T AH0",
    "th'": "DH AH0",
    "y'": "Y AH0",
    "ol'": "OW1 L",
    "wi'": "W IH0",
    "jus'": "JH AH1 S",
    "li'l": "L IH1 L",
    "s'pose": "S P OW1 Z",
    "rock'n'roll": "R AA1 K AH0 N R OW1 L",
}
# Written like a stutter, but the first part is a letter name, a prefix or a whole word.
LETTER_COMPOUNDS = frozenset("b-boy b-boys b-ball c-clamp c-corp d-day s-shape s-shaped t-test t-tests t-top".split())
NON_FRAGMENTS = frozenset("be bi co de di do go he me no pre pro re she so the to tri we".split())
CONSONANT_GRAPHEME = r"ch|gh|gn|kn|ph|ps|sh|th|wh|wr|[^aeiou]"
FRAGMENT_PATTERN = r"[b-df-hj-np-tv-z]{0,3}[aeiou]?"  # an onset and at most one vowel: w, str, ca
ONSET_PATTERN = "[b-df-hj-np-tv-w]|[cstw]h|[b-gpst][lr]|s[kmnptw]"  # b, wh, pr, st
CUT_OFF_ENDING = r"[A-Za-z](?:-+|—|\.\.\.)\W*$"  # w-, b—, n...
DROPPED_G_PATTERN = r"([a-z]*[aeiouy][a-z]*in)'"  # goin'
CLITIC_PATTERN = r"((?:th|[dmty])')([a-z]{2,})"  # th'other, d'you
CONTINUANTS = frozenset("F V S Z SH TH M N".split())  # audible without a following vowel


def get_fragment_phones(fragment: str, target: str) -> list[str]:
    """Return the phones of `fragment`, a prefix of the word `target` that ends at or before its first vowel."""
    phones = get_pronunciations(target)[0]
    vowel_index = next((index for index, phone in enumerate(phones) if phone[-1].isdigit()), len(phones))
    if fragment[-1] in "aeiou" or not vowel_index:
        return phones[: vowel_index + 1]
    consonant_count = len(re.findall(CONSONANT_GRAPHEME, fragment))
    onset = phones[: min(consonant_count, vowel_index)]
    return onset if onset[-1] in CONTINUANTS else [*onset, "AH0"]


def is_fragment_of(fragment: str, target: str) -> bool:
    """Return whether the lower-case `fragment` can be a stuttered start of the lower-case word `target`."""
    if not fragment or fragment in NON_FRAGMENTS or not re.fullmatch(FRAGMENT_PATTERN, fragment):
        return False
    return fragment != target and target.startswith(fragment) and bool(re.fullmatch("[a-z']+", target))


def find_stutter_phones(word: str, previous_word: str) -> list[str] | None:
    """Return the phones of the hyphenated `word` if it is a stutter such as "w-w-what", otherwise None."""
    *fragments, target = word.lower().split("-")
    is_mid_sentence = previous_word[-1:].islower()
    is_letter_name = len(fragments) == 1 and is_mid_sentence and re.match("[A-HJ-Z]-[a-z]", word)  # "a T-test"
    if is_letter_name or word.lower() in LETTER_COMPOUNDS:
        return None
    if not all(is_fragment_of(fragment, target) for fragment in fragments):
        return None
    phones = [phone for fragment in fragments for phone in get_fragment_phones(fragment, target)]
    return phones + get_pronunciations(target)[0]


def find_cut_off_phones(text: str, previous_word: str, next_word: str) -> list[str] | None:
    """Return the phones of `text` if it is a false start of `next_word` or a cut-off onset, otherwise None."""
    word = strip_punctuation(text)
    is_letter_name = word.isupper() and previous_word[-1:].islower()
    if is_letter_name or not re.search(CUT_OFF_ENDING, text):
        return None
    fragment = word.lower()
    target = strip_punctuation(next_word).lower().rpartition("-")[2]
    if fragment not in ("a", "i") and is_fragment_of(fragment, target):
        return get_fragment_phones(fragment, target)
    is_cut_off = not text.endswith(".") and next_word not in ("and", "or", "to")  # not "x- and y-axis"
    if is_cut_off and not word.isupper() and re.fullmatch(ONSET_PATTERN, fragment):
        return get_fragment_phones(fragment, f"{fragment}at")  # the intended word is unknown, so any rime serves
    return None


def find_elision_phones(text: str) -> list[str] | None:
    """Return the phones of the word `text` if an apostrophe in it marks omitted phones, otherwise None."""
    word = text.strip(PUNCTUATION.replace("'", "")).lower()
    if word in ELISIONS:
        return ELISIONS[word].split()
    if match := re.fullmatch(DROPPED_G_PATTERN, word):
        full_forms = look_up_pronunciations(f"{match[1]}g")
        is_name = (
            text.istitle() and is_in_lexicon(match[1]) and not look_up_pronunciations(word)
        )  # a closing quote, as in Robin'
        if full_forms and not is_name:
            return [*full_forms[0][:-1], "N"]
    match = re.fullmatch(CLITIC_PATTERN, word)
    is_surname = re.search("'[A-Z][a-z]", text)  # D'Arcy
    if match and not is_surname and not is_in_lexicon(word) and is_in_lexicon(match[2]):
        clitic_phones = ELISIONS[match[1]].split()
        host_phones = get_pronunciations(match[2])[0]
        if host_phones[0][-1].isdigit():  # the clitic loses its vowel before another vowel
            clitic_phones.pop()
        return clitic_phones + host_phones
    return None


def find_disfluency_phones(text: str, previous_word: str, next_word: str) -> list[str] | None:
    """Return the phones of the word `text` if it is a stutter, a cut-off word or an elision, otherwise None.

    `text`, `previous_word` and `next_word` are results of `fold_unicode`, with their punctuation.
    """
    if text.isalpha():
        return None
    word = strip_punctuation(text)
    if "-" in word:
        phones = find_stutter_phones(word, previous_word)
    else:
        phones = find_cut_off_phones(text, previous_word, next_word)
    return phones or find_elision_phones(text)
