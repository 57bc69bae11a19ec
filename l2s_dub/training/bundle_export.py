"""Atomic export of a bundle. Only an empty directory or another bundle is ever replaced."""

import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from safetensors import SafetensorError

from l2s_dub.errors import DubError
from l2s_dub.models.bundle import Bundle
from l2s_dub.models.config import ADAPTED_VOICE_FILENAME, CONFIG_FILENAME, BundleConfig, read_bundle_config
from l2s_dub.training.directories import list_directory, require_empty_directory
from l2s_dub.utils.atomic_write import check_output_path
from l2s_dub.utils.paths import is_inside_directory, resolve_path
from l2s_dub.utils.temporary_outputs import generate_temporary_path

BUNDLE_FILENAMES = {
    CONFIG_FILENAME,
    ADAPTED_VOICE_FILENAME,
    *(f"{stored_key}.safetensors" for stored_key in BundleConfig.__struct_encode_fields__),
}
WRITE_ERROR_REMEDY = "Free some disk space, and run the same command again"


def contains_only_bundle(directory: Path) -> bool:
    """Return True if `directory` contains a bundle and nothing else. Other tools' models also have a config.json."""
    try:
        read_bundle_config(directory)
    except DubError:
        return False
    return all(path.name in BUNDLE_FILENAMES and path.is_file() for path in list_directory(directory))


def check_export_directory(directory: Path, input_paths: Iterable[Path], overwrite: bool) -> None:
    """Raise DubError if replacing `directory` would delete one of `input_paths` or anything but a bundle.

    An existing bundle may be replaced only if `overwrite` is set.
    """
    resolved_directory = resolve_path(directory)
    if any(is_inside_directory(path, resolved_directory) for path in input_paths):
        cause = "the directory contains an input, and inputs are never overwritten"
        raise DubError(directory, cause, "Choose another output path")
    if resolved_directory.is_file():
        raise DubError(directory, "a bundle is a directory, but this path is a file", "Choose another output path")
    if not contains_only_bundle(resolved_directory):
        require_empty_directory(resolved_directory)
    check_output_path(resolved_directory / CONFIG_FILENAME, (), overwrite)


def export_bundle(bundle: Bundle, directory: Path, extra_files: Mapping[str, bytes] | None = None) -> None:
    """Write `bundle` and `extra_files` (contents by filename) to `directory`.

    A previous bundle is deleted only after the new one has been renamed to `directory`.
    """
    check_export_directory(directory, (), overwrite=True)  # Files may have been added during training.
    resolved_directory = resolve_path(directory)
    staging_directory = generate_temporary_path(resolved_directory.parent)
    backup_directory = generate_temporary_path(resolved_directory.parent)
    try:
        bundle.save(staging_directory)
        for filename, contents in (extra_files or {}).items():
            (staging_directory / filename).write_bytes(contents)
        if resolved_directory.exists():
            resolved_directory.rename(backup_directory)
        staging_directory.rename(resolved_directory)
        shutil.rmtree(backup_directory, ignore_errors=True)
    except (OSError, SafetensorError) as error:
        raise DubError(directory, f"cannot be written ({error})", WRITE_ERROR_REMEDY) from error
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)
