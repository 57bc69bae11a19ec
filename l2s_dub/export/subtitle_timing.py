"""The display intervals of subtitle cues. Times are multiples of 10 ms, the resolution of ASS."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

MIN_CUE_DURATION_MS = 840  # 5/6 s, rounded up
MAX_CUE_DURATION_MS = 7000
MIN_CUE_GAP_MS = 90  # two frames at 23.976 fps, rounded up
MAX_CLOSED_GAP_MS = 500  # a shorter gap is reduced to MIN_CUE_GAP_MS, to prevent flicker
MAX_LEAD_IN_MS = 120  # before the first word
MAX_LEAD_OUT_MS = 1000  # after the last word
READING_TIME_PER_CHARACTER_MS = 50  # 20 characters per second


class TimedCue(NamedTuple):
    """One or two rows of text, and their interval."""

    start_ms: int
    end_ms: int
    rows: tuple[str, ...]


def convert_to_ms(time_s: float) -> int:
    """Return `time_s` in milliseconds, rounded to a multiple of 10."""
    return 10 * round(100 * time_s)


def compute_reading_time_ms(character_count: int) -> int:
    """Return the display duration that a cue of `character_count` characters requires."""
    return max(MIN_CUE_DURATION_MS, character_count * READING_TIME_PER_CHARACTER_MS)


def schedule_cues(cues: Sequence[TimedCue], video_duration_ms: int) -> Iterator[TimedCue]:
    """Replace the speech interval of each of `cues`, which are sorted by start, with its display interval.

    A cue is extended into free time until it has its reading time: first at its end, then at its start. It delays
    the next cue only to reach MIN_CUE_DURATION_MS, or to reach its reading time during simultaneous speech.
    """
    earliest_start_ms = 0
    for next_index, cue in enumerate(cues, 1):
        reading_time_ms = compute_reading_time_ms(sum(map(len, cue.rows)))
        has_next_cue = next_index < len(cues)
        latest_end_ms = cues[next_index].start_ms - MIN_CUE_GAP_MS if has_next_cue else video_duration_ms

        available_ms = min(latest_end_ms, cue.end_ms + MAX_LEAD_OUT_MS) - cue.start_ms
        lead_in_ms = min(MAX_LEAD_IN_MS, max(0, reading_time_ms - available_ms))
        start_ms = max(earliest_start_ms, cue.start_ms - lead_in_ms)

        end_ms = max(cue.end_ms, min(start_ms + reading_time_ms, cue.end_ms + MAX_LEAD_OUT_MS))
        if has_next_cue and cues[next_index].start_ms < cue.end_ms:
            end_ms = max(latest_end_ms, min(cue.end_ms, start_ms + reading_time_ms))
        elif end_ms > latest_end_ms or (has_next_cue and cues[next_index].start_ms - end_ms < MAX_CLOSED_GAP_MS):
            end_ms = latest_end_ms
        end_ms = min(max(end_ms, start_ms + MIN_CUE_DURATION_MS), start_ms + MAX_CUE_DURATION_MS)
        if start_ms < video_duration_ms:
            end_ms = min(end_ms, video_duration_ms)

        yield TimedCue(start_ms, end_ms, cue.rows)
        earliest_start_ms = end_ms + MIN_CUE_GAP_MS
