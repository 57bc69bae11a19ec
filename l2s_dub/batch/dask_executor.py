"""Runs jobs on a Dask cluster. The workers must see the files under the same paths as this machine."""

import secrets
import time
from collections.abc import Container, Generator, Sequence
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from l2s_dub.audio.voice import list_stock_voices
from l2s_dub.batch.dask_connection import (
    POLL_INTERVAL_S,
    Client,
    check_shared_storage,
    check_versions,
    connect_to_scheduler,
    create_scheduler_lost_error,
    wait_for_workers,
)
from l2s_dub.batch.dask_worker import METADATA_NAMESPACE, run_worker_task
from l2s_dub.batch.job import Job, JobStatus, Outcome
from l2s_dub.errors import DubError
from l2s_dub.options import AUTO_SCRIPT, Options
from l2s_dub.utils.optional_imports import import_optional_module


def make_path_absolute(name: str | Path, reserved_names: Container[str] = ()) -> str | Path:
    """Return `name` as an absolute path, unless it is one of `reserved_names`, which are not paths."""
    return name if name in reserved_names else Path(name).absolute()


def make_option_paths_absolute(options: Options) -> Options:
    """Return `options` with absolute paths, since a worker has another working directory."""
    stock_voices = list_stock_voices()
    return replace(
        options,
        voice=None if options.voice is None else make_path_absolute(options.voice, stock_voices),
        voices={target: make_path_absolute(voice, stock_voices) for target, voice in options.voices.items()},
        script=None if options.script is None else make_path_absolute(options.script, [AUTO_SCRIPT]),
        retake=None if options.retake is None else make_path_absolute(options.retake),
        model=None if options.model is None else make_path_absolute(options.model, ["builtin"]),
    )


def make_job_paths_absolute(job: Job) -> Job:
    """Return `job` with absolute paths."""
    return replace(
        job,
        input_path=job.input_path.absolute(),
        output_path=job.output_path.absolute(),
        sidecar_paths={kind: path.absolute() for kind, path in job.sidecar_paths.items()},
    )


def sample_input_paths(jobs: Sequence[Job], options: Options) -> list[Path]:
    """Return one input of `jobs` per directory, and the files in `options`. Both must have absolute paths."""
    input_by_directory = {job.input_path.parent: job.input_path for job in jobs}
    paths = [*input_by_directory.values(), *options.input_paths, Path(options.model or "builtin")]
    return [path for path in paths if path.is_absolute()]  # the rest are names of built-in voices and models


def wait_for_outcome(future: Any, job: Job, client: Client, address: str) -> Outcome:
    """Return the outcome of `job` once its Dask `future` is done. Raises DubError if the whole run must end.

    Dask retries the tasks of a crashed worker. If several workers crash on the same job, only that job fails.
    """
    distributed = import_optional_module("distributed", "cluster")
    while not future.done():
        wait_for_workers(client, address)
        time.sleep(POLL_INTERVAL_S)
    try:
        return replace(future.result(), job=job)
    except distributed.KilledWorker:
        remedy = "Give the workers more memory, or dub it without --cluster"
        job_error = DubError(job.input_path, "several workers crashed while dubbing it", remedy)
    except distributed.CancelledError as error:
        raise create_scheduler_lost_error(address) from error
    except DubError:
        raise
    except Exception as error:
        job_error = DubError(job.input_path, f"its worker failed ({error!r})", "See that worker's log")
    return Outcome(job, JobStatus.FAILED, error=job_error)


def run_jobs_on_cluster(address: str, jobs: Sequence[Job], options: Options) -> Generator[Outcome]:
    """Run `jobs` with `options` through the scheduler at `address`, and yield their outcomes in order.

    Closing the generator cancels the remaining jobs.
    """
    remote_jobs = [make_job_paths_absolute(job) for job in jobs]
    remote_options = make_option_paths_absolute(options)
    run_id = secrets.token_hex(8)
    with connect_to_scheduler(address) as client:
        wait_for_workers(client, address)
        check_versions(client, address)
        check_shared_storage(client, sample_input_paths(remote_jobs, remote_options), remote_jobs[0].written_paths)

        run_task = partial(run_worker_task, run_id, version("l2s-dub"), remote_options)
        futures = [
            client.submit(partial(run_task, job_index, job), key=f"dub-{run_id}-{job_index}")
            for job_index, job in enumerate(remote_jobs)
        ]
        for job, future in zip(jobs, futures, strict=True):
            yield wait_for_outcome(future, job, client, address)
            future.release()  # otherwise Dask runs the job again if the worker that stores its result crashes
        client.set_metadata([METADATA_NAMESPACE, run_id], {})
