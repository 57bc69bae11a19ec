"""Importing the packages of optional extras."""

import importlib
import sys

import pytest

from l2s_dub.errors import DubError
from l2s_dub.utils.optional_imports import import_optional_module, stub_module


@pytest.fixture(autouse=True)
def broken_package(tmp_path, monkeypatch):
    """An importable package named broken_package, whose native extension does not load."""
    package_directory = tmp_path / "broken_package"
    package_directory.mkdir()
    (package_directory / "__init__.py").write_text("from .native import HAS_EXTENSION")
    (package_directory / "native.py").write_text("raise OSError('no libcuda')")
    monkeypatch.syspath_prepend(tmp_path)


def test_missing_and_broken_packages_have_different_errors():
    with pytest.raises(DubError, match=r"pip install '\.\[train\]'"):
        import_optional_module("missing_package", "train")
    with pytest.raises(DubError, match=r"is installed, but does not load \(no libcuda\)"):
        import_optional_module("broken_package", "train")


@pytest.mark.parametrize(
    ("has_pip", "expected_command"),
    [
        (True, "'/my env/python' -m pip install '.[train]' && '/my env/python' -m pip install x"),
        (False, "uv pip install '.[train]' --python '/my env/python' && uv pip install x --python '/my env/python'"),
    ],
)
def test_install_command_targets_the_running_environment(has_pip, expected_command, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/my env/python")
    monkeypatch.setattr("l2s_dub.utils.optional_imports.find_spec", lambda _: has_pip)
    with pytest.raises(DubError) as raised:
        import_optional_module("missing_package", "train", "pip install x")
    assert raised.value.remedy.endswith(expected_command)


def test_stub_is_removed_after_its_block():
    with stub_module("broken_package.native", HAS_EXTENSION=False):
        assert importlib.import_module("broken_package").HAS_EXTENSION is False
    with pytest.raises(OSError, match="no libcuda"):
        importlib.import_module("broken_package")


def test_imported_package_is_not_stubbed():
    with stub_module("pytest"):
        assert sys.modules["pytest"] is pytest
    assert sys.modules["pytest"] is pytest
