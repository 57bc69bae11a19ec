"""The optimizer, the EMA weights and the step counter of a run, and the training step that updates them."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from l2s_dub.training.settings import TaskSettings
from l2s_dub.training.tasks.base import Batch, Losses, Task, move_batch

FINAL_LEARNING_RATE_FACTOR = 0.02  # relative to the peak


def compute_learning_rate(settings: TaskSettings, step: int, progress: float) -> float:
    """Return the learning rate of `settings`: a linear warmup by `step` times a cosine decay by `progress`."""
    warmup_factor = min(1, (step + 1) / (settings.warmup_step_count + 1))
    decay_factor = (
        FINAL_LEARNING_RATE_FACTOR + (1 - FINAL_LEARNING_RATE_FACTOR) * (1 + math.cos(math.pi * progress)) / 2
    )
    return settings.learning_rate * warmup_factor * decay_factor


@dataclass(frozen=True)
class StepResult:
    """The losses of a training step, and the learning rate that it used."""

    losses: Losses
    learning_rate: float


class TrainingState:
    """Optimizes the trainable modules of `task`, which must already be on its device, as `settings` specifies."""

    def __init__(self, task: Task, settings: TaskSettings) -> None:
        self.task = task
        self.settings = settings
        self.trainable_modules = nn.ModuleList(task.get_trainable_modules()).requires_grad_(True)
        self.parameters = list(self.trainable_modules.parameters())
        self.ema_weights = [parameter.detach().clone() for parameter in self.parameters]
        self.optimizer = torch.optim.AdamW(
            self.parameters, betas=task.adam_betas, weight_decay=settings.weight_decay, fused=True
        )
        self.step = 0  # the number of completed steps
        self.elapsed_s = 0.0  # the training time, summed over all invocations of the run

    def run_step(
        self, batch: Batch, progress: float, compute_losses: Callable[[Batch], Losses] | None = None
    ) -> StepResult | None:
        """Run one optimization step on `batch`, at `progress` (0 to 1) of the learning rate schedule.

        `compute_losses` replaces the task's forward pass, for example to add autocast. If the loss or a gradient is not
        finite, the gradients are discarded and None is returned.
        """
        losses = (compute_losses or self.task)(move_batch(batch, self.parameters[0].device))
        losses["total"].backward()
        gradient_norms = [
            nn.utils.clip_grad_norm_(module.parameters(), self.task.max_gradient_norm)
            for module in self.trainable_modules
        ]
        if not (losses["total"] + sum(gradient_norms)).isfinite():
            self.optimizer.zero_grad()
            return None
        learning_rate = compute_learning_rate(self.settings, self.step, progress)
        self._apply_gradients(learning_rate)
        return StepResult(losses, learning_rate)

    @torch.no_grad()
    def _apply_gradients(self, learning_rate: float) -> None:
        self.optimizer.param_groups[0]["lr"] = learning_rate
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.step += 1
        ema_decay = min(self.settings.ema_decay, 1 - 9 / (8 + self.step))  # The decay warms up from 0.
        get_ema_multi_avg_fn(ema_decay)(self.ema_weights, self.parameters, None)

    def load_ema_weights(self) -> None:
        """Replace the parameters' values by the EMA weights. Training cannot continue after this."""
        self._assign_weights(self.ema_weights)

    @contextmanager
    def use_ema_weights(self) -> Iterator[None]:
        """Replace the parameters' values by the EMA weights for the duration of the block."""
        original_weights = [parameter.data for parameter in self.parameters]
        try:
            self._assign_weights(self.ema_weights)
            yield
        finally:
            self._assign_weights(original_weights)

    def _assign_weights(self, weights: Sequence[Tensor]) -> None:
        for parameter, weight in zip(self.parameters, weights, strict=True):
            parameter.data = weight
