"""Reading of third-party checkpoints from disk or the Hugging Face Hub, without executing code from them."""

import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from l2s_dub.errors import DubError, get_first_error_line
from l2s_dub.models.weights import read_safetensors
from l2s_dub.utils.download import cap_hub_timeout

CHECKPOINT_FILENAMES = ("model.safetensors", "pytorch_model.bin")
CHECKPOINT_SUFFIXES = (".safetensors", ".bin", ".pt", ".pth", ".ckpt")
NO_CHECKPOINT_CAUSE = f"contains neither {' nor '.join(CHECKPOINT_FILENAMES)}"
HUB_ID_PATTERN = re.compile(r"\w[\w.-]*/\w[\w.-]*")


class UnpicklingStub:
    """Replaces every class and function that a pickle names, so that none of them is imported or called."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


def read_checkpoint(source: str, example_hub_id: str) -> dict[str, Tensor]:
    """Return the tensors in `source`: a file, a directory or a hub id. Error messages suggest `example_hub_id`."""
    remedy = (
        f"Pass a .safetensors file, a plain state dict, a directory with {CHECKPOINT_FILENAMES[0]}, "
        f"or a hub id such as {example_hub_id}"
    )
    path = resolve_checkpoint_path(source, remedy)
    if path.suffix == ".safetensors":
        return read_safetensors(path, remedy)
    try:
        checkpoint = load_pickle_safely(path)
    except Exception as error:  # a corrupt pickle can raise almost any exception
        raise DubError(path, "is corrupt, or is a pickle that cannot be read without running it", remedy) from error
    tensors = extract_state_dict(checkpoint)
    if not tensors:
        raise DubError(path, "contains no named weights", remedy)
    return tensors


def load_pickle_safely(path: Path) -> Any:
    """Unpickle the checkpoint at `path`, with stubs for the trainer's objects, which `weights_only` would reject."""
    is_zip_format = zipfile.is_zipfile(path)  # the format since torch 1.6
    global_names = torch.serialization.get_unsafe_globals_in_checkpoint(path) if is_zip_format else []
    with torch.serialization.safe_globals([(UnpicklingStub, name) for name in global_names]):
        return torch.load(path, map_location="cpu", weights_only=True)


def extract_state_dict(checkpoint: object) -> dict[str, Tensor]:
    """Return the named tensors of `checkpoint`, which is a plain state dict or has fairseq's or Lightning's layout."""
    if isinstance(checkpoint, dict):
        checkpoint = checkpoint.get("model", checkpoint.get("state_dict", checkpoint))
    if not isinstance(checkpoint, dict):
        return {}
    return {key: value for key, value in checkpoint.items() if isinstance(key, str) and isinstance(value, Tensor)}


def resolve_checkpoint_path(source: str, remedy: str) -> Path:
    """Return the checkpoint file for `source`, downloading it if it is a hub id, or raise DubError with `remedy`."""
    path = Path(source).expanduser()
    if path.is_file():
        return path
    if path.is_dir():
        for filename in CHECKPOINT_FILENAMES:
            if (path / filename).is_file():
                return path / filename
        raise DubError(source, NO_CHECKPOINT_CAUSE, remedy)
    if not HUB_ID_PATTERN.fullmatch(source) or path.suffix in CHECKPOINT_SUFFIXES:
        raise DubError(source, "no such file or directory", remedy)
    return download_checkpoint(source, remedy)


def download_checkpoint(repository: str, remedy: str) -> Path:
    """Return the checkpoint of the hub `repository` in the hub's cache, or raise DubError with `remedy` if it has none.

    Every file name is tried even after a network error, since the cache may contain a later one.
    """
    import huggingface_hub
    from huggingface_hub.errors import RemoteEntryNotFoundError

    cap_hub_timeout()
    errors = []
    for filename in CHECKPOINT_FILENAMES:
        try:
            return Path(huggingface_hub.hf_hub_download(repository, filename))
        except RemoteEntryNotFoundError:
            continue
        except Exception as error:  # the errors of its HTTP and Xet clients have no common base class
            errors.append(error)
    if not errors:
        raise DubError(repository, NO_CHECKPOINT_CAUSE, remedy)
    detail = f"{type(errors[0]).__name__}: {get_first_error_line(errors[0])}"
    cause = f"is not a local directory, and cannot be downloaded from the hub ({detail})"
    raise DubError(repository, cause, "Check the id, the network and HF_TOKEN, or download it and pass its directory")


def rename_keys(
    tensors: Mapping[str, Tensor], replacements: Mapping[str, str], unused_pattern: str
) -> dict[str, Tensor]:
    """Apply the regex `replacements` in order to the keys of `tensors`, then drop keys that match `unused_pattern`."""
    renamed_tensors = {}
    for key, tensor in tensors.items():
        for pattern, replacement in replacements.items():
            key = re.sub(pattern, replacement, key)
        if not re.match(unused_pattern, key):
            renamed_tensors[key] = tensor
    return renamed_tensors
