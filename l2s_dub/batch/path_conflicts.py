"""Checks, before any work, that a run overwrites none of its inputs and writes no path twice."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path

from l2s_dub.batch.job import Job
from l2s_dub.errors import DubError, UsageError
from l2s_dub.options import Options
from l2s_dub.pipeline.input_files import list_option_files, list_sidecar_scripts
from l2s_dub.utils.paths import get_path_identity


@dataclass(frozen=True)
class PlannedFile:
    """A file that the run will write."""

    path: Path
    kind: str  # "output", "report" or the name of a sidecar option
    description: str  # for error messages


def list_planned_files(jobs: Sequence[Job], report_path: Path | None) -> list[PlannedFile]:
    """Return the outputs of `jobs`, then their sidecar files, then `report_path`."""
    outputs = []
    sidecars = []
    for job in jobs:
        qualifier = f" of {job.input_path}" if len(jobs) > 1 else ""
        outputs.append(PlannedFile(job.output_path, "output", f"the output{qualifier}"))
        sidecars += [PlannedFile(path, kind, f"--{kind}{qualifier}") for kind, path in job.sidecar_paths.items()]
    reports = [PlannedFile(report_path, "report", "--report")] if report_path else []
    return outputs + sidecars + reports


def describe_input_files(jobs: Sequence[Job], options: Options) -> dict[Hashable, str]:
    """Return a description of each file that `jobs` and `options` read, keyed by path identity."""
    descriptions: dict[Hashable, str] = {}
    for job in jobs:
        for path in list_sidecar_scripts(job.input_path):
            descriptions[get_path_identity(path)] = "the script of an input"
    for path in (*(job.input_path for job in jobs), *list_option_files(options)):
        descriptions[get_path_identity(path)] = "an input"
    return descriptions


def check_path_conflicts(jobs: Sequence[Job], options: Options, report_path: Path | None) -> None:
    """Raise DubError if a file of `jobs`, or `report_path`, is an input or would be written twice.

    The one exception is the line file in `options.retake`, which `--lines` may replace if `options.overwrite` is set.
    """
    runnable_jobs = [job for job in jobs if job.listing_error is None]
    input_descriptions = describe_input_files(runnable_jobs, options)
    retake_identity = get_path_identity(Path(options.retake)) if options.retake else None
    earlier_files: dict[Hashable, PlannedFile] = {}
    for file in list_planned_files(runnable_jobs, report_path):
        identity = get_path_identity(file.path)
        if file.kind == "lines" and identity == retake_identity:
            if not options.overwrite:
                cause = "this is the line file given to --retake"
                raise DubError(file.path, cause, "Choose another name, or pass --overwrite")
        elif identity in input_descriptions:
            cause = f"this is {input_descriptions[identity]}, and inputs are never overwritten"
            raise DubError(file.path, cause, "Choose another name")
        if identity in earlier_files:
            error_type = DubError if file.kind == "report" else UsageError
            cause = f"both {earlier_files[identity].description} and {file.description} would be written here"
            raise error_type(file.path, cause, "Give them different names")
        earlier_files[identity] = file
