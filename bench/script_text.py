"""Measures heteronym accuracy, the phone error rate of the G2P fallback, and the rejection of non-English text.

Usage: python bench/script_text.py [LOCALE_DIRECTORY]. The test phrases are the gettext messages of installed programs.
"""

import gettext
import random
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import jiwer

from l2s_dub.errors import DubError
from l2s_dub.phones import encode_pronunciation
from l2s_dub.text.g2p import load_dictionary, look_up_pronunciations, predict_pronunciation
from l2s_dub.text.script import parse_script

LANGUAGES = "fr de es it pt nl pl sv tr id".split()
PHRASE_PATTERN = r"[^\W\d_]+([ ,'.?!-]+[^\W\d_]+)+[.?!]?"  # two or more words, without digits or placeholders
PHRASE_WORD_COUNT_RANGES = (range(2, 4), range(4, 7), range(7, 31))
G2P_WORD_COUNT = 500
FOREIGN_PHRASE_COUNT = 100  # per language and word count range
ENGLISH_PHRASE_COUNT = 3000


def sample_texts(texts: Iterable[str], count: int) -> list[str]:
    """Return a reproducible random sample of up to `count` distinct `texts`."""
    population = sorted(set(texts))
    return random.Random(0).sample(population, min(count, len(population)))


def print_heteronym_accuracy() -> None:
    """Score the sentences of heteronyms.tsv, which are model-labelled. Each has its heteronym in asterisks."""
    rows = Path(__file__).with_name("heteronyms.tsv").read_text("utf-8").splitlines()
    correct_count = 0
    excluded_count = 0
    for row in rows:
        phones, sentence = row.split("\t")
        expected = encode_pronunciation(phones.split())
        candidates = next(word.pronunciations for word in parse_script(sentence, "sentence") if "*" in word.text)
        correct_count += candidates[0] == expected
        excluded_count += expected not in candidates
    print(f"heteronyms: first candidate correct in {correct_count} of {len(rows)}, none correct in {excluded_count}")


def count_phone_errors(reference: Sequence[str], hypothesis: Sequence[str]) -> int:
    """Return the edit distance between the phones `reference` and `hypothesis`, ignoring stress."""
    result = jiwer.process_words(
        " ".join(phone.rstrip("012") for phone in reference), " ".join(phone.rstrip("012") for phone in hypothesis)
    )
    return result.substitutions + result.deletions + result.insertions


def print_g2p_accuracy() -> None:
    """Compare the predicted pronunciation of sampled dictionary words with their closest dictionary entry."""
    words = sample_texts((row.split()[0] for row in load_dictionary() if re.match("[a-z]{3,} ", row)), G2P_WORD_COUNT)
    total_error_count = 0
    total_phone_count = 0
    correct_word_count = 0
    for word in words:
        hypothesis = predict_pronunciation(word)
        error_count, phone_count = min(
            (count_phone_errors(reference, hypothesis), len(reference)) for reference in look_up_pronunciations(word)
        )
        total_error_count += error_count
        total_phone_count += phone_count
        correct_word_count += error_count == 0
    phone_error_rate = total_error_count / total_phone_count
    print(f"G2P: phone error rate {phone_error_rate:.1%}, word accuracy {correct_word_count / len(words):.1%}")


def load_translations(language_directory: Path) -> dict[str, str]:
    """Return the translation of each English message in the gettext catalogs under `language_directory`."""
    catalog: dict[object, str] = {}
    for path in sorted(language_directory.glob("LC_MESSAGES/*.mo")):
        if path.name.startswith("iso"):  # these contain only proper names
            continue
        with path.open("rb") as file, suppress(ValueError, IndexError, OSError):
            catalog |= vars(gettext.GNUTranslations(file))["_catalog"]
    return {message: text for message, text in catalog.items() if isinstance(message, str) and message != text}


def is_rejected_as_foreign(text: str) -> bool:
    """Return whether parsing `text` fails with an error about English."""
    try:
        parse_script(text, "phrase")
    except DubError as error:
        return "English" in error.cause
    return False


def print_rejection_count(label: str, phrases: Sequence[str]) -> None:
    """Print how many `phrases` are rejected, under `label`."""
    print(f"{label}: {sum(map(is_rejected_as_foreign, phrases))} of {len(phrases)} rejected")


def print_language_detection_accuracy(locale_directory: Path) -> None:
    """Score the translations in `locale_directory`, by word count, and their English sources."""
    catalogs = [load_translations(locale_directory / language) for language in LANGUAGES]
    for word_counts in PHRASE_WORD_COUNT_RANGES:
        foreign_phrases = []
        for catalog in catalogs:
            texts = (text for text in catalog.values() if len(text.split()) in word_counts)
            foreign_phrases += sample_texts(filter(re.compile(PHRASE_PATTERN).fullmatch, texts), FOREIGN_PHRASE_COUNT)
        print_rejection_count(f"foreign, {word_counts[0]} to {word_counts[-1]} words", foreign_phrases)
    english_phrases = (message for catalog in catalogs for message in catalog if re.fullmatch(PHRASE_PATTERN, message))
    print_rejection_count("English", sample_texts(english_phrases, ENGLISH_PHRASE_COUNT))


if __name__ == "__main__":
    print_heteronym_accuracy()
    print_g2p_accuracy()
    print_language_detection_accuracy(Path(sys.argv[1] if len(sys.argv) > 1 else "/usr/share/locale"))
