"""Errors that end a whole run still give one message and a report."""

import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from l2s_dub.cli import create_command_app
from support.commands import CLI_COMMAND, TIMEOUT_S
from support.media import LIPS_VIDEO


@pytest.mark.parametrize(("command", "output_name"), [("dub", "out.mp4"), ("inspect", "out.html")])
@pytest.mark.parametrize("option", ["--script", "--model", "--retake"])
def test_refused_option_file_is_reported(command, output_name, option, tmp_path):
    report_path = tmp_path / "report.json"
    arguments = [LIPS_VIDEO, "-o", tmp_path / output_name, option, tmp_path / "missing.txt", "--report", report_path]
    result = CliRunner().invoke(create_command_app(command), list(map(str, arguments)), catch_exceptions=False)
    record = json.loads(report_path.read_text())
    assert (result.exit_code, record["status"], record["output"]) == (1, "failed", None)
    assert "missing.txt" in record["error"]
    assert result.stderr == f"error: {record['error']}\n"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces ulimit -v")
@pytest.mark.parametrize("limit_kb", [200_000, 1_000_000, 4_000_000])
def test_memory_limit_prints_no_traceback(limit_kb, tmp_path):
    script = f'ulimit -v {limit_kb} && exec "$@"'
    command = ["sh", "-c", script, "sh", *CLI_COMMAND, LIPS_VIDEO, "-o", tmp_path / "out.wav", "--steps", "1"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S)
    assert "Traceback" not in result.stderr
    assert (tmp_path / "out.wav").exists() == (result.returncode == 0)
    if limit_kb == 200_000:  # with more memory, a native library may abort the process instead of raising
        assert (result.returncode, "ulimit -v" in result.stderr) == (1, True)
