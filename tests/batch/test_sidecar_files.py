"""The stem, line file, subtitles and markers that are written with a dub."""

import json
import os
import shutil
from pathlib import Path

import pytest

from support.commands import list_file_names, parse_statuses, run_dub_command
from support.media import LIPS_TEXT, LIPS_VIDEO, SCRIPT_VIDEO

SIDECAR_SUFFIXES = {"stem": "wav", "lines": "toml", "subtitles": "srt", "markers": "edl"}


def read_files(directory):
    return {path: path.read_bytes() for path in directory.iterdir()}


def test_sidecar_names_follow_the_input_and_a_second_run_writes_the_missing_ones(tmp_path):
    (tmp_path / "a").mkdir()
    shutil.copy(LIPS_VIDEO, tmp_path / "a/b.c.mp4")
    output_directory = tmp_path / "out"
    arguments = [tmp_path, "-o", output_directory, "--report", "-"]
    for kind, suffix in SIDECAR_SUFFIXES.items():
        arguments += [f"--{kind}", f"{output_directory}/{{name}}.{suffix}"]
    assert run_dub_command(*arguments).exit_code == 0
    expected_names = sorted(f"a/b.c.{suffix}" for suffix in (*SIDECAR_SUFFIXES.values(), "mp4"))
    assert list_file_names(output_directory) == expected_names
    assert parse_statuses(run_dub_command(*arguments).stdout) == ["skipped"]

    output_path = output_directory / "a/b.c.mp4"
    subtitle_path = output_path.with_suffix(".srt")
    line_file_path = output_path.with_suffix(".toml")
    expected_subtitles = subtitle_path.read_text()
    expected_mtime_ns = output_path.stat().st_mtime_ns
    assert LIPS_TEXT in expected_subtitles.lower()
    subtitle_path.unlink()
    line_file_path.write_text("edited")
    assert parse_statuses(run_dub_command(*arguments).stdout) == ["done"]
    assert subtitle_path.read_text() == expected_subtitles
    assert line_file_path.read_text() == "edited"
    assert output_path.stat().st_mtime_ns == expected_mtime_ns


@pytest.mark.parametrize(
    ("arguments", "expected_exit_code", "expected_message"),
    [
        ("a.mp4 -o o.mp4 --subtitles a.srt --overwrite", 1, "the script of an input"),
        ("a.mp4 -o o.mp4 --report a.srt --overwrite", 1, "the script of an input"),
        ("a.mp4 -o o.mp4 --subtitles link.srt --overwrite", 1, "an input"),
        ("a.mp4 -o o.mp4 --stem old.wav --voice 1=old.wav --overwrite", 1, "an input"),
        ("a.mp4 -o o.mp4 --stem old.wav", 1, "exists already"),
        ("a.mp4 -o o.mp4 --lines old.toml", 1, "exists already"),
        ("a.mp4 -o o.mp4 --lines old.toml --retake old.toml", 1, "the line file given to --retake"),
        ("a.mp4 -o o.wav --stem O.wav", 2, "both the output and --stem"),
        ("a.mp4 -o o.mp4 --lines x.toml --report x.toml", 1, "both --lines and --report"),
        (". -o out --lines x.toml", 2, "out/{name}.toml"),
        (". -o out --lines {name}.toml", 2, "would be written here"),
        (". -o out --retake old.toml", 2, "one at a time"),
    ],
)
def test_path_conflicts_are_refused_before_a_model_is_loaded(
    arguments, expected_exit_code, expected_message, tmp_path, monkeypatch, forbid_model_loading
):
    monkeypatch.chdir(tmp_path)
    for name in ("a.mp4", "a.mov"):
        shutil.copy(LIPS_VIDEO, name)
    for name in ("a.srt", "old.toml", "old.wav"):
        Path(name).write_text("user data")
    os.link("a.mp4", "link.srt")
    expected_files = read_files(tmp_path)
    result = run_dub_command(*arguments.split())
    assert result.exit_code == expected_exit_code
    assert expected_message in result.stderr
    assert read_files(tmp_path) == expected_files


def test_unreadable_lips_still_produce_an_editable_line_file(tmp_path):
    line_file_path = tmp_path / "lines.toml"
    arguments = [SCRIPT_VIDEO, "-o", tmp_path / "out.mp4", "--lines", line_file_path]
    result = run_dub_command(*arguments, "--subtitles", tmp_path / "out.srt")
    assert result.exit_code == 1
    assert "--retake" in result.stderr
    assert list_file_names(tmp_path) == ["lines.toml"]

    line_file_path.write_text(line_file_path.read_text().replace('text = ""', 'text = "Good morning."', 1))
    result = run_dub_command(*arguments, "--retake", line_file_path, "--overwrite", "--report", "-")
    assert [line["text"] for line in json.loads(result.stdout)["lines"] if line["voiced"]] == ["Good morning."]
