"""The functions that run in a Dask worker process."""

import os
import threading
from collections.abc import Iterable
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from l2s_dub.batch.job import Job, JobStatus, Outcome
from l2s_dub.batch.job_runner import run_job
from l2s_dub.batch.output_locks import lock_job_output
from l2s_dub.errors import DubError
from l2s_dub.options import Options
from l2s_dub.pipeline.dubber import Dubber
from l2s_dub.progress import Progress
from l2s_dub.utils.optional_imports import import_optional_module
from l2s_dub.utils.paths import resolve_path

MAX_CACHED_DUBBER_COUNT = 2
METADATA_NAMESPACE = "l2s-dub"  # the first part of each key in the scheduler's metadata
VERSION_MISMATCH_REMEDY = "Install the same versions of Python, Dask and l2s-dub on every machine"

_cache_lock = threading.Lock()
_dubber_cache: dict[str, Dubber] = {}  # by run id, oldest first


def list_missing_paths(paths: Iterable[Path]) -> list[Path]:
    """Return those of `paths` that do not exist on this machine."""
    return [path for path in paths if not os.path.exists(path)]


def get_dubber(run_id: str, options: Options) -> Dubber:
    """Return this process's Dubber for `run_id`, creating it from `options` on first use.

    Runs do not share a Dubber, because a script or a model may be edited between them.
    """
    with _cache_lock:
        if run_id not in _dubber_cache:
            _dubber_cache[run_id] = Dubber(options)
            for expired_run_id in list(_dubber_cache)[:-MAX_CACHED_DUBBER_COUNT]:
                del _dubber_cache[expired_run_id]
        return _dubber_cache[run_id]


def run_worker_task(run_id: str, client_version: str, options: Options, job_index: int, job: Job) -> Outcome:
    """Run `job`, which has `job_index` in the run `run_id`.

    Raises DubError if `options` are invalid or l2s-dub is not at `client_version`, since every job would then fail.
    """
    distributed = import_optional_module("distributed", "cluster")
    worker = distributed.get_worker()
    worker_version = version("l2s-dub")
    if worker_version != client_version:  # this worker joined after the client checked the versions
        cause = f"its l2s-dub version is {worker_version}, but the client's is {client_version}"
        raise DubError(worker.address, cause, VERSION_MISMATCH_REMEDY)
    dubber = get_dubber(run_id, options)
    client = distributed.get_client()
    task = worker.state.tasks[worker.get_current_task()]

    def raise_if_cancelled(_progress: Progress) -> None:
        # Dask marks a running task as cancelled when its client disconnects, but cannot stop its thread.
        if task.state == "cancelled":
            raise DubError(job.input_path, "the run was cancelled", "Run the command again")

    with lock_job_output(job):
        # A worker can crash after it writes a file and before it returns the outcome. The key is set only if none of
        # the files existed before the first attempt, so on a retry they all belong to that attempt.
        attempt_key = [METADATA_NAMESPACE, run_id, str(job_index)]
        is_retry = client.get_metadata(attempt_key, default=False)
        if is_retry and not job.is_resumable:
            for path in job.written_paths:
                path.unlink(missing_ok=True)
        elif not any(os.path.lexists(resolve_path(path)) for path in job.written_paths):
            client.set_metadata(attempt_key, True)
        outcome = run_job(dubber, job, raise_if_cancelled)
    if is_retry and outcome.status is JobStatus.SKIPPED:
        return replace(outcome, status=JobStatus.WRITTEN)
    return outcome
