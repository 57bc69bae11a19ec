"""Runs against a real Dask scheduler and workers, each a separate process on the loopback address."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from l2s_dub import DubError
from l2s_dub.audio.voice import STOCK_VOICE_DIRECTORY
from l2s_dub.batch import dask_connection
from l2s_dub.batch.dask_executor import wait_for_outcome
from l2s_dub.batch.job import Job
from support.commands import (
    CLI_COMMAND,
    TIMEOUT_S,
    list_file_names,
    parse_statuses,
    restore_sigint_handler,
    run_dub_command,
    wait_until,
)
from support.media import LIPS_VIDEO, SCRIPT_VIDEO

distributed = pytest.importorskip("distributed", reason="the cluster extra is not installed")
psutil = pytest.importorskip("psutil")

WORKER_COUNT = 2
LOOPBACK_OPTIONS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
# Patches each worker. `slow.mp4` creates `slow.started` and pauses until `slow.resume` exists. The first worker that
# finishes the dub of `b.mp4` writes its process id to a file and hangs.
PRELOAD_SCRIPT = """
import os, pathlib, time
from l2s_dub import Dubber

pid_path = pathlib.Path({pid_path!r})

# Dask executes this file twice, so a global would be rebound to the patched method.
def dub_with_pauses(self, video_path, output_path, on_progress, *arguments, original_dub=Dubber.dub):
    def pause_and_report(progress):
        video_path.with_suffix(".started").touch()
        while not video_path.with_suffix(".resume").exists():
            time.sleep(0.02)
        on_progress(progress)

    callback = pause_and_report if video_path.name == "slow.mp4" else on_progress
    plan = original_dub(self, video_path, output_path, callback, *arguments)
    if video_path.name == "b.mp4" and not pid_path.exists():
        pid_path.write_text(str(os.getpid()))
        time.sleep(600)
    return plan

Dubber.dub = dub_with_pauses
"""


@dataclass(frozen=True)
class Workers:
    processes_by_pid: dict[int, subprocess.Popen]
    hung_pid_path: Path


@contextmanager
def run_dask_process(working_directory, *arguments):
    command = [sys.executable, "-m", "dask", *map(str, arguments), *LOOPBACK_OPTIONS]
    with subprocess.Popen(command, cwd=working_directory, stdin=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def get_bound_addresses(process):
    connections = psutil.Process(process.pid).net_connections()
    return {connection.laddr.ip for connection in connections if connection.status == "LISTEN"}


@contextmanager
def run_scheduler(directory):
    """Yield the address and the process of a new scheduler."""
    scheduler_file = directory / "scheduler.json"
    with run_dask_process(directory, "scheduler", "--port", 0, "--scheduler-file", scheduler_file) as process:
        wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text().endswith("}"))
        assert get_bound_addresses(process) == {"127.0.0.1"}
        yield json.loads(scheduler_file.read_text())["address"], process


@pytest.fixture(scope="module")
def scheduler_address(tmp_path_factory):
    with run_scheduler(tmp_path_factory.mktemp("scheduler")) as (address, _):
        yield address


@pytest.fixture(scope="class")
def workers(scheduler_address, tmp_path_factory):
    """Workers with their own working directory, so that a relative path in a job would fail."""
    directory = tmp_path_factory.mktemp("workers")
    hung_pid_path = directory / "hung.pid"
    preload_path = directory / "preload.py"
    preload_path.write_text(PRELOAD_SCRIPT.format(pid_path=str(hung_pid_path)))
    arguments = ["worker", scheduler_address, "--no-nanny", "--nthreads", 1]
    arguments += ["--local-directory", directory, "--preload", preload_path]
    with distributed.Client(scheduler_address, set_as_default=False) as client:
        with ExitStack() as exit_stack:
            processes = [exit_stack.enter_context(run_dask_process(directory, *arguments)) for _ in range(WORKER_COUNT)]
            wait_until(
                lambda: (
                    len(client.nthreads()) == WORKER_COUNT or any(process.poll() is not None for process in processes)
                )
            )
            assert len(client.nthreads()) == WORKER_COUNT
            for process in processes:
                assert get_bound_addresses(process) == {"127.0.0.1"}
            yield Workers({process.pid: process for process in processes}, hung_pid_path)
        wait_until(lambda: not client.nthreads())


def assert_run_fails(address, output_directory, expected_exit_code, expected_message):
    result = run_dub_command(LIPS_VIDEO, "-o", output_directory / "out.mp4", "--cluster", address)
    assert result.exit_code == expected_exit_code
    assert expected_message in result.stderr
    assert list_file_names(output_directory) == []


def test_invalid_address_is_a_usage_error(tmp_path):
    assert_run_fails("", tmp_path, 2, "not a valid scheduler address")


def test_unreachable_scheduler_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(dask_connection, "CONNECTION_TIMEOUT_S", 0.2)
    with socket.socket() as unconnectable_socket:
        unconnectable_socket.bind(("127.0.0.1", 0))
        port = unconnectable_socket.getsockname()[1]
        assert_run_fails(f"tcp://127.0.0.1:{port}", tmp_path, 1, "cannot connect to a Dask scheduler")


def test_scheduler_without_workers_times_out(scheduler_address, tmp_path, monkeypatch):
    monkeypatch.setattr(dask_connection, "WORKER_TIMEOUT_S", 0)
    assert_run_fails(scheduler_address, tmp_path, 1, f"dask worker {scheduler_address}")


@pytest.mark.usefixtures("workers")
class TestWithWorkers:
    def test_version_mismatch_is_refused(self, scheduler_address, tmp_path, monkeypatch):
        monkeypatch.setattr(dask_connection, "version", lambda _: "0.0.0")
        assert_run_fails(scheduler_address, tmp_path, 1, "but this machine's is 0.0.0")

    @pytest.mark.skipif(sys.platform != "linux", reason="it needs a path that resolves differently in each process")
    @pytest.mark.parametrize(
        ("input_path", "output_path"), [(LIPS_VIDEO, "/proc/self/cwd/out.mp4"), ("/proc/self/cwd/in.mp4", "out.mp4")]
    )
    def test_path_that_workers_lack_is_refused(self, input_path, output_path, scheduler_address, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        shutil.copy(LIPS_VIDEO, "in.mp4")
        result = run_dub_command(input_path, "-o", output_path, "--cluster", scheduler_address)
        assert result.exit_code == 1
        assert "/proc/self/cwd" in result.stderr
        assert "cannot access it" in result.stderr
        assert list_file_names(tmp_path) == ["in.mp4"]

    @pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
    def test_running_job_is_cancelled_when_the_client_exits(self, scheduler_address, tmp_path, signal_number):
        def list_task_states(client):
            states_by_worker = client.run(lambda dask_worker: [task.state for task in dask_worker.state.executing])
            return [state for states in states_by_worker.values() for state in states]

        video_path = shutil.copy(LIPS_VIDEO, tmp_path / "slow.mp4")
        command = [*CLI_COMMAND, video_path, "-o", tmp_path / "out.mp4", "--cluster", scheduler_address]
        with subprocess.Popen(command, preexec_fn=restore_sigint_handler) as process:
            wait_until(lambda: (tmp_path / "slow.started").exists() or process.poll() is not None)
            process.send_signal(signal_number)
            assert process.wait(TIMEOUT_S) in (128 + signal_number, -signal_number)
        with distributed.Client(scheduler_address, set_as_default=False) as client:
            wait_until(lambda: list_task_states(client) == ["cancelled"])
            (tmp_path / "slow.resume").touch()
            wait_until(lambda: not list_task_states(client))
        assert list_file_names(tmp_path) == ["slow.mp4", "slow.resume", "slow.started"]

    def test_outputs_equal_a_local_run_after_a_worker_crash(self, scheduler_address, workers, tmp_path, monkeypatch):
        """The worker is killed after it writes the dub, but before it writes the subtitles or returns the outcome."""
        monkeypatch.chdir(tmp_path)
        os.mkdir("in")
        shutil.copy(LIPS_VIDEO, "in/a.mp4")
        shutil.copy(LIPS_VIDEO, "in/b.mp4")
        shutil.copy(SCRIPT_VIDEO, "in/c.mp4")
        shutil.copy(STOCK_VOICE_DIRECTORY / "alto.flac", "ann.flac")
        run_finished = threading.Event()

        def dub_into(directory_name, *arguments):
            sidecar_arguments = ["--subtitles", f"{directory_name}/{{name}}.srt", "--report", "-"]
            return run_dub_command("in", "-o", directory_name, "--voice", "ann.flac", *sidecar_arguments, *arguments)

        def kill_hung_worker():
            pid_path = workers.hung_pid_path
            wait_until(lambda: run_finished.is_set() or (pid_path.exists() and pid_path.read_text()))
            process = workers.processes_by_pid[int(pid_path.read_text())]
            process.kill()
            process.wait()  # the staged file of a zombie process is not removed

        with ThreadPoolExecutor(1) as executor:
            kill_future = executor.submit(kill_hung_worker)
            try:
                cluster_result = dub_into("cluster", "--cluster", scheduler_address)
            finally:
                run_finished.set()
        assert kill_future.exception() is None, cluster_result.stderr

        local_result = dub_into("local")
        for result in (cluster_result, local_result):
            assert result.exit_code == 1
            assert parse_statuses(result.stdout) == ["done", "done", "failed"]
        expected_names = ["a.mp4", "a.srt", "b.mp4", "b.srt"]
        assert list_file_names(Path("cluster")) == list_file_names(Path("local")) == expected_names
        for name in expected_names:
            assert Path("cluster", name).read_bytes() == Path("local", name).read_bytes()

        second_result = dub_into("cluster", "--cluster", scheduler_address)
        assert parse_statuses(second_result.stdout) == ["skipped", "skipped", "failed"]


def test_lost_scheduler_is_reported(tmp_path):
    def kill_scheduler_during_task(address, process):
        with dask_connection.connect_to_scheduler(address) as client:
            future = client.submit(int)
            process.kill()
            wait_for_outcome(future, Job(LIPS_VIDEO, tmp_path / "out.mp4"), client, address)

    with run_scheduler(tmp_path) as (address, process), pytest.raises(DubError, match="the scheduler was lost"):
        kill_scheduler_during_task(address, process)
