"""The errors that a user can cause and correct."""

from os import PathLike

from l2s_dub.results import Plan


class DubError(Exception):
    """An error with its `subject` (a file or an option), its `cause` and a `remedy`."""

    def __init__(self, subject: str | PathLike[str], cause: str, remedy: str) -> None:
        super().__init__(subject, cause, remedy)
        self.subject = str(subject)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.subject}: {self.cause}. {self.remedy}."


class UsageError(DubError):
    """The options contradict each other, or are out of range."""


class UnreadableError(DubError):
    """The lips speak, but no line could be voiced. `plan` holds the unvoiced lines, each with its reason."""

    def __init__(self, plan: Plan, cause: str, remedy: str) -> None:
        super().__init__(plan.input, cause, remedy)
        self.args = (plan, cause, remedy)  # pickle calls the constructor with these
        self.plan = plan


def get_first_error_line(error: Exception) -> str:
    """Return the first line of the message of `error`, without a final period, for use within a cause."""
    return str(error).strip().partition("\n")[0].rstrip(".")
