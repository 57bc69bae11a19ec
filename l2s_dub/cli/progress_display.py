"""Displays progress: a bar on a terminal, and periodic log lines elsewhere."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from l2s_dub.batch.job import Job
from l2s_dub.cli.terminal import get_console, is_stderr_terminal, print_message, sanitize_text
from l2s_dub.progress import FractionCallback, Progress, ProgressCallback

LOG_INTERVAL_S = 10
STAGE_LABELS = {"check": "checking", "watch": "tracking faces", "speak": "synthesizing speech", "write": "writing"}
# The fractions of a dub's typical run time at which each stage starts and ends.
STAGE_FRACTIONS = {"check": (0.0, 0.0), "watch": (0.0, 0.55), "speak": (0.55, 0.95), "write": (0.95, 1.0)}


def estimate_completed_fraction(progress: Progress) -> float:
    """Return the fraction of a dub's run time that has elapsed at `progress`."""
    start_fraction, end_fraction = STAGE_FRACTIONS[progress.stage]
    stage_fraction = progress.done_s / (progress.total_s or 1)
    return start_fraction + (end_fraction - start_fraction) * stage_fraction


def format_stage_label(input_path: Path, progress: Progress) -> str:
    """Return the file name of `input_path` with the current stage in `progress`."""
    return f"{input_path.name}: {STAGE_LABELS[progress.stage]}"


def create_progress_logger() -> FractionCallback:
    """Return a callback that prints its label and fraction at most once per LOG_INTERVAL_S."""
    last_log_time_s = time.monotonic()

    def log_progress(label: str, fraction: float) -> None:
        nonlocal last_log_time_s
        if time.monotonic() - last_log_time_s >= LOG_INTERVAL_S:
            last_log_time_s = time.monotonic()
            print_message(f"{label}, {fraction:.0%}")

    return log_progress


@contextmanager
def display_progress() -> Iterator[FractionCallback]:
    """Yield a callback that displays a label and a completed fraction."""
    if not is_stderr_terminal():
        yield create_progress_logger()
        return
    import rich.progress

    columns = (
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TaskProgressColumn(),
        rich.progress.TimeRemainingColumn(),
        rich.progress.TextColumn("left"),
    )
    with rich.progress.Progress(*columns, console=get_console(), transient=True) as progress_bar:
        task_id = progress_bar.add_task("", total=1)
        yield lambda label, fraction: progress_bar.update(task_id, completed=fraction, description=sanitize_text(label))


@contextmanager
def display_stage_progress(input_path: Path) -> Iterator[ProgressCallback]:
    """Yield a callback that displays the pipeline's progress on `input_path`."""
    with display_progress() as on_fraction:
        yield lambda progress: on_fraction(
            format_stage_label(input_path, progress), estimate_completed_fraction(progress)
        )


class BatchProgress:
    """Reports the combined progress of `job_count` jobs to `on_fraction`. The methods are thread-safe."""

    def __init__(self, job_count: int, on_fraction: FractionCallback) -> None:
        self._job_count = job_count
        self._on_fraction = on_fraction
        self._finished_count = 0
        self._running_jobs: dict[Path, Progress] = {}  # by input path, oldest first
        self._lock = threading.Lock()

    def update_job(self, job: Job, progress: Progress) -> None:
        """Record that `job` has reached `progress`."""
        with self._lock:
            self._running_jobs[job.input_path] = progress
            self._report_total()

    def finish_job(self, job: Job) -> None:
        """Record that `job` has ended."""
        with self._lock:
            self._running_jobs.pop(job.input_path, None)
            self._finished_count += 1
            self._report_total()

    def _report_total(self) -> None:
        if self._finished_count >= self._job_count:
            return
        labels = []
        if self._job_count > 1:
            labels.append(f"{self._finished_count} of {self._job_count} files done")
        if self._running_jobs:
            input_path, progress = next(iter(self._running_jobs.items()))
            labels.append(format_stage_label(input_path, progress))
        running_fraction = sum(map(estimate_completed_fraction, self._running_jobs.values()))
        self._on_fraction("; ".join(labels), (self._finished_count + running_fraction) / self._job_count)
