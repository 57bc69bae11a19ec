"""Checks and writes the destination of `--report`, which is a file or standard output."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from l2s_dub.batch.job import Job, JobStatus, Outcome
from l2s_dub.batch.path_conflicts import check_path_conflicts
from l2s_dub.export.json_report import check_report_path, create_report_record, format_report
from l2s_dub.export.plan_paths import relativize_plan_paths
from l2s_dub.options import Options
from l2s_dub.pipeline.input_files import list_bundle_files
from l2s_dub.utils.atomic_write import create_write_error, write_atomically

STDOUT_DESTINATION = "-"


def check_destinations(jobs: Sequence[Job], options: Options, report_destination: str | None) -> None:
    """Raise DubError if the paths of `jobs`, `options` and `report_destination` conflict, or the last is unwritable."""
    report_path = None
    if report_destination is not None and report_destination != STDOUT_DESTINATION:
        report_path = Path(report_destination)
    check_path_conflicts(jobs, options, report_path)
    if report_path:
        check_report_path(report_path, options.overwrite)


def write_stdout(text: str) -> None:
    """Write `text` to standard output. Raises DubError if that fails, as it does for a closed pipe."""
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # otherwise the flush at exit fails again
        raise create_write_error(Path("standard output"), error) from error


def write_report(destination: str, outcomes: Sequence[Outcome], options: Options, is_list: bool) -> None:
    """Write the JSON report of `outcomes` to `destination`: a list with `is_list`, otherwise the only record.

    Paths inside the plans, including those from `options`, are made relative to the report's directory.
    """
    base_directory = Path(destination).parent
    option_paths = [*options.input_paths, *list_bundle_files(options.model or "builtin")]
    records = []
    for outcome in outcomes:
        plan = outcome.plan and relativize_plan_paths(outcome.plan, base_directory, option_paths)
        is_skipped = outcome.status is JobStatus.SKIPPED
        records.append(create_report_record(outcome.job.input_path, plan, outcome.error, is_skipped))
    text = format_report(records if is_list else records[0])
    if destination == STDOUT_DESTINATION:
        write_stdout(text)
    else:
        with write_atomically(Path(destination)) as temporary_path:
            temporary_path.write_text(text, "utf-8")
