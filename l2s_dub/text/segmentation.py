"""Splits the rows of a script into written words, and finds its sentence boundaries."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from l2s_dub.errors import DubError
from l2s_dub.phones import BoundaryTone
from l2s_dub.text.annotations import AnnotatedText, SubtitleCue
from l2s_dub.text.characters import fold_unicode
from l2s_dub.text.currency import is_currency
from l2s_dub.text.notation import expand_digit_group, split_digit_groups
from l2s_dub.text.punctuation import get_boundary_tone
from l2s_dub.text.respelling import Respelling, extract_respelling
from l2s_dub.text.word_attributes import AttributeTracker, WordAttributes

MAX_WORD_COUNT = 150_000
MAX_WORD_LENGTH = 200  # characters
QUESTION_CONTEXT_WORD_COUNT = 100  # preceding words that are searched for the start of a question
SENTENCE_FINAL_TONES = (BoundaryTone.FALL, BoundaryTone.RISE)

# Punctuation that separates two words without a space. An en dash between digits is a range instead.
UNSPACED_SEPARATOR = (
    r"(—|--|…|\.\.\."  # wait—no, well...yes
    r"|(?<=[a-z]{2})[,;\N{EN DASH}](?=[A-Za-z]))"  # yes,please
    r"(?=[\w$£€“])"
)
DETACHED_PUNCTUATION = r"[-,.;:?!\N{EN DASH}—…]+[\"'”\N{RIGHT SINGLE QUOTATION MARK}»)]*"  # the "!" of "yes !"
SPACE_GROUPED_NUMBER = (
    r"(?<![0-9.,-])[0-9]{1,3}"
    r"(?:[\N{NO-BREAK SPACE}\N{THIN SPACE}\N{NARROW NO-BREAK SPACE}][0-9]{3}"
    r"| (?:[0-9]{3} )?000)+"  # after an ordinary space, only "000" cannot be a separate number
    r"(?![0-9])"
)
AMBIGUOUS_SPACED_NUMBER = r"(?<![\w.,:/-])[1-9][0-9]?(?: [0-9]{3})+(?![\w-]|[.,:/][0-9])"  # "2 500": 2,500 or 2, 500


@dataclass(frozen=True)
class ScriptRow:
    """A row of plain text or of a subtitle cue, after the unspoken text has been removed."""

    content: AnnotatedText
    location: str  # for error messages, such as "line 3"
    subtitle_cue: SubtitleCue | None = None


@dataclass(frozen=True)
class WrittenWord:
    """A word with its punctuation, before normalization."""

    text: str  # without its respelling
    folded_text: str  # after `fold_unicode`; the digits of a telephone or card number are spelled out
    respelling: Respelling | None
    row: ScriptRow
    attributes: WordAttributes


def check_word_count(word_count: int, subject: str) -> None:
    """Raise DubError for the script `subject` if `word_count` exceeds MAX_WORD_COUNT."""
    if word_count > MAX_WORD_COUNT:
        cause = f"the script has more than {MAX_WORD_COUNT:,} words"
        raise DubError(subject, cause, "Split the script and the video into shorter parts")


def split_rows(content: AnnotatedText) -> Iterator[ScriptRow]:
    """Yield the rows of the plain text `content`."""
    for line_number, row_content in enumerate(content.split_at("\n"), 1):
        yield ScriptRow(row_content, f"line {line_number}")


def split_text(text: str) -> list[str]:
    """Split `text` into words. Detached punctuation joins the preceding word, and an amount joins its currency."""
    text = re.sub(SPACE_GROUPED_NUMBER, lambda match: ",".join(match[0].split()), text)
    words: list[str] = []
    for field in re.sub(UNSPACED_SEPARATOR, r"\1 ", text).split():
        is_amount = words and field[0].isdigit() and is_currency(words[-1])
        if is_amount or (words and re.fullmatch(DETACHED_PUNCTUATION, field)):
            words[-1] += f" {field}"
        else:
            words.append(field)
    return words


def split_row(row: ScriptRow, subject: str) -> Iterator[tuple[str, bool]]:
    """Yield each word of `row`, and whether it is read digit by digit. `subject` names the script in errors."""
    for text, is_code in split_digit_groups(row.content.text):
        words = text.split() if is_code else split_text(text)
        if not is_code and (match := re.search(AMBIGUOUS_SPACED_NUMBER, " ".join(words))):
            cause = f"{row.location}: {match[0][:60]!r} could be one number or several"
            raise DubError(subject, cause, "Write one number without spaces, or put a comma and a space between two")
        for word in words:
            yield word, is_code


def split_written_words(rows: Iterable[ScriptRow], subject: str) -> list[WrittenWord]:
    """Split `rows` into words, and enforce the size limits. `subject` names the script in errors."""
    words: list[WrittenWord] = []
    tracker = AttributeTracker()
    for row in rows:
        tracker.start_row(row.content, row.subtitle_cue)
        check_word_count(len(words) + len(row.content.text.split()), subject)
        for raw_text, is_code in split_row(row, subject):
            if len(raw_text) > MAX_WORD_LENGTH:
                cause = f"{row.location}: {raw_text[:40]!r} starts a word of more than {MAX_WORD_LENGTH} characters"
                raise DubError(subject, cause, "Only English is supported, with spaces between the words")
            text, respelling = extract_respelling(raw_text)
            folded_text = fold_unicode(text)
            if is_code:
                folded_text = expand_digit_group(folded_text)
            words.append(WrittenWord(text, folded_text, respelling, row, tracker.consume_word(raw_text)))
    return words


def get_adjacent_words(words: Sequence[WrittenWord], index: int) -> tuple[str, str]:
    """Return the folded text before and after `words[index]`. It is empty at either end of the script."""
    previous_word = words[index - 1].folded_text if index > 0 else ""
    next_word = words[index + 1].folded_text if index + 1 < len(words) else ""
    return previous_word, next_word


def find_boundary_tones(words: Sequence[WrittenWord]) -> list[BoundaryTone]:
    """Return the boundary tone of each of `words`."""
    tones = []
    sentence: deque[str] = deque(maxlen=QUESTION_CONTEXT_WORD_COUNT + 1)
    for index, word in enumerate(words):
        if word.attributes.is_turn_start:
            sentence.clear()
        sentence.append(word.folded_text)
        tone = get_boundary_tone(sentence, *get_adjacent_words(words, index))
        tones.append(tone)
        if tone in SENTENCE_FINAL_TONES:
            sentence.clear()
    return tones


def find_sentence_ends(words: Sequence[WrittenWord], tones: Sequence[BoundaryTone]) -> list[bool]:
    """Return whether each of `words` ends a sentence, given their boundary `tones`.

    If no sentence ends with punctuation before the last word, each subtitle cue or plain-text row is a sentence.
    A change of speaker always ends one.
    """
    sentence_ends = [tone in SENTENCE_FINAL_TONES for tone in tones[:-1]]
    if not any(sentence_ends):
        segments = [(word.row.subtitle_cue or word.row.location, word.attributes.subtitle_cue) for word in words]
        sentence_ends = [segment != next_segment for segment, next_segment in pairwise(segments)]
    turn_ends = [word.attributes.is_turn_start for word in words[1:]]
    return [*map(any, zip(sentence_ends, turn_ends, strict=True)), True]
