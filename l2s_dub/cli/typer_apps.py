"""Creates Typer apps with the settings that all commands share."""

from collections.abc import Callable

import typer

CONTEXT_SETTINGS = {"help_option_names": ["-h", "--help"]}


def create_typer_app() -> typer.Typer:
    """Return an empty app that prints plain help and plain tracebacks."""
    return typer.Typer(
        add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None, context_settings=CONTEXT_SETTINGS
    )


def create_single_command_app(command_function: Callable[..., None]) -> typer.Typer:
    """Return an app that runs `command_function`, whose docstring is the help text."""
    app = create_typer_app()
    app.command(no_args_is_help=True, context_settings=CONTEXT_SETTINGS)(command_function)
    return app
