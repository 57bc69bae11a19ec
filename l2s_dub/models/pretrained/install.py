"""Installation and removal of Auto-AVSR in the model store. Only complete, verified files are ever installed."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from l2s_dub.errors import DubError
from l2s_dub.models.pretrained.store import (
    AUTO_AVSR_FORMAT_VERSION,
    AUTO_AVSR_NAME,
    CONFIG_FILENAME,
    STORE_ENVIRONMENT_VARIABLE,
    TOKENS_FILENAME,
    WEIGHTS_FILENAME,
    get_store_directory,
)
from l2s_dub.progress import FractionCallback
from l2s_dub.utils.download import HubFile, PinnedFile, download_file

HUB_REPOSITORY = "Amanvir/LRS3_V_WER19.1"
HUB_REVISION = "c0b413f56b164565865a63f00774ee55a9738cc5"
HUB_PAGE_URL = f"https://huggingface.co/{HUB_REPOSITORY}"
UPSTREAM_REPOSITORY = "mpc001/auto_avsr"
UPSTREAM_COMMIT = "182b62837773ab01052d4ac21ef1d2203ea7d267"
UPSTREAM_FILES_URL = f"https://raw.githubusercontent.com/{UPSTREAM_REPOSITORY}/{UPSTREAM_COMMIT}"
AUTO_AVSR_FILES = (
    PinnedFile(
        name=TOKENS_FILENAME,
        source=f"{UPSTREAM_FILES_URL}/spm/unigram/unigram5000_units.txt",
        size_bytes=73_778,
        sha256="29001d967ad290e28f6f1d7d47e07e314354bf67d3b1f494e936fa2fed9a9122",
    ),
    PinnedFile(
        name=WEIGHTS_FILENAME,
        source=HubFile(HUB_REPOSITORY, HUB_REVISION, "model.pth"),
        size_bytes=1_001_908_942,
        sha256="e740cef369abeabd0ba2c18e37a0661342e1d94d432d6caa77755a11821d8fe3",
    ),
)
STAGING_DIRECTORY_NAME = f".{AUTO_AVSR_NAME}.part"
LOCK_FILENAME = f".{AUTO_AVSR_NAME}.lock"
LOCK_POLL_INTERVAL_S = 1
STORAGE_REMEDY = f"Free disk space, or set {STORE_ENVIRONMENT_VARIABLE} to a writable directory with enough space"


@contextmanager
def lock_store(on_progress: FractionCallback = lambda *_: None) -> Iterator[Path]:
    """Lock the store against other processes and yield its directory, calling `on_progress` while waiting.

    The operating system releases the lock of a killed process. An OSError in the block is raised as DubError.
    """
    store_directory = get_store_directory()
    try:
        store_directory.mkdir(parents=True, exist_ok=True)
        lock = FileLock(store_directory / LOCK_FILENAME, timeout=LOCK_POLL_INTERVAL_S)
        while not lock.is_locked:
            try:
                lock.acquire()
            except Timeout:
                on_progress("waiting for another process", 0)
        try:
            yield store_directory
        finally:
            lock.release()
    except OSError as error:
        raise DubError(store_directory, f"cannot be written ({error.strerror or error})", STORAGE_REMEDY) from error


def download_files(files: Sequence[PinnedFile], directory: Path, on_progress: FractionCallback) -> None:
    """Download `files` into `directory` if its disk has enough space, reporting the fraction to `on_progress`."""
    total_bytes = sum(file.size_bytes for file in files)
    free_bytes = shutil.disk_usage(directory).free
    if total_bytes > free_bytes:
        cause = f"{total_bytes / 1e6:,.0f} MB are needed, and {free_bytes / 1e6:,.0f} MB are free"
        raise DubError(directory.parent, cause, STORAGE_REMEDY)

    def report_progress(previous_files_bytes: int, current_file_bytes: int) -> None:
        on_progress("downloading", min(1, (previous_files_bytes + current_file_bytes) / total_bytes))

    completed_bytes = 0
    for file in files:
        download_file(file.source, file.sha256, directory / file.name, partial(report_progress, completed_bytes))
        completed_bytes += file.size_bytes


def install_auto_avsr(on_progress: FractionCallback = lambda *_: None) -> Path:
    """Download the files that are missing or corrupt, reporting to `on_progress`, and return Auto-AVSR's directory.

    The caller must have obtained the user's acceptance of the license.
    """
    with lock_store(on_progress) as store_directory:
        model_directory = store_directory / AUTO_AVSR_NAME
        staging_directory = store_directory / STAGING_DIRECTORY_NAME
        on_progress("checking", 0)
        missing_files = [file for file in AUTO_AVSR_FILES if not file.matches_file(model_directory / file.name)]
        remove_directory(staging_directory)  # a killed process leaves it behind
        staging_directory.mkdir()
        try:
            download_files(missing_files, staging_directory, on_progress)
            (staging_directory / CONFIG_FILENAME).write_text(json.dumps({"version": AUTO_AVSR_FORMAT_VERSION}) + "\n")
            model_directory.mkdir(exist_ok=True)
            # The config is moved last, because it marks the model as installed.
            for filename in [*(file.name for file in missing_files), CONFIG_FILENAME]:
                (staging_directory / filename).replace(model_directory / filename)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)
    return model_directory


def remove_auto_avsr() -> bool:
    """Delete Auto-AVSR and any incomplete download of it. Return False if there was neither."""
    directories = [get_store_directory() / name for name in (AUTO_AVSR_NAME, STAGING_DIRECTORY_NAME)]
    if not any(directory.exists() for directory in directories):
        return False
    with lock_store():
        for directory in directories:
            remove_directory(directory)
    return True


def remove_directory(directory: Path) -> None:
    """Delete `directory` if it exists. Of a symbolic link only the link is deleted, since its target may be shared."""
    if directory.is_symlink():
        directory.unlink()
    elif directory.exists():
        shutil.rmtree(directory)
