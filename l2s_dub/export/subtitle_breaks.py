"""The cost of a cue break or row break between two English words. It is 0 at the end of a sentence."""

from collections.abc import Sequence

from l2s_dub.phones import BoundaryTone
from l2s_dub.results import Word
from l2s_dub.text.abbreviations import TITLES
from l2s_dub.text.characters import fold_unicode, strip_punctuation
from l2s_dub.text.punctuation import get_boundary_tone

SENTENCE_BREAK_COST = 0.0
PUNCTUATION_BREAK_COST = 1.0
CLAUSE_START_BREAK_COST = 3.0
PREPOSITION_BREAK_COST = 4.5
NEUTRAL_BREAK_COST = 8.0
DISCOURAGED_BREAK_COST = 16.0
PROHIBITED_BREAK_COST = 1000.0  # finite, so that any word sequence has a segmentation
PAUSE_DISCOUNT_PER_S = 0.8  # the fraction of a cost that each second of pause removes
MAX_PAUSE_DISCOUNT = 0.6

ARTICLES = frozenset({"a", "an", "the"})
PREPOSITIONS = frozenset(
    "about across after against among around at before behind between by during for from in into like of on onto over "
    "through to toward towards under until upon with within without".split()
)
CONJUNCTIONS = frozenset(
    "although and as because but how if nor or since so than that though unless what when whenever where whereas "
    "whether which while who whom whose why".split()
)
SUBJECT_PRONOUNS = frozenset({"i", "he", "she", "we", "they"})
# Subject pronouns, possessives, auxiliaries, negations and intensifiers, which belong to the following word.
PROCLITICS = SUBJECT_PRONOUNS | frozenset(
    "my your his its our their every am is are was were be been have has had do does did can could "
    "will would shall should may might must cannot not no very".split()
)
AUXILIARY_SUFFIXES = ("n't", "'m", "'re", "'ve", "'ll", "'d", "'s")
# Object pronouns, particles and negations, which belong to the preceding word.
ENCLITICS = frozenset(
    "me him us them myself yourself himself herself itself ourselves themselves up out off not".split()
)


def compute_lexical_break_cost(text: str, next_text: str) -> float:
    """Return the cost of a break between the words `text` and `next_text`, which no punctuation separates."""
    word = strip_punctuation(text).lower()
    next_word = strip_punctuation(next_text).lower()
    if word in ARTICLES or word in PREPOSITIONS or strip_punctuation(text) in TITLES:
        return PROHIBITED_BREAK_COST
    if word in CONJUNCTIONS or word in PROCLITICS or word.endswith(AUXILIARY_SUFFIXES) or next_word in ENCLITICS:
        return DISCOURAGED_BREAK_COST
    if next_word in CONJUNCTIONS or next_word.partition("'")[0] in SUBJECT_PRONOUNS:
        return CLAUSE_START_BREAK_COST
    if next_word in PREPOSITIONS and next_word != "of":  # "of" continues a noun phrase
        return PREPOSITION_BREAK_COST
    is_proper_name = text.istitle() and next_text.istitle()
    return DISCOURAGED_BREAK_COST if is_proper_name or text[-1:].isdigit() else NEUTRAL_BREAK_COST


def compute_break_costs(words: Sequence[Word]) -> list[float]:
    """Return the cost of a break after each of `words`. A pause reduces it, and it is 0 after the last word."""
    texts = ["", *(fold_unicode(word.text) for word in words)]
    costs = []
    for index in range(1, len(words)):
        previous_text, text, next_text = texts[index - 1 : index + 2]
        match get_boundary_tone([text], previous_text, next_text):
            case BoundaryTone.NONE:
                cost = compute_lexical_break_cost(text, next_text)
            case BoundaryTone.LEVEL:
                cost = PUNCTUATION_BREAK_COST
            case _:
                cost = SENTENCE_BREAK_COST
        pause_s = max(0, words[index].start_s - words[index - 1].end_s)
        costs.append(cost * (1 - min(MAX_PAUSE_DISCOUNT, PAUSE_DISCOUNT_PER_S * pause_s)))
    return [*costs, SENTENCE_BREAK_COST]
