"""The error for a single word, before its position in the script is known."""


class NormalizationError(Exception):
    """A written word has no unambiguous spoken form. `cause` is a predicate whose subject is that word."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy
