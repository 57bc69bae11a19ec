"""The default command: its arguments, report and exit codes."""

import json
import shutil
import subprocess

import pytest

from l2s_dub.cli.commands.dub import parse_loudness, parse_voices
from support.commands import CLI_COMMAND, list_file_names, run_dub_command
from support.media import FAST_ENCODE_OPTIONS, LIPS_TEXT, LIPS_VIDEO, SCRIPT_VIDEO, create_media


def test_name_with_special_characters_is_dubbed_and_stdin_is_not_consumed(tmp_path):
    name = "-take 1: José's [50%] 日本.MP4"
    shutil.copy(LIPS_VIDEO, tmp_path / name)
    shell_script = '"$@"; cat'  # as in a `while read` loop, the shell still needs its standard input afterwards
    command = ["sh", "-c", shell_script, "sh", *CLI_COMMAND, "-o", "out/", "--report", "report.json", "--", name]
    result = subprocess.run(command, cwd=tmp_path, input="next\n", capture_output=True, text=True)
    assert result.stdout == "next\n"
    assert f"{name} -> out/{name}: 1 of 1 lines voiced, using the stock voice" in result.stderr
    assert json.loads((tmp_path / "report.json").read_text())["output"] == f"out/{name}"
    assert list_file_names(tmp_path / "out") == [name]


def test_report_describes_the_dub(tmp_path):
    output_path = tmp_path / "out.mp4"
    result = run_dub_command(LIPS_VIDEO, "-o", output_path, "--report", "-")
    assert result.exit_code == 0
    record = json.loads(result.stdout)
    assert record["input"] == str(LIPS_VIDEO)
    assert record["output"] == str(output_path)
    assert "gain_db" in record
    (line,) = record["lines"]
    assert (line["face"], line["source"], line["text"], line["voiced"]) == (1, "lips", LIPS_TEXT, True)
    assert 0 < line["start"] < line["end"]
    assert 0.6 < line["confidence"] <= 1
    assert line["take"] == {"voice": "soprano", "seed": 0}


def test_unreadable_lips_exit_1_and_are_reported(tmp_path):
    result = run_dub_command(SCRIPT_VIDEO, "-o", tmp_path / "out.mp4", "--report", "-")
    assert result.exit_code == 1
    record = json.loads(result.stdout)
    assert record["output"] is None
    assert {(line["source"], line["voiced"]) for line in record["lines"]} == {("none", False)}
    assert "script" in result.stderr
    assert list_file_names(tmp_path) == []


def test_partly_voiced_video_exits_3(tmp_path):
    concat_options = f"-filter_complex concat {FAST_ENCODE_OPTIONS}"
    video_path = create_media(tmp_path / "in.mp4", "-i", LIPS_VIDEO, "-i", SCRIPT_VIDEO, concat_options)
    assert run_dub_command(video_path, "-o", tmp_path / "out.mp4").exit_code == 3
    assert (tmp_path / "out.mp4").exists()


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["--steps", "0"], "error: --steps 0: "),
        (["--device", "abacus"], "error: --device abacus: "),
        (["--audio", "mix"], "error: --audio mix: "),
        (["--reader", "other"], "error: --reader other: "),
        (["--tracker", "other"], "error: --tracker other: "),
        (["--unknown"], "No such option"),
        ([SCRIPT_VIDEO], "several inputs need an output directory"),
        (["--loudness", "loud"], "error: --loudness loud: not a number"),
        (["--loudness", "nan"], "error: --loudness nan: "),
        (["--voice", "alto", "--voice", "bass"], "error: --voice bass: a voice is already set for all faces"),
        (["--voice", "0=alto"], "error: --voice 0=alto: expected a face number"),
        (["--voice", "2="], "error: --voice 2=: expected a face number"),
        (["--stem", "stem.mp3"], "error: --stem stem.mp3: unsupported file suffix"),
        (["--lines", "lines.json"], "error: --lines lines.json: unsupported file suffix"),
        (["--from", "2", "--to", "1"], "error: --from: the range is empty"),
    ],
)
def test_usage_error_exits_2_and_names_its_cause(arguments, expected_message, tmp_path, monkeypatch):
    """The parser also exits 2 for any unknown flag, so only the message shows that the intended check ran."""
    monkeypatch.chdir(tmp_path)
    result = run_dub_command(LIPS_VIDEO, *arguments, "-o", "out.mp4")
    assert result.exit_code == 2
    assert expected_message in result.stderr
    assert list_file_names(tmp_path) == []


def test_voice_arguments_are_split_by_face_unless_they_name_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert parse_voices(["2=a=b.flac", "alto", "1=bass"]) == ("alto", {2: "a=b.flac", 1: "bass"})
    (tmp_path / "2=ann.flac").touch()
    assert parse_voices(["2=ann.flac"]) == ("2=ann.flac", {})


@pytest.mark.parametrize(("argument", "expected"), [("off", None), ("-16", -16), (None, "auto")])
def test_loudness_argument_is_parsed(argument, expected):
    assert parse_loudness(argument) == expected


def test_report_replaces_only_an_earlier_report(tmp_path):
    notes_path = tmp_path / "notes.json"
    notes_path.write_text("user data")
    for report_path in (notes_path, tmp_path / "out.wav"):
        assert run_dub_command(LIPS_VIDEO, "-o", tmp_path / "out.wav", "--report", report_path).exit_code == 1
    assert notes_path.read_text() == "user data"
    for name in ("first.wav", "second.wav"):
        assert run_dub_command(LIPS_VIDEO, "-o", tmp_path / name, "--report", tmp_path / "report.json").exit_code == 0
