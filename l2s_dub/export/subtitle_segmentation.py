"""Groups the words of a dub into subtitle cues and rows, by dynamic programming over the break positions."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

from l2s_dub.export.subtitle_breaks import SENTENCE_BREAK_COST, compute_break_costs
from l2s_dub.export.subtitle_timing import (
    MAX_CUE_DURATION_MS,
    MAX_LEAD_OUT_MS,
    MIN_CUE_DURATION_MS,
    MIN_CUE_GAP_MS,
    TimedCue,
    compute_reading_time_ms,
    convert_to_ms,
    schedule_cues,
)
from l2s_dub.results import Line, Plan, Word

MAX_ROW_CHARACTER_COUNT = 42
MAX_PAUSE_S = 1.5  # a longer pause always ends a cue
MAX_FREE_PAUSE_S = 0.4  # a shorter pause within a cue has no cost
MIN_PHRASE_CHARACTER_COUNT = 20  # a shorter part of a sentence is a fragment

# The terms of a cue's cost, on the scale of the break costs in subtitle_breaks.py.
CUE_COST = 2.0
ROW_BREAK_WEIGHT = 0.5  # relative to a cue break at the same position
ROW_IMBALANCE_COST = 8.0  # times the squared difference of the row lengths, in units of MAX_ROW_CHARACTER_COUNT
FRAGMENT_COST = 10.0  # times the fraction of MIN_PHRASE_CHARACTER_COUNT that is missing
JOINED_SENTENCE_COST = 3.0  # for each sentence end within a cue of whole sentences
JOINED_FRAGMENT_COST = 14.0  # for each sentence end within any other cue
PAUSE_COST_PER_S = 5.0
READING_DEFICIT_COST_PER_MS = 0.002
DURATION_DEFICIT_COST_PER_MS = 0.03


def get_timed_words(line: Line) -> list[Word]:
    """Return the non-empty words of `line`. If it has no word timestamps, its duration is divided evenly."""
    if line.words:
        return [Word(" ".join(word.text.split()), word.start_s, word.end_s) for word in line.words if word.text.strip()]
    texts = line.text.split()
    word_duration_s = (line.end_s - line.start_s) / max(1, len(texts))
    return [
        Word(text, line.start_s + index * word_duration_s, line.start_s + (index + 1) * word_duration_s)
        for index, text in enumerate(texts)
    ]


def is_same_speaker(line: Line, next_line: Line, is_script_punctuated: bool) -> bool:
    """Return whether one person says the consecutive `line` and `next_line`. Names decide, or else faces.

    One person can have another face number after a cut. If `is_script_punctuated`, a sentence that continues in
    lower case is therefore attributed to one speaker, whatever its faces.
    """
    if line.speaker or next_line.speaker:
        return line.speaker == next_line.speaker
    is_mid_sentence = (line.text[-1:].isalnum() or line.text.endswith(",")) and next_line.text[:1].islower()
    return line.face == next_line.face or (is_script_punctuated and is_mid_sentence)


def split_into_utterances(lines: Sequence[Line]) -> list[list[Word]]:
    """Return the words of the voiced `lines`, split wherever a cue must end.

    That is at a change of speaker, at unvoiced words, and at a pause over MAX_PAUSE_S.
    """
    utterances: list[list[Word]] = []
    is_script_punctuated = any(line.source == "script" and line.text.endswith((".", "?", "!")) for line in lines[:-1])
    previous_line = None
    for line in lines:
        words = get_timed_words(line)
        if not words:
            continue
        is_continuation = (
            previous_line is not None
            and previous_line.voiced
            and is_same_speaker(previous_line, line, is_script_punctuated)
        )
        for word in words if line.voiced else ():
            if not is_continuation or word.start_s - utterances[-1][-1].end_s > MAX_PAUSE_S:
                utterances.append([])
            utterances[-1].append(word)
            is_continuation = True
        previous_line = line
    return utterances


class CueSegmenter:
    """Finds the cues of minimum total cost for the `words` of one utterance.

    `start` and `stop` are word indices, as in a slice. A cue has a bounded word count, so the time is linear.
    """

    def __init__(self, words: Sequence[Word]) -> None:
        self._words = words
        self._break_costs = compute_break_costs(words)
        self._character_offsets = [0, *accumulate(len(word.text) + 1 for word in words)]
        self._start_times_ms = [convert_to_ms(word.start_s) for word in words]
        self._end_times_ms = [convert_to_ms(word.end_s) for word in words]
        # Prefix sums over the boundaries between words.
        pauses_s = (next_word.start_s - word.end_s for word, next_word in pairwise(words))
        self._excess_pause_sums_s = [0, *accumulate(max(0, pause_s - MAX_FREE_PAUSE_S) for pause_s in pauses_s)]
        self._sentence_counts = [0, *accumulate(int(cost == SENTENCE_BREAK_COST) for cost in self._break_costs)]

    def find_cues(self) -> list[TimedCue]:
        """Return the cues in order, each with the interval of its speech."""
        total_costs = [0.0]  # by `stop`
        best_starts = [0]
        for stop in range(1, len(self._words) + 1):
            total_cost, start = min(
                (total_costs[start] + self._compute_cue_cost(start, stop), start) for start in self._list_starts(stop)
            )
            total_costs.append(total_cost)
            best_starts.append(start)

        cues = []
        stop = len(self._words)
        while stop:
            start = best_starts[stop]
            _, row_break = self._find_row_break(start, stop)
            row_words = (self._words[start:row_break], self._words[row_break:stop])
            rows = tuple(" ".join(word.text for word in words) for words in row_words if words)
            cues.append(TimedCue(self._start_times_ms[start], self._end_times_ms[stop - 1], rows))
            stop = start
        return cues[::-1]

    def _count_characters(self, start: int, stop: int) -> int:
        return self._character_offsets[stop] - self._character_offsets[start] - 1

    def _list_starts(self, stop: int) -> range:
        """Return each `start` within the length and duration limits. A single word is always allowed."""
        start = stop - 1
        while (
            start > 0
            and self._count_characters(start - 1, stop) <= 2 * MAX_ROW_CHARACTER_COUNT + 1
            and self._end_times_ms[stop - 1] - self._start_times_ms[start - 1] <= MAX_CUE_DURATION_MS
        ):
            start -= 1
        return range(start, stop)

    def _find_row_break(self, start: int, stop: int) -> tuple[float, int]:
        """Return the cost of the best layout, infinite if none fits, and the index at which its first row stops."""
        if stop - start == 1 or self._count_characters(start, stop) <= MAX_ROW_CHARACTER_COUNT:
            return 0, stop
        best_layout = (math.inf, stop)
        for index in range(start + 1, stop):
            top_length = self._count_characters(start, index)
            if top_length > MAX_ROW_CHARACTER_COUNT:
                break
            bottom_length = self._count_characters(index, stop)
            if bottom_length <= MAX_ROW_CHARACTER_COUNT:
                imbalance = (top_length - bottom_length) / MAX_ROW_CHARACTER_COUNT
                cost = ROW_BREAK_WEIGHT * self._break_costs[index - 1] + ROW_IMBALANCE_COST * imbalance**2
                best_layout = min(best_layout, (cost, index))
        return best_layout

    def _compute_cue_cost(self, start: int, stop: int) -> float:
        """Return the cost of one cue, including the break at its end."""
        layout_cost, _ = self._find_row_break(start, stop)
        return (
            CUE_COST
            + self._break_costs[stop - 1]
            + layout_cost
            + self._compute_sentence_cost(start, stop)
            + self._compute_timing_cost(start, stop)
        )

    def _compute_sentence_cost(self, start: int, stop: int) -> float:
        """Return the cost of a cue's sentence fragments and inner sentence ends."""
        inner_end_count = self._sentence_counts[stop - 1] - self._sentence_counts[start]
        # Index -1 is the end of the utterance, which counts as a sentence end, as its start does.
        if self._break_costs[start - 1] == self._break_costs[stop - 1] == SENTENCE_BREAK_COST:
            return JOINED_SENTENCE_COST * inner_end_count
        missing_fraction = max(0, 1 - self._count_characters(start, stop) / MIN_PHRASE_CHARACTER_COUNT)
        return JOINED_FRAGMENT_COST * inner_end_count + FRAGMENT_COST * missing_fraction

    def _compute_timing_cost(self, start: int, stop: int) -> float:
        """Return the cost of a cue's inner pauses, and of having too little display time."""
        latest_end_ms = self._end_times_ms[stop - 1] + MAX_LEAD_OUT_MS
        if stop < len(self._words):
            latest_end_ms = min(latest_end_ms, self._start_times_ms[stop] - MIN_CUE_GAP_MS)
        available_ms = latest_end_ms - self._start_times_ms[start]
        reading_time_ms = compute_reading_time_ms(self._count_characters(start, stop))
        return (
            PAUSE_COST_PER_S * (self._excess_pause_sums_s[stop - 1] - self._excess_pause_sums_s[start])
            + READING_DEFICIT_COST_PER_MS * max(0, reading_time_ms - available_ms)
            + DURATION_DEFICIT_COST_PER_MS * max(0, MIN_CUE_DURATION_MS - available_ms)
        )


def create_cues(plan: Plan) -> list[TimedCue]:
    """Return the cues of the voiced lines of `plan` in time order, each with its display interval."""
    cues = [cue for words in split_into_utterances(plan.lines) for cue in CueSegmenter(words).find_cues()]
    cues.sort(key=lambda cue: cue.start_ms)
    return list(schedule_cues(cues, convert_to_ms(plan.duration_s)))
