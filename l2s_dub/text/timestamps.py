"""Removes the timestamps of a plain transcript, and converts them to cues."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from l2s_dub.text.annotations import AnnotatedText, SubtitleCue, Timestamp, find_matches
from l2s_dub.text.speaker_labels import (
    DIARIZATION_ID,
    NAME,
    LabelKind,
    classify_label,
    create_speaker_turn,
    is_speaker_name,
)

TIME = r"[0-9]{1,2}(?:[:;][0-9]{2}){1,3}(?:[.,][0-9]+)?"  # 0:01, 00:00:01.500, 00;00;01;12
TIME_RANGE = rf"{TIME}(?: ?[-,\u2013] ?{TIME})?"  # the end is optional
ZERO_TIME_PREFIX = r"\s*0?0[:;]"  # hour or minute zero, which a time of day rarely has
# Ann Lee, **Speaker 1**, [Ann (she/her)]
SPEAKER = rf"\*{{0,2}}\[?(?P<speaker>{DIARIZATION_ID}|{NAME})(?: \([^()\n0-9]{{1,40}}\))?\]?\*{{0,2}}"
TIMESTAMP_PATTERNS = [
    # "Ann Lee  0:01": Otter, Teams, Zoom, Rev AI
    rf"^[ \t]*{SPEAKER}:?(?: [-|])?[ \t]+(?P<time>{TIME_RANGE})(?:[ \t]*$|  +|\t)",
    # "Ann Lee (00:01):": Rev, Trint
    rf"^[ \t]*{SPEAKER}:? [(\[](?P<time>{TIME_RANGE})[])]:?",
    # "00:00:01 Ann Lee" above the speech: Premiere, Word
    rf"^[ \t]*[(\[]?(?P<time>{TIME_RANGE})[])]?(?:[ \t]*\n| - |[ \t]+){SPEAKER}[ \t]*$(?=\n.*\w)",
    # "0:01" alone on a row
    rf"^[ \t]*(?P<time>{TIME_RANGE})[ \t]*$",
    # "(0:01):" at the start of a row
    rf"^[ \t]*\((?P<time>{TIME_RANGE})\):?",
]
LEADING_TIME = rf"^[ \t]*(?P<time>{TIME}(?: ?- ?{TIME})?)(?=[ \t])"  # "10:30 is late": a timestamp or a time of day
# "00:00:01 Ann:"
TIME_BEFORE_LABEL = rf"^[ \t]*(?P<time>[0-9]{{1,2}}:[0-9]{{2}}:[0-9]{{2}}(?:[.,][0-9]+)?)(?=[ \t]+{NAME}:\s)"
SECONDS = r"[0-9]{1,9}(?:\.[0-9]+)?"
BRACKETED_TIME = (
    rf"\[ ?(?P<time>{TIME_RANGE}"  # [00:01:02]
    rf"|{SECONDS}s ?-+> ?{SECONDS}s) ?\]"  # [0.00s -> 2.50s], as faster-whisper's examples print it
)
TSV_HEADER = r"^start\tend\ttext$"
TIME_COLUMNS = r"^([0-9.]+)\t([0-9.]+)\t"  # Audacity's label files and Whisper's TSV

# A timecode does not state its frame rate. At 24 to 60 fps, this one gives an error of at most 0.5 s.
ASSUMED_FRAME_RATE = 30
SECONDS_PER_HOUR = 3600
MS_PER_SECOND = 1000


def parse_time(text: str) -> float:
    """Convert `text` to seconds. Its fields are s, m:s, h:m:s, or h:m:s and a frame number."""
    fields = [float(field) for field in re.split("[:;]", text.replace(",", "."))]
    frame_number = fields.pop() if len(fields) == 4 else 0
    time_s = sum(field * 60.0**index for index, field in enumerate(reversed(fields)))
    return time_s + min(frame_number / ASSUMED_FRAME_RATE, 1)


def parse_timestamp(match: re.Match[str]) -> Timestamp:
    """Return the time or the time range in the group "time" of `match`."""
    # In "0:01,0:05" the comma separates two times, and in "0:01,5" it starts a fraction.
    times = re.findall(rf"{TIME}(?![0-9:;])|{SECONDS}", match["time"])
    return Timestamp(*map(parse_time, times[:2]))


def is_timestamp_series(matches: Sequence[re.Match[str]]) -> bool:
    """Return whether the times of `matches` recur or start at zero, unlike a time of day."""
    return len(matches) > 1 or any(re.match(ZERO_TIME_PREFIX, match["time"]) for match in matches)


def replace_with_timestamps(content: AnnotatedText, matches: Sequence[re.Match[str]]) -> AnnotatedText:
    """Replace each of `matches` in `content` with its Timestamp."""
    return content.annotate_matches(matches, parse_timestamp).replace_matches(matches)


def remove_timestamp_format(pattern: str, content: AnnotatedText, removed_labels: list[str]) -> AnnotatedText:
    """Replace the timestamps of `pattern` in `content` with annotations, if they recur or start at zero.

    The speaker names that they include become SpeakerTurns, and are appended to `removed_labels`.
    """
    candidates = find_matches(pattern, content.text)
    speaker_counts = Counter(match.groupdict().get("speaker") for match in candidates)

    def is_timestamp(match: re.Match[str]) -> bool:
        speaker = match.groupdict().get("speaker")
        if speaker is None or is_speaker_name(speaker):
            return True
        return speaker_counts[speaker] > 1 and classify_label(speaker) is not LabelKind.PHRASE

    matches = list(filter(is_timestamp, candidates))
    if not is_timestamp_series(matches):
        return content
    labels = [match for match in matches if match.groupdict().get("speaker")]
    removed_labels.extend(match["speaker"] for match in labels)
    content = content.annotate_matches(labels, lambda match: create_speaker_turn(match["speaker"]))
    return replace_with_timestamps(content, matches)


def remove_time_columns(content: AnnotatedText) -> AnnotatedText:
    """Replace the start and end columns of `content` with Timestamps. Whisper's are in ms, and Audacity's in s."""
    matches = find_matches(TIME_COLUMNS, content.text)
    fields = [field for match in matches for field in match.groups()]
    if all(re.fullmatch(SECONDS, field) for field in fields):
        is_ms = all(map(str.isdigit, fields)) and any(int(field) >= MS_PER_SECOND for field in fields)
        units_per_second = MS_PER_SECOND if is_ms else 1
        content = content.annotate_matches(
            matches, lambda match: Timestamp(float(match[1]) / units_per_second, float(match[2]) / units_per_second)
        )
    return content.replace_matches(matches).replace_pattern(TSV_HEADER)


def list_timestamps(content: AnnotatedText) -> list[tuple[int, Timestamp]]:
    """Return the Timestamps of `content`, each with its offset."""
    return [(offset, annotation) for offset, annotation in content.annotations if isinstance(annotation, Timestamp)]


def remove_timestamps(content: AnnotatedText, removed_labels: list[str]) -> AnnotatedText:
    """Replace the timestamps of the transcript `content` with annotations.

    The speaker names next to them are appended to `removed_labels`. A bracketed time is annotated but stays in the
    text, where it is removed as part of a speaker label or like any other bracket.
    """
    for pattern in TIMESTAMP_PATTERNS:
        content = remove_timestamp_format(pattern, content, removed_labels)
    leading_times = find_matches(LEADING_TIME, content.text)
    if len(leading_times) > 1 and re.match(ZERO_TIME_PREFIX, leading_times[0]["time"]):
        content = replace_with_timestamps(content, leading_times)
    content = replace_with_timestamps(content, find_matches(TIME_BEFORE_LABEL, content.text))
    content = remove_time_columns(content)
    bracketed_times = find_matches(BRACKETED_TIME, content.text)
    if is_timestamp_series(bracketed_times) or list_timestamps(content):
        content = content.annotate_matches(bracketed_times, parse_timestamp)
    return content


def find_unordered_timestamp(content: AnnotatedText) -> int | None:
    """Return the offset of the first Timestamp in `content` that precedes the previous one or ends before its start."""
    previous_start_s = 0.0
    for offset, timestamp in list_timestamps(content):
        if timestamp.start_s < previous_start_s or timestamp.start_s > (timestamp.end_s or math.inf):
            return offset
        previous_start_s = timestamp.start_s
    return None


def add_timestamp_cues(content: AnnotatedText) -> AnnotatedText:
    """Add a SubtitleCue for each Timestamp of `content`, and one for any words before the first.

    A timestamp without a duration lasts until the next one, or indefinitely if it is the last.
    """
    timestamps = list_timestamps(content)
    if not timestamps:
        return content
    first_offset, first_timestamp = timestamps[0]
    if re.search(r"\w", content.text[:first_offset]):
        # Timecode often starts at a whole hour, which then stands for the first frame.
        timestamps.insert(0, (0, Timestamp(first_timestamp.start_s // SECONDS_PER_HOUR * SECONDS_PER_HOUR)))
    cues: list[tuple[int, SubtitleCue]] = []
    for (offset, timestamp), (_, next_timestamp) in pairwise([*timestamps, (0, Timestamp(math.inf))]):
        end_s = timestamp.end_s if timestamp.end_s and timestamp.end_s > timestamp.start_s else next_timestamp.start_s
        cues.append((offset, SubtitleCue(len(cues) + 1, timestamp.start_s, end_s)))
    return content.add_annotations(cues)
