"""The checkpoint format: one safetensors file, which is replaced atomically.

Its keys are `live/<state dict key>` for the trainable modules, `average/<index>` for the EMA weights, and
`<index>/<name>` for the optimizer state, where `<index>` is the index into `TrainingState.parameters`.
"""

from collections import defaultdict
from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from l2s_dub.errors import DubError
from l2s_dub.models.weights import load_state_dict_strictly
from l2s_dub.training.state import TrainingState
from l2s_dub.utils.atomic_write import write_atomically
from l2s_dub.utils.versioned_config import create_version_error

CHECKPOINT_FILENAME = "checkpoint.safetensors"
CHECKPOINT_FORMAT_VERSION = "1"
MODEL_KEY_PREFIX = "live"
EMA_KEY_PREFIX = "average"


def save_checkpoint(state: TrainingState, path: Path) -> None:
    """Write `state` to `path`."""
    tensors = {f"{MODEL_KEY_PREFIX}/{key}": tensor for key, tensor in state.trainable_modules.state_dict().items()}
    for index, parameter in enumerate(state.parameters):
        tensors |= {f"{index}/{name}": tensor for name, tensor in state.optimizer.state[parameter].items()}
        tensors[f"{EMA_KEY_PREFIX}/{index}"] = state.ema_weights[index]
    cpu_tensors = {key: tensor.cpu().contiguous() for key, tensor in tensors.items()}
    metadata = {"version": CHECKPOINT_FORMAT_VERSION, "step": str(state.step), "elapsed_s": str(state.elapsed_s)}
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(safetensors.torch.save(cpu_tensors, metadata))


def load_checkpoint(state: TrainingState, path: Path) -> None:
    """Restore `state` from `path`."""
    tensors_by_prefix: dict[str, dict[str, Tensor]] = defaultdict(dict)
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            for key in file.keys():  # noqa: SIM118 - `file` is not iterable
                prefix, _, name = key.partition("/")
                tensors_by_prefix[prefix][name] = file.get_tensor(key)
    except (OSError, SafetensorError) as error:
        raise DubError(path, f"the checkpoint is corrupt ({error})", "Train into a new directory") from error
    if metadata.get("version") != CHECKPOINT_FORMAT_VERSION:
        raise create_version_error(path, "checkpoint", metadata.get("version"), CHECKPOINT_FORMAT_VERSION)

    load_state_dict_strictly(state.trainable_modules, tensors_by_prefix.pop(MODEL_KEY_PREFIX), path)
    for index, tensor in tensors_by_prefix.pop(EMA_KEY_PREFIX).items():
        state.ema_weights[int(index)].copy_(tensor)
    optimizer_state = {int(index): tensors for index, tensors in tensors_by_prefix.items()}
    state.optimizer.load_state_dict(state.optimizer.state_dict() | {"state": optimizer_state})
    state.step = int(metadata["step"])
    state.elapsed_s = float(metadata["elapsed_s"])
