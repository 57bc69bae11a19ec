"""Selects the pronunciation of a heteronym from its part of speech.

Tags are from the C5 tag set. Those of verbs start with VB (be), VD (do), VH (have), VM (modal) or VV (lexical), and
those of nouns with NN.
"""

import re
from collections.abc import Sequence

from l2s_dub.text.g2p import Pronunciation, append_s_suffix, look_up_pronunciations
from l2s_dub.text.pos_tagger import tag_tokens

LEFT_CONTEXT_WORD_COUNT = 10
RIGHT_CONTEXT_WORD_COUNT = 4

# The noun or adjective has its primary stress on the first syllable, and the verb on a later one.
STRESS_SHIFT_WORDS = frozenset(
    "abstract addict ally annex attribute combine compact compound compress conduct confines conflict conscript "
    "console construct contest contract contrast converse convert convict decrease defect desert digest discharge "
    "discount escort exploit extract impact implant import incense incline increase insert insult intrigue object "
    "perfect permit pervert present produce progress project protest rebel recall record refill refund refuse "
    "reject subject survey suspect transfer transform transport".split()
)
# The verb ends in EY T, and the noun or adjective in a reduced vowel.
ATE_SUFFIX_WORDS = frozenset(
    "advocate affiliate aggregate alternate animate appropriate approximate articulate associate consummate coordinate "
    "correlate degenerate delegate deliberate duplicate elaborate estimate expatriate graduate intimate laminate "
    "moderate postulate predicate separate subordinate syndicate".split()
)
# Each value is (noun or adjective, verb).
IRREGULAR_WORDS = {
    "abuse": ("AH0 B Y UW1 S", "AH0 B Y UW1 Z"),
    "close": ("K L OW1 S", "K L OW1 Z"),
    "diffuse": ("D IH0 F Y UW1 S", "D IH0 F Y UW1 Z"),
    "dove": ("D AH1 V", "D OW1 V"),
    "excuse": ("IH0 K S K Y UW1 S", "IH0 K S K Y UW1 Z"),
    "house": ("HH AW1 S", "HH AW1 Z"),
    "live": ("L AY1 V", "L IH1 V"),
    "misuse": ("M IH0 S Y UW1 S", "M IH0 S Y UW1 Z"),
    "proceeds": ("P R OW1 S IY0 D Z", "P R AH0 S IY1 D Z"),
    "resume": ("R EH1 Z AH0 M EY2", "R IH0 Z UW1 M"),
    "sow": ("S AW1", "S OW1"),
    "use": ("Y UW1 S", "Y UW1 Z"),
    "wind": ("W IH1 N D", "W AY1 N D"),
}
BASE_FORMS = STRESS_SHIFT_WORDS | ATE_SUFFIX_WORDS | IRREGULAR_WORDS.keys()
INFLECTED_FORMS = {f"{word}s" for word in BASE_FORMS - {"ally", "close", "dove", "house"} if word[-1] not in "sx"}
HETERONYMS = BASE_FORMS | INFLECTED_FORMS | {"lead", "read", "reread", "used", "wound"}

TOKEN_PATTERN = r"\w+(?=n't)|n't|'[a-z]{1,2}\b|\w+|[.,;:?!]"  # "I've not, don't" -> I 've not , do n't
OBJECT_STARTS = frozenset("a an the my your his her its our their this that these those it me him us them".split())
CLAUSE_STARTS = frozenset(". , ; : ? ! please now just then and".split())
NON_VERB_PREDECESSORS = frozenset("a an the my your its our their of goes going went gone".split())
VERB_MODIFIER_TAGS = ("AV0", "XX0")  # adverb, "not"
SUBJECT_TAGS = ("PNP", "PNI", "NP0", "NN0", "NN1", "NN2", "AT0", "DPS", "DT0", "AJ0")  # parts of a noun phrase


def is_verb_pronunciation(word: str, phones: Sequence[str]) -> bool:
    """Classify dictionary `phones` of a `word` in ATE_SUFFIX_WORDS or STRESS_SHIFT_WORDS."""
    vowels = [phone for phone in phones if phone[-1].isdigit()]
    if word in ATE_SUFFIX_WORDS:
        return vowels[-1].startswith("EY")
    return not vowels[0].endswith("1")


def get_heteronym_pronunciations(word: str, is_verb: bool) -> list[Pronunciation]:
    """Return the verb's or the non-verb's pronunciations of a `word` in BASE_FORMS or INFLECTED_FORMS."""
    if word not in BASE_FORMS:
        return [append_s_suffix(phones) for phones in get_heteronym_pronunciations(word.removesuffix("s"), is_verb)]
    if word in IRREGULAR_WORDS:
        non_verb_phones, verb_phones = IRREGULAR_WORDS[word]
        return [(verb_phones if is_verb else non_verb_phones).split()]
    return [phones for phones in look_up_pronunciations(word) if is_verb_pronunciation(word, phones) == is_verb]


def find_auxiliary_tag(left_tags: Sequence[str]) -> str:
    """Return the tag that governs the verb after `left_tags`, skipping adverbs and an inverted subject."""
    tags = [tag for tag in left_tags if tag not in VERB_MODIFIER_TAGS]
    subject_index = len(tags)
    while subject_index and tags[subject_index - 1] in SUBJECT_TAGS:
        subject_index -= 1
    if subject_index == len(tags):
        return tags[-1] if tags else "PUN"
    is_inverted = subject_index == 1 or (subject_index > 1 and tags[subject_index - 2] in ("PUN", "AVQ", "DTQ"))
    return tags[subject_index - 1] if is_inverted else tags[-1]


def select_read_vowels(left_tokens: Sequence[str], left_tags: Sequence[str], tag: str) -> list[str]:
    """Return the possible vowels of "read" with `tag`. Without an auxiliary ("I read it") the tense is ambiguous."""
    auxiliary_tag = find_auxiliary_tag(left_tags)
    if auxiliary_tag.startswith(("VM", "VD", "TO")) or tag in ("VVI", "NN1"):
        return ["IY1"]
    if auxiliary_tag.startswith(("VH", "VB")) or left_tokens[-1:] in (["he"], ["she"], ["He"], ["She"]):
        return ["EH1"]
    if not left_tokens or left_tokens[-1].lower() in (".", "?", "!", "please"):
        return ["IY1"]
    return ["IY1", "EH1"] if tag == "VVB" else ["EH1", "IY1"]


def is_verb_in_context(tag: str, left_tokens: Sequence[str], left_tags: Sequence[str], next_token: str) -> bool:
    """Return whether the word tagged `tag` is a verb, correcting the tagger where the adjacent tokens are decisive."""
    previous_token = left_tokens[-1].lower() if left_tokens else "."
    if previous_token in NON_VERB_PREDECESSORS:
        return False
    is_imperative = previous_token in CLAUSE_STARTS and next_token in OBJECT_STARTS
    is_question_verb = next_token == "?" and find_auxiliary_tag(left_tags).startswith(("VD", "VM"))
    return tag.startswith("V") or is_imperative or is_question_verb


def tokenize_words(words: Sequence[str]) -> list[str]:
    """Split `words` into the tagger's tokens. Upper-case words are lowered, or they would be tagged as names."""
    text = " ".join(word.lower() if word.isupper() and word != "I" else word for word in words)
    return re.findall(TOKEN_PATTERN, text)


def select_pronunciations(word: str, left_words: Sequence[str], right_words: Sequence[str]) -> list[Pronunciation]:
    """Return the pronunciations that grammar allows for `word`, the most probable first.

    `word` is in HETERONYMS. `left_words` and `right_words` are the rest of its sentence, with their punctuation.
    """
    left_tokens = tokenize_words(left_words[-LEFT_CONTEXT_WORD_COUNT:])
    right_tokens = tokenize_words(right_words[: RIGHT_CONTEXT_WORD_COUNT + 1])
    next_token = right_tokens[0].lower() if right_tokens else ""
    if word == "used" and next_token != "to":
        return look_up_pronunciations(word)
    tags = tag_tokens([*left_tokens, word, *right_tokens])
    left_tags = tags[: len(left_tokens)]
    tag = tags[len(left_tokens)]
    is_verb = is_verb_in_context(tag, left_tokens, left_tags, next_token)
    match word:
        case "live" if left_tokens[-1:] == ["go"] and next_token not in ("in", "with", "your"):
            return get_heteronym_pronunciations(word, is_verb=False)
        case "read" | "reread":
            prefix = ["R", "IY0"] if word == "reread" else []
            return [[*prefix, "R", vowel, "D"] for vowel in select_read_vowels(left_tokens, left_tags, tag)]
        case "lead":  # the noun is either a position or the metal
            is_countable = bool(left_tags) and left_tags[-1] in ("AT0", "DPS")
            is_final = not next_token.isalpha() or not tags[len(left_tokens) + 1].startswith("NN")
            vowels = ["IY1"] if is_verb or (is_countable and is_final) else ["IY1", "EH1"]
            return [["L", vowel, "D"] for vowel in vowels]
        case "used":  # "is used to" is either a habit or a purpose
            habitual = ["Y", "UW1", "S", "T"]
            return [habitual] if tag == "VVD" else [*look_up_pronunciations(word), habitual]
        case "wound":
            is_past = tag in ("VVD", "VVN") or next_token in ("up", "down", "around")
            return [["W", "AW1" if is_past else "UW1", "N", "D"]]
    return get_heteronym_pronunciations(word, is_verb)
