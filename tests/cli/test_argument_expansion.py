"""Glob expansion on Windows, where the shell leaves it to the program."""

import sys
from unittest.mock import Mock

import l2s_dub.cli
from l2s_dub.cli.commands.dub import expand_input_patterns


def test_on_windows_only_input_patterns_are_expanded(tmp_path, monkeypatch):
    paths = [tmp_path / name for name in ("a.mp4", "b.mp4", "[a].mp4")]
    for path in paths:
        path.touch()
    monkeypatch.setattr(sys, "platform", "win32")
    patterns = [tmp_path / "?.mp4", tmp_path / "[a].mp4", tmp_path / "*.mov"]
    assert expand_input_patterns(patterns) == [*paths, tmp_path / "*.mov"]


def test_typer_receives_an_argument_list_so_that_it_expands_nothing(monkeypatch):
    app = Mock()
    monkeypatch.setattr(l2s_dub.cli, "create_command_app", lambda _: app)
    monkeypatch.setattr(sys, "argv", ["l2s-dub", "--text", "~ %PATH% *"])
    monkeypatch.setattr(sys, "stderr", None)
    l2s_dub.cli.run_dub()
    assert [call.args for call in app.call_args_list] == [(["--text", "~ %PATH% *"],)]
