"""Invalid inputs and output paths raise one specific error before any model loads, and create no files."""

import os
import shutil
import sys

import pytest

from l2s_dub import DubError, Options, UsageError, dub
from support.media import LIPS_VIDEO, create_media

pytestmark = pytest.mark.usefixtures("forbid_model_loading")

THIRTEEN_HOUR_SOURCE = "-f lavfi -i color=s=16x16:r=1/600:d=46800"


def create_truncated_video(path, options):
    """Write the first half of the bytes of the sample, remuxed with `options`, to `path`."""
    data = create_media(path, "-i", LIPS_VIDEO, "-c copy", options).read_bytes()
    path.write_bytes(data[: len(data) // 2])


# Each case is a function that creates the input, and the expected error pattern.
INVALID_INPUTS = {
    "missing": (lambda path: None, "No such file"),
    "empty": (lambda path: path.touch(), "the file is empty"),
    "text": (lambda path: path.write_text("plain text\n" * 99), "not a video"),
    "pipe": (os.mkfifo, "not a regular file"),
    "audio-only": (lambda path: create_media(path, "-f lavfi -i sine=d=1"), "no video stream"),
    "color-bars": (lambda path: create_media(path, "-f lavfi -i smptebars=d=1"), "no face"),
    "too-wide": (lambda path: create_media(path, "-f lavfi -i color=s=8200x16:d=0.1"), "8200x16.*8192"),
    "too-long": (lambda path: create_media(path, THIRTEEN_HOUR_SOURCE), "longer than 12 hours"),
    "too-long-without-header-duration": (
        lambda path: create_media(path, THIRTEEN_HOUR_SOURCE, "-f matroska -live 1"),
        "longer than 12 hours",
    ),
    "truncated-mp4": (lambda path: create_truncated_video(path, "-movflags +faststart"), r"stops at 1\.\d+ s"),
    "truncated-mkv": (lambda path: create_truncated_video(path, "-f matroska"), r"stops at 1\.\d+ s"),
    "concat": (lambda path: path.write_text("ffconcat version 1.0\nfile valid.mp4\n"), "playlist"),
}


@pytest.mark.parametrize(("create_input", "expected_pattern"), INVALID_INPUTS.values(), ids=INVALID_INPUTS)
def test_invalid_input_is_rejected(create_input, expected_pattern, tmp_path):
    shutil.copy(LIPS_VIDEO, tmp_path / "valid.mp4")
    video_path = tmp_path / "in.mp4"
    create_input(video_path)
    initial_paths = set(tmp_path.iterdir())
    with pytest.raises(DubError, match=expected_pattern) as raised:
        dub(video_path, tmp_path / "new" / "out.mp4")
    assert raised.value.subject == str(video_path)
    assert set(tmp_path.iterdir()) == initial_paths


@pytest.mark.parametrize("create_link", [None, os.symlink, os.link])
def test_input_is_never_overwritten(create_link, tmp_path):
    video_path = shutil.copy(LIPS_VIDEO, tmp_path / "in.mp4")
    output_path = video_path
    if create_link:
        output_path = tmp_path / "out.mp4"
        create_link(video_path, output_path)
    with pytest.raises(DubError, match="inputs are never overwritten"):
        dub(video_path, output_path, Options(overwrite=True))
    assert video_path.read_bytes() == LIPS_VIDEO.read_bytes()


@pytest.mark.parametrize(
    ("output_name", "expected_pattern"),
    [
        ("existing.mp4", "exists.*--overwrite"),
        ("existing.mp4/out.mp4", "cannot be written"),
        ("out.txt", r"\.mp4"),
        ("x" * 300 + ".mp4", "too long"),
    ],
    ids=["exists", "parent-is-file", "unsupported-suffix", "name-too-long"],
)
def test_invalid_output_path_is_rejected(output_name, expected_pattern, tmp_path):
    (tmp_path / "existing.mp4").write_text("original content")
    with pytest.raises(DubError, match=expected_pattern):
        dub(LIPS_VIDEO, tmp_path / output_name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["original content"]


def test_missing_ffmpeg_error_has_install_command(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(DubError, match="apt install ffmpeg"):
        dub(LIPS_VIDEO, tmp_path / "out.mp4")


@pytest.mark.parametrize(
    ("invalid_options", "expected_flag"),
    [
        ({"steps": 0}, "--steps"),
        ({"seed": -1}, "--seed"),
        ({"face": 0}, "--face"),
        ({"audio": "mix"}, "--audio"),
        ({"reader": "none", "text": "hi"}, "--reader"),
    ],
)
def test_invalid_option_error_names_the_flag(invalid_options, expected_flag):
    with pytest.raises(UsageError, match=expected_flag):
        Options(**invalid_options)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux allows invalid UTF-8 in file names")
def test_file_name_with_invalid_utf8_is_rejected(tmp_path):
    video_path = shutil.copy(LIPS_VIDEO, tmp_path / os.fsdecode(b"caf\xe9.mp4"))
    with pytest.raises(DubError, match="not valid UTF-8"):
        dub(video_path, tmp_path / "out.mp4")
