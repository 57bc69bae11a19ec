"""Runs jobs on this machine. Several run concurrently, because no stage of a short clip saturates the cores."""

import threading
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, wait
from functools import partial

from l2s_dub.batch.job import Job, Outcome
from l2s_dub.batch.job_runner import run_job
from l2s_dub.batch.output_locks import LOCK_RETRY_INTERVAL_S, lock_job_output, try_lock_output, unlock_output
from l2s_dub.media.process import kill_ffmpeg_processes
from l2s_dub.pipeline.dubber import Dubber
from l2s_dub.progress import Progress
from l2s_dub.utils.concurrency import count_cores

MAX_CONCURRENT_JOB_COUNT = 4  # each job starts further threads and needs its own memory
SHUTDOWN_TIMEOUT_S = 2  # for running jobs to clean up after an interrupt
POLL_INTERVAL_S = 0.1

type JobProgressCallback = Callable[[Job, Progress], None]


class JobCancelled(BaseException):
    """Unwinds a job on a worker thread, as KeyboardInterrupt does on the main thread."""


class WorkerPool:
    """Threads that run `jobs` with `dubber`. Each takes the first pending job whose output is not locked.

    ThreadPoolExecutor does not fit: it cannot defer a locked job, and its threads delay the exit of the process.
    """

    def __init__(self, dubber: Dubber, jobs: Sequence[Job], on_progress: JobProgressCallback) -> None:
        self.futures = [Future[Outcome]() for _ in jobs]
        self._dubber = dubber
        self._jobs = jobs
        self._on_progress = on_progress
        self._pending_indices = list(range(len(jobs)))
        self._pending_lock = threading.Lock()
        self._shutdown_event = threading.Event()
        thread_count = min(len(jobs), count_cores() + 1, MAX_CONCURRENT_JOB_COUNT)
        self._threads = [threading.Thread(target=self._run_worker, daemon=True) for _ in range(thread_count)]

    def start_threads(self) -> None:
        """Start running the jobs. Their outcomes are delivered through `futures`."""
        for thread in self._threads:
            thread.start()

    def stop_threads(self) -> None:
        """Cancel the remaining jobs, and wait up to SHUTDOWN_TIMEOUT_S for the running ones to clean up."""
        self._shutdown_event.set()
        deadline_s = time.monotonic() + SHUTDOWN_TIMEOUT_S
        while time.monotonic() < deadline_s:
            running_threads = [thread for thread in self._threads if thread.is_alive()]
            if not running_threads:
                return
            kill_ffmpeg_processes(running_threads)
            running_threads[0].join(POLL_INTERVAL_S)

    def _acquire_next_job(self) -> int | None:
        """Lock the output of a pending job and return its index. Return None if no job remains."""
        while self._pending_indices and not self._shutdown_event.is_set():
            with self._pending_lock:
                for job_index in self._pending_indices:
                    if try_lock_output(self._jobs[job_index].output_path):
                        self._pending_indices.remove(job_index)
                        return job_index
            self._shutdown_event.wait(LOCK_RETRY_INTERVAL_S)
        return None

    def _report_progress(self, job: Job, progress: Progress) -> None:
        if self._shutdown_event.is_set():
            raise JobCancelled
        self._on_progress(job, progress)

    def _run_worker(self) -> None:
        while (job_index := self._acquire_next_job()) is not None:
            job = self._jobs[job_index]
            future = self.futures[job_index]
            try:
                future.set_result(run_job(self._dubber, job, partial(self._report_progress, job)))
            except BaseException as error:
                future.set_exception(error)
            finally:
                unlock_output(job.output_path)


def run_jobs_locally(dubber: Dubber, jobs: Sequence[Job], on_progress: JobProgressCallback) -> Generator[Outcome]:
    """Run `jobs` with `dubber`, and yield their outcomes in order. `on_progress` may be called from any thread.

    Closing the generator cancels the remaining jobs.
    """
    if len(jobs) == 1:
        (job,) = jobs
        with lock_job_output(job):
            outcome = run_job(dubber, job, partial(on_progress, job))
        yield outcome
        return
    pool = WorkerPool(dubber, jobs, on_progress)
    try:
        pool.start_threads()
        for future in pool.futures:
            while not future.done():
                # A wait without a timeout would miss a signal that the system delivers to another thread.
                wait([future], POLL_INTERVAL_S)
            yield future.result()
    finally:
        pool.stop_threads()
