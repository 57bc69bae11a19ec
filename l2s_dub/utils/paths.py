"""Path identity and relative paths. Both work on resolved paths, so the spelling of a path does not matter."""

import os
import unicodedata
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path


def resolve_path(path: Path) -> Path:
    """Return the absolute path that `path` refers to once its missing parent directories are created."""
    return Path(os.path.realpath(path))


def fold_name(name: str) -> str:
    """Return the canonical caseless form of `name` (Unicode definition D145), which APFS and NTFS treat as equal."""
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", name).casefold())


def get_path_identity(path: Path) -> Hashable:
    """Return a key that is equal for all spellings of `path`, including symbolic and hard links.

    The key is the device and inode of the nearest existing ancestor of the resolved path (the file itself, if it
    exists), plus the missing components below it. Those are compared without case and Unicode normalization form,
    because the file system cannot be queried about a file that does not exist.
    """
    resolved_path = resolve_path(path)
    for ancestor in (resolved_path, *resolved_path.parents):
        with suppress(OSError):
            status = ancestor.stat()
            if status.st_ino:  # some network file systems report 0 for every file
                return status.st_dev, status.st_ino, fold_name(resolved_path.relative_to(ancestor).as_posix())
    return fold_name(resolved_path.as_posix())


def is_same_path(first_path: Path, second_path: Path) -> bool:
    """Return True if `first_path` and `second_path` refer to one file or directory, which need not exist."""
    return get_path_identity(first_path) == get_path_identity(second_path)


def is_inside_directory(path: Path, directory: Path) -> bool:
    """Return True if `path` is `directory` or lies below it."""
    resolved_path = resolve_path(path)
    return get_path_identity(directory) in map(get_path_identity, (resolved_path, *resolved_path.parents))


def relativize_path(path: Path, base_directory: Path) -> str:
    """Return `path` relative to `base_directory` with forward slashes, so that `base_directory / result` opens it.

    Symbolic links below `base_directory` stay in the result, because they move with the project. A result that
    starts with `..` is computed from resolved directories, because the system follows `..` physically. The result is
    absolute only if no relative path exists, which is the case across Windows drives.
    """
    absolute_path = path.absolute()
    for ancestor in absolute_path.parents:
        remainder = absolute_path.relative_to(ancestor)
        if ".." not in remainder.parts and resolve_path(ancestor) == resolve_path(base_directory):
            return remainder.as_posix()
    physical_path = resolve_path(absolute_path.parent) / absolute_path.name
    try:
        return Path(os.path.relpath(physical_path, resolve_path(base_directory))).as_posix()
    except ValueError:
        return physical_path.as_posix()
