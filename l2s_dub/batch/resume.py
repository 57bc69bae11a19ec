"""Runs a job whose output is in an output directory: skips it if finished, replaces stale files, refuses all others.

The manifest is written before the files that it describes, and keeps the digests of the files that they replace. After
a crash at any point, each file is therefore current, superseded or missing, and the next run completes the job.
"""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from l2s_dub.batch.digests import FileDigest, FileSnapshot, take_snapshot
from l2s_dub.batch.dub_detection import check_same_video, is_tagged_dub
from l2s_dub.batch.fingerprint import VIDEO_ROLE, Fingerprint
from l2s_dub.batch.job import Job, JobStatus, Outcome
from l2s_dub.batch.manifest import Manifest, decode_plan, encode_plan, read_manifest, write_manifest
from l2s_dub.batch.staging import StagingArea, stage_files
from l2s_dub.errors import DubError
from l2s_dub.results import Plan
from l2s_dub.utils.atomic_write import check_output_path, create_exists_error
from l2s_dub.utils.paths import resolve_path

OUTPUT_KEY = "output"
MAX_SUPERSEDED_COUNT = 32

# Writes the files of a job. If the plan of its finished output is given, it writes only the sidecar files.
type FileWriter = Callable[[Job, Plan | None], Outcome]


def get_output_keys(job: Job) -> dict[Path, str]:
    """Return the manifest key of each file of `job`. It does not depend on the file's location."""
    sidecar_keys = {path: kind + path.suffix.lower() for kind, path in job.sidecar_paths.items()}
    return {job.output_path: OUTPUT_KEY} | sidecar_keys


def snapshot_existing_files(paths: Iterable[Path]) -> dict[Path, FileSnapshot]:
    """Return a snapshot of each of `paths` that is a readable file."""
    snapshots = {path: take_snapshot(resolve_path(path)) for path in paths}
    return {path: snapshot for path, snapshot in snapshots.items() if snapshot}


class JobState:
    """The files of `job` as they are on disk now, compared with the manifest and with `fingerprint`.

    With `overwrite`, the manifest is ignored and every file may be replaced.
    """

    def __init__(self, job: Job, fingerprint: Fingerprint, overwrite: bool) -> None:
        self.job = job
        self.fingerprint = fingerprint
        self.overwrite = overwrite
        self.output_keys = get_output_keys(job)
        self.snapshots = snapshot_existing_files(self.output_keys)
        self.manifest = None if overwrite else self.load_manifest()
        self.finished_plan = self.load_finished_plan()

    def load_manifest(self) -> Manifest | None:
        """Return the manifest if it belongs to this input. Raises DubError if the output is another video's dub."""
        manifest = read_manifest(self.job.output_path)
        if manifest is None or VIDEO_ROLE not in manifest.inputs:
            return None
        if self.fingerprint.files[VIDEO_ROLE].matches_digest(manifest.inputs[VIDEO_ROLE]):
            return manifest
        if self.job.output_path not in self.snapshots:
            return None
        # This passes if only the audio, subtitles or tags of the input changed.
        check_same_video(self.job.input_path, self.job.output_path)
        return manifest

    def load_finished_plan(self) -> Plan | None:
        """Return the stored plan if the output is unmodified and was made from the same inputs and options."""
        if self.manifest is None or not self.is_current(self.job.output_path):
            return None
        if not self.fingerprint.matches_stored(self.manifest.options, self.manifest.inputs):
            return None
        return decode_plan(self.manifest, self.job, self.fingerprint)

    def is_current(self, path: Path) -> bool:
        """Return True if `path` has the content that the last run wrote."""
        digest = self.manifest.outputs.get(self.output_keys[path]) if self.manifest else None
        return digest is not None and path in self.snapshots and self.snapshots[path].matches_digest(digest)

    def list_known_digests(self) -> list[FileDigest]:
        """Return the digests of all files that the manifest attributes to this or an earlier run."""
        return [*self.manifest.outputs.values(), *self.manifest.superseded] if self.manifest else []

    def is_modified(self, path: Path) -> bool:
        """Return True if `path` exists with content that no run is known to have written."""
        return path in self.snapshots and not any(map(self.snapshots[path].matches_digest, self.list_known_digests()))

    def is_in_manifest(self, path: Path) -> bool:
        """Return True if the last run wrote `path`."""
        return self.manifest is not None and self.output_keys[path] in self.manifest.outputs

    def list_edited_files(self) -> list[Path]:
        """Return the files that the last run wrote and that were modified afterwards."""
        return [path for path in self.output_keys if self.is_in_manifest(path) and self.is_modified(path)]

    def list_pending_files(self) -> list[Path]:
        """Return the files to write. An edited sidecar file of a finished output is kept."""
        if self.finished_plan is None:
            return list(self.output_keys)
        edited_files = self.list_edited_files()
        return [path for path in self.output_keys if not self.is_current(path) and path not in edited_files]

    def check_pending_files(self) -> dict[Path, FileSnapshot]:
        """Return the existing files that may be replaced. Raises DubError if a pending file may not be."""
        pending_files = self.list_pending_files()
        for path in pending_files:
            check_output_path(path, [self.job.input_path], overwrite=self.overwrite or path in self.snapshots)
        existing_files = {path: self.snapshots[path] for path in pending_files if path in self.snapshots}
        if self.overwrite:
            return existing_files
        output_path = self.job.output_path
        if self.manifest is None and output_path in existing_files and is_tagged_dub(self.job.input_path, output_path):
            # Without a manifest, a sidecar file is known to be unedited only if it equals the new one.
            return {output_path: existing_files[output_path]}
        for path in filter(self.is_modified, existing_files):
            if self.is_in_manifest(path):
                raise DubError(path, "it was modified after l2s-dub wrote it", "Move it, or pass --overwrite")
            raise create_exists_error(path)
        return existing_files

    def build_manifest(self, digests: Mapping[Path, FileDigest], plan: Plan | None) -> Manifest:
        """Return the manifest that is valid before, while and after the files with `digests` are published."""
        outputs = dict(self.manifest.outputs) if self.manifest and self.finished_plan else {}
        outputs |= {self.output_keys[path]: digest for path, digest in digests.items()}
        current_hashes = {digest.sha256 for digest in outputs.values()}
        superseded = [digest for digest in self.list_known_digests() if digest.sha256 not in current_hashes]
        return Manifest(
            options=dict(self.fingerprint.options),
            inputs=self.fingerprint.compute_digests(),
            outputs=outputs,
            superseded=superseded[:MAX_SUPERSEDED_COUNT],
            plan=encode_plan(plan, self.fingerprint) if plan else None,
        )


def skip_job(state: JobState, plan: Plan) -> Outcome:
    """Return the outcome of the finished job in `state`, with its stored `plan`.

    New mtimes are recorded in the manifest, so that copied files are hashed in full only once.
    """
    assert state.manifest
    outputs = dict(state.manifest.outputs)
    for path, key in state.output_keys.items():
        if state.is_current(path):
            outputs[key] = state.snapshots[path].compute_digest()
    manifest = msgspec.structs.replace(state.manifest, inputs=state.fingerprint.compute_digests(), outputs=outputs)
    if manifest != state.manifest:
        with suppress(DubError):  # the directory may be read-only
            write_manifest(state.job.output_path, manifest)
    notes = [f"{path} was modified after l2s-dub wrote it, and is kept" for path in state.list_edited_files()]
    return Outcome(state.job, JobStatus.SKIPPED, replace(plan, notes=(*plan.notes, *notes)))


def publish_files(
    state: JobState, staging: StagingArea, replaceable_files: Mapping[Path, FileSnapshot], plan: Plan | None
) -> None:
    """Write the manifest with `plan`, then rename the files in `staging` to their final paths.

    `replaceable_files` holds the snapshots from before the dub. A file that has changed since then raises DubError.
    """
    output_path = state.job.output_path
    staged_snapshots = {path: take_snapshot(staged_path) for path, staged_path in staging.staged_paths.items()}
    digests = {path: snapshot.compute_digest() for path, snapshot in staged_snapshots.items() if snapshot}
    if plan and not state.finished_plan and output_path not in digests:
        raise DubError(output_path, "its temporary file was deleted by another process", "Run the command again")
    manifest = state.build_manifest(digests, plan)
    existing_files = snapshot_existing_files(digests)
    if not state.overwrite:
        for path, snapshot in existing_files.items():
            if snapshot != replaceable_files.get(path) and not snapshot.matches_digest(digests[path]):
                raise create_exists_error(path)
        if state.manifest is None and output_path in existing_files:
            manifest.superseded.append(existing_files[output_path].compute_digest())
    if digests:
        write_manifest(output_path, manifest)
    for path in digests:
        staging.publish_file(path, overwrite=state.overwrite or path in existing_files)


def resume_job(job: Job, fingerprint: Fingerprint, overwrite: bool, write_files: FileWriter) -> Outcome:
    """Bring the files of `job` up to date with `fingerprint` by calling `write_files`. `overwrite` rewrites all."""
    state = JobState(job, fingerprint, overwrite)
    pending_files = state.list_pending_files()
    if state.finished_plan and not pending_files:
        return skip_job(state, state.finished_plan)
    replaceable_files = state.check_pending_files()
    pending_sidecars = {kind: path for kind, path in job.sidecar_paths.items() if path in pending_files}
    with stage_files(replace(job, sidecar_paths=pending_sidecars)) as staging:
        outcome = write_files(staging.staged_job, state.finished_plan)
        plan = outcome.plan and staging.restore_plan_paths(outcome.plan)
        try:
            publish_files(state, staging, replaceable_files, plan if outcome.has_output else None)
        except DubError:
            state = JobState(job, fingerprint, overwrite)  # a run on another machine may have finished first
            if state.finished_plan and not state.list_pending_files():
                return skip_job(state, state.finished_plan)
            raise
        error = outcome.error and staging.restore_error_paths(outcome.error)
        return Outcome(job, outcome.status, plan, error)
