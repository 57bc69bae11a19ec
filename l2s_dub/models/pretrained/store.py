"""The model store: the directory of downloaded models. Every dub imports this module, so its imports are light."""

import os
from pathlib import Path

from platformdirs import user_data_path

from l2s_dub.errors import DubError

STORE_ENVIRONMENT_VARIABLE = "L2S_DUB_MODELS"
AUTO_AVSR_NAME = "auto-avsr"
AUTO_AVSR_FORMAT_VERSION = 1
WEIGHTS_FILENAME = "model.pth"
TOKENS_FILENAME = "tokens.txt"
CONFIG_FILENAME = "config.json"
REINSTALL_REMEDY = "Repair it with: l2s-dub models pull"


def get_store_directory() -> Path:
    """Return the directory that L2S_DUB_MODELS names, or the default one in the user's data directory."""
    if configured_directory := os.environ.get(STORE_ENVIRONMENT_VARIABLE):
        return Path(os.path.expanduser(configured_directory))
    return user_data_path("l2s-dub", appauthor=False) / "models"


def find_auto_avsr_directory() -> Path | None:
    """Return Auto-AVSR's directory, or None if any file is missing. Hashes are verified only at installation."""
    directory = get_store_directory() / AUTO_AVSR_NAME
    filenames = (WEIGHTS_FILENAME, TOKENS_FILENAME, CONFIG_FILENAME)
    return directory if all(os.path.isfile(directory / filename) for filename in filenames) else None


def require_auto_avsr_directory() -> Path:
    """Return Auto-AVSR's directory, or raise DubError if it is not installed."""
    directory = find_auto_avsr_directory()
    if directory is None:
        raise DubError(AUTO_AVSR_NAME, "it has not been pulled", "Run: l2s-dub models pull")
    return directory
