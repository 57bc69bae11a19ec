"""Locks on output paths, so that concurrent runs on one machine divide the jobs between them.

Each lock is a file in the temporary directory that is deleted on release. Locks only save time: without them, two runs
may both dub an input, and the first to finish writes the output.
"""

import hashlib
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from l2s_dub.batch.job import Job
from l2s_dub.utils.paths import fold_name, resolve_path

if TYPE_CHECKING:
    from filelock import BaseFileLock

LOCK_RETRY_INTERVAL_S = 0.1

_acquired_locks: dict[Path, BaseFileLock] = {}  # by output path


def get_lock_path(output_path: Path) -> Path:
    """Return the path of the lock file for `output_path`. It is the same before and after the output is created."""
    normalized_path = fold_name(str(resolve_path(output_path)))
    digest = hashlib.sha256(os.fsencode(normalized_path)).hexdigest()
    return Path(tempfile.gettempdir(), f"l2s-dub-{digest[:32]}.lock")


def try_lock_output(output_path: Path) -> bool:
    """Try to lock `output_path` without blocking. Return False only if another thread or process holds the lock."""
    from filelock import FileLock, Timeout  # slow to import, and a dub to a named file needs no lock

    try:
        lock = FileLock(get_lock_path(output_path), mode=0o600, thread_local=False, fallback_to_soft=False)
        lock.acquire(blocking=False)
    except Timeout:
        return False
    except OSError:  # the temporary directory is read-only, or another user owns the lock file
        return True
    _acquired_locks[output_path] = lock
    return True


def unlock_output(output_path: Path) -> None:
    """Unlock `output_path` and delete its lock file. Do nothing if this process does not hold the lock."""
    lock = _acquired_locks.pop(output_path, None)
    if lock is None:
        return
    # On Unix, filelock rejects a lock on a deleted file, so deleting first is free of races. On Windows the open
    # file cannot be deleted here, and filelock deletes it on release.
    with suppress(OSError):
        os.unlink(lock.lock_file)
    lock.release()


@contextmanager
def lock_job_output(job: Job) -> Iterator[None]:
    """Wait for the lock on the output of `job`, and hold it. A job that cannot be skipped afterwards takes no lock."""
    while job.is_resumable and not try_lock_output(job.output_path):
        time.sleep(LOCK_RETRY_INTERVAL_S)
    try:
        yield
    finally:
        unlock_output(job.output_path)
