"""Strict loading and saving of network weights as safetensors."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from l2s_dub.errors import DubError

COPY_AGAIN_REMEDY = "Copy all files of the model again"
MAX_LISTED_KEYS = 5


class SkipWeightInit(TorchFunctionMode):
    """A context manager that skips the random initialization of weights that are about to be loaded."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__module__", None) == "torch.nn.init":
            return args[0] if args else kwargs["tensor"]
        return func(*args, **(kwargs or {}))


def load_state_dict_strictly(network: nn.Module, tensors: Mapping[str, Tensor], source: str | Path) -> None:
    """Load `tensors` into `network`.

    Raises a DubError that names `source` and the keys of missing, unexpected, wrongly shaped or non-finite tensors.
    """
    state_dict = network.state_dict()  # shares memory with the network
    _reject_keys(state_dict.keys() - tensors.keys(), "missing", source)
    _reject_keys(tensors.keys() - state_dict.keys(), "unexpected", source)
    _reject_keys([key for key in tensors if tensors[key].shape != state_dict[key].shape], "wrongly shaped", source)
    network.load_state_dict(tensors)
    _reject_keys([key for key, tensor in state_dict.items() if not tensor.sum().isfinite()], "not finite", source)


def _reject_keys(keys: Collection[str], problem: str, source: str | Path) -> None:
    if not keys:
        return
    key_list = ", ".join(sorted(keys)[:MAX_LISTED_KEYS])
    if len(keys) > MAX_LISTED_KEYS:
        key_list += f" and {len(keys) - MAX_LISTED_KEYS} more"
    raise DubError(source, f"weights are {problem}: {key_list}", COPY_AGAIN_REMEDY)


def read_safetensors(path: Path, remedy: str) -> dict[str, Tensor]:
    """Return the tensors in the file at `path`, or raise a DubError with `remedy`."""
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        raise DubError(path, f"cannot be read as safetensors ({error})", remedy) from error


def load_weights(network: nn.Module, path: Path) -> None:
    """Load the safetensors file at `path` into `network`, strictly."""
    load_state_dict_strictly(network, read_safetensors(path, COPY_AGAIN_REMEDY), path)


def save_weights(network: nn.Module, path: Path) -> None:
    """Save the state dict of `network` to `path`, in half precision to halve the file size."""
    tensors = {}
    for key, tensor in network.state_dict().items():
        stored_tensor = tensor.half() if tensor.is_floating_point() else tensor
        tensors[key] = stored_tensor.cpu().contiguous()
    save_file(tensors, path)
