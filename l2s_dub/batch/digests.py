"""Compares files by content without reading large files that have not changed."""

import hashlib
import os
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

SAMPLE_BLOCK_BYTES = 1 << 18
SAMPLE_BLOCK_COUNT = 3


class FileDigest(msgspec.Struct, frozen=True):
    """The stored description of a file's content. The field names are keys in the manifest format."""

    size_bytes: int
    mtime_ns: int
    sample_sha256: str  # of the first, middle and last blocks, which cover all of a small file
    sha256: str


@dataclass
class FileSnapshot:
    """The state of a file at one time. The whole file is hashed only on demand."""

    path: Path
    size_bytes: int
    mtime_ns: int
    sample_sha256: str
    sha256: str | None = field(default=None, compare=False)

    def compute_digest(self) -> FileDigest:
        """Return the digest. If the file changed after the snapshot, `sha256` is empty and matches no content."""
        if self.sha256 is None:
            with self.path.open("rb") as file:
                sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            self.sha256 = sha256 if take_snapshot(self.path) == self else ""
        return FileDigest(self.size_bytes, self.mtime_ns, self.sample_sha256, self.sha256)

    def matches_digest(self, digest: FileDigest) -> bool:
        """Return True if the content is that of `digest`. Equal size, samples and mtime count as equal content."""
        if (self.size_bytes, self.sample_sha256) != (digest.size_bytes, digest.sample_sha256):
            return False
        if self.sha256 is None and self.mtime_ns == digest.mtime_ns:
            self.sha256 = digest.sha256
        return bool(digest.sha256) and self.compute_digest().sha256 == digest.sha256


def take_snapshot(path: Path) -> FileSnapshot | None:
    """Return the current state of `path`, or None if it is not a readable regular file."""
    if not os.path.isfile(path):
        return None
    sample_hash = hashlib.sha256()
    try:
        with path.open("rb") as file:
            file_stat = os.fstat(file.fileno())
            last_offset = max(0, file_stat.st_size - SAMPLE_BLOCK_BYTES)
            for index in range(SAMPLE_BLOCK_COUNT):
                file.seek(last_offset * index // (SAMPLE_BLOCK_COUNT - 1))
                sample_hash.update(file.read(SAMPLE_BLOCK_BYTES))
    except OSError:
        return None
    return FileSnapshot(path, file_stat.st_size, file_stat.st_mtime_ns, sample_hash.hexdigest())
