"""The line file format: TOML that a user edits and passes to `--retake`."""

import base64
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from l2s_dub.errors import DubError
from l2s_dub.options import MAX_STEPS
from l2s_dub.results import AudioMode, Line, Source, Take, Word
from l2s_dub.retake.takes import parse_phone_sequence
from l2s_dub.text.script_files import decode_text
from l2s_dub.utils.versioned_config import StrictConfig, create_version_error

FORMAT_VERSION = 1
MAX_FILE_BYTES = 50_000_000
MAX_QUOTATION_LENGTH = 60
# The TOML key of each field that is stored under another name.
STORED_KEYS = {
    "start_s": "start",
    "end_s": "end",
    "duration_s": "duration",
    "tracked_frame_range": "watched",
    "speaker_faces": "speakers",
    "excluded_frame_ranges": "excluded_frames",
    "entries": "line",
}

type Seconds = Annotated[float, Meta(ge=-1e6, le=1e6)]
type FaceId = Annotated[int, Meta(ge=1, le=1_000_000_000)]
type FrameIndex = Annotated[int, Meta(ge=0)]


class StoredLine(msgspec.Struct, frozen=True, array_like=True):
    """The content of an entry's `take` key: the line before any edit. The order of the fields is part of the format."""

    start_s: Seconds
    end_s: Seconds
    face: int | None
    source: Source
    text: str
    confidence: float | None
    guessed: bool
    doubtful: bool
    reader: str | None
    reason: str
    words: list[tuple[str, Seconds, Seconds, float | None]]  # the fields of Word
    take: tuple[int, str, bool, tuple[int, int] | None] | None  # the fields of Take, without voice and seed
    speaker: str | None = None
    off_screen: bool = False


class LineEntry(StrictConfig, frozen=True, kw_only=True, rename=STORED_KEYS):
    """One `[[line]]` table."""

    start_s: Seconds
    end_s: Seconds
    text: str | None = None
    speaker: str | None = None
    face: FaceId | None = None
    voice: str | None = None
    seed: Annotated[int, Meta(ge=0)] | None = None
    take: str | None = None


class LineFile(StrictConfig, frozen=True, kw_only=True, rename=STORED_KEYS):
    """A whole line file: the settings that a retake shares with the original dub, and the lines."""

    version: int
    duration_s: float | None = None  # of the video
    model: str = "builtin"
    steps: Annotated[int, Meta(ge=1, le=MAX_STEPS)] | None = None
    audio: AudioMode = "add"
    start_s: Seconds | None = None
    end_s: Seconds | None = None
    tracked_frame_range: tuple[FrameIndex, int] | None = None
    gain_db: Annotated[float, Meta(ge=-60, le=60)] | None = None
    excluded_frame_ranges: tuple[tuple[FrameIndex, FrameIndex], ...] = ()
    speaker_faces: dict[str, tuple[FaceId, ...]] = msgspec.field(default_factory=dict)
    entries: tuple[LineEntry, ...] = ()


def encode_take(line: Line) -> str:
    """Return `line` as the value of a `take` key. The voice and seed are left out, because they have their own keys."""
    take = line.take
    stored_line = StoredLine(
        start_s=line.start_s,
        end_s=line.end_s,
        face=line.face,
        source=line.source,
        text=line.text,
        confidence=line.confidence,
        guessed=line.guessed,
        doubtful=line.doubtful,
        reader=line.reader,
        reason=line.reason,
        words=[(word.text, word.start_s, word.end_s, word.confidence) for word in line.words],
        take=(take.start_index, take.phones, take.has_lip_features, take.audible_range) if take else None,
        speaker=line.speaker,
        off_screen=line.off_screen,
    )
    return base64.b64encode(msgspec.json.encode(stored_line)).decode()


def decode_take(text: str) -> Line:
    """Return the line that `encode_take` stored in `text`, with an empty voice and seed 0. Raises ValueError."""
    stored_line = msgspec.json.decode(base64.b64decode(text, validate=True), type=StoredLine)
    take = None
    if stored_line.take:
        take = Take("", 0, *stored_line.take)
        tokens = parse_phone_sequence(take.phones).tokens
        audible_tokens = tokens[slice(*take.audible_range)] if take.audible_range else tokens
        if not audible_tokens.any() or stored_line.face is None:
            raise ValueError("a voiced line needs an audible phone and a face")
    return Line(
        start_s=stored_line.start_s,
        end_s=stored_line.end_s,
        face=stored_line.face,
        source=stored_line.source,
        text=stored_line.text,
        confidence=stored_line.confidence,
        voiced=take is not None,
        guessed=stored_line.guessed,
        reason=stored_line.reason,
        words=tuple(Word(*fields) for fields in stored_line.words),
        doubtful=stored_line.doubtful,
        reader=stored_line.reader,
        take=take,
        speaker=stored_line.speaker,
        off_screen=stored_line.off_screen,
    )


def parse_toml(path: Path, text: str) -> dict[str, Any]:
    """Parse `text`. A syntax error becomes a DubError that names `path` and quotes the offending row."""
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        row = text.split("\n")[error.lineno - 1].strip()
        if "\\" in row:
            remedy = "Write a path with forward slashes"
        elif "\xa0" in row:
            remedy = "Replace the no-break space (\\xa0) with a plain space"
        else:
            remedy = 'Write each key once under its [[line]], times as in 0.5, and text in straight "quotes"'
        quotation = f": {row[:MAX_QUOTATION_LENGTH]!r}" if row else ""
        raise DubError(path, f"not a valid line file ({error}){quotation}", remedy) from error


def convert_table[T: msgspec.Struct](path: Path, table: Any, struct_type: type[T], location: str) -> T:
    """Validate the TOML `table` as `struct_type`. A DubError names `path`, `location` and the allowed keys."""
    try:
        return msgspec.convert(table, struct_type)
    except msgspec.ValidationError as error:
        allowed_keys = ", ".join(struct_type.__struct_encode_fields__)
        remedy = f"Correct it: numbers have no quotes, times are plain seconds, and the allowed keys are {allowed_keys}"
        raise DubError(path, f"not a valid line file ({location}: {error})", remedy) from error


def read_line_file(path: Path) -> LineFile:
    """Read and validate the line file at `path`. Raises DubError."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise DubError(path, f"cannot be opened ({error.strerror})", "Give a file that --lines wrote") from error
    if len(data) > MAX_FILE_BYTES:
        cause = f"the line file is larger than {MAX_FILE_BYTES // 10**6} MB"
        raise DubError(path, cause, "Split it, and the video with it")
    text = re.sub(r"\r\n?", "\n", decode_text(data, str(path)).lstrip("\ufeff"))
    document = parse_toml(path, text)
    if "version" not in document:
        raise DubError(path, "not a line file, since it has no version", "Begin it with the row: version = 1")
    version = document["version"]
    if isinstance(version, int) and version != FORMAT_VERSION:
        raise create_version_error(path, "line file", version, FORMAT_VERSION)
    tables = document.get("line")
    if isinstance(tables, list):  # validated one by one, so that an error gives the number of its [[line]]
        for number, table in enumerate(tables, 1):
            convert_table(path, table, LineEntry, f"[[line]] {number}")
    return convert_table(path, document, LineFile, "before the first [[line]]")
