"""Decides whether an output is a dub of an input from the two media files alone, without a manifest."""

import filecmp
from collections.abc import Generator
from contextlib import closing
from itertools import zip_longest
from pathlib import Path

from l2s_dub.errors import DubError
from l2s_dub.media.probe import probe_media
from l2s_dub.media.process import create_file_input, run_ffmpeg

SIZE_AND_CHECKSUM_COLUMNS = slice(4, 6)  # of a framecrc row: stream index, DTS, PTS, duration, size, checksum


def has_synthetic_track(path: Path) -> bool:
    """Return True if `path` has an audio track with the title that l2s-dub sets. MXF and MPEG store no titles."""
    try:
        return any(stream.is_synthetic for stream in probe_media(path).get_streams("audio"))
    except DubError:
        return False


def read_video_checksums(path: Path, codec: str) -> Generator[list[bytes]]:
    """Yield the size and checksum of each video packet of `path` (`codec` "copy") or decoded frame ("rawvideo")."""
    command = create_file_input(path, fflags="+genpts")["V:0"].output("pipe:", c=codec, format="framecrc")
    with run_ffmpeg(command) as process:
        for row in process.stdout:
            if row.startswith(b"0,"):
                yield row.replace(b",", b" ").split()[SIZE_AND_CHECKSUM_COLUMNS]


def has_same_video_checksums(first_path: Path, second_path: Path, codec: str) -> bool:
    """Return True if `first_path` and `second_path` have the same non-empty sequence of checksums with `codec`."""
    has_frames = False
    with (
        closing(read_video_checksums(first_path, codec)) as first_checksums,
        closing(read_video_checksums(second_path, codec)) as second_checksums,
    ):
        for first_checksum, second_checksum in zip_longest(first_checksums, second_checksums):
            if first_checksum != second_checksum:
                return False
            has_frames = True
    return has_frames


def check_same_video(input_path: Path, output_path: Path) -> None:
    """Raise DubError unless `output_path` has the video frames of `input_path`."""
    # Containers may packetize the same frames differently, so only decoding can prove that two videos differ.
    if not any(has_same_video_checksums(input_path, output_path, codec) for codec in ("copy", "rawvideo")):
        cause = f"it exists already, and is the dub of a different video than {input_path}"
        raise DubError(output_path, cause, "Choose another output directory, or pass --overwrite")


def is_tagged_dub(input_path: Path, output_path: Path) -> bool:
    """Return True if `output_path` is a dub of `input_path`. Raises DubError if it is the dub of another video."""
    if not has_synthetic_track(output_path) or filecmp.cmp(input_path, output_path, shallow=False):
        return False
    check_same_video(input_path, output_path)
    return True
