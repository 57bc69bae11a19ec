"""Resolves the annotations of a script to the speaker, cue and start time of each word."""

from collections import deque
from dataclasses import dataclass
from itertools import accumulate

from l2s_dub.text.annotations import AnnotatedText, Annotation, SpeakerTurn, SubtitleCue, WordTime
from l2s_dub.text.speaker_labels import normalize_speaker_name

WORD_TIME_TOLERANCE_S = 1.0  # how far a word's start time may lie outside its cue


@dataclass(frozen=True)
class WordAttributes:
    """The speaker and the times of a word."""

    speaker: str | None
    is_turn_start: bool  # the previous word has another speaker
    subtitle_cue: SubtitleCue | None
    start_hint_s: float | None


class AttributeTracker:
    """Follows the annotations of a script's rows while the rows are split into words.

    Splitting changes only whitespace and punctuation, so positions are counted in alphanumeric characters.
    """

    def __init__(self) -> None:
        self._pending: deque[tuple[int, Annotation]] = deque()
        self._position = 0
        self._names_by_key: dict[str, str] = {}
        self._speaker: str | None = None
        self._subtitle_cue: SubtitleCue | None = None

    def start_row(self, content: AnnotatedText, subtitle_cue: SubtitleCue | None) -> None:
        """Queue the annotations of `content`, the next row. `subtitle_cue` is the row's cue, if it has one."""
        self._subtitle_cue = subtitle_cue or self._subtitle_cue
        if content.annotations:
            positions = list(accumulate(map(str.isalnum, content.text), initial=self._position))
            self._pending.extend((positions[offset], annotation) for offset, annotation in content.annotations)

    def consume_word(self, text: str) -> WordAttributes:
        """Return the attributes of `text`, the next word of the current row."""
        turns = []
        start_hint_s = None
        while self._pending and self._pending[0][0] <= self._position:
            position, annotation = self._pending.popleft()
            match annotation:
                case SpeakerTurn():
                    turns.append(annotation)
                case SubtitleCue():
                    self._subtitle_cue = annotation
                case WordTime() if position == self._position and self._is_within_cue(annotation.start_s):
                    start_hint_s = annotation.start_s
        self._position += sum(map(str.isalnum, text))
        is_turn_start = bool(turns) and self._change_speaker([turn.name for turn in turns if turn.name])
        return WordAttributes(self._speaker, is_turn_start, self._subtitle_cue, start_hint_s)

    def _is_within_cue(self, time_s: float) -> bool:
        """Return whether there is a current cue and it contains `time_s`, within WORD_TIME_TOLERANCE_S."""
        cue = self._subtitle_cue
        return cue is not None and cue.start_s - WORD_TIME_TOLERANCE_S <= time_s <= cue.end_s + WORD_TIME_TOLERANCE_S

    def _change_speaker(self, names: list[str]) -> bool:
        """Make the last of `names` the speaker, or None if there is none. Return False if it is the same speaker."""
        previous_speaker = self._speaker
        self._speaker = None
        for name in names:
            self._speaker = self._names_by_key.setdefault(normalize_speaker_name(name), name)
        return self._speaker is None or self._speaker != previous_speaker
