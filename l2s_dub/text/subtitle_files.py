"""Detects and parses SRT, WebVTT and ASS subtitles, and extracts their spoken rows."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import override

import pysubs2
from pysubs2.formats import get_format_class
from pysubs2.formats.subrip import SubripFormat

from l2s_dub.errors import DubError
from l2s_dub.text.annotations import AnnotatedText, SubtitleCue, find_matches
from l2s_dub.text.cleanup import RemovedText, clean_cues, remove_markup
from l2s_dub.text.repeated_cues import RawCue, merge_repeated_cues
from l2s_dub.text.segmentation import ScriptRow
from l2s_dub.text.speaker_labels import create_speaker_turn, is_speaker_name
from l2s_dub.text.timestamps import TIME_BEFORE_LABEL

ASS_FORMATS = ("ass", "ssa")
ASS_EVENT = r"[^,]*(, *-?[0-9]+:[0-9]+:[0-9]+(\.[0-9]+)? *){2}(,[^,]*){7}"  # the layer, two times and seven fields
ASS_DIALOGUE_ROW = r"^Dialogue: *\S+,[0-9]+:"
VTT_TIMING_ROW = r"^[0-9]{2}:[0-9]{2}\.[0-9]+ *-->"  # no hours, and a decimal point
TIME_BEFORE_ARROW = r":[0-9]{1,3}([.,][0-9]+)? *-->"
TIMING_ARROW = r"[0-9] *[-\u2013\u2014]+ ?> *[0-9]|^[0-9:,. ]*[0-9] *-->|--> *[0-9]+:"  # even with a malformed time
TIME = r"(?:[0-9]{1,4}:)?[0-9]{1,2}:[0-9]{1,2}(?:[.,][0-9]{1,9}|:[0-9]{3})?(?![0-9]|[:.,][0-9])"  # 0:01, 00:00:01,5
FULL_TIME = r"[0-9]{1,2}:[0-9]{1,2}:[0-9]{1,2}[.,][0-9]{1,3}"  # 0:00:01.000
TIMING_ROW = re.compile(
    r"\W{0,8}(?:[0-9]+\.?\s+)?"  # a bracket or a cue number
    rf"(?:({TIME})\s*[-\u2013\u2014]+ ?>\s*({TIME})"  # 0:01 --> 0:02
    rf"|({FULL_TIME})[^\w<]{{1,5}}({FULL_TIME}))"  # 0:00:01.000,0:00:02.000
    r"\S*"
)
CUE_SETTING = r"(?<!\S)[A-Za-z][A-Za-z0-9]*:\S+"  # align:start, X1:40
EMPTY_OVERRIDE_TAG = "{}"  # makes a row non-blank for pysubs2, and is absent from the plain text
CUE_INDEX = r"\s*#?[0-9]+\.?\s*"  # 12, #12, 12.


class TimedTextFormat(SubripFormat):
    """pysubs2's SRT reader with a timestamp syntax that covers WebVTT, and in which milliseconds are optional."""

    # Only the times next to an arrow match, so a time within a cue's text starts no cue.
    TIMESTAMP = re.compile(
        r"(?:^(?=\S+ --> )|(?<= --> ))"
        r"(?:([0-9]+):(?=[0-9]+:[0-9]{1,2}\b))?"  # hours
        r"([0-9]+):([0-9]+)"  # minutes and seconds
        r"(?:[.,:]([0-9]+))?"  # fraction of a second
    )

    @staticmethod
    @override
    def timestamp_to_ms(groups: Sequence[str]) -> int:
        """Convert the `groups` of a TIMESTAMP match to milliseconds."""
        hours, minutes, seconds, fraction = groups
        return pysubs2.make_time(h=int(hours or 0), m=int(minutes), s=float(f"{seconds}.{fraction}"))


def find_event_line_numbers(rows: Sequence[str], subtitle_format: str, subject: str) -> list[int]:
    """Return the line number of each event in `rows`. Raise DubError for a malformed one, which pysubs2 would skip."""
    line_numbers = []
    for line_number, row in enumerate(rows, 1):
        if subtitle_format in ASS_FORMATS:
            if not row.strip().startswith(("Dialogue:", "Comment:")):
                continue
            if not re.match(ASS_EVENT, row):
                cause = f"line {line_number} is not valid {subtitle_format.upper()}: {row[:60]!r}"
                raise DubError(subject, cause, "Write the event with ten fields, including a start and an end time")
            line_numbers.append(line_number)
        elif TIMING_ROW.match(row):
            line_numbers.append(line_number)
        elif re.search(TIMING_ARROW, row):
            example = "00:01:02,500 --> 00:01:04,000".replace(",", "." if subtitle_format == "vtt" else ",")
            cause = f"line {line_number} has no valid start and end time: {row[:60]!r}"
            raise DubError(subject, cause, f"Write them as {example}")
    return line_numbers


def find_cue_index_row(rows: Sequence[str], timing_index: int) -> int | None:
    """Return the index of the last non-blank row before `rows[timing_index]`, if it is a cue number."""
    for index in range(timing_index - 1, -1, -1):
        if rows[index].strip():
            return index if re.fullmatch(CUE_INDEX, rows[index]) else None
    return None


def select_cue_rows(rows: Sequence[str], line_numbers: Sequence[int], subtitle_format: str) -> Iterator[str]:
    """Yield each cue's times and text, without the cue numbers, identifiers and comments that pysubs2 reads as text."""
    is_numbered = find_cue_index_row(rows, line_numbers[0] - 1) is not None
    for line_number, next_line_number in zip(line_numbers, [*line_numbers[1:], len(rows) + 1], strict=True):
        timing = TIMING_ROW.match(rows[line_number - 1])
        assert timing
        text_rows = list(rows[line_number : next_line_number - 1])
        number_index = find_cue_index_row(text_rows, len(text_rows)) if next_line_number <= len(rows) else None
        if number_index is not None:
            starts_block = number_index > 0 and not text_rows[number_index - 1].strip()
            if starts_block or (is_numbered and number_index == len(text_rows) - 1):
                del text_rows[number_index:]
        if subtitle_format == "vtt" and "" in text_rows:
            del text_rows[text_rows.index("") :]
        yield " --> ".join(filter(None, timing.groups()))
        trailing_text = timing.string[timing.end() :]  # Whisper prints the cue's text on the timing row
        yield EMPTY_OVERRIDE_TAG + re.sub(CUE_SETTING, "", trailing_text)
        yield from text_rows
        yield ""


def get_event_content(event: pysubs2.SSAEvent) -> AnnotatedText:
    """Return the plain text of `event`, with a SpeakerTurn if it has an ASS Name field."""
    return AnnotatedText(event.plaintext, ((0, create_speaker_turn(event.name)),) if event.name.strip() else ())


def parse_cues(text: str, subtitle_format: str, subject: str) -> list[RawCue]:
    """Return the cues of `text`, sorted by start time. In SRT and WebVTT, a cue's first row is its timing row."""
    rows = text.split("\n")
    line_numbers = find_event_line_numbers(rows, subtitle_format, subject)
    subtitles = pysubs2.SSAFile()
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="pysubs2")  # about layers and margins
            if subtitle_format in ASS_FORMATS:
                subtitles = pysubs2.SSAFile.from_string(text, subtitle_format)
            elif line_numbers:
                file = io.StringIO("\n".join(select_cue_rows(rows, line_numbers, subtitle_format)) + "\n")
                TimedTextFormat.from_file(subtitles, file, subtitle_format, keep_html_tags=True)
        events = list(zip(subtitles.events, line_numbers, strict=True))
    except (ValueError, pysubs2.exceptions.Pysubs2Error) as error:
        raise DubError(subject, f"not valid {subtitle_format.upper()} ({error})", "Export it again") from error
    return [
        RawCue(event.start, event.end, event.text, get_event_content(event), line_number)
        for event, line_number in sorted(events, key=lambda pair: pair[0].start)
        if not (event.is_comment or event.is_drawing)
    ]


def remove_name_rows(contents: list[AnnotatedText], removed: RemovedText) -> list[AnnotatedText]:
    """Convert the first row of each of the cue `contents` to a turn if all are names, as in a Teams transcript."""
    cue_rows = [[row.strip() for row in content.text.split("\n") if row.strip()] for content in contents]
    if len(contents) < 2 or not all(len(rows) > 1 and not rows[1][0].islower() for rows in cue_rows):
        return contents
    names = [rows[0] for rows in cue_rows]
    if not all(map(is_speaker_name, names)):
        return contents
    removed.speaker_labels.extend(names)
    return [
        content.add_annotations([(0, create_speaker_turn(name))]).replace_matches(
            find_matches(re.escape(name), content.text)[:1], lambda _: ""
        )
        for content, name in zip(contents, names, strict=True)
    ]


def extract_subtitle_rows(
    text: str, subtitle_format: str, subject: str, has_line_numbers: bool, removed: RemovedText
) -> Iterator[ScriptRow]:
    """Yield the spoken rows of the subtitles in `text`, and add their speaker labels and sound notes to `removed`.

    Cues are numbered in time order, including those without words. A row's location is its cue number if
    `has_line_numbers` is False. `subject` names the script in errors.
    """
    cues = [
        replace(cue, content=remove_markup(cue.content, removed).replace_pattern(TIME_BEFORE_LABEL))
        for cue in parse_cues(text, subtitle_format, subject)
    ]
    cues = merge_repeated_cues(cues)
    contents = clean_cues(remove_name_rows([cue.content for cue in cues], removed), removed)
    for cue, content in zip(cues, contents, strict=False):
        subtitle_cue = SubtitleCue(cue.number, cue.start_ms / 1000, cue.end_ms / 1000)
        for row_index, row in enumerate(content.split_at("\n")):
            line_number = cue.line_number if subtitle_format in ASS_FORMATS else cue.line_number + row_index
            yield ScriptRow(row, f"line {line_number}" if has_line_numbers else f"cue {cue.number}", subtitle_cue)


def detect_subtitle_format(text: str) -> str | None:
    """Return pysubs2's name for the format of `text`, or None if it is not subtitles.

    File extensions are unreliable, so only the content is examined. Malformed times or a missing header are tolerated.
    """
    for subtitle_format in (*ASS_FORMATS, "vtt"):
        if get_format_class(subtitle_format).guess_format(text) == subtitle_format:
            return subtitle_format
    if re.search(ASS_DIALOGUE_ROW, text, flags=re.MULTILINE):
        return "ass"
    if re.search(VTT_TIMING_ROW, text, flags=re.MULTILINE):
        return "vtt"
    if re.search(TIME_BEFORE_ARROW, text) or any(map(TIMING_ROW.match, text.split("\n"))):
        return "srt"
    return None
