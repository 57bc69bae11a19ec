"""A line file stores voice and model paths relative to itself, and replaces a file only with `overwrite`."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from l2s_dub import DubError, Options, dub, save_lines
from l2s_dub.audio.voice import STOCK_VOICE_DIRECTORY
from l2s_dub.models.config import BUILTIN_BUNDLE_DIRECTORY
from support.media import LIPS_VIDEO, decode_audio


def test_retake_in_a_moved_project_reproduces_the_samples(tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    # The file has the name of a different stock voice, with which it must not be confused.
    shutil.copy(STOCK_VOICE_DIRECTORY / "bass.flac", project / "alto")
    (project / "model").symlink_to(BUILTIN_BUNDLE_DIRECTORY)
    plan = dub(LIPS_VIDEO, tmp_path / "first.wav", Options(voice=project / "alto", model=project / "model"))
    save_lines(plan, project / "lines.toml")
    assert str(tmp_path) not in (project / "lines.toml").read_text()
    moved_project = project.rename(tmp_path / "moved")
    retake = dub(LIPS_VIDEO, tmp_path / "retake.wav", Options(retake=moved_project / "lines.toml"))
    assert np.array_equal(decode_audio(retake.output), decode_audio(plan.output))


def test_save_lines_replaces_a_file_only_with_overwrite(baseline_plan, tmp_path):
    path = tmp_path / "lines.toml"
    path.write_text("edited")
    with pytest.raises(DubError, match="exists already"):
        save_lines(baseline_plan, path)
    assert path.read_text() == "edited"
    save_lines(baseline_plan, path, overwrite=True)
    assert "[[line]]" in path.read_text()


def test_save_lines_never_replaces_the_input(baseline_plan, tmp_path):
    video = tmp_path / "a.mp4"
    video.write_bytes(b"video")
    with pytest.raises(DubError, match="never overwritten"):
        save_lines(replace(baseline_plan, input=video), tmp_path / "missing/../a.mp4", overwrite=True)
    assert video.read_bytes() == b"video"
