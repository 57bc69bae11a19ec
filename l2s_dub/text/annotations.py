"""Text with annotations, such as speaker turns and times, that keep their positions while the text is edited."""

import re
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from operator import itemgetter


@dataclass(frozen=True)
class SubtitleCue:
    """The number and interval of a subtitle cue, or of a timed segment of a transcript."""

    number: int  # from 1, in time order
    start_s: float
    end_s: float  # math.inf after a transcript's last start-only timestamp


@dataclass(frozen=True)
class SpeakerTurn:
    """The start of a speaker's turn."""

    name: str | None  # None for a marker without a name, such as a dialogue dash


@dataclass(frozen=True)
class Timestamp:
    """A timestamp of a transcript, before it is validated and converted to a SubtitleCue."""

    start_s: float
    end_s: float | None = None


@dataclass(frozen=True)
class WordTime:
    """The start time of the next word."""

    start_s: float


type Annotation = SubtitleCue | SpeakerTurn | Timestamp | WordTime
type Replacer = Callable[[re.Match[str]], str]
type Annotator = Callable[[re.Match[str]], Annotation | None]


def blank_match(match: re.Match[str]) -> str:
    """Return a space and the newlines of `match`. Errors then give the line numbers of the original file."""
    return " " + "\n" * match[0].count("\n")


def find_matches(pattern: str | re.Pattern[str], text: str) -> list[re.Match[str]]:
    """Return the matches of `pattern` in `text`. A string pattern is compiled in multiline mode."""
    return list((re.compile(pattern, re.MULTILINE) if isinstance(pattern, str) else pattern).finditer(text))


@dataclass(frozen=True)
class AnnotatedText:
    """An immutable text and its annotations. They are stored separately, so they affect no pattern match."""

    text: str
    annotations: tuple[tuple[int, Annotation], ...] = ()  # (character offset, annotation), sorted by offset

    def add_annotations(self, annotations: Iterable[tuple[int, Annotation]]) -> AnnotatedText:
        """Return the text with the (offset, annotation) pairs `annotations` added."""
        return AnnotatedText(self.text, tuple(sorted([*self.annotations, *annotations], key=itemgetter(0))))

    def annotate_matches(self, matches: Iterable[re.Match[str]], annotator: Annotator) -> AnnotatedText:
        """Return the text with the result of `annotator`, unless it is None, at the end of each of `matches`."""
        return self.add_annotations((match.end(), annotation) for match in matches if (annotation := annotator(match)))

    def replace_matches(self, matches: Iterable[re.Match[str]], replacer: Replacer = blank_match) -> AnnotatedText:
        """Replace each of the ordered `matches` with the result of `replacer`.

        An annotation within a match stays within its replacement.
        """
        pending = deque(self.annotations)
        annotations = []
        parts = []
        previous_end = shift = 0
        for match in matches:
            replacement = replacer(match)
            start, end = match.span()
            while pending and pending[0][0] < end:
                offset, annotation = pending.popleft()
                annotations.append((min(offset, start + len(replacement)) + shift, annotation))
            parts += [self.text[previous_end:start], replacement]
            previous_end = end
            shift += len(replacement) - (end - start)
        annotations += [(offset + shift, annotation) for offset, annotation in pending]
        return AnnotatedText("".join([*parts, self.text[previous_end:]]), tuple(annotations))

    def replace_pattern(self, pattern: str | re.Pattern[str], replacer: Replacer = blank_match) -> AnnotatedText:
        """Replace each match of `pattern` with the result of `replacer`."""
        return self.replace_matches(find_matches(pattern, self.text), replacer)

    def split_at(self, separator: str) -> list[AnnotatedText]:
        """Split the text at each `separator`. An annotation directly before a separator stays in the earlier part."""
        pending = deque(self.annotations)
        parts = []
        start = 0
        for part in self.text.split(separator):
            annotations = []
            while pending and pending[0][0] <= start + len(part):
                offset, annotation = pending.popleft()
                annotations.append((max(0, offset - start), annotation))
            parts.append(AnnotatedText(part, tuple(annotations)))
            start += len(part) + len(separator)
        return parts


def join_texts(parts: Iterable[AnnotatedText], separator: str) -> AnnotatedText:
    """Concatenate `parts` with `separator` between them. This is the inverse of `AnnotatedText.split_at`."""
    texts = []
    annotations: list[tuple[int, Annotation]] = []
    start = 0
    for part in parts:
        texts.append(part.text)
        annotations += [(start + offset, annotation) for offset, annotation in part.annotations]
        start += len(part.text) + len(separator)
    return AnnotatedText(separator.join(texts), tuple(annotations))
