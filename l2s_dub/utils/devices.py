"""Selection of the torch device."""

import torch

from l2s_dub.errors import UsageError


def select_device(name: str) -> torch.device:
    """Return the device `name`, or raise UsageError if it is unusable. "auto" selects CUDA if it is available."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:  # the exception type depends on the device type
        cause = "this device is not available to torch"
        raise UsageError(f"--device {name}", cause, "Use cpu, or a device such as cuda:0") from error
    return torch.device(name)
