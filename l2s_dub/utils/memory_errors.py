"""Conversion of out-of-memory failures to DubError."""

import errno
import sys
from os import PathLike

from l2s_dub.errors import DubError, get_first_error_line


def get_address_space_limit_bytes() -> int | None:
    """Return the limit that `ulimit -v` sets, or None if there is none."""
    if sys.platform != "linux":  # no other system enforces it
        return None
    import resource

    limit_bytes, _ = resource.getrlimit(resource.RLIMIT_AS)
    return None if limit_bytes == resource.RLIM_INFINITY else limit_bytes


def diagnose_memory_error(subject: str | PathLike[str], error: Exception) -> DubError | None:
    """Return a DubError about `subject` if a lack of memory can explain the unexpected `error`.

    Under an address space limit any exception type qualifies: a failed mapping surfaces as ImportError, RuntimeError,
    SystemError or a library's own error. The message therefore quotes the original one.
    """
    if limit_bytes := get_address_space_limit_bytes():
        details = f"{type(error).__name__}: {get_first_error_line(error)}".removesuffix(": ")
        cause = f"failed with virtual memory limited to {limit_bytes / 1e9:.1f} GB ({details})"
        return DubError(subject, cause, "Raise the memory limit, as with: ulimit -v unlimited")
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM):
        remedy = "Process one file at a time, or reduce its resolution"
        return DubError(subject, "there is not enough memory to process it", remedy)
    return None
