"""Maps errors and outcomes to exit codes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum

import typer

from l2s_dub.batch.job import Outcome
from l2s_dub.cli.terminal import print_error
from l2s_dub.errors import DubError, UsageError
from l2s_dub.utils.memory_errors import diagnose_memory_error


class ExitCode(IntEnum):
    """The documented exit codes."""

    SUCCESS = 0
    FAILURE = 1
    USAGE_ERROR = 2
    NEEDS_REVIEW = 3


def get_error_exit_code(errors: Sequence[DubError]) -> ExitCode:
    """Return the exit code of a run that had `errors`. A usage error takes precedence."""
    if any(isinstance(error, UsageError) for error in errors):
        return ExitCode.USAGE_ERROR
    return ExitCode.FAILURE


def get_exit_code(outcomes: Sequence[Outcome]) -> ExitCode:
    """Return the exit code of a run whose jobs ended with `outcomes`."""
    errors = [outcome.error for outcome in outcomes if outcome.error]
    if errors:
        return get_error_exit_code(errors)
    if any(outcome.needs_review for outcome in outcomes):
        return ExitCode.NEEDS_REVIEW
    return ExitCode.SUCCESS


def convert_to_dub_error(error: Exception) -> DubError:
    """Return `error` as a DubError if it is one, or if a lack of memory explains it. Otherwise raise it."""
    if isinstance(error, DubError):
        return error
    if memory_error := diagnose_memory_error("l2s-dub", error):
        return memory_error
    raise error


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    """If the block raises DubError, print its message without a traceback, and exit with its exit code."""
    try:
        yield
    except typer.Exit, typer.Abort:
        raise
    except Exception as error:
        dub_error = convert_to_dub_error(error)
        print_error(dub_error)
        raise typer.Exit(get_error_exit_code([dub_error]).value) from None
