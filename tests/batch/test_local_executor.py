"""Concurrent jobs on one machine: ordering, error isolation, cancellation and output locks."""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import closing

import ffmpeg
import pytest

from l2s_dub import Dubber, Options, Plan
from l2s_dub.batch.job import JobStatus
from l2s_dub.batch.job_planning import plan_jobs
from l2s_dub.batch.local_executor import run_jobs_locally
from l2s_dub.media.process import get_file_url, run_ffmpeg
from support.commands import TIMEOUT_S, list_file_names, parse_statuses, run_dub_command, wait_until
from support.media import LIPS_VIDEO

# Locks the output path in its argument, and holds the lock until it is killed.
LOCK_HOLDER_SCRIPT = """
import pathlib, sys
from l2s_dub.batch.output_locks import try_lock_output
print(try_lock_output(pathlib.Path(sys.argv[1])), flush=True)
input()
"""


class StubDubber:
    """Calls `on_dub(video_path)` and writes a placeholder file instead of a dub."""

    def __init__(self, on_dub):
        self.on_dub = on_dub
        self.options = Options().resolve()

    def dub(self, video_path, output_path, *_):
        self.on_dub(video_path)
        output_path.parent.mkdir(exist_ok=True)
        output_path.write_text("dub")
        return Plan(video_path, output_path, 1, "", ())


def copy_sample_video(directory, *names):
    for name in names:
        shutil.copy(LIPS_VIDEO, directory / name)


def run_stub_jobs(directory, on_dub):
    """Return a generator of the outcomes of the videos in `directory`."""
    jobs = plan_jobs([directory], str(directory / "out"), {})
    return run_jobs_locally(StubDubber(on_dub), jobs, lambda *_: None)


def test_jobs_run_concurrently_and_outcomes_are_yielded_in_order(tmp_path):
    copy_sample_video(tmp_path, "a.mp4", "b.mp4")
    second_job_started = threading.Event()

    def wait_for_second_job(video_path):
        if video_path.name == "b.mp4":
            second_job_started.set()
        assert second_job_started.wait(TIMEOUT_S)

    outcomes = list(run_stub_jobs(tmp_path, wait_for_second_job))
    assert [outcome.job.input_path.name for outcome in outcomes] == ["a.mp4", "b.mp4"]
    assert [outcome.status for outcome in outcomes] == [JobStatus.WRITTEN, JobStatus.WRITTEN]


def test_unexpected_exception_fails_only_its_job(tmp_path, monkeypatch):
    copy_sample_video(tmp_path, "0.mp4", "1.mp4")
    stub = StubDubber(lambda video_path: 1 / int(video_path.stem))
    monkeypatch.setattr(Dubber, "dub", staticmethod(stub.dub))
    result = run_dub_command(tmp_path, "-o", tmp_path / "out", "--report", "-")
    assert result.exit_code == 1
    assert parse_statuses(result.stdout) == ["failed", "done"]
    assert "0.mp4: an unexpected ZeroDivisionError" in result.stderr
    assert result.stderr.endswith(f"1 failed\n  failed: {tmp_path / '0.mp4'}\n")


def test_closing_the_generator_kills_ffmpeg_on_worker_threads(tmp_path):
    copy_sample_video(tmp_path, "a.mp4", "b.mp4")
    ffmpeg_processes = []

    def run_infinite_ffmpeg(video_path):
        if video_path.name == "b.mp4":
            command = ffmpeg.input("anullsrc", format="lavfi", re=None).output("-", format="null")
            with run_ffmpeg(command) as process:
                ffmpeg_processes.append(process.popen)
                process.has_failed()  # blocks until FFmpeg exits

    with closing(run_stub_jobs(tmp_path, run_infinite_ffmpeg)) as outcomes:
        next(outcomes)
        wait_until(lambda: ffmpeg_processes)
    assert ffmpeg_processes[0].wait(TIMEOUT_S) < 0


def test_output_locked_by_another_process_is_dubbed_last(tmp_path, monkeypatch):
    lock_directory = tmp_path / ".locks"
    lock_directory.mkdir()
    monkeypatch.setenv("TMPDIR", str(lock_directory))
    monkeypatch.setattr(tempfile, "tempdir", str(lock_directory))
    copy_sample_video(tmp_path, "a.mp4", "b.mp4", "c.mp4")
    dubbed_names = []

    def kill_lock_holder_after_two_jobs(video_path):
        dubbed_names.append(video_path.name)
        if len(dubbed_names) == 2:
            lock_holder.kill()

    command = [sys.executable, "-c", LOCK_HOLDER_SCRIPT, tmp_path / "out/../out/a.mp4"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as lock_holder:
        assert lock_holder.stdout.readline().strip() == b"True"
        list(run_stub_jobs(tmp_path, kill_lock_holder_after_two_jobs))
    assert dubbed_names[2:] == ["a.mp4"]
    assert list(lock_directory.iterdir()) == []


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
def test_full_disk_fails_the_job_and_leaves_no_file(tmp_path, monkeypatch):
    def redirect_temporary_output(path):
        is_temporary_output = path.is_relative_to("/proc") or path.suffix == ".part"
        return "file:/dev/full" if is_temporary_output else get_file_url(path)

    monkeypatch.setattr("l2s_dub.media.remux.get_file_url", redirect_temporary_output)
    copy_sample_video(tmp_path, "a.mp4")
    result = run_dub_command(tmp_path, "-o", tmp_path / "out", "--report", "-")
    assert result.exit_code == 1
    assert parse_statuses(result.stdout) == ["failed"]
    assert "No space left" in result.stderr
    assert list_file_names(tmp_path) == ["a.mp4"]
