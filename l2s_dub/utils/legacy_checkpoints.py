"""Loading of third-party weights that are in the format of torch 1.5 or earlier.

torch 2.16 rejects that format with `weights_only=True`, and face-alignment and Resemblyzer offer no way to unset it.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

PATCH_LOCK = threading.RLock()


@contextmanager
def trust_checkpoint(path: Path) -> Iterator[None]:
    """Make `torch.load` read `path`, and no other file, with `weights_only=False` within the context.

    That runs any code in the file, so `path` must have a verified hash or be part of an installed package.
    """
    with PATCH_LOCK:
        original_load = torch.load

        def load_checkpoint(file: Any, *args: Any, **kwargs: Any) -> Any:
            if isinstance(file, str | Path) and Path(file).resolve() == path.resolve():
                kwargs["weights_only"] = False
            return original_load(file, *args, **kwargs)

        with patch.object(torch, "load", load_checkpoint):
            yield
