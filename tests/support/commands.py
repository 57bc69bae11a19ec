"""Runs the command line, and waits for other processes."""

import json
import signal
import sys
import time
from typing import NamedTuple

from typer.testing import CliRunner

from l2s_dub.cli import create_command_app

CLI_COMMAND = [sys.executable, "-m", "l2s_dub"]
TIMEOUT_S = 180  # only a failing test waits this long
POLL_INTERVAL_S = 0.02


class CommandResult(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str


def run_dub_command(*arguments):
    """Run `l2s-dub ARGUMENTS` in this process, with one sampling step."""
    all_arguments = ["--steps", "1", *map(str, arguments)]
    result = CliRunner().invoke(create_command_app("dub"), all_arguments, catch_exceptions=False)
    return CommandResult(result.exit_code, result.stdout, result.stderr)


def parse_statuses(report):
    """Return the status of each record in `report`, the JSON text of a batch report."""
    return [record["status"] for record in json.loads(report)]


def list_file_names(directory):
    """Return the relative paths of the files below `directory`, except manifests."""
    paths = (path for path in directory.rglob("*") if path.is_file() and not path.name.endswith(".l2s-dub.json"))
    return sorted(path.relative_to(directory).as_posix() for path in paths)


def wait_until(predicate):
    """Poll `predicate` until it returns a true value, and return that value."""
    deadline_s = time.monotonic() + TIMEOUT_S
    while not (result := predicate()):
        assert time.monotonic() < deadline_s, f"the condition was still false after {TIMEOUT_S} s"
        time.sleep(POLL_INTERVAL_S)
    return result


def restore_sigint_handler():
    """A `preexec_fn` for a process that must react to SIGINT. Under a shell's background job, it inherits SIG_IGN."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
