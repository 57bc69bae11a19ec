"""A second run into an output directory: what is skipped, what is dubbed again, and what is refused."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from l2s_dub import Dubber, DubError, Line, Plan, UnreadableError, Word
from l2s_dub.audio.voice import STOCK_VOICE_DIRECTORY
from l2s_dub.batch import digests
from l2s_dub.batch.job import Job, JobStatus
from l2s_dub.batch.job_runner import run_job
from l2s_dub.batch.manifest import get_manifest_path
from l2s_dub.batch.staging import StagingArea
from l2s_dub.models.config import BUILTIN_BUNDLE_DIRECTORY
from l2s_dub.progress import ignore_progress
from l2s_dub.results import ScriptResult, Take
from l2s_dub.utils.atomic_write import write_atomically
from support.commands import list_file_names, run_dub_command
from support.media import LIPS_VIDEO, SCRIPT_VIDEO, create_media

SUBTITLE_ARGUMENTS = ("--subtitles", "out/{name}.srt")
OUTPUT_PATH = Path("out/a.mp4")


@pytest.fixture(autouse=True)
def dub_calls(tmp_path, monkeypatch):
    """Create a project with `in/a.mp4` and its script, and replace Dubber.dub by a stub. Return the dubbed names.

    The stub copies the input and appends the call number. It voices the sidecar's text, as doubtful if that ends in ?.
    """
    (tmp_path / "project/in").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    shutil.copy(LIPS_VIDEO, "in/a.mp4")
    shutil.copy(STOCK_VOICE_DIRECTORY / "alto.flac", "ann.flac")
    Path("in/a.txt").write_text("First.")
    calls = []

    def dub_stub(self, video_path, output_path, on_progress, stem_path):
        calls.append(video_path.name)
        script_path = video_path.with_suffix(".txt")
        if not script_path.exists():
            unvoiced_line = Line(0, 1, 1, "none", reason="unreadable")
            raise UnreadableError(Plan(video_path, None, 3, "", (unvoiced_line,)), "unreadable", "Give a script")
        for path in filter(None, (output_path, stem_path)):
            with write_atomically(path, self.options.overwrite) as temporary_path:
                temporary_path.write_bytes(video_path.read_bytes() + bytes([len(calls)]))
        text = script_path.read_text()
        voice = self.options.voice or "baritone"
        take = Take(str(Path(voice).absolute()) if "." in voice else voice, 0, 0, "", False, None)
        line = Line(0, 1, 1, "script", text, voiced=True, words=(Word(text, 0, 1),), doubtful="?" in text, take=take)
        script_result = ScriptResult(str(script_path), False, 0.5, True)
        voice_description = f"the speech in {voice}"
        return Plan(video_path, output_path, 3, voice_description, (line,), ("a note",), script_result, gain_db=1.5)

    monkeypatch.setattr(Dubber, "dub", dub_stub)
    monkeypatch.setattr("l2s_dub.cli.batch_run.preload_torch", lambda: None)
    return calls


def run_batch(*arguments):
    """Dub `in` into `out`, and return the exit code and the only record."""
    exit_code, report, _ = run_dub_command("in", "-o", "out", "--report", "-", *arguments)
    (record,) = json.loads(report)
    return exit_code, record


def get_status(*arguments):
    return run_batch(*arguments)[1]["status"]


def read_outputs():
    return {path.name: path.read_bytes() for path in Path("out").iterdir()}


def assert_refused(expected_cause, *arguments):
    expected_files = read_outputs()
    exit_code, record = run_batch(*arguments)
    assert exit_code == 1
    assert expected_cause in record["error"]
    assert read_outputs() == expected_files


def test_corrected_script_is_dubbed_again_with_its_sidecar_files():
    assert get_status(*SUBTITLE_ARGUMENTS) == "done"
    first_output = OUTPUT_PATH.read_bytes()
    script_stat = os.stat("in/a.txt")
    Path("in/a.txt").write_text("Other.")
    os.utime("in/a.txt", ns=(script_stat.st_atime_ns, script_stat.st_mtime_ns))
    assert get_status(*SUBTITLE_ARGUMENTS) == "done"
    assert OUTPUT_PATH.read_bytes() != first_output
    assert "Other." in Path("out/a.srt").read_text()
    assert get_status(*SUBTITLE_ARGUMENTS) == "skipped"
    assert sorted(read_outputs()) == [".a.mp4.l2s-dub.json", "a.mp4", "a.srt"]


@pytest.mark.parametrize(
    ("arguments", "expected_status"),
    [
        ("--seed 1", "done"),
        ("--voice alto", "done"),
        ("--voice 1=ann.flac", "done"),
        ("--text Hello", "done"),
        ("--script auto", "done"),
        ("--no-find-script", "done"),
        ("--audio replace", "done"),
        ("--loudness off", "done"),
        ("--overwrite", "done"),
        ("--device cpu", "skipped"),
        ("--model builtin --audio add", "skipped"),
    ],
)
def test_option_that_changes_the_dub_makes_it_stale(arguments, expected_status):
    run_batch()
    assert get_status(*arguments.split()) == expected_status


def test_voices_and_models_are_compared_by_content():
    os.mkdir("bundle")
    shutil.copy(BUILTIN_BUNDLE_DIRECTORY / "config.json", "bundle")
    Path("bundle/codec.safetensors").write_text("first")
    run_batch("--model", "bundle", "--voice", "ann.flac")
    shutil.copy("ann.flac", "renamed.flac")
    arguments = ("--model", "bundle", "--voice", "renamed.flac")
    _, record = run_batch(*arguments)
    assert (record["status"], record["lines"][0]["take"]["voice"]) == ("skipped", "renamed.flac")
    shutil.copy(STOCK_VOICE_DIRECTORY / "bass.flac", "renamed.flac")
    assert get_status(*arguments) == "done"
    Path("bundle/codec.safetensors").write_text("other")
    assert get_status(*arguments) == "done"


def test_record_and_exit_code_carry_over_after_the_project_is_copied(tmp_path, monkeypatch, dub_calls):
    Path("in/a.txt").write_text("Doubtful?")
    first_exit_code, first_record = run_batch("--voice", "ann.flac")
    assert (first_exit_code, first_record["status"]) == (3, "partial")
    assert str(tmp_path) not in get_manifest_path(OUTPUT_PATH).read_text()
    monkeypatch.chdir(shutil.copytree(".", tmp_path / "copy", copy_function=shutil.copyfile))
    shutil.rmtree(tmp_path / "project")
    assert run_batch("--voice", "ann.flac") == (3, first_record | {"status": "skipped"})
    assert "doubtful: Doubtful?" in run_dub_command("in", "-o", "out", "--voice", "ann.flac").stderr

    monkeypatch.setattr(digests.hashlib, "file_digest", lambda *_: pytest.fail("an unchanged file was read in full"))
    assert get_status("--voice", "ann.flac") == "skipped"
    assert dub_calls == ["a.mp4"]


def test_change_between_the_sampled_blocks_is_detected(monkeypatch):
    monkeypatch.setattr(digests, "SAMPLE_BLOCK_BYTES", 1)
    path = Path("data")
    path.write_text("abcde")
    os.utime(path, (0, 0))
    digest = digests.take_snapshot(path).compute_digest()
    path.write_text("aXcde")
    assert not digests.take_snapshot(path).matches_digest(digest)


def test_dub_of_another_video_is_refused_but_a_remuxed_input_is_dubbed_again():
    run_batch()
    shutil.copy(SCRIPT_VIDEO, "in/a.mp4")
    assert_refused("the dub of a different video")
    os.unlink("in/a.mp4")
    create_media(Path("in/a.mp4").absolute(), "-i", LIPS_VIDEO, "-c copy -metadata title=new")
    assert get_status() == "done"


def test_edited_output_is_refused():
    run_batch()
    OUTPUT_PATH.write_bytes(OUTPUT_PATH.read_bytes() + b"edited")
    assert_refused("modified after l2s-dub wrote it")
    assert get_status("--overwrite") == "done"
    assert get_status() == "skipped"


def test_edited_sidecar_file_is_kept():
    run_batch(*SUBTITLE_ARGUMENTS)
    Path("out/a.srt").write_text("edited")
    assert get_status(*SUBTITLE_ARGUMENTS) == "skipped"
    Path("in/a.txt").write_text("Corrected.")
    assert_refused("modified after l2s-dub wrote it", *SUBTITLE_ARGUMENTS)


def test_unknown_sidecar_file_is_refused():
    run_batch()
    Path("out/a.srt").write_text("user data")
    assert_refused("exists already", *SUBTITLE_ARGUMENTS)


def test_file_that_is_edited_during_the_dub_is_kept(monkeypatch):
    run_batch(*SUBTITLE_ARGUMENTS)
    dub_stub = Dubber.dub

    def edit_and_dub(*arguments):
        Path("out/a.srt").write_text("edited")
        return dub_stub(*arguments)

    monkeypatch.setattr(Dubber, "dub", edit_and_dub)
    assert get_status("--seed", 1, *SUBTITLE_ARGUMENTS) == "failed"
    assert Path("out/a.srt").read_text() == "edited"
    assert list_file_names(Path("out")) == ["a.mp4", "a.srt"]


def test_sidecar_file_of_an_earlier_dub_is_updated_without_dubbing(dub_calls):
    run_batch(*SUBTITLE_ARGUMENTS)
    Path("in/a.txt").write_text("Corrected.")
    run_batch()
    assert get_status(*SUBTITLE_ARGUMENTS) == "done"
    assert "Corrected." in Path("out/a.srt").read_text()
    assert len(dub_calls) == 2


def test_missing_stem_is_written_and_the_output_is_kept():
    run_batch()
    expected_output = OUTPUT_PATH.read_bytes()
    assert [get_status("--stem", "out/{name}.wav") for _ in range(2)] == ["done", "skipped"]
    assert OUTPUT_PATH.read_bytes() == expected_output


def test_line_file_of_an_unreadable_input_is_replaced_once_it_has_a_script():
    os.unlink("in/a.txt")
    _, record = run_batch("--lines", "out/{name}.toml")
    assert (record["status"], record["output"]) == ("failed", None)
    assert record["notes"][0].startswith(str(Path("out/a.toml")))
    Path("in/a.txt").write_text("Added.")
    assert get_status("--lines", "out/{name}.toml") == "done"


@pytest.mark.parametrize("suffix", [".mxf", ".mpg", ".ts"])
def test_copy_of_the_input_is_not_a_dub(suffix):
    os.unlink("in/a.mp4")
    video = create_media(
        Path(f"in/a{suffix}").absolute(), "-f lavfi -i testsrc=s=64x64:d=0.2 -f lavfi -i sine=r=48000:d=0.2"
    )
    os.mkdir("out")
    shutil.copy(video, "out")
    assert_refused("exists already")


def test_dub_without_a_manifest_is_dubbed_again_once(baseline_plan):
    run_batch(*SUBTITLE_ARGUMENTS)
    get_manifest_path(OUTPUT_PATH).unlink()
    shutil.copy(baseline_plan.output, OUTPUT_PATH)
    subtitles = Path("out/a.srt").read_bytes()
    Path("out/a.srt").write_text("edited")
    assert_refused("exists already", *SUBTITLE_ARGUMENTS)
    Path("out/a.srt").write_bytes(subtitles)
    assert [get_status(*SUBTITLE_ARGUMENTS) for _ in range(2)] == ["done", "skipped"]


@pytest.mark.parametrize(("old_text", "new_text"), [('"version": 1', '"version": 2'), ("{", "[")])
def test_invalid_manifest_is_refused(old_text, new_text):
    run_batch()
    manifest_path = get_manifest_path(OUTPUT_PATH)
    manifest_path.write_text(manifest_path.read_text().replace(old_text, new_text, 1))
    assert_refused("manifest")
    assert get_status("--overwrite") == "done"


@pytest.mark.parametrize("interrupted_name", ["a.mp4", "a.srt"])
def test_run_that_stops_between_two_renames_is_completed(interrupted_name, monkeypatch):
    run_batch(*SUBTITLE_ARGUMENTS)
    Path("in/a.txt").write_text("Corrected.")
    publish_file = StagingArea.publish_file

    def publish_or_exit(self, path, overwrite):
        if path.name == interrupted_name:
            raise SystemExit(143)
        publish_file(self, path, overwrite)

    with monkeypatch.context() as patch:
        patch.setattr(StagingArea, "publish_file", publish_or_exit)
        assert run_dub_command("in", "-o", "out", *SUBTITLE_ARGUMENTS).exit_code == 143
    assert [get_status(*SUBTITLE_ARGUMENTS) for _ in range(2)] == ["done", "skipped"]
    assert "Corrected." in Path("out/a.srt").read_text()


def test_losing_a_race_to_another_machine_is_a_skip():
    job = Job(Path("in/a.mp4"), OUTPUT_PATH, is_resumable=True)
    slow_dubber = Dubber()

    def dub_after_other_machine(*arguments):
        run_job(Dubber(), job, ignore_progress)
        return Dubber.dub(slow_dubber, *arguments)

    slow_dubber.dub = dub_after_other_machine
    assert run_job(slow_dubber, job, ignore_progress).status is JobStatus.SKIPPED
    assert OUTPUT_PATH.read_bytes()[-1] == 1


@pytest.mark.parametrize("output", ["out/", "out/a.mp4"])
def test_report_names_the_dub_when_only_a_sidecar_file_fails(output, monkeypatch):
    def fail_to_save(_, path, overwrite):
        raise DubError(path, "cannot be written", "Free some space")

    monkeypatch.setattr("l2s_dub.export.subtitles.save_subtitles", fail_to_save)
    exit_code, report, _ = run_dub_command("in/a.mp4", "-o", output, "--report", "-", *SUBTITLE_ARGUMENTS)
    record = json.loads(report)
    assert (exit_code, record["status"], record["output"]) == (1, "failed", str(OUTPUT_PATH))
    assert record["error"].startswith(f"{Path('out/a.srt')}: cannot be written, though {OUTPUT_PATH} was written")
    assert (list_file_names(Path("out")), len(record["lines"])) == (["a.mp4"], 1)


def test_paths_in_a_report_are_relative_to_it(tmp_path):
    run_dub_command(
        Path("in").absolute(), "-o", "out", "--voice", Path("ann.flac").absolute(), "--report", "reports/r.json"
    )
    (record,) = json.loads(Path("reports/r.json").read_text())
    assert record["voice"] == "the speech in ../ann.flac"
    assert record["lines"][0]["take"]["voice"] == "../ann.flac"
    assert record["script"]["name"] == "../in/a.txt"


@pytest.mark.parametrize("changes", [{"doubtful": True}, {"guessed": True}, {"voiced": False}, {}])
def test_flagged_lines_and_dropouts_exit_3_and_are_printed_first(changes, monkeypatch):
    lines = [Line(index, index + 1, 1, "lips", f"line {index}", voiced=True) for index in range(20)]
    lines[-1] = replace(lines[-1], **changes)
    dropouts = () if changes else ((21.0, 22.5),)
    plan = Plan(Path("in/a.mp4"), OUTPUT_PATH, 30, "", tuple(lines), unrepaired_dropouts=dropouts)
    monkeypatch.setattr(Dubber, "dub", lambda *_: plan)
    exit_code, report, stderr = run_dub_command("in/a.mp4", "-o", OUTPUT_PATH, "--report", "-")
    record = json.loads(report)
    assert (exit_code, record["status"], record["needs_review"]) == (3, "partial", True)
    assert record["unrepaired_dropouts"] == ([] if changes else [{"start": 21, "end": 22.5}])
    assert ("line 19" if changes else "21.00 to 22.50 s, dropout not repaired") in stderr
    assert "line 0" not in stderr
