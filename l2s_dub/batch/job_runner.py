"""Runs one job. The local and the Dask executor both call `run_job`."""

import tempfile
import traceback
from dataclasses import replace
from functools import partial
from pathlib import Path

from l2s_dub.batch.fingerprint import VIDEO_ROLE, compute_fingerprint
from l2s_dub.batch.job import Job, JobStatus, Outcome
from l2s_dub.batch.resume import resume_job
from l2s_dub.batch.sidecar_files import save_sidecar_files
from l2s_dub.errors import DubError, UnreadableError
from l2s_dub.pipeline.dubber import Dubber
from l2s_dub.progress import ProgressCallback
from l2s_dub.results import Plan
from l2s_dub.utils.atomic_write import check_output_path, create_temporary_storage_error
from l2s_dub.utils.memory_errors import diagnose_memory_error


def create_unexpected_error(input_path: Path, error: Exception) -> DubError:
    """Return a DubError about `input_path` that names the type and the source line of `error`."""
    if memory_error := diagnose_memory_error(input_path, error):
        return memory_error
    stack_frame = traceback.extract_tb(error.__traceback__)[-1]
    location = f"{Path(stack_frame.filename).name}, line {stack_frame.lineno}"
    cause = f"an unexpected {type(error).__name__} in {location} ({error})"
    return DubError(input_path, cause, "This is a bug in l2s-dub: please report it")


def write_job_sidecars(job: Job, plan: Plan, overwrite: bool) -> Outcome:
    """Write the sidecar files of `job` from `plan`, after its output. If one fails, the outcome still has `plan`."""
    try:
        save_sidecar_files(plan, job.sidecar_paths, overwrite)
    except DubError as error:
        cause = f"{error.cause}, though {job.output_path} was written"
        return Outcome(job, JobStatus.FAILED, plan, DubError(error.subject, cause, error.remedy))
    return Outcome(job, JobStatus.WRITTEN, plan)


def export_unreadable_lines(job: Job, error: UnreadableError, overwrite: bool) -> Outcome:
    """Write the unvoiced lines in `error` to the line file of `job`, so that the user can add their words."""
    line_file_path = job.sidecar_paths["lines"]
    save_sidecar_files(error.plan, {"lines": line_file_path}, overwrite)
    note = f"{line_file_path} lists the lines: type their words into it, and pass it to --retake"
    plan = replace(error.plan, notes=(*error.plan.notes, note))
    return Outcome(job, JobStatus.FAILED, plan, UnreadableError(plan, error.cause, error.remedy))


def write_output_and_sidecars(dubber: Dubber, job: Job, on_progress: ProgressCallback) -> Outcome:
    """Write the output and the sidecar files of `job` with `dubber`. Raises DubError if nothing was written."""
    overwrite = dubber.options.overwrite
    if job.sidecar_paths:
        check_output_path(job.output_path, (), overwrite)  # an existing output is reported before its sidecar files
    for path in job.sidecar_paths.values():
        check_output_path(path, [job.input_path], overwrite)
    try:
        plan = dubber.dub(job.input_path, job.output_path, on_progress, job.sidecar_paths.get("stem"))
    except UnreadableError as error:
        if "lines" not in job.sidecar_paths:
            raise
        return export_unreadable_lines(job, error, overwrite)
    return write_job_sidecars(job, plan, overwrite)


def write_pending_files(dubber: Dubber, on_progress: ProgressCallback, job: Job, finished_plan: Plan | None) -> Outcome:
    """Write the files of `job`. With `finished_plan`, write only its sidecar files. Only a stem then needs `dubber`."""
    if finished_plan is None:
        return write_output_and_sidecars(dubber, job, on_progress)
    if stem_path := job.sidecar_paths.get("stem"):
        with tempfile.TemporaryDirectory() as scratch_directory:
            dubber.dub(job.input_path, Path(scratch_directory, "speech.wav"), on_progress, stem_path)
    return write_job_sidecars(job, finished_plan, overwrite=False)


def resume_or_write_files(dubber: Dubber, job: Job, on_progress: ProgressCallback) -> Outcome:
    """Write the files of `job` with `dubber`, except those that its manifest shows to be up to date."""
    if job.is_resumable:
        fingerprint = compute_fingerprint(dubber, job.input_path)
        if VIDEO_ROLE in fingerprint.files:  # otherwise the input is unreadable, which `Dubber.dub` reports
            write_files = partial(write_pending_files, dubber, on_progress)
            return resume_job(job, fingerprint, dubber.options.overwrite, write_files)
    return write_output_and_sidecars(dubber, job, on_progress)


def run_job(dubber: Dubber, job: Job, on_progress: ProgressCallback) -> Outcome:
    """Run `job` with `dubber`. An error is returned in the outcome, so that the rest of the batch continues."""
    if job.listing_error:
        return Outcome(job, JobStatus.FAILED, error=job.listing_error)
    try:
        return resume_or_write_files(dubber, job, on_progress)
    except DubError as error:
        plan = error.plan if isinstance(error, UnreadableError) else None
        # The copy has no traceback, whose frames would keep the dub's arrays in memory until the batch ends.
        error_copy = type(error)(*error.args)
        return Outcome(job, JobStatus.FAILED, plan, error_copy)
    except OSError as error:
        return Outcome(job, JobStatus.FAILED, error=create_temporary_storage_error(job.input_path, error))
    except Exception as error:
        return Outcome(job, JobStatus.FAILED, error=create_unexpected_error(job.input_path, error))
