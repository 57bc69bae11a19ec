"""Data-parallel training under torchrun, with Accelerate.

A single process does not use Accelerate, which would choose its own device and keep it in process-wide state.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from l2s_dub.utils.devices import select_device
from l2s_dub.utils.optional_imports import import_optional_module


@dataclass(frozen=True)
class DistributedContext:
    """The device and rank of this process. `accelerator` is None if it is the only process."""

    device: torch.device
    rank: int = 0
    accelerator: Any = None

    @property
    def is_main_process(self) -> bool:
        return self.rank == 0

    def wrap_model(self, model: nn.Module) -> nn.Module:
        """Return a module that runs `model` and averages its gradients across processes."""
        return self.accelerator.prepare_model(model) if self.accelerator else model

    def reduce_max(self, *values: float) -> list[float]:
        """Return the maximum of each of `values` across processes. Every process must call this."""
        if not self.accelerator:
            return list(values)
        tensor = torch.tensor(values, dtype=torch.float32, device=self.device)
        return self.accelerator.reduce(tensor, "max").tolist()


@contextmanager
def open_distributed_context(device_name: str) -> Iterator[DistributedContext]:
    """Join torchrun's process group, if there is one. Each process then gets its own device of type `device_name`."""
    device = select_device(device_name)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield DistributedContext(device)
        return
    accelerate = import_optional_module("accelerate", "train")
    if device.type == "cuda" and not accelerate.utils.check_cuda_p2p_ib_support():
        # Accelerate requires these on GPUs without peer-to-peer support. Its own launcher sets them; torchrun does not.
        os.environ.setdefault("NCCL_P2P_DISABLE", "1")
        os.environ.setdefault("NCCL_IB_DISABLE", "1")
    # The trainer applies autocast itself, in the same way for any number of processes.
    accelerator = accelerate.Accelerator(cpu=device.type == "cpu", mixed_precision="no")
    try:
        yield DistributedContext(accelerator.device, accelerator.process_index, accelerator)
    finally:
        accelerator.state.destroy_process_group()
