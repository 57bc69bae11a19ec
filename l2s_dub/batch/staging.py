"""Writes the files of a job under hidden names first, so that the manifest can list them before they appear."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from l2s_dub.batch.job import Job
from l2s_dub.errors import DubError, UnreadableError
from l2s_dub.export.plan_paths import replace_paths, replace_plan_paths
from l2s_dub.results import Plan
from l2s_dub.utils.atomic_write import create_exists_error, create_write_error
from l2s_dub.utils.temporary_outputs import TemporaryOutput, generate_temporary_path


class StagingArea:
    """A hidden path next to each file of `job`. It keeps the suffix, which selects the file format."""

    def __init__(self, job: Job) -> None:
        self.staged_paths = {  # by final path
            path: Path(f"{generate_temporary_path(path.parent)}{path.suffix}") for path in job.written_paths
        }
        self.staged_job = replace(
            job,
            output_path=self.staged_paths[job.output_path],
            sidecar_paths={kind: self.staged_paths[path] for kind, path in job.sidecar_paths.items()},
        )
        self._final_output_path = job.output_path
        self._final_names = {str(staged_path): str(path) for path, staged_path in self.staged_paths.items()}

    def restore_plan_paths(self, plan: Plan) -> Plan:
        """Return `plan` with final paths in place of staged ones."""
        output_path = None if plan.output is None else self._final_output_path
        return replace(replace_plan_paths(plan, self._final_names), output=output_path)

    def restore_error_paths(self, error: DubError) -> DubError:
        """Return `error` with final paths in place of staged ones."""
        cause = replace_paths(error.cause, self._final_names)
        remedy = replace_paths(error.remedy, self._final_names)
        if isinstance(error, UnreadableError):
            return UnreadableError(self.restore_plan_paths(error.plan), cause, remedy)
        subject = self._final_names.get(error.subject, error.subject)
        return type(error)(subject, cause, remedy)

    def publish_file(self, path: Path, overwrite: bool) -> None:
        """Atomically rename the staged file of `path` to `path`. With `overwrite`, replace an existing file."""
        staged_path = self.staged_paths[path]
        try:
            TemporaryOutput(staged_path, staged_path, None).commit(path, overwrite)
        except FileExistsError:
            raise create_exists_error(path) from None
        except OSError as error:
            raise create_write_error(path, error) from error


@contextmanager
def stage_files(job: Job) -> Iterator[StagingArea]:
    """Yield the staging paths of `job`, and delete the files that are not published."""
    staging = StagingArea(job)
    try:
        yield staging
    except DubError as error:
        raise staging.restore_error_paths(error) from error
    finally:
        for path in staging.staged_paths.values():
            with suppress(OSError):
                path.unlink()
