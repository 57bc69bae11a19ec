"""No spelling of a path lets an output replace an input."""

import os
import shutil
import unicodedata
from pathlib import Path, PurePosixPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from l2s_dub import DubError, Line, Plan, save_subtitles, save_voice
from l2s_dub.utils.atomic_write import check_output_path
from l2s_dub.utils.paths import is_inside_directory, is_same_path, relativize_path
from support.commands import run_dub_command
from support.media import LIPS_VIDEO

# Each segment leads from the project directory back to it.
IDENTITY_SEGMENTS = [".", "missing/..", "missing/deeper/../..", "sub/..", "self_link", "../project", "deep_link/../.."]
path_prefixes = st.lists(st.sampled_from(IDENTITY_SEGMENTS), max_size=4).map(lambda segments: Path(*segments))


@pytest.fixture(scope="module")
def project_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("paths") / "project"
    (directory / "sub/deep").mkdir(parents=True)
    (directory / "input.mp4").write_text("input")
    (directory / "other.mp4").write_text("other")
    (directory / "self_link").symlink_to(".")
    (directory / "deep_link").symlink_to("sub/deep")
    (directory / "symbolic.mp4").symlink_to("input.mp4")
    (directory / "hard.mp4").hardlink_to(directory / "input.mp4")
    return directory


def read_files(directory):
    return {path: path.read_bytes() if path.is_file() else None for path in directory.rglob("*")}


@given(prefix=path_prefixes, name=st.sampled_from(["input.mp4", "symbolic.mp4", "hard.mp4"]), overwrite=st.booleans())
def test_every_spelling_of_an_input_is_rejected(project_directory, prefix, name, overwrite):
    with pytest.raises(DubError, match="this is an input"):
        check_output_path(project_directory / prefix / name, [project_directory / "input.mp4"], overwrite)
    assert not (project_directory / "missing").exists()


@given(prefix=path_prefixes)
def test_every_spelling_of_an_existing_file_needs_overwrite(project_directory, prefix):
    output_path = project_directory / prefix / "other.mp4"
    input_paths = [project_directory / "input.mp4"]
    with pytest.raises(DubError, match="exists already"):
        check_output_path(output_path, input_paths, overwrite=False)
    check_output_path(output_path, input_paths, overwrite=True)
    check_output_path(output_path.with_name("new.mp4"), input_paths, overwrite=False)


@given(prefix=path_prefixes, form=st.sampled_from(["NFC", "NFD"]), change_case=st.sampled_from([str.upper, str.lower]))
def test_missing_files_are_compared_without_case_and_normalization_form(project_directory, prefix, form, change_case):
    name = change_case(unicodedata.normalize(form, "new/José.srt"))
    assert is_same_path(project_directory / prefix / name, project_directory / "new/José.srt")
    assert not is_same_path(project_directory / prefix / name, project_directory / "new/Jose.srt")
    assert is_inside_directory(project_directory / prefix / name, project_directory)
    assert not is_inside_directory(project_directory / prefix / name, project_directory / "sub")


@given(prefix=path_prefixes, base_name=st.sampled_from([".", "..", "sub", "deep_link", "self_link", "new/reports"]))
def test_relative_path_opens_the_same_file(project_directory, prefix, base_name):
    base_directory = project_directory / base_name
    relative_path = relativize_path(project_directory / prefix / "input.mp4", base_directory)
    assert not PurePosixPath(relative_path).is_absolute()
    assert is_same_path(base_directory / relative_path, project_directory / "input.mp4")


def test_relative_path_keeps_links_inside_the_project(project_directory):
    assert relativize_path(project_directory / "deep_link/ann.flac", project_directory) == "deep_link/ann.flac"


def test_path_on_another_drive_stays_absolute(tmp_path, monkeypatch):
    def raise_for_other_drive(*_):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    monkeypatch.setattr(os.path, "relpath", raise_for_other_drive)
    assert relativize_path(tmp_path / "ann.flac", tmp_path / "reports") == (tmp_path / "ann.flac").as_posix()


@pytest.mark.parametrize(
    "arguments",
    [
        "a.mp4 -o out/o.mp4 --report out/../a.mp4",
        "a.mp4 -o out/o.mp4 --report out/../notes.json",
        "a.mp4 -o out/../a.mp4 --overwrite",
        "a.mp4 -o out/o.mp4 --subtitles out/../a.srt --overwrite",
        "a.mp4 -o out/o.mp4 --script words.srt --subtitles out/../words.srt --overwrite",
        "a.mp4 -o out/o.mp4 --retake lines.toml --stem out/../ann.wav --overwrite",
        "a.mp4 -o out/o.mp4 --model bundle --report bundle/config.json --overwrite",
        "a.mp4 -o out/o.mp4 --retake lines.toml --report bundle/codec.safetensors --overwrite",
    ],
)
def test_command_rejects_path_conflicts_before_loading_models(arguments, tmp_path, monkeypatch, forbid_model_loading):
    monkeypatch.chdir(tmp_path)
    shutil.copy(LIPS_VIDEO, "a.mp4")
    os.mkdir("bundle")
    for name in ("a.srt", "words.srt", "notes.json", "ann.wav", "bundle/config.json", "bundle/codec.safetensors"):
        Path(name).write_text("user data")
    Path("lines.toml").write_text('version = 1\nmodel = "bundle"\n[[line]]\nstart = 0\nend = 1\nvoice = "ann.wav"\n')
    expected_files = read_files(tmp_path)
    exit_code, _, message = run_dub_command(*arguments.split())
    assert exit_code == 1
    assert "never overwritten" in message or "exists already" in message
    assert read_files(tmp_path) == expected_files


def test_save_subtitles_needs_overwrite_and_never_replaces_a_script(tmp_path):
    plan = Plan(tmp_path / "a.mp4", None, 2, "", (Line(0, 1, 1, "script", "Hello", voiced=True),))
    for name in ("a.srt", "old.srt"):
        (tmp_path / name).write_text("user data")
    with pytest.raises(DubError, match="exists already"):
        save_subtitles(plan, tmp_path / "old.srt")
    with pytest.raises(DubError, match="this is an input"):
        save_subtitles(plan, tmp_path / "missing/../a.srt", overwrite=True)
    assert set(read_files(tmp_path).values()) == {b"user data"}
    save_subtitles(plan, tmp_path / "old.srt", overwrite=True)
    assert "Hello" in (tmp_path / "old.srt").read_text()


def test_save_voice_never_replaces_its_reference(tmp_path):
    (tmp_path / "ann.flac").write_text("user data")
    with pytest.raises(DubError, match="this is an input"):
        save_voice(tmp_path / "ann.flac", tmp_path / "missing/../ann.flac", overwrite=True)
