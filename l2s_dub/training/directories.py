"""Checks on the contents of an output directory."""

from pathlib import Path

from l2s_dub.errors import DubError
from l2s_dub.utils.atomic_write import create_write_error

FILE_MANAGER_METADATA = {".DS_Store", "Thumbs.db", "desktop.ini"}  # Finder and Explorer create these when browsing.


def list_directory(directory: Path) -> list[Path]:
    """Return the entries of `directory` except file manager metadata, or an empty list if it does not exist."""
    try:
        return [path for path in directory.iterdir() if path.name not in FILE_MANAGER_METADATA]
    except FileNotFoundError:
        return []
    except OSError as error:
        raise create_write_error(directory, error) from error


def require_empty_directory(directory: Path) -> None:
    """Raise DubError unless `directory` is missing or empty."""
    if list_directory(directory):
        raise DubError(directory, "the directory contains other files", "Choose a new or empty directory")
