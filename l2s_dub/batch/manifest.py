"""The hidden file next to each output in an output directory. It records what the output was made from."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import msgspec

from l2s_dub.batch.digests import FileDigest
from l2s_dub.batch.fingerprint import Fingerprint
from l2s_dub.batch.job import Job
from l2s_dub.errors import DubError
from l2s_dub.export.plan_paths import replace_plan_paths
from l2s_dub.results import Plan
from l2s_dub.utils.atomic_write import write_atomically
from l2s_dub.utils.paths import resolve_path
from l2s_dub.utils.versioned_config import create_version_error

MANIFEST_VERSION = 1
MANIFEST_SUFFIX = ".l2s-dub.json"
MAX_NAME_BYTES = 255


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    """The content of a manifest file. The field names are its JSON keys."""

    version: int = MANIFEST_VERSION
    options: dict[str, str]
    inputs: dict[str, FileDigest]  # by role
    outputs: dict[str, FileDigest]  # the files made from these options and inputs, by output key
    superseded: list[FileDigest]  # files from earlier runs, which may still be on disk and may be replaced
    plan: dict[str, Any] | None


def get_manifest_path(output_path: Path) -> Path:
    """Return the path of the manifest of `output_path`. A name that would be too long is replaced by its hash."""
    name = f".{output_path.name}{MANIFEST_SUFFIX}"
    if len(os.fsencode(name)) > MAX_NAME_BYTES:
        name = f".{hashlib.sha256(os.fsencode(output_path.name)).hexdigest()}{MANIFEST_SUFFIX}"
    return output_path.with_name(name)


def read_manifest(output_path: Path) -> Manifest | None:
    """Return the manifest of `output_path`, or None if it has none. Raises DubError if it is invalid."""
    path = get_manifest_path(output_path)
    if not os.path.exists(resolve_path(path)):
        return None
    try:
        manifest = msgspec.convert(json.loads(resolve_path(path).read_bytes()), Manifest)
    except (OSError, ValueError, msgspec.ValidationError) as error:
        remedy = f"Pass --overwrite to dub {output_path.name} again"
        raise DubError(path, f"this manifest cannot be read ({error})", remedy) from error
    if manifest.version != MANIFEST_VERSION:
        raise create_version_error(path, "manifest", manifest.version, MANIFEST_VERSION)
    return manifest


def write_manifest(output_path: Path, manifest: Manifest) -> None:
    """Atomically replace the manifest of `output_path` with `manifest`."""
    with write_atomically(get_manifest_path(output_path)) as temporary_path:
        # msgspec's encoder rejects the surrogates that stand for invalid bytes in a file name.
        temporary_path.write_text(json.dumps(msgspec.to_builtins(manifest)) + "\n", "ascii")


def get_path_placeholders(fingerprint: Fingerprint) -> dict[str, str]:
    """Return the path in `fingerprint` for each placeholder. Stored plans use these, so a project can be moved."""
    paths = {role: snapshot.path for role, snapshot in fingerprint.files.items()}
    paths["model"] = paths["model/config.json"].parent
    placeholders = {f"<{role}>": str(path) for role, path in paths.items()}
    return placeholders | {f"<absolute {role}>": str(path.absolute()) for role, path in paths.items()}


def encode_plan(plan: Plan, fingerprint: Fingerprint) -> dict[str, Any]:
    """Return `plan` as JSON values, with placeholders for the paths of the files in `fingerprint`."""
    replacements = {path: placeholder for placeholder, path in get_path_placeholders(fingerprint).items()}
    values: dict[str, Any] = msgspec.to_builtins(replace_plan_paths(plan, replacements), enc_hook=str)
    return values | {"input": "", "output": None}


def decode_plan(manifest: Manifest, job: Job, fingerprint: Fingerprint) -> Plan | None:
    """Return the plan in `manifest` with the paths of `job` and `fingerprint`, or None if it has no valid plan."""
    if manifest.plan is None:
        return None
    values = manifest.plan | {"input": job.input_path, "output": job.output_path}
    try:
        plan = msgspec.convert(values, Plan)
    except msgspec.ValidationError:
        return None
    return replace_plan_paths(plan, get_path_placeholders(fingerprint))
