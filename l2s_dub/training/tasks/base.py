"""The interface between the trainer and a training task."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from l2s_dub.models.bundle import Bundle
from l2s_dub.phones import TOKEN_TO_PHONE, UNKNOWN_TOKEN
from l2s_dub.training.data.corpus import ClipMetadata
from l2s_dub.training.data.sampler import ClipSampler

type Example = dict[str, NDArray[Any]]
type Batch = dict[str, Tensor]
type Losses = dict[str, Tensor]  # scalars by name; "total" is the one that is minimized


def collate_examples(examples: Sequence[Example]) -> Batch:
    """Stack the arrays of `examples` along a new batch axis."""
    return {key: torch.from_numpy(np.stack([example[key] for example in examples])) for key in examples[0]}


def move_batch(batch: Batch, device: torch.device) -> Batch:
    """Return a copy of `batch` on `device`."""
    return {key: tensor.to(device, non_blocking=device.type == "cuda") for key, tensor in batch.items()}


def compute_phone_loss(logits: Tensor, tokens: Tensor) -> Tensor:
    """Return the mean cross-entropy of `logits` (batch, time, phone) over the known `tokens` (batch, time)."""
    is_known = tokens != UNKNOWN_TOKEN
    phones = torch.as_tensor(TOKEN_TO_PHONE, device=tokens.device)[tokens * is_known]
    frame_losses = F.cross_entropy(logits.float().mT, phones, reduction="none")
    return (frame_losses * is_known).sum() / is_known.sum().clamp(min=1)


class Task(nn.Module, ABC):
    """The data and objective that train some modules of `bundle`. All of its other modules are frozen."""

    clip_requirements: str  # describes the clips that `accepts_clip` accepts, for error messages
    adam_betas = (0.9, 0.98)
    max_gradient_norm = 1.0

    def __init__(self, bundle: Bundle) -> None:
        super().__init__()
        self.bundle = bundle.requires_grad_(False)

    @abstractmethod
    def get_trainable_modules(self) -> list[nn.Module]:
        """Return the modules to optimize. The gradient of each is clipped separately.

        Their order and their state dict keys are part of the checkpoint format.
        """

    @abstractmethod
    def accepts_clip(self, metadata: ClipMetadata) -> bool:
        """Return True if the task can train on a clip with `metadata`."""

    @abstractmethod
    def sample_batch(self, sampler: ClipSampler, rng: np.random.Generator) -> Batch:
        """Sample a batch from `sampler`. This may run in a CPU worker process, so it must not use any submodule."""

    @abstractmethod
    def forward(self, batch: Batch) -> Losses:
        """Return the losses on `batch`."""

    def generate_audio_samples(self, batch: Batch) -> dict[str, Tensor]:
        """Return named waveforms (batch, sample) for `batch`, to be logged during validation."""
        return {}

    def update_data_statistics(self, sampler: ClipSampler) -> None:
        """Store the statistics of the training set `sampler` in the bundle. This is called before export."""

    def train(self, mode: bool = True) -> Self:
        """Set the `mode` of the trainable modules. Frozen modules stay in evaluation mode."""
        super().train(False)
        for module in self.get_trainable_modules():
            module.train(mode)
        return self
