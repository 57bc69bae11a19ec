"""The command line's entry point. NumPy and torch are imported only when a command runs, not for `--help`."""

import os
import sys
from importlib import import_module

import typer

from l2s_dub.cli.process_setup import (
    SIGNAL_EXIT_CODE_BASE,
    configure_runtime,
    duplicate_stderr,
    install_signal_handlers,
    skip_interpreter_teardown,
)

# Modules of `l2s_dub.cli.commands`. Any other first argument is an input of the default command, `dub`.
SUBCOMMANDS = ("inspect", "adapt", "voice", "models", "prepare", "train", "evaluate")


def create_command_app(command: str) -> typer.Typer:
    """Import the module of `command`, and return its Typer app."""
    app: typer.Typer = import_module(f"l2s_dub.cli.commands.{command}").app
    return app


def run_dub() -> None:
    """Run the default command on `sys.argv`."""
    duplicate_stderr()
    try:
        # Given no list, Typer expands globs, `~` and variables in every argument on Windows, `--text` included.
        create_command_app("dub")(sys.argv[1:], prog_name="l2s-dub")
    except SystemExit as exit_request:
        if isinstance(exit_request.code, int) and exit_request.code > SIGNAL_EXIT_CODE_BASE:
            # Cleanup is complete. A normal exit would wait for threads that are still in a long computation.
            os._exit(exit_request.code)
        raise


def main() -> None:
    """Configure the process, and run the command that `sys.argv` selects."""
    install_signal_handlers()
    configure_runtime()
    with skip_interpreter_teardown():
        if len(sys.argv) > 1 and sys.argv[1] in SUBCOMMANDS:
            command = sys.argv[1]
            create_command_app(command)(sys.argv[2:], prog_name=f"l2s-dub {command}")
        else:
            run_dub()
