"""Parses the text of a script into words with pronunciations, boundary tones and sentence boundaries."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from l2s_dub.errors import DubError
from l2s_dub.phones import BoundaryTone, encode_pronunciation
from l2s_dub.text.annotations import AnnotatedText, SubtitleCue
from l2s_dub.text.characters import strip_punctuation
from l2s_dub.text.disfluencies import find_disfluency_phones
from l2s_dub.text.errors import NormalizationError
from l2s_dub.text.g2p import Pronunciation, append_s_suffix, get_interjection_phones, get_pronunciations, is_in_lexicon
from l2s_dub.text.heteronyms import (
    HETERONYMS,
    LEFT_CONTEXT_WORD_COUNT,
    RIGHT_CONTEXT_WORD_COUNT,
    select_pronunciations,
)
from l2s_dub.text.language_detection import SentenceWord, find_foreign_words
from l2s_dub.text.normalization import Reading, find_readings
from l2s_dub.text.respelling import get_respelling_phones
from l2s_dub.text.segmentation import (
    ScriptRow,
    WrittenWord,
    find_boundary_tones,
    find_sentence_ends,
    get_adjacent_words,
    split_rows,
    split_written_words,
)

MAX_WORD_PHONE_COUNT = 75


@dataclass(frozen=True)
class ScriptWord:
    """A word of a script, as the aligner takes it."""

    text: str  # as written, with its punctuation
    pronunciations: tuple[tuple[int, ...], ...]  # phone tokens, the most probable pronunciation first
    is_out_of_vocabulary: bool  # the pronunciation is predicted, since the dictionary lacks the word
    is_sentence_end: bool
    subtitle_cue: SubtitleCue | None = None  # None in plain text without timestamps
    boundary_tone: BoundaryTone = BoundaryTone.NONE  # from the punctuation after the word
    speaker: str | None = None  # from the last speaker label before the word
    start_hint_s: float | None = None  # the word's own start time, if the transcript gives one


@dataclass(frozen=True)
class Script:
    """A parsed script and its origin."""

    name: str  # the file, subtitle track or option, for messages
    words: tuple[ScriptWord, ...]
    is_explicit: bool  # specified by the user, rather than discovered as a sidecar file or subtitle track
    notes: tuple[str, ...] = ()  # sentences for the report that list the text removed before parsing


@contextmanager
def locate_errors(word: WrittenWord, subject: str) -> Iterator[None]:
    """Convert a NormalizationError to a DubError that names the script `subject`, the `word` and its location."""
    try:
        yield
    except NormalizationError as error:
        raise DubError(subject, f"{word.row.location}: {word.text[:60]!r} {error.cause}", error.remedy) from error


def check_language(words: Sequence[WrittenWord], sentence_ends: Sequence[bool], subject: str) -> None:
    """Raise DubError for the script `subject` if `words` are not English. Respellings and disfluencies are ignored."""
    lexical_words = []
    for index, word in enumerate(words):
        text = strip_punctuation(word.folded_text)
        if word.respelling or not re.fullmatch("[A-Za-z']+", text):
            continue
        if get_interjection_phones(text.lower()) or find_disfluency_phones(word.folded_text, "", ""):
            continue
        lexical_words.append(SentenceWord(text, is_sentence_start=index == 0 or sentence_ends[index - 1]))
    if foreign_words := find_foreign_words(lexical_words):
        cause = f"the script does not appear to be English ({' '.join(foreign_words[:5])})"
        raise DubError(subject, cause, "Only English is supported. Respell a name or a loanword, as in word~wurd")


def collect_global_respellings(words: Iterable[WrittenWord], subject: str) -> dict[str, Pronunciation]:
    """Return the phones of each `~~` respelling in `words`, by lower-case word. `subject` names the script."""
    respellings = {}
    for word in words:
        if word.respelling and word.respelling.is_global:
            with locate_errors(word, subject):
                respellings[strip_punctuation(word.folded_text).lower()] = get_respelling_phones(word.respelling)
    return respellings


def find_respelled_phones(word: WrittenWord, global_respellings: Mapping[str, Pronunciation]) -> Pronunciation | None:
    """Return the phones of `word` from its respelling or from `global_respellings`, or None."""
    if word.respelling:
        return get_respelling_phones(word.respelling)
    if not global_respellings:
        return None
    key = strip_punctuation(word.folded_text).lower()
    if key in global_respellings:
        return global_respellings[key]
    if stem_phones := global_respellings.get(key.removesuffix("'s")):
        return append_s_suffix(stem_phones)
    return None


def find_heteronym_pronunciations(
    words: Sequence[WrittenWord], sentence_ends: Sequence[bool], index: int
) -> list[Pronunciation]:
    """Return the pronunciations that grammar allows for `words[index]`, or an empty list if it is not a heteronym.

    `sentence_ends` limits the context to the word's sentence.
    """
    heteronym = strip_punctuation(words[index].folded_text)
    if heteronym.lower() not in HETERONYMS:
        return []
    first_index = index
    while first_index > max(0, index - LEFT_CONTEXT_WORD_COUNT) and not sentence_ends[first_index - 1]:
        first_index -= 1
    last_index = index
    while last_index < index + RIGHT_CONTEXT_WORD_COUNT and not sentence_ends[last_index]:
        last_index += 1
    trailing_punctuation = words[index].folded_text.partition(heteronym)[2]
    left_words = [word.folded_text for word in words[first_index:index]]
    right_words = [word.folded_text for word in words[index + 1 : last_index + 1]]
    return select_pronunciations(heteronym.lower(), left_words, [trailing_punctuation, *right_words])


def encode_reading(reading: Reading) -> tuple[int, ...]:
    """Return the concatenated phone tokens of the first pronunciation of each word in `reading`."""
    return tuple(token for word in reading for token in encode_pronunciation(get_pronunciations(word)[0]))


def convert_readings(word: WrittenWord, readings: Sequence[Reading]) -> list[ScriptWord]:
    """Return one ScriptWord for `word` with the pronunciations of its `readings`.

    If the first reading exceeds MAX_WORD_PHONE_COUNT, as a long number or URL can, return one for each of its words.
    """
    reading, *alternative_readings = readings
    if len(reading) == 1:
        pronunciations = [encode_pronunciation(phones) for phones in get_pronunciations(reading[0])]
    else:
        pronunciations = [encode_reading(reading)]
    if len(reading) > 1 and len(pronunciations[0]) > MAX_WORD_PHONE_COUNT:
        return [
            replace(
                build_script_word(word, [encode_reading([spoken_word])], not is_in_lexicon(spoken_word)),
                text=spoken_word.rstrip("."),
                start_hint_s=word.attributes.start_hint_s if index == 0 else None,
            )
            for index, spoken_word in enumerate(reading)
        ]
    pronunciations += map(encode_reading, alternative_readings)
    # A word that normalization introduced, such as a unit's name, is not reported as out of vocabulary.
    is_out_of_vocabulary = any(
        not is_in_lexicon(spoken_word) and spoken_word in word.folded_text.lower() for spoken_word in reading
    )
    return [build_script_word(word, dict.fromkeys(pronunciations), is_out_of_vocabulary)]


def build_script_word(
    word: WrittenWord, pronunciations: Iterable[tuple[int, ...]], is_out_of_vocabulary: bool
) -> ScriptWord:
    """Return a ScriptWord with the text and attributes of `word`, and without a boundary."""
    return ScriptWord(
        word.text,
        tuple(pronunciations),
        is_out_of_vocabulary,
        is_sentence_end=False,
        subtitle_cue=word.attributes.subtitle_cue,
        speaker=word.attributes.speaker,
        start_hint_s=word.attributes.start_hint_s,
    )


def convert_word(
    words: Sequence[WrittenWord],
    index: int,
    sentence_ends: Sequence[bool],
    global_respellings: Mapping[str, Pronunciation],
) -> list[ScriptWord]:
    """Convert `words[index]` to ScriptWords: usually one, and none for a symbol that is not spoken.

    Respellings, disfluencies and heteronyms take precedence over the dictionary, in that order.
    """
    word = words[index]
    previous_word, next_word = get_adjacent_words(words, index)
    phones = find_respelled_phones(word, global_respellings)
    phones = phones or find_disfluency_phones(word.folded_text, previous_word, next_word)
    overrides = [phones] if phones else find_heteronym_pronunciations(words, sentence_ends, index)
    if overrides:
        script_words = [build_script_word(word, map(encode_pronunciation, overrides), is_out_of_vocabulary=False)]
    else:
        script_words = convert_readings(word, find_readings(word.folded_text, previous_word, next_word))
    for script_word in script_words:
        if any(len(tokens) > MAX_WORD_PHONE_COUNT for tokens in script_word.pronunciations):
            raise NormalizationError(f"has more than {MAX_WORD_PHONE_COUNT} phones", "Split it with spaces")
    return [script_word for script_word in script_words if all(script_word.pronunciations)]


def parse_rows(rows: Iterable[ScriptRow], subject: str) -> tuple[ScriptWord, ...]:
    """Parse `rows`, in which all text is spoken. `subject` names the script in errors."""
    written_words = split_written_words(rows, subject)
    tones = find_boundary_tones(written_words)
    sentence_ends = find_sentence_ends(written_words, tones)
    check_language(written_words, sentence_ends, subject)
    global_respellings = collect_global_respellings(written_words, subject)
    script_words: list[ScriptWord] = []
    for index, written_word in enumerate(written_words):
        with locate_errors(written_word, subject):
            script_words += convert_word(written_words, index, sentence_ends, global_respellings)
        # The boundary after an unspoken symbol is assigned to the last spoken word.
        if script_words and (tones[index] or sentence_ends[index]):
            last_word = script_words[-1]
            script_words[-1] = replace(
                last_word,
                boundary_tone=last_word.boundary_tone or tones[index],
                is_sentence_end=last_word.is_sentence_end or sentence_ends[index],
            )
    if not script_words:
        raise DubError(subject, "the script contains no words", "Provide the spoken text")
    return tuple(script_words)


def parse_script(text: str, subject: str) -> tuple[ScriptWord, ...]:
    """Parse the plain `text`, all of which is spoken. `subject` names the script in errors."""
    return parse_rows(split_rows(AnnotatedText(text)), subject)


def normalize_text(text: str, subject: str) -> list[str]:
    """Return the lower-case spoken words of `text`, with numbers and abbreviations expanded.

    `subject` names the text in errors.
    """
    written_words = split_written_words(split_rows(AnnotatedText(text)), subject)
    spoken_words = []
    for index, written_word in enumerate(written_words):
        with locate_errors(written_word, subject):
            reading = find_readings(written_word.folded_text, *get_adjacent_words(written_words, index))[0]
        spoken_words += [word.replace(".", "") for word in reading]
    return spoken_words
