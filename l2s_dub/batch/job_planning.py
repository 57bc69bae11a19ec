"""Turns the input and output arguments into jobs: finds the videos, and names the files to write for each."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from l2s_dub.batch.job import Job
from l2s_dub.errors import DubError, UsageError
from l2s_dub.media.containers import CONTAINERS, READ_ONLY_SUFFIXES, VIDEO_SUFFIXES
from l2s_dub.utils.paths import fold_name, is_same_path

NAME_PLACEHOLDER = "{name}"  # in a sidecar pattern: the input's path relative to its directory, without the suffix


def find_videos(
    directory: Path, excluded_directory: Path, on_error: Callable[[Path, DubError], None] | None = None
) -> Iterator[Path]:
    """Yield the videos below `directory` in sorted order, skipping hidden names and `excluded_directory`.

    Links to directories are not followed. A directory that cannot be listed is passed to `on_error` with its error.
    Without `on_error`, the error is raised.
    """
    try:
        paths = sorted(path for path in directory.iterdir() if not path.name.startswith("."))
    except OSError as error:
        listing_error = DubError(directory, f"cannot be listed ({error.strerror})", "Check its permissions")
        if on_error is None:
            raise listing_error from error
        on_error(directory, listing_error)
        return
    for path in paths:
        if not os.path.isdir(path):
            if path.suffix.lower() in VIDEO_SUFFIXES:
                yield path
        elif not (path.is_symlink() or path.is_junction() or is_same_path(path, excluded_directory)):
            yield from find_videos(path, excluded_directory, on_error)


def is_batch(input_paths: Sequence[Path]) -> bool:
    """Return True if `input_paths` are several paths or a directory, even one that contains a single video."""
    return len(input_paths) > 1 or os.path.isdir(input_paths[0])


def expand_sidecar_patterns(relative_path: Path, sidecar_patterns: Mapping[str, str]) -> dict[str, Path]:
    """Return `sidecar_patterns` with the placeholder replaced by `relative_path` without its suffix."""
    name = os.path.splitext(relative_path)[0]
    return {kind: Path(pattern.replace(NAME_PLACEHOLDER, name)) for kind, pattern in sidecar_patterns.items()}


def plan_input_jobs(input_path: Path, output_directory: Path, sidecar_patterns: Mapping[str, str]) -> list[Job]:
    """Return a job for each video that `input_path` is or contains: `in/a/b.mov` is written to `out/a/b.mov`.

    A directory that cannot be listed or has no videos gets a job with a `listing_error`.
    """
    jobs = []

    def add_video_job(video_path: Path, relative_path: Path) -> None:
        output_name = f"{relative_path}.mkv" if relative_path.suffix.lower() in READ_ONLY_SUFFIXES else relative_path
        sidecar_paths = expand_sidecar_patterns(relative_path, sidecar_patterns)
        jobs.append(Job(video_path, output_directory / output_name, sidecar_paths, is_resumable=True))

    def add_failed_job(directory: Path, error: DubError) -> None:
        jobs.append(Job(directory, output_directory, listing_error=error))

    if os.path.isdir(input_path):
        for video_path in find_videos(input_path, output_directory, add_failed_job):
            add_video_job(video_path, video_path.relative_to(input_path))
    else:
        add_video_job(input_path, Path(input_path.name))
    if not jobs:
        remedy = f"The recognized suffixes are {' '.join(sorted(VIDEO_SUFFIXES))}"
        add_failed_job(input_path, DubError(input_path, "the directory contains no videos", remedy))
    return jobs


def plan_directory_jobs(
    input_paths: Sequence[Path], output_directory: Path, sidecar_patterns: Mapping[str, str]
) -> list[Job]:
    """Return the jobs that dub `input_paths` into `output_directory`, followed by those with a `listing_error`."""
    has_media_suffix = output_directory.suffix.lower() in CONTAINERS
    if os.path.isfile(output_directory) or (has_media_suffix and not os.path.isdir(output_directory)):
        raise UsageError(output_directory, "several inputs need an output directory", "Pass a directory to --output")

    # A shell pattern such as `*` may also match the output directory.
    other_paths = [path for path in input_paths if not is_same_path(path, output_directory)]
    jobs_by_output: dict[str, Job] = {}
    failed_jobs = []
    for input_path in other_paths or input_paths:
        for job in plan_input_jobs(input_path, output_directory, sidecar_patterns):
            if job.listing_error:
                failed_jobs.append(job)
                continue
            first_job = jobs_by_output.setdefault(fold_name(str(job.output_path)), job)  # file systems may ignore case
            if not is_same_path(first_job.input_path, job.input_path):
                cause = f"both {first_job.input_path} and {job.input_path} would be written here"
                raise UsageError(job.output_path, cause, "Dub them into different directories")
    if not jobs_by_output:
        raise next(job.listing_error for job in failed_jobs if job.listing_error)
    return [*jobs_by_output.values(), *failed_jobs]


def plan_jobs(input_paths: Sequence[Path], output: str, sidecar_patterns: Mapping[str, str]) -> list[Job]:
    """Return the jobs for `input_paths`. `sidecar_patterns` maps each sidecar option to its file name pattern.

    `output` is the argument as it was typed, because a trailing slash marks a directory.
    """
    if output in ("", "-"):
        raise UsageError("--output", "it must name a file or a directory", "Pass a path such as out.mp4")
    for kind, pattern in sidecar_patterns.items():
        if NAME_PLACEHOLDER not in pattern and is_batch(input_paths):
            example = f"out/{NAME_PLACEHOLDER}{Path(pattern).suffix or '.SUFFIX'}"
            raise UsageError(f"--{kind} {pattern}", "each input needs a separate file", f"Use a name like {example}")
    if is_batch(input_paths) or os.path.isdir(output) or output.endswith(("/", "\\")):
        return plan_directory_jobs(input_paths, Path(output), sidecar_patterns)
    (input_path,) = input_paths
    return [Job(input_path, Path(output), expand_sidecar_patterns(Path(input_path.name), sidecar_patterns))]
