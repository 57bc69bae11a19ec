"""Finds a video's sidecar scripts by file name, such as `take.en.srt` for `take.mp4`."""

import os
import re
import time
from collections import defaultdict
from functools import lru_cache
from pathlib import Path

from l2s_dub.errors import DubError
from l2s_dub.text.script_files import MAX_SCRIPT_BYTES, decode_text, normalize_control_characters
from l2s_dub.text.whisper_json import InvalidJsonError, decode_transcript

SCRIPT_SUFFIXES = (".srt", ".vtt", ".ass", ".ssa", ".txt", ".json")  # in order of preference
CONTAINER_EXTENSIONS = frozenset("3gp avi flv m2ts m4v mkv mks mov mp4 mpeg mpg mts mxf ogv ts webm wmv".split())
ENGLISH_TAG = r"(en|eng|english)([-_]\w+)*"  # en, en-us
LANGUAGE_TAG = r"[a-z]{2,3}([-_]\w+)*"  # fr, pt-br
DISPOSITION_TAGS = frozenset({"sdh", "cc", "default", "forced"})
AUDIO_EXTENSIONS = frozenset({"flac", "m4a", "mp3", "wav"})  # whisper.cpp writes take.wav.json for take.wav
HEARING_IMPAIRED_TAG = "hi"  # after an English tag; otherwise it is Hindi
JSON_TIME_KEY = rb'"(?:start|offsets|timestamp)"'
JSON_SEGMENTS_KEY = rb'"(?:segments|transcription|chunks)"\s*:\s*\['
MTIME_RESOLUTION_NS = 2 * 10**9  # of the coarsest file system


def get_name_prefix(file_name: str) -> str:
    """Return the lower-case part of `file_name` before its first dot."""
    return file_name.lower().partition(".")[0]


@lru_cache(maxsize=64)
def index_script_files(directory: Path, cache_version: int) -> dict[str, list[str]]:
    """Return the script file names in `directory` by name prefix. A new `cache_version` bypasses the cache."""
    names_by_prefix = defaultdict(list)
    for name in os.listdir(directory):
        if name.lower().endswith(SCRIPT_SUFFIXES):
            names_by_prefix[get_name_prefix(name)].append(name)
    return dict(names_by_prefix)


def list_candidate_names(video_path: Path) -> list[str]:
    """Return the names of the script files that have the directory and the name prefix of `video_path`."""
    directory = video_path.absolute().parent
    try:
        mtime_ns = directory.stat().st_mtime_ns
        # A recently modified directory can be modified again without a change of its mtime.
        is_cacheable = abs(time.time_ns() - mtime_ns) > MTIME_RESOLUTION_NS
        names_by_prefix = index_script_files(directory, mtime_ns if is_cacheable else time.time_ns())
    except OSError:  # a directory can be searchable without being readable
        paths = [video_path.with_suffix(suffix) for suffix in SCRIPT_SUFFIXES]
        return [path.name for path in paths if path.is_file()]
    return names_by_prefix.get(get_name_prefix(video_path.name), [])


def get_non_english_tags(tags: list[str], video_extension: str) -> list[str]:
    """Return `tags` without `video_extension`, audio extensions, dispositions and a leading English tag."""
    tags = [tag for tag in tags if tag != video_extension and tag not in DISPOSITION_TAGS | AUDIO_EXTENSIONS]
    if tags and re.fullmatch(ENGLISH_TAG, tags[0]):
        return [tag for tag in tags[1:] if tag != HEARING_IMPAIRED_TAG]
    return tags


def is_json_transcript(path: Path) -> bool:
    """Return whether the file at `path` is a JSON transcript, even a damaged one, and not a report or other JSON."""
    try:
        if not path.is_file():  # opening a named pipe would block
            return False
        with path.open("rb") as file:
            data = file.read(MAX_SCRIPT_BYTES)
    except OSError:
        return False
    ascii_data = data.replace(b"\0", b"")  # the keys then match in UTF-16 too
    if not re.search(JSON_TIME_KEY, ascii_data):
        return False
    try:
        decode_transcript(normalize_control_characters(decode_text(data, path.name)), path.name)
    except InvalidJsonError:
        return b'"text"' in ascii_data and bool(re.search(JSON_SEGMENTS_KEY, ascii_data))
    except DubError:
        return False
    return True


def find_sidecar_files(video_path: Path) -> list[tuple[Path, str]]:
    """Return (path, non-English language tag or "") for each sidecar script of `video_path`, in order of preference."""
    video_stem = video_path.stem.lower()
    video_extension = video_path.suffix[1:].lower()
    ranked_files = []
    for name in list_candidate_names(video_path):
        stem, suffix = os.path.splitext(name.lower())
        if not f"{stem}.".startswith(f"{video_stem}."):
            continue
        tags = stem.removeprefix(video_stem).split(".")[1:]
        languages = get_non_english_tags(tags, video_extension)
        # A tag that is not a language, as in take.2.srt or take.mov.srt, identifies another video.
        if not all(re.fullmatch(LANGUAGE_TAG, tag) and tag not in CONTAINER_EXTENSIONS for tag in languages):
            continue
        if suffix == ".json" and not is_json_transcript(video_path.with_name(name)):
            continue
        sort_key = (
            suffix == ".json",  # any other format is more likely to have been corrected
            "forced" in tags,
            not name.startswith(video_path.stem),  # the letter case differs
            video_extension not in tags,
            SCRIPT_SUFFIXES.index(suffix),
            len(tags),
        )
        ranked_files.append((sort_key, video_path.with_name(name), ".".join(languages)))
    return [(path, language) for _, path, language in sorted(ranked_files)]
