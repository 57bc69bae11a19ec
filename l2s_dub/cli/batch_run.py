"""The body of the `dub` command: plans and checks the jobs, runs them, and prints their outcomes."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from l2s_dub.batch.job import Job, JobStatus, Outcome
from l2s_dub.batch.job_planning import is_batch, plan_jobs
from l2s_dub.batch.sidecar_files import check_sidecar_suffixes
from l2s_dub.cli.exit_codes import ExitCode, convert_to_dub_error, get_exit_code
from l2s_dub.cli.outcome_display import print_batch_summary, print_outcome
from l2s_dub.cli.process_setup import preload_torch
from l2s_dub.cli.progress_display import BatchProgress, display_progress
from l2s_dub.cli.report_output import check_destinations, write_report
from l2s_dub.cli.terminal import print_error
from l2s_dub.errors import UsageError
from l2s_dub.options import Options

if TYPE_CHECKING:
    from l2s_dub.batch.local_executor import JobProgressCallback


def start_executor(
    jobs: Sequence[Job], options: Options, cluster_address: str | None, on_progress: JobProgressCallback
) -> Generator[Outcome]:
    """Return a generator that runs `jobs` with `options`: through `cluster_address`, or else locally."""
    if cluster_address is not None:
        from l2s_dub.batch.dask_executor import run_jobs_on_cluster

        return run_jobs_on_cluster(cluster_address, jobs, options)
    from l2s_dub.batch.local_executor import run_jobs_locally
    from l2s_dub.pipeline.dubber import Dubber

    preload_torch()  # overlaps the input checks, which mainly wait for FFmpeg
    return run_jobs_locally(Dubber(options), jobs, on_progress)


def run_and_print_jobs(jobs: Sequence[Job], options: Options, cluster_address: str | None) -> list[Outcome]:
    """Run `jobs` with `options`, print each outcome, and return them. A run-wide error fails all remaining jobs."""
    outcomes: list[Outcome] = []
    with display_progress() as on_fraction:
        progress = BatchProgress(len(jobs), on_fraction)
        try:
            with closing(start_executor(jobs, options, cluster_address, progress.update_job)) as executor_outcomes:
                for outcome in executor_outcomes:
                    outcomes.append(outcome)
                    print_outcome(outcome)
                    progress.finish_job(outcome.job)
        except Exception as error:  # an invalid script, voice or model, or a lost cluster
            run_error = convert_to_dub_error(error)
            print_error(run_error)
            remaining_jobs = jobs[len(outcomes) :]
            outcomes += [Outcome(job, JobStatus.FAILED, error=run_error) for job in remaining_jobs]
    return outcomes


def run_batch(
    input_paths: Sequence[Path],
    output: str,
    sidecar_patterns: Mapping[str, str],
    options: Options,
    report_destination: str | None,
    cluster_address: str | None,
) -> ExitCode:
    """Dub `input_paths` to `output` with `options`, write the report, and return the exit code.

    `sidecar_patterns` maps each sidecar option to its file name. Without `cluster_address`, the jobs run locally.
    """
    jobs = plan_jobs(input_paths, output, sidecar_patterns)
    if len(jobs) > 1 and (options.has_shared_script or options.retake is not None):
        subject = "the script" if options.has_shared_script else "--retake"
        raise UsageError(subject, f"it would put the same words in {len(jobs)} clips", "Dub them one at a time")
    check_sidecar_suffixes(sidecar_patterns)
    check_destinations(jobs, options, report_destination)

    outcomes = run_and_print_jobs(jobs, options, cluster_address)
    if len(jobs) > 1:
        print_batch_summary(outcomes)
    if report_destination is not None:
        write_report(report_destination, outcomes, options, is_list=is_batch(input_paths))
    return get_exit_code(outcomes)
