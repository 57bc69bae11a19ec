"""Outputs are written atomically, with anonymous and with hidden temporary files. A killed process leaks nothing."""

import errno
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from l2s_dub import DubError
from l2s_dub.utils import atomic_write, temporary_outputs
from l2s_dub.utils.atomic_write import write_atomically
from l2s_dub.utils.temporary_outputs import generate_temporary_path, remove_stale_files
from support.commands import wait_until

# Each program prints a line when it is ready, and then blocks until it is killed.
WRITER_PROGRAM = """
import pathlib, sys
from l2s_dub.utils import atomic_write, temporary_outputs
if sys.argv[2] == "hidden":
    temporary_outputs.open_anonymous_file = lambda directory: None
with atomic_write.write_atomically(pathlib.Path(sys.argv[1])) as temporary_path:
    temporary_path.write_text("incomplete")
    print(flush=True)
    input()
"""
FFMPEG_PARENT_PROGRAM = """
import ffmpeg
from l2s_dub.media.process import run_ffmpeg
endless_output = ffmpeg.input("anullsrc", format="lavfi", re=None).output("-", format="null", progress="pipe:1")
with run_ffmpeg(endless_output) as process:
    process.stdout.readline()
    print(process.popen.pid, flush=True)
    input()
"""
requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="cleanup after SIGKILL needs Linux")


def start_python(program, *arguments):
    return subprocess.Popen([sys.executable, "-c", program, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def write_text_atomically(path, text="complete", overwrite=True):
    with write_atomically(path, overwrite) as temporary_path:
        temporary_path.write_text(text)


def disable_anonymous_files(monkeypatch):
    monkeypatch.setattr(temporary_outputs, "open_anonymous_file", lambda directory: None)


@pytest.fixture(params=["anonymous", "hidden"])
def temporary_file_kind(request, monkeypatch):
    if request.param == "hidden":
        disable_anonymous_files(monkeypatch)


@pytest.mark.usefixtures("temporary_file_kind")
def test_exactly_one_of_two_racing_writers_succeeds(tmp_path, monkeypatch):
    output_path = tmp_path / "out"
    barrier = threading.Barrier(2, timeout=60)
    monkeypatch.setattr(atomic_write, "check_output_path", lambda *_: barrier.wait())
    with ThreadPoolExecutor(2) as executor:
        futures = {
            text: executor.submit(write_text_atomically, output_path, text, overwrite=False) for text in ("one", "two")
        }
    assert futures.pop(output_path.read_text()).exception() is None
    assert [future.exception().cause for future in futures.values()] == ["it exists already"]
    assert os.listdir(tmp_path) == ["out"]


@pytest.mark.usefixtures("temporary_file_kind")
def test_only_a_successful_write_replaces_the_existing_file(tmp_path):
    output_path = tmp_path / "out"
    output_path.write_text("old")
    expected_mode = output_path.stat().st_mode

    def write_to_full_disk():
        with write_atomically(output_path) as temporary_path:
            temporary_path.write_text("incomplete")
            raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(DubError, match="No space left"):
        write_to_full_disk()
    assert os.listdir(tmp_path) == ["out"]
    assert output_path.read_text() == "old"

    write_text_atomically(output_path)
    assert os.listdir(tmp_path) == ["out"]
    assert output_path.read_text() == "complete"
    assert output_path.stat().st_mode == expected_mode


def test_file_system_without_hard_links_is_supported(tmp_path, monkeypatch):
    def raise_permission_error(*_, **__):
        raise PermissionError

    disable_anonymous_files(monkeypatch)
    monkeypatch.setattr(os, "link", raise_permission_error)
    write_text_atomically(tmp_path / "out", overwrite=False)
    assert os.listdir(tmp_path) == ["out"]


@requires_linux
def test_sigkill_leaves_no_file(tmp_path):
    with start_python(WRITER_PROGRAM, tmp_path / "out", "anonymous") as writer:
        assert writer.stdout.readline()
        writer.kill()
    assert os.listdir(tmp_path) == []


def test_hidden_file_is_removed_only_after_its_writer_exits(tmp_path):
    with start_python(WRITER_PROGRAM, tmp_path / "out", "hidden") as writer:
        assert writer.stdout.readline()
        write_text_atomically(tmp_path / "other")
        writer.kill()
    assert len(os.listdir(tmp_path)) == 2
    write_text_atomically(tmp_path / "other")
    assert os.listdir(tmp_path) == ["other"]


def test_file_of_another_host_is_removed_only_when_it_is_stale(tmp_path):
    recent_path = tmp_path / ".l2s-dub-00000000-999999999-000000000000.part"
    stale_path = tmp_path / ".l2s-dub-00000000-999999999-111111111111.part"
    unrelated_path = tmp_path / ".notes.part"
    for path in (recent_path, stale_path, unrelated_path):
        path.touch()
    for path in (stale_path, unrelated_path):
        os.utime(path, (0, 0))
    remove_stale_files(tmp_path)
    assert set(tmp_path.iterdir()) == {recent_path, unrelated_path}


def test_idle_file_of_this_process_is_not_removed(tmp_path):
    path = generate_temporary_path(tmp_path)
    path.touch()
    os.utime(path, (0, 0))
    remove_stale_files(tmp_path)
    assert path.exists()


@requires_linux
def test_sigkill_leaves_no_ffmpeg_process():
    psutil = pytest.importorskip("psutil")
    with start_python(FFMPEG_PARENT_PROGRAM) as parent:
        ffmpeg_process = psutil.Process(int(parent.stdout.readline()))
        parent.kill()

    def has_exited():
        try:
            return ffmpeg_process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    try:
        wait_until(has_exited)
    finally:
        if not has_exited():
            ffmpeg_process.kill()
