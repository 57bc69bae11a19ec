"""The errors with which FFmpeg fails to write an output, and their remedies."""

from pathlib import Path
from typing import override

CHECK_FFMPEG_REMEDY = "Check that the ffmpeg on PATH is a complete build, 5.1 or later, and that it can read the input"
CHECK_MEMORY_REMEDY = "Check that there is enough free memory, and run the same command"
# FFmpeg 5 reports a system error only as the C library's message, which it never localizes. The first match applies.
REMEDY_BY_SYSTEM_ERROR = {
    "No space left on device": "Free some space in {directory}",
    "quota exceeded": "Free some space in {directory}",
    "File too large": "Raise the file size limit (ulimit -f), or use a file system without one; FAT32 allows 4 GB",
    "File size limit exceeded": "Raise the file size limit (ulimit -f)",
    "Permission denied": "Check the permissions of {directory} and of the input",
    "Read-only file system": "Choose a writable directory instead of {directory}",
    "Input/output error": "Check the disks that contain {directory} and the input",
    "Cannot allocate memory": "Free some memory, and run the same command",
}


class FfmpegWriteError(Exception):
    """FFmpeg cannot write a complete, playable output. Callers convert this to a DubError that names the file."""

    def get_system_remedy(self, directory: Path) -> str | None:
        """Return the remedy if the cause is a system error, else None. FFmpeg was writing to `directory`."""
        for system_error, remedy in REMEDY_BY_SYSTEM_ERROR.items():
            if system_error in str(self):
                return remedy.format(directory=directory)
        return None


class FfmpegKilledError(FfmpegWriteError):
    """FFmpeg was terminated by a signal, which usually comes from the out-of-memory killer."""

    @override
    def get_system_remedy(self, directory: Path) -> str:
        """Return the remedy for a known signal, such as SIGXFSZ in `directory`, or else for a lack of memory."""
        return super().get_system_remedy(directory) or CHECK_MEMORY_REMEDY
