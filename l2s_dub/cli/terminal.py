"""Prints messages. They go to standard error, which leaves standard output for `--report -`."""

import re
import sys
from functools import cache
from typing import TYPE_CHECKING

import typer

from l2s_dub.errors import DubError

if TYPE_CHECKING:
    from rich.console import Console

UNPRINTABLE_PATTERN = r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]"  # control characters and surrogates


@cache
def get_console() -> Console:
    """Return the Rich console on standard error."""
    from rich.console import Console

    return Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def is_stderr_terminal() -> bool:
    """Return True if standard error is an interactive terminal."""
    return bool(sys.stderr and sys.stderr.isatty())


def sanitize_text(text: str) -> str:
    """Return `text` with `?` for each unprintable character, so that a file name cannot control the terminal."""
    return re.sub(UNPRINTABLE_PATTERN, "?", text)


def print_message(text: str, style: str | None = None) -> None:
    """Print `text` on one line. The Rich `style` applies only on a terminal."""
    if is_stderr_terminal():
        get_console().print(sanitize_text(text), style=style)
    else:
        typer.echo(sanitize_text(text), err=True)


def print_success(text: str) -> None:
    """Print `text` in green."""
    print_message(text, "green")


def print_warning(text: str) -> None:
    """Print `text` in yellow."""
    print_message(text, "yellow")


def print_error(error: DubError) -> None:
    """Print the message of `error` in red."""
    print_message(f"error: {error}", "red")
