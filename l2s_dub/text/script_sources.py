"""Loads a script from the options, from a sidecar file of the input, or from one of its subtitle tracks."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from l2s_dub.errors import DubError
from l2s_dub.media.probe import MediaInfo, StreamInfo, probe_media
from l2s_dub.media.subtitles import describe_subtitle_track, read_subtitle_track
from l2s_dub.text.cleanup import RemovedText
from l2s_dub.text.script import Script
from l2s_dub.text.script_files import MAX_SCRIPT_BYTES, parse_script_file
from l2s_dub.text.sidecar_files import CONTAINER_EXTENSIONS, ENGLISH_TAG, find_sidecar_files

UNDETERMINED_LANGUAGE_TAGS = ("", "und", "unk", "mul")


@dataclass(frozen=True)
class ScriptCandidate:
    """A sidecar file or subtitle track: either its parsed `script`, or the `error` that makes it unusable."""

    script: Script | None
    error: DubError | None


def build_script(data: bytes | str, name: str, is_explicit: bool, has_line_numbers: bool = True) -> Script:
    """Parse `data` into a Script called `name`. Errors give cue numbers if `has_line_numbers` is False."""
    if len(data) > MAX_SCRIPT_BYTES:
        cause = f"the script is larger than {MAX_SCRIPT_BYTES // 10**6} MB"
        raise DubError(name, cause, "Use a file that contains only the spoken text")
    removed = RemovedText()
    words = parse_script_file(data, name, removed, has_line_numbers)
    return Script(name, words, is_explicit, removed.format_notes(name))


def load_script_file(path: Path, is_explicit: bool) -> Script:
    """Read and parse the text or subtitle file at `path`."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_SCRIPT_BYTES + 1)
    except OSError as error:
        remedy = "Check the path, or pass the text with --text"
        raise DubError(path, f"cannot be opened ({error.strerror})", remedy) from error
    return build_script(data, str(path), is_explicit)


def create_language_error(subject: str | Path, language: str) -> DubError:
    """Return the error for the sidecar file or track `subject`, which is tagged with the non-English `language`."""
    return DubError(subject, f"it is tagged {language!r}, not as English", "If it is English, pass it to --script")


def load_sidecar_file(path: Path, foreign_language: str) -> Script:
    """Load the sidecar file at `path`. Raise DubError if its name has a `foreign_language` tag."""
    if foreign_language:
        raise create_language_error(path, foreign_language)
    if not path.is_file():  # opening a named pipe would block
        raise DubError(path, "not a regular file", "Pass the script with --script")
    return load_script_file(path, is_explicit=False)


def get_track_language(track: StreamInfo) -> str:
    """Return the lower-case language tag of `track`, or an empty string."""
    return track.tags.get("language", "").lower()


def is_foreign_language(language: str) -> bool:
    """Return whether the tag `language` names a language other than English."""
    return language not in UNDETERMINED_LANGUAGE_TAGS and not re.fullmatch(ENGLISH_TAG, language)


def load_subtitle_track(media: MediaInfo, track: StreamInfo, is_explicit: bool) -> Script:
    """Extract and parse the subtitle `track` of `media`. Its language tag is ignored if `is_explicit`."""
    name = describe_subtitle_track(media, track)
    language = get_track_language(track)
    if not is_explicit and is_foreign_language(language):
        raise create_language_error(name, language)
    data = read_subtitle_track(media, track, MAX_SCRIPT_BYTES + 1)
    return build_script(data, name, is_explicit, has_line_numbers=False)


def rank_subtitle_tracks(media: MediaInfo) -> list[StreamInfo]:
    """Return the subtitle tracks of `media` in order of preference."""

    def get_sort_key(track: StreamInfo) -> tuple[bool, ...]:
        language = get_track_language(track)
        dispositions = track.dispositions
        return (
            is_foreign_language(language),
            "forced" in dispositions or "comment" in dispositions,  # a forced track has only the foreign dialogue
            language in UNDETERMINED_LANGUAGE_TAGS,
            "default" not in dispositions,
        )

    return sorted(media.get_streams("subtitle"), key=get_sort_key)


def load_script(text: str | None, path: Path | None) -> Script:
    """Load the script at `path` (`--script`), or parse `text` (`--text`) if `path` is None.

    If `path` is a video container, its first usable subtitle track is loaded.
    """
    if path is None:
        return build_script(text or "", "--text", is_explicit=True)
    if path.suffix[1:].lower() not in CONTAINER_EXTENSIONS:
        return load_script_file(path, is_explicit=True)
    media = probe_media(path)
    errors = []
    for track in rank_subtitle_tracks(media):
        try:
            return load_subtitle_track(media, track, is_explicit=True)
        except DubError as error:
            errors.append(error)
    if errors:
        raise errors[0]
    raise DubError(path, "the container has no subtitle track", "Pass a text or subtitle file")


def find_scripts(media: MediaInfo) -> Iterator[ScriptCandidate]:
    """Yield the sidecar files and subtitle tracks of `media` in order of preference. Each is loaded on demand."""
    sidecar_files = find_sidecar_files(media.path)
    loaders: list[Callable[[], Script]] = [
        *(partial(load_sidecar_file, path, language) for path, language in sidecar_files if not language),
        *(partial(load_subtitle_track, media, track, is_explicit=False) for track in rank_subtitle_tracks(media)),
        *(partial(load_sidecar_file, path, language) for path, language in sidecar_files if language),
    ]
    for loader in loaders:
        try:
            yield ScriptCandidate(loader(), None)
        except DubError as error:
            yield ScriptCandidate(None, error)
