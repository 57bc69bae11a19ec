"""The command as a process: its imports, signal handling and exit."""

import os
import pty
import shutil
import signal
import subprocess
import sys
import time

import pytest

from l2s_dub.cli import SUBCOMMANDS
from support.commands import CLI_COMMAND, list_file_names, restore_sigint_handler
from support.media import LIPS_VIDEO, create_media

EXIT_SCRIPT = """
import atexit, sys
from l2s_dub.cli.process_setup import skip_interpreter_teardown
with skip_interpreter_teardown():
    atexit.register(print, "cleaned up")
    sys.exit(3)
"""


def test_skipping_teardown_keeps_the_exit_code_the_output_and_atexit_handlers():
    result = subprocess.run([sys.executable, "-c", EXIT_SCRIPT], capture_output=True, text=True)
    assert result.returncode == 3
    assert result.stdout == "cleaned up\n"


@pytest.mark.parametrize("subcommand", ["", *SUBCOMMANDS])
def test_help_imports_no_numerical_library(subcommand):
    command = [sys.executable, "-X", "importtime", *CLI_COMMAND[1:], *subcommand.split(), "--help"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0
    assert result.stdout.startswith(f"Usage: l2s-dub {subcommand}")
    imported_modules = set(result.stderr.split())
    assert "typer" in imported_modules
    assert not {"torch", "numpy", "cv2"} & imported_modules


@pytest.mark.parametrize(
    ("signal_number", "video_count"), [(signal.SIGINT, 1), (signal.SIGTERM, 1), (signal.SIGINT, 5)]
)
def test_terminal_shows_remaining_time_and_a_signal_leaves_no_file_or_process(signal_number, video_count, tmp_path):
    video_paths = [tmp_path / f"{index}.mp4" for index in range(video_count)]
    create_media(video_paths[0], "-stream_loop 200 -i", LIPS_VIDEO, "-c copy")
    for path in video_paths[1:]:
        shutil.copy(video_paths[0], path)

    master_descriptor, terminal_descriptor = pty.openpty()
    with subprocess.Popen(
        [*CLI_COMMAND, *video_paths, "-o", f"{tmp_path}/out/"],
        stderr=terminal_descriptor,
        env=os.environ | {"TERM": "xterm", "COLUMNS": "120"},
        start_new_session=True,
        preexec_fn=restore_sigint_handler,
    ) as process:
        os.close(terminal_descriptor)
        terminal_output = b""
        while b"tracking faces" not in terminal_output or b"left" not in terminal_output:
            terminal_output += os.read(master_descriptor, 4096)
        time.sleep(0.3)
        process.send_signal(signal_number)
        assert process.wait(60) == 128 + signal_number
    os.close(master_descriptor)

    assert list_file_names(tmp_path) == [path.name for path in video_paths]
    with pytest.raises(ProcessLookupError):  # no child remains in the process group
        os.killpg(process.pid, 0)
