"""The training loop. All randomness is derived from the seed, the rank and the step, so resuming is exact."""

import math
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from l2s_dub.errors import DubError
from l2s_dub.training.checkpoint import CHECKPOINT_FILENAME, load_checkpoint, save_checkpoint
from l2s_dub.training.data.sampler import ClipSampler
from l2s_dub.training.distributed import DistributedContext
from l2s_dub.training.settings import Settings, TaskSettings
from l2s_dub.training.state import TrainingState
from l2s_dub.training.tasks.base import Batch, Losses, Task, move_batch
from l2s_dub.training.tensorboard_logger import TensorBoardLogger, apply_stored_names

VALIDATION_BATCH_COUNT = 4
AUDIO_SAMPLE_COUNT = 3


@dataclass(frozen=True)
class TrainingStatus:
    """The state of a run after one step. Losses are measured only at checkpoints."""

    step: int
    progress: float  # through the schedule, from 0 to 1
    validation_losses: dict[str, float] | None = None
    training_set_losses: dict[str, float] | None = None  # measured instead if the validation set is empty


class BatchDataset(Dataset[tuple[Batch, int]]):
    """Maps a step to its batch of `task` from `sampler`, and to the torch seed for its forward pass."""

    def __init__(self, task: Task, sampler: ClipSampler, seed: int, rank: int) -> None:
        self.task = task
        self.sampler = sampler
        self.seed = seed
        self.rank = rank

    def __getitem__(self, step: int) -> tuple[Batch, int]:
        rng = np.random.default_rng([self.seed, self.rank, step])
        batch = self.task.sample_batch(self.sampler, rng)
        return batch, int(rng.integers(2**62))


class Trainer:
    """Trains `task` on the device of `context`, resuming from the checkpoint in `run_directory` if there is one."""

    def __init__(
        self,
        task: Task,
        task_settings: TaskSettings,
        settings: Settings,
        context: DistributedContext,
        run_directory: Path,
    ) -> None:
        self.task = task.to(context.device)
        self.task_settings = task_settings
        self.settings = settings
        self.context = context
        self.checkpoint_path = run_directory / CHECKPOINT_FILENAME
        self.state = TrainingState(task, task_settings)
        if self.checkpoint_path.exists():
            load_checkpoint(self.state, self.checkpoint_path)
        self._parallel_task = context.wrap_model(task)

    @property
    def progress(self) -> float:
        """The completed fraction of the schedule, by steps if there is a step count and otherwise by time."""
        if self.task_settings.step_count:
            return min(1, self.state.step / self.task_settings.step_count)
        return min(1, self.state.elapsed_s / 60 / self.task_settings.minutes)

    def run(
        self,
        training_set: ClipSampler,
        validation_set: ClipSampler | None,
        logger: TensorBoardLogger | None,
        on_status: Callable[[TrainingStatus], None],
    ) -> None:
        """Train on `training_set` until the schedule ends, or until this call has run for the configured minutes.

        Only the main process has a `logger`. It alone saves checkpoints, evaluates `validation_set` and calls
        `on_status` after each step.
        """
        if self.progress >= 1:
            return
        time_limit_s = 60 * self.task_settings.minutes or math.inf
        start_time_s = time.monotonic()
        previous_elapsed_s = self.state.elapsed_s
        last_checkpoint_s = 0.0
        for batch, torch_seed in self._create_data_loader(training_set):
            step = self.state.step + 1
            torch.manual_seed(torch_seed)
            self.task.train()
            result = self.state.run_step(batch, self.progress, self._compute_losses)
            # All processes must agree on these two values, so that they stop at the same step.
            has_diverged, elapsed_s = self.context.reduce_max(result is None, time.monotonic() - start_time_s)
            if has_diverged or result is None:
                raise self._create_divergence_error(step)
            self.state.elapsed_s = previous_elapsed_s + elapsed_s
            is_last_step = self.progress >= 1 or elapsed_s >= time_limit_s

            if logger:
                scalars = {name: loss.item() for name, loss in result.losses.items()}
                logger.log_scalars("training", scalars | {"learning_rate": result.learning_rate}, step)
                status = TrainingStatus(step, self.progress)
                if is_last_step or elapsed_s - last_checkpoint_s >= self.settings.checkpoint_interval_s:
                    save_checkpoint(self.state, self.checkpoint_path)
                    last_checkpoint_s = elapsed_s
                    status = self._run_validation(training_set, validation_set, logger)
                on_status(status)
            if is_last_step:
                break

    def _create_data_loader(self, sampler: ClipSampler) -> Iterable[tuple[Batch, int]]:
        worker_count = self.settings.worker_count
        return DataLoader(
            BatchDataset(self.task, sampler, self.settings.seed, self.context.rank),
            batch_size=None,
            sampler=range(self.state.step, self.task_settings.step_count or sys.maxsize),
            num_workers=worker_count,
            pin_memory=self.context.device.type == "cuda",
            multiprocessing_context="fork" if worker_count else None,  # Forking avoids copying the task's networks.
        )

    def _create_autocast(self) -> torch.autocast:
        device_type = self.context.device.type
        precision = self.settings.precision
        uses_bfloat16 = precision == "bf16" or (precision == "auto" and device_type == "cuda")
        return torch.autocast(device_type, torch.bfloat16, enabled=uses_bfloat16)

    def _compute_losses(self, batch: Batch) -> Losses:
        with self._create_autocast():
            return self._parallel_task(batch)

    def _create_divergence_error(self, step: int) -> DubError:
        outcome = "the last valid checkpoint is kept" if self.checkpoint_path.exists() else "no checkpoint was saved"
        cause = f"the loss or its gradient is not finite at step {step}; {outcome}"
        return DubError(self.checkpoint_path.parent, cause, "Run again with a lower learning_rate, or precision=fp32")

    def _run_validation(
        self, training_set: ClipSampler, validation_set: ClipSampler | None, logger: TensorBoardLogger
    ) -> TrainingStatus:
        if validation_set is None:
            losses = self._compute_mean_losses(training_set, logger, "training_set")
            return TrainingStatus(self.state.step, self.progress, training_set_losses=losses)
        losses = self._compute_mean_losses(validation_set, logger, "validation")
        return TrainingStatus(self.state.step, self.progress, validation_losses=losses)

    @torch.no_grad()
    def _compute_mean_losses(
        self, sampler: ClipSampler, logger: TensorBoardLogger, tag_prefix: str
    ) -> dict[str, float]:
        """Log and return the mean losses of the EMA weights on fixed batches of `sampler`, whatever the run's seed."""
        dataset = BatchDataset(self.task.eval(), sampler, seed=0, rank=0)
        mean_losses: dict[str, float] = defaultdict(float)
        with self.state.use_ema_weights(), self._create_autocast():
            for batch_index in range(VALIDATION_BATCH_COUNT):
                batch, torch_seed = dataset[batch_index]
                batch = move_batch(batch, self.context.device)
                torch.manual_seed(torch_seed)
                for name, loss in self.task(batch).items():
                    mean_losses[name] += loss.item() / VALIDATION_BATCH_COUNT
            audio_batch = {key: tensor[:AUDIO_SAMPLE_COUNT] for key, tensor in batch.items()}
            logger.log_audio(self.task.generate_audio_samples(audio_batch), self.state.step)
        logger.log_scalars(tag_prefix, mean_losses, self.state.step)
        return apply_stored_names(mean_losses)
