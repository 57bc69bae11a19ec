"""Temporary files for outputs that are being written: anonymous (O_TMPFILE) where supported, and hidden otherwise."""

import os
import re
import secrets
import socket
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

TEMPORARY_NAME_PATTERN = re.compile(
    r"\.l2s-dub-(?:(?P<host_id>[0-9a-f]{8})-(?P<pid>\d{1,9})-)?[0-9a-f]{12}\.part(?:\.\w+)?"
)
STALE_AGE_S = 3600  # since the last write, for a file whose writer is not known to have exited


@dataclass(frozen=True)
class TemporaryOutput:
    """A file to write through `path`, which child processes can open too."""

    path: Path
    hidden_path: Path  # equal to `path`, unless the file is anonymous
    descriptor: int | None  # of an anonymous file

    def commit(self, output_path: Path, overwrite: bool) -> None:
        """Flush the file, and atomically give it the name `output_path`.

        Without `overwrite`, exactly one of several concurrent writers succeeds; the others get FileExistsError.
        """
        with self.path.open("r+b") as file:
            os.fsync(file.fileno())  # a network file system may report ENOSPC only here
        if not overwrite:
            try:
                self._create_hard_link(output_path)
                return
            except OSError:  # FAT has no hard links, so it gets a non-atomic check and a rename
                if os.path.exists(output_path):
                    raise FileExistsError from None
        if self.descriptor is not None:
            self._create_hard_link(self.hidden_path)
        os.replace(self.hidden_path, output_path)

    def _create_hard_link(self, link_path: Path) -> None:
        # With src_dir_fd, Python calls linkat() with AT_SYMLINK_FOLLOW, which the symbolic link in /proc requires.
        os.link(self.path, link_path, src_dir_fd=self.descriptor)


@contextmanager
def create_temporary_output(directory: Path) -> Iterator[TemporaryOutput]:
    """Yield a temporary output in `directory`, after removing stale ones. It is deleted on exit unless committed."""
    remove_stale_files(directory)
    hidden_path = generate_temporary_path(directory)
    descriptor = open_anonymous_file(directory)
    path = hidden_path if descriptor is None else Path(f"/proc/{os.getpid()}/fd/{descriptor}")
    try:
        yield TemporaryOutput(path, hidden_path, descriptor)
    finally:
        if descriptor is not None:
            os.close(descriptor)
        hidden_path.unlink(missing_ok=True)


def open_anonymous_file(directory: Path) -> int | None:
    """Return the descriptor of an O_TMPFILE file in `directory`, or None where that is unsupported, as on NFS.

    Linux deletes such a file when the process exits, even after SIGKILL.
    """
    with suppress(OSError):
        # The file is opened through /proc, which must belong to this PID namespace.
        if hasattr(os, "O_TMPFILE") and os.readlink("/proc/self") == str(os.getpid()):
            return os.open(directory, os.O_TMPFILE | os.O_WRONLY, 0o666)
    return None


def generate_temporary_path(directory: Path) -> Path:
    """Return a unique hidden path in `directory`. Its name identifies this process to `remove_stale_files`."""
    return directory / f".l2s-dub-{_get_host_id()}-{os.getpid()}-{secrets.token_hex(6)}.part"


def remove_stale_files(directory: Path) -> None:
    """Delete the temporary files in `directory` whose writer has exited, or has been idle for `STALE_AGE_S`."""
    with suppress(OSError):
        for name in os.listdir(directory):
            with suppress(OSError):
                if _is_stale_file(directory, name):
                    (directory / name).unlink()


def _is_stale_file(directory: Path, name: str) -> bool:
    match = TEMPORARY_NAME_PATTERN.fullmatch(name)
    if not match:
        return False
    if match["host_id"] == _get_host_id():
        pid = int(match["pid"])
        if pid == os.getpid():  # a staged file is idle while it is hashed
            return False
        if _has_process_exited(pid):
            return True
    return time.time() - (directory / name).stat().st_mtime > STALE_AGE_S


def _get_host_id() -> str:
    """Return a hash of the host name and PID namespace, within which a process id is unique."""
    host = socket.gethostname()
    with suppress(OSError):
        host += os.readlink("/proc/self/ns/pid")  # containers can share a host name
    return f"{zlib.crc32(os.fsencode(host)):08x}"


def _has_process_exited(pid: int) -> bool:
    if os.name != "posix":  # on Windows, os.kill(pid, 0) is not a harmless existence check
        return False
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
