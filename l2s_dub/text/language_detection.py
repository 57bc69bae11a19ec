"""Detects a script that is not in English.

A cheap count of stop words and out-of-vocabulary words runs first. Only a script that fails it is passed to py3langid.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from l2s_dub.text.g2p import is_in_lexicon

# The CMU dictionary lists the stop words of these languages, as names or loanwords.
CONFUSABLE_LANGUAGES = ["de", "es", "fr", "it", "nl", "pt"]
SHORT_ENGLISH_WORDS = frozenset(
    "a am an as at be by do go he hi i if in is it me my no of oh ok on or so to up us we".split()
)
ENGLISH_HOMOGRAPHS = frozenset("ben bin bon den die door era hat hay mate met pour sea sin son ten tan van war".split())
NAME_PARTICLES = frozenset("al bin da de del della den der di du el ibn la le van von".split())
MIN_FOREIGN_WORD_COUNT = 2
MIN_FOREIGN_WORD_RATIO = 0.25  # of the words that are not names
MIN_LOG_LIKELIHOOD_RATIO = 8  # of the most probable language to English
SAMPLE_WORD_COUNT = 400  # upper bound on the words passed to py3langid


class SentenceWord(NamedTuple):
    """A word without punctuation, and whether it is the first of its sentence."""

    text: str
    is_sentence_start: bool


@cache
def load_stop_words() -> tuple[set[str], set[str]]:
    """Return the English stop words, and those of CONFUSABLE_LANGUAGES that are not English words."""
    from stopwordsiso import stopwords

    english_words = {word for word in stopwords("en") if len(word) > 2} | SHORT_ENGLISH_WORDS
    foreign_words = {word for word in stopwords(CONFUSABLE_LANGUAGES) if len(word) > 1}
    return english_words, foreign_words - english_words - ENGLISH_HOMOGRAPHS


def remove_proper_names(words: Sequence[SentenceWord]) -> list[str]:
    """Return the text of those `words` that are not part of a name.

    A capitalized word within a sentence is a name. So are the particles and the sentence-initial capitalized word
    that directly precede it, as in "Rio de la Plata".
    """
    common_words: list[str] = []
    name_prefix_length = 0  # how many of the last `common_words` would belong to a name that came next
    for text, is_sentence_start in words:
        if text.istitle() and not is_sentence_start:
            del common_words[len(common_words) - name_prefix_length :]
            name_prefix_length = 0
            continue
        common_words.append(text)
        if text.istitle():
            name_prefix_length = 1
        elif text in NAME_PARTICLES:
            name_prefix_length += 1
        else:
            name_prefix_length = 0
    return common_words


def is_identified_as_foreign(words: Sequence[str]) -> bool:
    """Return whether py3langid ranks another language far above English on an evenly spaced sample of `words`."""
    import py3langid

    stride = len(words) // SAMPLE_WORD_COUNT + 1
    log_likelihoods = dict(py3langid.rank(" ".join(words[::stride]).lower()))
    return max(log_likelihoods.values()) - log_likelihoods["en"] > MIN_LOG_LIKELIHOOD_RATIO


def find_foreign_words(words: Sequence[SentenceWord]) -> list[str]:
    """Return the foreign words among `words` if the text as a whole is not English, otherwise an empty list."""
    common_words = remove_proper_names(words)
    english_stop_words, foreign_stop_words = load_stop_words()
    foreign_words = [
        word for word in common_words if word.lower() in foreign_stop_words or not is_in_lexicon(word.lower())
    ]
    english_count = sum(word.lower() in english_stop_words for word in common_words)
    min_foreign_count = max(MIN_FOREIGN_WORD_COUNT, MIN_FOREIGN_WORD_RATIO * len(common_words), english_count + 1)
    if len(foreign_words) < min_foreign_count:
        return []
    if all(word.istitle() and word.lower() not in foreign_stop_words for word in foreign_words):
        return []  # they may all be sentence-initial names
    return foreign_words if is_identified_as_foreign(common_words) else []
