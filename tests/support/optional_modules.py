"""Skips tests that need an optional package."""

from importlib.util import find_spec

import pytest


def skip_unless_installed(*module_names):
    """Skip the test if any of `module_names` is missing. Unlike `pytest.importorskip`, this imports nothing."""
    missing_names = [name for name in module_names if not find_spec(name)]
    if missing_names:
        pytest.skip(f"{', '.join(missing_names)} is not installed: see docs/development/evaluation.md")
