"""The on-disk corpus format: corpus.json, and zip shards of audio, mouth crops and labels."""

import io
import os
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray

from l2s_dub.array_types import Waveform
from l2s_dub.constants import LATENTS_PER_VIDEO_FRAME
from l2s_dub.errors import DubError
from l2s_dub.media.audio_decoder import decode_flac
from l2s_dub.media.grayscale_video import decode_grayscale_video
from l2s_dub.models.config import CropStyle
from l2s_dub.utils.atomic_write import write_atomically
from l2s_dub.utils.versioned_config import StrictConfig, read_versioned_config

CORPUS_FORMAT_VERSION = 1
MANIFEST_FILENAME = "corpus.json"
MAX_OPEN_SHARDS = 64

# A shard contains METADATA_MEMBER, and members named "<clip index>.<suffix>".
METADATA_MEMBER = "clips.json"
AUDIO_SUFFIX = "flac"
VIDEO_SUFFIX = "mp4"
LABELS_SUFFIX = "labels"
SOURCE_DIGEST_SUFFIX = "sha256"  # optional

# Field name -> key in METADATA_MEMBER.
STORED_METADATA_KEYS = {
    "latent_count": "n_ticks",
    "has_video": "is_filmed",
    "has_audio": "is_heard",
    "skip_reason": "skipped",
}

LABEL_DTYPE = np.dtype([("token", "u1"), ("log_hz", "<f2"), ("voiced", "?")])
type Labels = NDArray[np.void]  # one LABEL_DTYPE record per latent frame


class CorpusManifest(StrictConfig, frozen=True):
    """The contents of corpus.json: the `--crop` and `--tracker` options that all clips were preprocessed with."""

    version: int
    crop: CropStyle
    tracker: str


class ClipMetadata(StrictConfig, frozen=True, rename=STORED_METADATA_KEYS):
    """One record of a shard's METADATA_MEMBER."""

    source: str  # the path of the media file
    speaker: str = ""
    text: str | None = None  # the normalized transcript
    latent_count: int = 0
    has_video: bool = False
    has_audio: bool = True
    skip_reason: str | None = None  # if set, the shard has no data for this clip

    @property
    def frame_count(self) -> int:
        return self.latent_count // LATENTS_PER_VIDEO_FRAME


@dataclass(frozen=True)
class EncodedClip:
    """A preprocessed clip that is ready to be written to a shard."""

    metadata: ClipMetadata
    members: dict[str, bytes]  # by suffix

    @property
    def size_bytes(self) -> int:
        return sum(len(contents) for contents in self.members.values())


class Clip(Protocol):
    """The interface through which training tasks read a clip."""

    def __hash__(self) -> int: ...
    @property
    def metadata(self) -> ClipMetadata: ...
    def load_waveform(self) -> Waveform:
        """Return the audio at speech level. The clip must have audio."""

    def load_labels(self) -> Labels:
        """Return the token, pitch and voicing of each latent frame."""

    def load_mouth_crops(self, frame_indices: Sequence[int], /) -> NDArray[np.uint8]:
        """Return the crops (frame, height, width) at `frame_indices`. The clip must have video."""


@dataclass(frozen=True, eq=False)
class StoredClip:
    """A clip that is decoded from its shard on each access."""

    metadata: ClipMetadata
    shard_path: Path
    index: int  # within the shard

    def load_waveform(self) -> Waveform:
        return decode_flac(self._read_member(AUDIO_SUFFIX))

    def load_labels(self) -> Labels:
        return np.frombuffer(self._read_member(LABELS_SUFFIX), LABEL_DTYPE)

    def load_mouth_crops(self, frame_indices: Sequence[int]) -> NDArray[np.uint8]:
        return decode_grayscale_video(self._read_member(VIDEO_SUFFIX), frame_indices)

    def read_source_digest(self) -> bytes | None:
        """Return the digest of the clip's source files, or None if its shard does not store one."""
        try:
            open_shard(self.shard_path, os.getpid()).getinfo(f"{self.index}.{SOURCE_DIGEST_SUFFIX}")
        except KeyError:
            return None
        return self._read_member(SOURCE_DIGEST_SUFFIX)

    def _read_member(self, suffix: str) -> bytes:
        try:
            return open_shard(self.shard_path, os.getpid()).read(f"{self.index}.{suffix}")
        except (OSError, KeyError, zipfile.BadZipFile) as error:
            raise create_corrupt_shard_error(self.shard_path, error) from error


@lru_cache(MAX_OPEN_SHARDS)
def open_shard(shard_path: Path, process_id: int) -> zipfile.ZipFile:
    """Open `shard_path`. The result is cached, since parsing the zip index costs more than reading a member.

    `process_id` is part of the cache key, so that a forked worker does not share its parent's file offset.
    """
    return zipfile.ZipFile(shard_path)


def create_corrupt_shard_error(shard_path: Path, error: Exception) -> DubError:
    """Return the user error for `error`, which occurred while reading `shard_path`."""
    return DubError(shard_path, f"the shard is corrupt ({error})", "Delete it, and run the same prepare command again")


def read_manifest(directory: Path) -> CorpusManifest:
    """Return the manifest of the corpus in `directory`."""
    manifest_path = directory / MANIFEST_FILENAME
    if not manifest_path.is_file():
        raise DubError(directory, f"not a corpus: {MANIFEST_FILENAME} is missing", "Create one with l2s-dub prepare")
    return read_versioned_config(manifest_path, CorpusManifest, CORPUS_FORMAT_VERSION, "corpus")


def list_shards(directory: Path) -> list[Path]:
    """Return the shard paths of the corpus in `directory`, oldest first."""
    return sorted(directory.glob("shard-*.zip"))


def read_clips(directory: Path) -> list[StoredClip]:
    """Return the clips of the corpus in `directory`, including skipped ones.

    A corpus is append-only: if several shards have a clip from the same source, the latest one is returned.
    """
    open_shard.cache_clear()  # A shard may have been deleted and written again under the same name.
    clips = []
    for shard_path in list_shards(directory):
        try:
            with zipfile.ZipFile(shard_path) as shard:
                records = msgspec.json.decode(shard.read(METADATA_MEMBER), type=list[ClipMetadata])
        except (OSError, KeyError, zipfile.BadZipFile, msgspec.DecodeError) as error:
            raise create_corrupt_shard_error(shard_path, error) from error
        clips += [StoredClip(metadata, shard_path, index) for index, metadata in enumerate(records)]
    latest_shard_by_source = {clip.metadata.source: clip.shard_path for clip in clips}
    return [clip for clip in clips if clip.shard_path == latest_shard_by_source[clip.metadata.source]]


def write_shard(directory: Path, clips: Sequence[EncodedClip]) -> None:
    """Append a shard that contains `clips` to the corpus in `directory`."""
    last_number = max((int(path.stem.removeprefix("shard-")) for path in list_shards(directory)), default=0)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as shard:
        shard.writestr(METADATA_MEMBER, msgspec.json.encode([clip.metadata for clip in clips]))
        for index, clip in enumerate(clips):
            for suffix, contents in clip.members.items():
                shard.writestr(f"{index}.{suffix}", contents)
    with write_atomically(directory / f"shard-{last_number + 1:06}.zip", overwrite=False) as temporary_path:
        temporary_path.write_bytes(buffer.getvalue())
