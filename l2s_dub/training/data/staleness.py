"""Detection of corpus clips whose source files, transcript or speaker changed after preprocessing."""

import hashlib
from pathlib import Path

from l2s_dub.errors import DubError
from l2s_dub.text.script import normalize_text
from l2s_dub.training.data.corpus import StoredClip
from l2s_dub.training.data.sources import ClipSource


def list_source_files(source: ClipSource) -> list[Path]:
    """Return the media file of `source`, followed by its `.phones` file if it has one."""
    phones_path = source.path.with_suffix(".phones")
    return [source.path, phones_path] if phones_path.is_file() else [source.path]


def compute_source_digest(source: ClipSource) -> bytes:
    """Return the concatenated SHA-256 digests of the files of `source`. Raises OSError if one is unreadable."""
    digest = b""
    for path in list_source_files(source):
        with path.open("rb") as file:
            digest += hashlib.file_digest(file, "sha256").digest()
    return digest


def is_clip_stale(clip: StoredClip, source: ClipSource) -> bool:
    """Return True if `source` must be preprocessed again to replace `clip`. A clip whose source is deleted is kept."""
    if clip.metadata.skip_reason:
        return True
    if not source.path.is_file():
        return False
    try:
        text = " ".join(normalize_text(source.text or "", str(source.path))) or None
        if text != clip.metadata.text or source.speaker != clip.metadata.speaker:
            return True
        if stored_digest := clip.read_source_digest():
            return stored_digest != compute_source_digest(source)
        shard_mtime = clip.shard_path.stat().st_mtime
        return any(path.stat().st_mtime > shard_mtime for path in list_source_files(source))
    except DubError, OSError:
        return True  # Preprocessing reports the cause.
