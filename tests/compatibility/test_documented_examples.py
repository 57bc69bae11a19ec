"""Every command line and Python example in the user documentation of 0.3.0 must keep working.

The examples are frozen in formats/docs-0.3.0, where commands.toml also lists each exemption with its reason.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import soundfile

from l2s_dub import (
    Dubber,
    DubError,
    Options,
    UnreadableError,
    UsageError,
    dub,
    save_lines,
    save_markers,
    save_subtitles,
    save_voice,
)
from support.format_fixtures import FORMATS, SAMPLES, create_dropout_video, parse_cli, run_cli, run_ffmpeg
from support.tiny_auto_avsr import install_tiny_auto_avsr

DOCS = FORMATS / "docs-0.3.0"
COMMANDS = tomllib.loads((DOCS / "commands.toml").read_text("utf-8"))
EXEMPT_CLI_COMMANDS = [
    command
    for exemption in COMMANDS["exemption"]
    for command in exemption["documented"]
    if command.startswith("l2s-dub") and "..." not in command
]
LIPS_TEXT = "place green with q seven again"
SCRIPT_TEXT = "Good morning, and welcome to the cutting room."
# The shell runs this as `l2s-dub`. The test then runs the recorded arguments in process, which saves importing torch.
ARGUMENT_RECORDER = "#!/bin/sh\nprintf '%s\\0' \"$@\" > arguments.recorded\n"


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    """The inputs that `files` in commands.toml can name."""
    directory = tmp_path_factory.mktemp("documented-inputs")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        for name in ("lips.mp4", "script.mp4"):
            shutil.copy(SAMPLES / name, name)
        for name in ("corpus", "bundle-3", "bundle-paper"):
            shutil.copytree(FORMATS / name, name)
        install_tiny_auto_avsr(directory / "models")
        Path("lips.txt").write_text(LIPS_TEXT)
        Path("repeated.txt").write_text(f"{LIPS_TEXT}. " * 3)
        Path("script.txt").write_text(SCRIPT_TEXT)
        Path("script.srt").write_text(f"1\n00:00:00,500 --> 00:00:03,700\n{SCRIPT_TEXT}\n")
        dub("lips.mp4", "speech.wav", Options(voice="alto"))
        create_dropout_video(directory / "dropout.mov")
        for arguments in (
            "-i lips.mp4 -c copy lips.mov",
            "-i lips.mp4 -i speech.wav -c copy -map_metadata -1 lips-with-audio.mov",
            "-i lips-with-audio.mov -c copy interview.mov",
            "-i script.mp4 -i script.srt -c copy subtitled.mkv",
            "-stream_loop 2 -i lips-with-audio.mov -c:v copy repeated.mp4",
            "-stream_loop 2 -i lips-with-audio.mov -c:v copy -c:a pcm_s24le -timecode 01:00:00:00"
            " -af aeval=val(0)+0.002*(random(0)-0.5),volume=0:enable='between(t,4.4,5)' take.mov",
            "-i script.mp4 -i lips-with-audio.mov -preset ultrafast -crf 18 -filter_complex"
            " [0:v]trim=end_frame=1,tpad=stop_mode=clone:stop=82[still];[still][1:v]hstack panel.mp4",
        ):
            run_ffmpeg(*arguments.split())
    return directory


@pytest.fixture
def copy_inputs(input_directory, tmp_path, monkeypatch):
    """Enter an empty directory, and return a function that copies `{name there: input name}` into it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("L2S_DUB_MODELS", str(tmp_path / "models"))

    def copy_files(files):
        for target_name, input_name in files.items():
            Path(target_name).parent.mkdir(parents=True, exist_ok=True)
            (input_directory / input_name).copy(target_name)

    return copy_files


def run_shell_command(command_line):
    """Run `command_line` in `sh`. Return the exit code, and the output with its whitespace collapsed."""
    search_path = os.pathsep.join([str(Path(".venv/bin").resolve()), str(Path(sys.executable).parent)])
    environment = os.environ | {"PATH": f"{search_path}{os.pathsep}{os.environ['PATH']}"}
    process = subprocess.run(["sh", "-ec", command_line], env=environment, input="", capture_output=True, text=True)
    exit_code = process.returncode
    output = process.stdout + process.stderr
    if "l2s-dub" in command_line:
        assert exit_code == 0, output
        arguments_path = Path("arguments.recorded")
        arguments = arguments_path.read_text("utf-8").split("\0")[:-1]
        arguments_path.unlink()
        result = run_cli(*arguments)
        exit_code = result.exit_code
        output = result.output
    return exit_code, " ".join(output.split())


@pytest.mark.parametrize("session_name", COMMANDS["session"])
def test_documented_commands_run(session_name, copy_inputs):
    session = COMMANDS["session"][session_name]
    copy_inputs(session["files"])
    Path("docs").symlink_to(DOCS)
    Path("samples").symlink_to(SAMPLES)
    recorder_path = Path(".venv/bin/l2s-dub")
    recorder_path.parent.mkdir(parents=True)
    recorder_path.write_text(ARGUMENT_RECORDER)
    recorder_path.chmod(0o755)

    for command in session["command"]:
        command_line = f"{command.get('substitute', command['documented'])} {command.get('append', '')}"
        exit_code, output = run_shell_command(command_line)
        assert exit_code in command.get("exit_codes", [0]), f"{command_line}: {output}"
        for name in command.get("outputs", []):
            assert Path(name).stat().st_size > 0, f"{command_line}: {name}"
        for name, expected_text in command.get("contains", {}).items():
            assert expected_text in (output if name == "-" else Path(name).read_text("utf-8")), command_line


@pytest.mark.parametrize("command_line", EXEMPT_CLI_COMMANDS)
def test_exempt_command_is_accepted_by_parser(command_line):
    parse_cli(shlex.split(command_line)[1:])


def test_python_example_runs(copy_inputs, capsys):
    copy_inputs({"in.mp4": "script.mp4", "a.mp4": "lips.mp4", "reference.wav": "speech.wav"})
    exec((DOCS / "usage-example.py.txt").read_text(), {})
    output = capsys.readouterr().out
    assert "Good morning. True" in output
    assert "stage=" in output
    assert "done_s=" in output
    assert "total_s=" in output
    assert Path("out.mp4").exists()
    assert Path("a-dubbed.mp4").exists()


def test_python_table_calls_run(copy_inputs, capsys):
    copy_inputs({"in.mp4": "lips.mp4", "reference.wav": "speech.wav"})
    dubber = Dubber(Options(voices={1: "bass"}, start="0:00.1", end=3.2))

    plan = dubber.dub("in.mp4", "out.mp4", stem="speech.wav")
    assert soundfile.info("speech.wav").duration == pytest.approx(3.32)
    with dubber.analysed("in.mp4") as analysis:
        assert [word.text for line in analysis.plan.lines for word in line.words] == LIPS_TEXT.split()

    for save_plan, name in ((save_lines, "lines.toml"), (save_subtitles, "said.srt"), (save_markers, "lines.otio")):
        save_plan(plan, name)
        assert LIPS_TEXT in Path(name).read_text("utf-8")
        # 0.3.0 replaced an existing file. The changelog's upgrade step is `overwrite=True`.
        Path(name).write_text("user data")
        with pytest.raises(DubError):
            save_plan(plan, name)
        assert Path(name).read_text() == "user data"
        save_plan(plan, name, overwrite=True)
        assert LIPS_TEXT in Path(name).read_text("utf-8")

    save_voice(reference="reference.wav", output="ann.flac", face=None, overwrite=False)
    assert soundfile.SoundFile("ann.flac").comment.startswith("l2s-dub voice")
    assert capsys.readouterr() == ("", "")


def test_documented_errors_have_their_attributes(copy_inputs):
    copy_inputs({"in.mp4": "script.mp4"})
    with pytest.raises(UnreadableError) as error_info:
        dub("in.mp4", "out.mp4")
    error = error_info.value
    assert isinstance(error, DubError)
    assert str(error.subject) == "in.mp4"
    assert error.cause
    assert error.remedy
    assert {line.voiced for line in error.plan.lines} == {False}
    with pytest.raises(UsageError):
        Options(steps=0)
    assert issubclass(UsageError, DubError)


def test_line_file_example_is_retaken(copy_inputs):
    """The documentation abbreviates `take`, which a new line does not need, and omits the required `version`."""
    copy_inputs({"in.mp4": "lips.mp4"})
    example = (DOCS / "retakes-example.toml").read_text("utf-8")
    Path("lines.toml").write_text("version = 1\n" + example.partition("take =")[0])
    (line,) = dub("in.mp4", "out.wav", Options(retake="lines.toml")).lines
    assert line.text == LIPS_TEXT
    assert line.voiced
    assert (line.start_s, line.end_s) == pytest.approx((0.6, 2.72), abs=0.05)
