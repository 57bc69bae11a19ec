"""Every flag reaches its field of `Options`."""

from dataclasses import fields

import pytest
from typer.testing import CliRunner

from l2s_dub import Options
from l2s_dub.cli import create_command_app

# The arguments that set each field, and its resulting value, which differs from every command's default.
CASES_BY_FIELD = {
    "voice": ("--voice alto", "alto"),
    "voices": ("--voice 2=bass", {2: "bass"}),
    "text": ("--text Hello", "Hello"),
    "script": ("--script a.txt", "a.txt"),
    "find_script": ("--no-find-script", False),
    "face": ("--face 2", 2),
    "start": ("--from 1", "1"),
    "end": ("--to 2", "2"),
    "retake": ("--retake a.toml", "a.toml"),
    "audio": ("--audio fill", "fill"),
    "loudness": ("--loudness -16", -16),
    "model": ("--model bundle", "bundle"),
    "reader": ("--reader none", "none"),
    "tracker": ("--tracker fan", "fan"),
    "steps": ("--steps 3", 3),
    "seed": ("--seed 7", 7),
    "device": ("--device cpu", "cpu"),
    "guess": ("--guess", True),
    "overwrite": ("--overwrite", True),
}
FIELDS_BY_COMMAND = {
    "dub": list(CASES_BY_FIELD),
    "inspect": [name for name in CASES_BY_FIELD if name not in ("voice", "voices", "loudness", "steps", "seed")],
    "adapt": ["text", "script", "face", "model", "seed", "device", "overwrite"],
    "evaluate": ["voice", "model", "reader", "tracker", "steps", "seed", "device", "guess", "overwrite"],
}
TARGET_FUNCTIONS = {
    "dub": "l2s_dub.cli.batch_run.run_batch",
    "inspect": "l2s_dub.cli.commands.inspect.inspect_video",
    "adapt": "l2s_dub.adaptation.adapter.adapt_bundle",
    "evaluate": "l2s_dub.evaluation.evaluator.evaluate_clips",
}


@pytest.fixture
def capture_options(monkeypatch):
    """Return a function that runs a command until it calls its target function, and returns the Options it passed."""

    def run_command(command, arguments):
        captured_options = []

        def record_and_exit(*call_arguments):
            values = [getattr(argument, "options", argument) for argument in call_arguments]
            captured_options.extend(value for value in values if isinstance(value, Options))
            raise SystemExit(0)

        monkeypatch.setattr(TARGET_FUNCTIONS[command], record_and_exit)
        all_arguments = ["in.mp4", "-o", "out.html", *arguments.split()]
        result = CliRunner().invoke(create_command_app(command), all_arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        (options,) = captured_options
        return options

    return run_command


def test_every_field_has_a_case():
    assert CASES_BY_FIELD.keys() == {field.name for field in fields(Options)}


@pytest.mark.parametrize("command", FIELDS_BY_COMMAND)
def test_each_flag_changes_only_its_field(command, capture_options):
    default_options = capture_options(command, "")
    for field_name in FIELDS_BY_COMMAND[command]:
        arguments, expected_value = CASES_BY_FIELD[field_name]
        options = capture_options(command, arguments)
        changed_values = {
            name: getattr(options, name)
            for name in CASES_BY_FIELD
            if getattr(options, name) != getattr(default_options, name)
        }
        assert changed_values == {field_name: expected_value}


@pytest.mark.parametrize("command", ["dub", "inspect"])
def test_absent_flags_leave_every_field_unspecified(command, capture_options):
    assert capture_options(command, "") == Options()
