"""Process-wide settings, which the command line may change and the library must not."""

import atexit
import ctypes
import gc
import os
import platform
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from l2s_dub.utils.concurrency import start_preload
from l2s_dub.utils.memory_errors import get_address_space_limit_bytes

SIGNAL_EXIT_CODE_BASE = 128  # by shell convention, signal N gives the exit code 128 + N
STDERR_DESCRIPTOR = 2

IMPORT_GC_THRESHOLD = 100_000  # imports allocate many objects and produce no garbage
RUNTIME_GC_THRESHOLD = 10_000  # afterwards, reference cycles can hold video frames
GIL_SWITCH_INTERVAL_S = 0.001  # with the default, the decoder thread waits 5 ms for the GIL after each video frame

# The parameters of mallopt(3), from glibc's malloc.h.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
M_ARENA_MAX = -8
MMAP_THRESHOLD_BYTES = 32 << 20
TRIM_THRESHOLD_BYTES = 64 << 20


def install_signal_handlers() -> None:
    """Raise SystemExit on SIGTERM and SIGHUP, so that cleanup code stops FFmpeg and deletes temporary files."""

    def exit_on_signal(signal_number: int, _stack_frame: FrameType | None) -> None:
        sys.exit(SIGNAL_EXIT_CODE_BASE + signal_number)

    for signal_number in signal.Signals:  # Windows has no SIGHUP
        # A signal that is ignored, as under nohup, stays ignored.
        if signal_number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, exit_on_signal)


def configure_glibc_allocator() -> None:
    """Keep freed memory in the process. By default, glibc unmaps each freed tensor and page-faults the next one."""
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES)
    mallopt(M_TRIM_THRESHOLD, TRIM_THRESHOLD_BYTES)
    if get_address_space_limit_bytes():
        mallopt(M_ARENA_MAX, 1)  # each thread's arena would reserve 64 MB of the limited address space


def configure_runtime() -> None:
    """Configure the garbage collector, the GIL, OpenBLAS and the allocator for speed."""
    gc.set_threshold(IMPORT_GC_THRESHOLD)
    sys.setswitchinterval(GIL_SWITCH_INTERVAL_S)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the matrices are small, and idle OpenBLAS threads busy-wait
    if platform.libc_ver()[0] == "glibc":
        configure_glibc_allocator()


def duplicate_stderr() -> None:
    """Move `sys.stderr` to a duplicate of its descriptor.

    The original is redirected while LiteRT loads a model, which would discard the messages of concurrent jobs.
    """
    if sys.stderr:
        descriptor = os.dup(STDERR_DESCRIPTOR)
        encoding = sys.stderr.encoding
        sys.stderr = open(descriptor, "w", buffering=1, encoding=encoding, errors="backslashreplace")  # noqa: SIM115


@contextmanager
def skip_interpreter_teardown() -> Iterator[None]:
    """If the block raises SystemExit, exit as soon as the threads and the `atexit` handlers have finished.

    This saves the 0.1 s that the interpreter needs to finalize torch's modules.
    """
    exit_code: object = None

    def exit_immediately() -> None:
        if isinstance(exit_code, int):
            for stream in (sys.stdout, sys.stderr):
                if stream:
                    stream.flush()
            os._exit(exit_code)

    atexit.register(exit_immediately)  # handlers run in reverse order, so this one follows those of the libraries
    try:
        yield
    except SystemExit as exit_request:
        exit_code = exit_request.code
        raise


def preload_torch() -> None:
    """Import torch and the model classes on a daemon thread, so that an early error does not wait for the import.

    A daemon thread is safe only under `skip_interpreter_teardown`.
    """

    def import_model_classes() -> None:
        gc.disable()
        try:
            import l2s_dub.models.bundle  # noqa: F401
        finally:
            gc.freeze()
            gc.set_threshold(RUNTIME_GC_THRESHOLD)
            gc.enable()

    start_preload(import_model_classes, is_daemon=True)
