"""Output path validation and atomic writes: an input is never overwritten, and no partial output is visible."""

import errno
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from l2s_dub.errors import DubError
from l2s_dub.utils.memory_errors import diagnose_memory_error
from l2s_dub.utils.paths import get_path_identity, resolve_path
from l2s_dub.utils.temporary_outputs import create_temporary_output


def create_write_error(output_path: Path, error: OSError) -> DubError:
    """Return the DubError for an `error` that prevented writing `output_path`."""
    remedy = "Choose a writable directory with enough free space"
    if sys.platform == "win32" and isinstance(error, PermissionError):  # Windows cannot replace an open file
        remedy = "Close any program that has it open, or choose a writable directory"
    return DubError(output_path, f"cannot be written ({error.strerror})", remedy)


def create_temporary_storage_error(input_path: Path, error: OSError) -> DubError:
    """Return the DubError for an `error` while processing `input_path`: a lack of memory or of temporary storage."""
    is_library_error = error.errno is None  # such as a shared library that cannot be mapped
    if is_library_error or error.errno == errno.ENOMEM:
        memory_error = diagnose_memory_error(input_path, error)
        if memory_error:
            return memory_error
    cause = f"its temporary files cannot be written ({error.strerror})"
    return DubError(input_path, cause, "Free some disk space, or set TMPDIR")


def create_exists_error(output_path: Path) -> DubError:
    """Return the DubError for an `output_path` that exists and may not be overwritten."""
    return DubError(output_path, "it exists already", "Choose another name, or pass --overwrite")


def check_output_path(output_path: Path, input_paths: Iterable[Path], overwrite: bool) -> None:
    """Raise DubError if `output_path` is one of `input_paths`, exists without `overwrite`, or is not writable.

    Nothing is created. `output_path` is resolved first, so `missing/../input.mp4` is recognized as `input.mp4`.
    """
    try:
        resolved_path = resolve_path(output_path)
        with suppress(FileNotFoundError):
            resolved_path.stat()  # exists() hides errors such as a name that is too long
        if resolved_path.exists():
            if get_path_identity(output_path) in map(get_path_identity, input_paths):
                raise DubError(output_path, "this is an input, and inputs are never overwritten", "Choose another name")
            if not resolved_path.is_file():
                raise DubError(output_path, "this is a directory or a device", "Give the path of a regular file")
            if not overwrite:
                raise create_exists_error(output_path)
        # An output that is a symbolic link is replaced itself, so the link's directory must be writable.
        directory = resolve_path(output_path.parent)
        existing_directory = next(path for path in (directory, *directory.parents) if path.exists())
        tempfile.TemporaryFile(dir=existing_directory).close()
    except OSError as error:
        raise create_write_error(output_path, error) from error


@contextmanager
def write_atomically(output_path: Path, overwrite: bool = True) -> Iterator[Path]:
    """Yield a temporary path, whose content becomes `output_path` if the block exits without an exception.

    The temporary path must be opened and written, never renamed or replaced. Raises DubError for any OSError, and if
    `output_path` exists without `overwrite`.
    """
    try:
        output_path.parent.mkdir(parents=True, exist_ok=True)
        with create_temporary_output(output_path.parent) as temporary_output:
            yield temporary_output.path
            check_output_path(output_path, (), overwrite)
            try:
                temporary_output.commit(output_path, overwrite)
            except FileExistsError:
                raise create_exists_error(output_path) from None
    except OSError as error:
        raise create_write_error(output_path, error) from error
