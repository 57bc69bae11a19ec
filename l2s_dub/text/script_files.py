"""Decodes and validates the contents of a script file, and parses it as plain text, subtitles or Whisper's JSON."""

import re
from contextlib import suppress

from l2s_dub.errors import DubError
from l2s_dub.text.cleanup import RemovedText, annotate_transcript
from l2s_dub.text.script import ScriptWord, parse_rows
from l2s_dub.text.segmentation import MAX_WORD_COUNT, check_word_count, split_rows
from l2s_dub.text.transcript_segments import extract_segment_rows, normalize_segments
from l2s_dub.text.whisper_json import decode_transcript, is_json

MAX_SCRIPT_BYTES = 20_000_000
MAX_LINE_COUNT = 200_000
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
FORMAT_REMEDY = "Save it as plain text, SRT, WebVTT or ASS"

UNSUPPORTED_FORMAT = (
    r"\{\\rtf|%PDF|PK\x03"  # RTF, PDF, and ZIP containers such as DOCX
    r"|<\?xml|<tt\b|(?i:<!doctype|<html|<sami)"  # XML, TTML, HTML, SAMI
    r"|\{[0-9]+\}\{[0-9]+\}|Scenarist_SCC"  # MicroDVD, SCC
    r"|.*\x00"  # binary data
)
LINE_FILE_TABLE = r"^\[\[line\]\]"
MOJIBAKE = (
    "\u00e2\u20ac|\u00c3[\u00a0-\u00bf]"  # UTF-8 that was decoded as Windows-1252
    "|[\ufffd\udc80-\udcff]"  # a replacement character, or an undecodable byte in a command-line argument
)
NONSTANDARD_NEWLINE = r"\r\r?\n|[\r\x85\u2028\u2029]"
SUBTITLE_HINT = r"[0-9]:[0-9]|WEBVTT|(?i:V4\+? Styles)"  # without a match, pysubs2 is not imported


def decode_text(data: bytes, subject: str) -> str:
    """Decode `data` from one of ENCODINGS. `subject` names the file in errors."""
    import chardet

    if encoding := chardet.detect(data, include_encodings=ENCODINGS, max_bytes=len(data) + 1)["encoding"]:
        with suppress(UnicodeDecodeError):
            return data.decode(encoding)
    raise DubError(subject, "it is not plain text in UTF-8, UTF-16 or Windows-1252", f"{FORMAT_REMEDY}, in UTF-8")


def normalize_control_characters(text: str) -> str:
    """Return `text` with LF newlines, and without byte order marks, trailing NULs or a DOS end-of-file marker."""
    text = re.sub(NONSTANDARD_NEWLINE, "\n", text.replace("\N{BYTE ORDER MARK}", ""))
    return text.rstrip("\x00\x1a")


def validate_text(text: str, subject: str, row_unit: str = "line") -> None:
    """Raise DubError for the script `subject` if `text` is too long, in an unsupported format, or wrongly decoded.

    `row_unit` is what errors call a row of `text`.
    """
    if text.count("\n") > MAX_LINE_COUNT:
        cause = f"the script has more than {MAX_LINE_COUNT:,} {row_unit}s"
        raise DubError(subject, cause, "Split the script and the video into shorter parts")
    if re.match(UNSUPPORTED_FORMAT, text.lstrip(), re.DOTALL):
        raise DubError(subject, "it is not plain text", FORMAT_REMEDY)
    if re.search(LINE_FILE_TABLE, text, re.MULTILINE):
        raise DubError(subject, "it is a line file", "Pass it to --retake")
    if match := re.search(MOJIBAKE, text):
        line_number = text.count("\n", 0, match.start()) + 1
        cause = f"{row_unit} {line_number} has wrongly encoded characters ({match[0]})"
        raise DubError(subject, cause, "Retype them, and save the script in UTF-8")


def parse_json_transcript(text: str, subject: str, removed: RemovedText) -> tuple[ScriptWord, ...]:
    """Parse `text`, the JSON of the script `subject`, and add its speaker labels and sound notes to `removed`."""
    transcript = decode_transcript(text, subject)
    check_word_count(max(len(transcript.words), len(transcript.text.split())), subject)
    transcript = normalize_segments(transcript)
    spoken_text = "\n".join(segment.text for segment in transcript.segments)
    validate_text(spoken_text, subject, "segment")
    check_word_count(len(spoken_text.split(maxsplit=MAX_WORD_COUNT)), subject)
    return parse_rows(extract_segment_rows(transcript, removed), subject)


def parse_script_file(
    data: bytes | str, subject: str, removed: RemovedText, has_line_numbers: bool = True
) -> tuple[ScriptWord, ...]:
    """Parse `data`, the contents of the script `subject`, and add its speaker labels and sound notes to `removed`.

    `has_line_numbers` is False for a subtitle track, whose errors give cue numbers instead.
    """
    text = data if isinstance(data, str) else decode_text(data, subject)
    text = normalize_control_characters(text)
    if is_json(text):
        return parse_json_transcript(text, subject, removed)
    validate_text(text, subject)
    if re.search(SUBTITLE_HINT, text):
        from l2s_dub.text.subtitle_files import detect_subtitle_format, extract_subtitle_rows

        if subtitle_format := detect_subtitle_format(text):
            rows = extract_subtitle_rows(text, subtitle_format, subject, has_line_numbers, removed)
            return parse_rows(rows, subject)
    check_word_count(len(text.split(maxsplit=MAX_WORD_COUNT)), subject)
    return parse_rows(split_rows(annotate_transcript(text, removed)), subject)
