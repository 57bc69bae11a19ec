"""Discovery of clips, speakers and transcripts in the common dataset layouts."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from l2s_dub.errors import DubError
from l2s_dub.media.containers import VIDEO_SUFFIXES
from l2s_dub.training.text_files import read_utf8_text

MEDIA_SUFFIXES = VIDEO_SUFFIXES | {".wav", ".flac", ".mp3", ".m4a", ".ogg", ".opus", ".aac", ".aif", ".aiff"}
LIBRISPEECH_NAME_PATTERN = re.compile(r"(?P<chapter>(?P<speaker>\d+)-\d+)-\d+")
GRID_PAUSE_LABELS = ("sil", "sp")


@dataclass(frozen=True)
class ClipSource:
    """A media file, with its speaker id and its transcript if it has one."""

    path: Path
    speaker: str
    text: str | None


@cache
def read_librispeech_transcripts(chapter_path: Path) -> dict[str, str]:
    """Return the transcripts in the .trans.txt file `chapter_path`, by utterance id."""
    transcripts = {}
    for line in read_utf8_text(chapter_path).splitlines():
        utterance_id, _, text = line.partition(" ")
        transcripts[utterance_id] = text
    return transcripts


def read_sidecar_transcript(path: Path) -> str:
    """Return the transcript in `path`, which is plain text or in the format of LRS2 and LRS3."""
    text = read_utf8_text(path)
    if lrs_match := re.match(r"Text:(.*)", text):
        return re.sub(r"\{\w+\}", "", lrs_match[1]).strip()  # Tags such as {LG} and {NS} mark non-speech sounds.
    return text.strip()


def find_grid_alignment(media_path: Path) -> Path | None:
    """Return the .align file of `media_path`. GRID distributes them separately, so their location varies."""
    parent = media_path.parent
    for directory in (parent, parent / "align", parent.parent / "align", parent.parent / "alignments" / parent.name):
        alignment_path = directory / f"{media_path.stem}.align"
        if alignment_path.is_file():
            return alignment_path
    return None


def read_grid_transcript(alignment_path: Path) -> str:
    """Return the words in `alignment_path`. GRID's speakers are British, so the letter z becomes "zed"."""
    labels = [line.split()[-1] for line in read_utf8_text(alignment_path).splitlines() if line.strip()]
    return " ".join("zed" if label == "z" else label for label in labels if label not in GRID_PAUSE_LABELS)


def create_source(media_path: Path) -> ClipSource:
    """Look up the speaker and transcript of `media_path`. The speaker id is its directory, except in LibriSpeech."""
    speaker = str(media_path.parent)
    if match := LIBRISPEECH_NAME_PATTERN.fullmatch(media_path.stem):
        speaker = f"librispeech-{match['speaker']}"
        chapter_path = media_path.with_name(f"{match['chapter']}.trans.txt")
        if chapter_path.is_file():
            return ClipSource(media_path, speaker, read_librispeech_transcripts(chapter_path).get(media_path.stem))
    sidecar_path = media_path.with_suffix(".txt")
    if sidecar_path.is_file():
        return ClipSource(media_path, speaker, read_sidecar_transcript(sidecar_path))
    if alignment_path := find_grid_alignment(media_path):
        return ClipSource(media_path, speaker, read_grid_transcript(alignment_path))
    return ClipSource(media_path, speaker, None)


def read_tsv_sources(tsv_path: Path) -> Iterator[ClipSource]:
    """Yield the clips that `tsv_path` lists. Relative paths are relative to its directory."""
    rows = csv.DictReader(read_utf8_text(tsv_path).splitlines(), delimiter="\t", quoting=csv.QUOTE_NONE)
    if "path" not in (rows.fieldnames or ()):
        raise DubError(tsv_path, "the 'path' column is missing", "Add the tab-separated header: path speaker text")
    for row in rows:
        if row["path"]:
            media_path = tsv_path.parent / row["path"]
            yield ClipSource(media_path, row.get("speaker") or str(media_path.parent), row.get("text") or None)


def find_sources(input_path: Path) -> list[ClipSource]:
    """Return the clips in `input_path`: a directory to search recursively, a .tsv list or a single media file."""
    if not input_path.exists():
        raise DubError(input_path, "no such file or directory", "Check the path")
    input_path = input_path.resolve()
    read_librispeech_transcripts.cache_clear()  # A transcript may have been edited since the last call.
    if not input_path.is_dir():
        if input_path.suffix.lower() == ".tsv":
            return list(read_tsv_sources(input_path))
        return [create_source(input_path)]
    sources = []
    for path in sorted(input_path.rglob("*")):
        is_hidden = any(part.startswith(".") for part in path.relative_to(input_path).parts)
        if path.suffix.lower() in MEDIA_SUFFIXES and not is_hidden:
            sources.append(create_source(path))
    return sources
