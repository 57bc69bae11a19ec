"""The package layout. import-linter enforces the layers that pyproject.toml declares."""

import ast
import subprocess
import sys
from pathlib import Path

REPOSITORY_DIRECTORY = Path(__file__).parents[2]
PACKAGE_DIRECTORY = REPOSITORY_DIRECTORY / "l2s_dub"
TERMINAL_OUTPUT_NAMES = {"print", "sys.stdout", "sys.stderr", "warnings.warn"}


def list_referenced_names(path):
    nodes = ast.walk(ast.parse(path.read_text("utf-8")))
    return {ast.unparse(node) for node in nodes if isinstance(node, ast.Name | ast.Attribute)}


def test_import_contracts_hold():
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    result = subprocess.run(command, cwd=REPOSITORY_DIRECTORY, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_only_the_command_line_prints():
    library_paths = [path for path in PACKAGE_DIRECTORY.rglob("*.py") if PACKAGE_DIRECTORY / "cli" not in path.parents]
    assert library_paths
    assert [path for path in library_paths if TERMINAL_OUTPUT_NAMES & list_referenced_names(path)] == []
