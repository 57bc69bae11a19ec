"""A dubbing job, and its outcome."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto
from pathlib import Path

from l2s_dub.errors import DubError
from l2s_dub.results import Plan


@dataclass(frozen=True)
class Job:
    """One input video and the files to write for it."""

    input_path: Path
    output_path: Path
    sidecar_paths: Mapping[str, Path] = field(default_factory=dict)  # by option name, such as "subtitles"
    is_resumable: bool = False  # the output is in an output directory, where it gets a manifest
    listing_error: DubError | None = None  # set if `input_path` is a directory that is unreadable or has no videos

    @property
    def written_paths(self) -> list[Path]:
        """The output, followed by the sidecar files."""
        return [self.output_path, *self.sidecar_paths.values()]


class JobStatus(StrEnum):
    """How a job ended."""

    WRITTEN = auto()
    SKIPPED = auto()  # an earlier run wrote the files, and they are up to date
    FAILED = auto()


@dataclass(frozen=True)
class Outcome:
    """The result of `job`. A skipped job has the plan that is stored in its manifest.

    Only a failed job has an `error`. It also has a `plan` if no line could be voiced, or if the dub was written and a
    sidecar file was not.
    """

    job: Job
    status: JobStatus
    plan: Plan | None = None
    error: DubError | None = None

    def __post_init__(self) -> None:
        if (self.status is JobStatus.FAILED) != (self.error is not None):
            raise ValueError(f"status {self.status} contradicts error={self.error!r}")
        if self.status is not JobStatus.FAILED and self.plan is None:
            raise ValueError(f"status {self.status} requires a plan")

    @property
    def has_output(self) -> bool:
        """True if the dub was written, even if a sidecar file then failed."""
        return self.plan is not None and self.plan.output is not None

    @property
    def needs_review(self) -> bool:
        """True if the job did not fail and its plan needs review."""
        return self.status is not JobStatus.FAILED and self.plan is not None and self.plan.needs_review
