"""Running the ffmpeg command. It gets no shell and not the caller's standard input, and never outlives the caller."""

import re
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

import ffmpeg

from l2s_dub.errors import DubError
from l2s_dub.media.write_errors import FfmpegKilledError, FfmpegWriteError

# Other formats are rejected, because a playlist or concat script would make FFmpeg open further files.
SELF_CONTAINED_FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,mxf,flv,asf,ogg,dv,nut,ivf,yuv4mpegpipe,gif,"
    "wav,w64,aiff,caf,flac,mp3,aac,ac3,eac3,amr,wv,au"
)
INPUT_WHITELIST_OPTIONS = {"protocol_whitelist": "file", "format_whitelist": SELF_CONTAINED_FORMATS}
PIPE_BUFFER_BYTES = 1 << 20
# FFmpeg 5 treats `pipe:` as a live source, even if it is a regular file: with a second input, it sleeps for 10 ms
# after every 8 packets. Linux, where distributions still ship that version, can reopen standard input as a file.
STANDARD_INPUT_URL = "file:/dev/stdin" if sys.platform == "linux" else "pipe:"
FINALIZATION_ERROR_PREFIXES = (b"Error writing trailer", b"Error closing file")
LOG_PREFIX_PATTERN = re.compile(r"^(\[[^]]* @ \w+\] )+|^file:.*: ")  # "[mov @ 0x55d0] " or the input's URL
SURROGATE_PATTERN = re.compile(r"[\ud800-\udfff]")  # Python decodes invalid bytes in a file name to surrogates

_caller_thread_by_process: dict[subprocess.Popen[bytes], threading.Thread] = {}


class MetadataTag(NamedTuple):
    """One `-metadata` option of an output."""

    specifier: str  # "g" for the file, or "s:N" for output stream N
    key: str
    value: str


def require_ffmpeg() -> None:
    """Raise DubError unless both ffmpeg and ffprobe are on PATH."""
    for program in ("ffmpeg", "ffprobe"):
        if not shutil.which(program):
            remedy = "Install FFmpeg (Debian and Ubuntu: sudo apt install ffmpeg; macOS: brew install ffmpeg)"
            raise DubError(program, "not found on PATH", remedy)


def get_file_url(path: Path) -> str:
    """Return the `file:` URL of `path`, in which FFmpeg interprets neither a colon nor a leading dash.

    Raises DubError if `path` is not valid UTF-8.
    """
    absolute_path = str(path.absolute())
    if SURROGATE_PATTERN.search(absolute_path):
        raise DubError(path, "its name or the name of a parent directory is not valid UTF-8", "Rename it")
    return f"file:{absolute_path}"


def create_file_input(path: Path, **options: Any) -> Any:
    """Return an ffmpeg-python input node for the self-contained media file `path`, with the input `options`."""
    return ffmpeg.input(get_file_url(path), **INPUT_WHITELIST_OPTIONS, **options)


def create_stdin_input(**options: Any) -> Any:
    """Return an input node for standard input, which must be a regular file. `options` describe its format."""
    return ffmpeg.input(STANDARD_INPUT_URL, **options)


def parse_error_message(log: bytes) -> str | None:
    """Return the first line of FFmpeg's `log` without its prefix and final period, or None if it is blank."""
    first_line = log.decode(errors="replace").strip().partition("\n")[0]
    return LOG_PREFIX_PATTERN.sub("", first_line).strip().rstrip(".") or None


@dataclass(frozen=True)
class ErrorLog:
    """The parts of FFmpeg's standard error that are reported. Each is None if FFmpeg logged no such error."""

    first_error: str | None
    finalization_error: str | None  # why the trailer could not be written or the output closed


def read_error_log(stderr: IO[bytes]) -> ErrorLog:
    """Drain `stderr` in constant memory. A log file could not record the error that reports a full disk."""
    first_error = None
    finalization_error = None
    for line in stderr:
        if first_error is None:
            first_error = parse_error_message(line)
        if finalization_error is None and line.startswith(FINALIZATION_ERROR_PREFIXES):
            finalization_error = parse_error_message(line.rpartition(b": ")[2])
    return ErrorLog(first_error, finalization_error)


class FfmpegProcess:
    """The running ffmpeg command `popen`. `error_log` completes when it exits."""

    def __init__(self, popen: subprocess.Popen[bytes], error_log: Future[ErrorLog]) -> None:
        self.popen = popen
        self.stdout = cast(IO[bytes], popen.stdout)
        self._error_log = error_log

    def has_failed(self) -> bool:
        """Wait for FFmpeg to exit, and return whether its exit status is nonzero."""
        return self.popen.wait() != 0

    def get_error_message(self) -> str | None:
        """Wait for FFmpeg to exit, and return the first error that it logged, even if its exit status is 0."""
        return self._error_log.result().first_error

    def describe_failure(self) -> str:
        """Wait for FFmpeg to exit, and return the first error that it logged, or else its exit status."""
        return self.get_error_message() or f"FFmpeg exited with status {self.popen.wait()}"

    def wait_until_written(self) -> None:
        """Wait for FFmpeg to exit. Raises FfmpegWriteError if its output is incomplete."""
        exit_status = self.popen.wait()
        if exit_status < 0:
            signal_number = -exit_status
            signal_description = signal.strsignal(signal_number)
            raise FfmpegKilledError(f"FFmpeg was terminated by signal {signal_number}, {signal_description}")
        if exit_status > 0:
            raise FfmpegWriteError(self.describe_failure())
        # FFmpeg 5 exits with status 0 if only the end of the output could not be written.
        if finalization_error := self._error_log.result().finalization_error:
            raise FfmpegWriteError(finalization_error)


@cache
def get_parent_death_prefix() -> tuple[str, ...]:
    """Return a command prefix with which Linux kills the command when its parent exits, or () if there is none.

    Setting the parent-death signal in `preexec_fn` is unsafe in a multithreaded process.
    """
    setpriv_path = shutil.which("setpriv")
    if setpriv_path is None:
        return ()
    prefix = (setpriv_path, "--pdeathsig", "KILL", "--")
    test_run = subprocess.run([*prefix, "true"], stdin=subprocess.DEVNULL, capture_output=True)
    return prefix if test_run.returncode == 0 else ()


def kill_ffmpeg_processes(threads: Collection[threading.Thread]) -> None:
    """Kill the FFmpeg processes that `threads` started. This unblocks them, as only the main thread gets signals."""
    for popen, caller_thread in _caller_thread_by_process.copy().items():
        if caller_thread in threads:
            popen.kill()


def build_command_line(output_node: Any, tags: Iterable[MetadataTag], attachments: Iterable[Path]) -> list[str]:
    """Return the command line for `output_node`, with `tags` and `attachments` added to its last output."""
    *arguments, output_url = output_node.get_args()
    for path in attachments:
        arguments += ["-attach", get_file_url(path)]
    for tag in tags:
        arguments += [f"-metadata:{tag.specifier}", f"{tag.key}={tag.value}"]
    return [*get_parent_death_prefix(), "ffmpeg", "-nostdin", "-loglevel", "error", "-y", *arguments, output_url]


def enlarge_pipe_buffer(pipe: IO[bytes]) -> None:
    """Set the capacity of `pipe` to `PIPE_BUFFER_BYTES` if the system allows it. This affects only speed."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, PIPE_BUFFER_BYTES)


@contextmanager
def run_ffmpeg(
    output_node: Any,
    stdin: IO[bytes] | int = subprocess.DEVNULL,
    tags: Iterable[MetadataTag] = (),
    attachments: Iterable[Path] = (),
) -> Iterator[FfmpegProcess]:
    """Start FFmpeg for the ffmpeg-python `output_node`, reading from `stdin`, and kill it when the context exits.

    `tags` and `attachments` are separate from the node, because ffmpeg-python cannot repeat an option.
    """
    command_line = build_command_line(output_node, tags, attachments)

    def start_process() -> subprocess.Popen[bytes]:
        return subprocess.Popen(command_line, stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    # The parent-death signal is sent when the spawning thread exits, and the caller's thread may exit before FFmpeg.
    with ThreadPoolExecutor(1) as parent_thread, parent_thread.submit(start_process).result() as popen:
        error_log = parent_thread.submit(read_error_log, cast(IO[bytes], popen.stderr))
        process = FfmpegProcess(popen, error_log)
        enlarge_pipe_buffer(process.stdout)
        try:
            _caller_thread_by_process[popen] = threading.current_thread()
            yield process
        finally:
            popen.kill()
            _caller_thread_by_process.pop(popen, None)
