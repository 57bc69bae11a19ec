"""Reading of the text files that users supply: transcripts, clip lists and settings."""

from pathlib import Path

from l2s_dub.errors import DubError


def read_utf8_text(path: Path) -> str:
    """Return the text of `path` without a byte order mark."""
    try:
        return path.read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise DubError(path, f"cannot be read as UTF-8 text ({error})", "Save it as UTF-8") from error
