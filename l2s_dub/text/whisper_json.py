"""Decodes the JSON transcripts of Whisper and its derivatives to one segment type."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec

from l2s_dub.errors import DubError

JSON_WRAPPER_ROW = r"^[ \t]*(?:```|//|#|/\*).*"  # a Markdown code fence or a comment
# Single quotes match too, so that a printed Python dict is rejected and not spoken.
JSON_START = r"""[\[\s]*\{\s*["'][^"'\n]*["']\s*:"""
# In order of preference. "speakers" holds insanely-fast-whisper's diarized chunks.
SEGMENT_KEYS = ("segments", "transcription", "speakers", "chunks")
CONTROL_TOKEN = r"\[_\w+\]"  # whisper.cpp's [_BEG_] and [_TT_150]
MAX_TIME_S = 1e6
JSON_REMEDY = "Use Whisper's JSON output with timestamps, or save it as plain text, SRT, WebVTT or ASS"


class InvalidJsonError(DubError):
    """A syntax error in a JSON script."""


class Offsets(msgspec.Struct):
    """An interval in whisper.cpp's output."""

    start_ms: float = msgspec.field(name="from")
    end_ms: float = msgspec.field(name="to")


class JsonSpan(msgspec.Struct):
    """A segment, word or token as it is stored. Each producer uses a subset of the fields."""

    text: str | None = None
    word: str | None = None
    start: float | None = None
    end: float | None = None
    timestamp: tuple[float | None, float | None] | None = None  # transformers
    offsets: Offsets | None = None  # whisper.cpp
    speaker: str | int | None = None
    speaker_turn_next: bool = False  # whisper.cpp's tinydiarize
    words: list[JsonSpan] | None = None
    tokens: list[JsonSpan | int | str] | None = None  # objects in whisper.cpp's full output, otherwise token IDs


@dataclass(frozen=True)
class Segment:
    """A timed span of a transcript: a phrase or a word."""

    text: str
    start_s: float | None
    end_s: float | None
    speaker: str | None = None  # "" for a change to an unnamed speaker


@dataclass(frozen=True)
class Transcript:
    """The contents of a JSON transcript."""

    text: str  # the whole text, if the file has it
    segments: Sequence[Segment]
    words: Sequence[Segment]


def remove_wrapper_rows(text: str) -> str:
    """Return `text` with its code fences and comment rows emptied. No row of valid JSON starts like one."""
    return re.sub(JSON_WRAPPER_ROW, "", text, flags=re.MULTILINE)


def is_json(text: str) -> bool:
    """Return whether `text` starts as a JSON object or a list of objects."""
    return bool(re.match(JSON_START, remove_wrapper_rows(text)))


def convert_span(span: JsonSpan) -> Segment:
    """Convert `span` to a Segment. A time that is NaN, negative or above MAX_TIME_S becomes None."""
    times = span.timestamp or (span.start, span.end)
    if span.offsets:
        times = (span.offsets.start_ms / 1000, span.offsets.end_ms / 1000)
    start_s, end_s = (time_s if time_s is not None and 0 <= time_s <= MAX_TIME_S else None for time_s in times)
    return Segment(span.text or span.word or "", start_s, end_s, None if span.speaker is None else str(span.speaker))


def merge_subwords(tokens: Sequence[Segment]) -> list[Segment]:
    """Merge `tokens` into words. If any token starts with a space, those that do not continue the previous word."""
    has_leading_spaces = any(token.text[:1].isspace() for token in tokens)
    words: list[Segment] = []
    for token in tokens:
        if words and has_leading_spaces and not token.text[:1].isspace():
            words[-1] = replace(words[-1], text=words[-1].text + token.text, end_s=token.end_s)
        elif token.text:
            words.append(token)
    return words


def list_words(span: JsonSpan) -> list[Segment]:
    """Return the timed words of the segment `span`, from its words or else from its tokens."""
    if span.words:
        return list(map(convert_span, span.words))
    tokens = [convert_span(token) for token in span.tokens or () if isinstance(token, JsonSpan)]
    return merge_subwords([token for token in tokens if not re.fullmatch(CONTROL_TOKEN, token.text)])


def convert_segments(spans: Sequence[JsonSpan]) -> list[Segment]:
    """Convert the segment `spans`. One without a speaker takes that of its first word that has one."""
    segments = []
    is_turn_start = False
    for span in spans:
        speakers = [convert_span(item).speaker for item in (span, *(span.words or ()))]
        segments.append(
            replace(convert_span(span), speaker=next(filter(None, speakers), "" if is_turn_start else None))
        )
        is_turn_start = span.speaker_turn_next
    return segments


def find_segment_list(document: dict[str, object]) -> object:
    """Return the first list in `document` that has one of SEGMENT_KEYS and contains text, or an empty list."""
    for key in SEGMENT_KEYS:
        items = document.get(key)
        if isinstance(items, list) and any(isinstance(item, dict) and "text" in item for item in items):
            return items
    return []


def decode_transcript(text: str, subject: str) -> Transcript:
    """Decode the JSON `text`. Raise DubError for the script `subject` unless it is a transcript with times."""
    try:
        # Unlike msgspec, json accepts the NaN that Python writes.
        document = json.loads(remove_wrapper_rows(text), strict=False)
    except (ValueError, RecursionError) as error:
        raise InvalidJsonError(subject, f"it is not valid JSON ({error})", "Correct it, or export it again") from error
    if not isinstance(document, dict):
        document = {"segments": document}
    try:
        spans = msgspec.convert(find_segment_list(document), list[JsonSpan], strict=False)
        root = msgspec.convert({key: document.get(key) for key in ("text", "words")}, JsonSpan, strict=False)
    except (msgspec.ValidationError, UnicodeError, RecursionError) as error:
        raise DubError(subject, f"it is JSON, but not a Whisper transcript ({error})", JSON_REMEDY) from error
    words = [word for span in spans for word in list_words(span)] or list_words(root)
    transcript = Transcript(root.text or "", convert_segments(spans), words)
    if not any(segment.text and segment.start_s is not None for segment in transcript.segments or words):
        raise DubError(subject, "it is JSON, but not a Whisper transcript: it has no text with times", JSON_REMEDY)
    return transcript
