"""Logging of scalars and audio samples to TensorBoard."""

from collections.abc import Mapping
from pathlib import Path

from torch import Tensor

from l2s_dub.constants import SAMPLE_RATE
from l2s_dub.utils.optional_imports import import_optional_module

# Name in the code -> name in TensorBoard tags and status messages. A resumed run continues the curves of these names.
STORED_METRIC_NAMES = {
    "discriminator": "critics",
    "adversarial": "fooling",
    "feature_matching": "features",
    "distillation": "leap",
    "log_duration_rmse": "miss",
    "learning_rate": "rate",
    "ground_truth": "true",
    "generated": "made",
}


def apply_stored_names[Value](metrics: Mapping[str, Value]) -> dict[str, Value]:
    """Return `metrics` with its keys mapped through STORED_METRIC_NAMES."""
    return {STORED_METRIC_NAMES.get(name, name): value for name, value in metrics.items()}


class TensorBoardLogger:
    """Writes event files to `directory`. Events after `checkpoint_step`, from an interrupted run, are purged."""

    def __init__(self, directory: Path, checkpoint_step: int) -> None:
        tensorboard = import_optional_module("torch.utils.tensorboard", "train")
        self._writer = tensorboard.SummaryWriter(str(directory), purge_step=checkpoint_step + 1)

    def log_scalars(self, tag_prefix: str, scalars: Mapping[str, float], step: int) -> None:
        """Log each of `scalars` at `step`, as `<tag_prefix>/<name>`."""
        for name, value in apply_stored_names(scalars).items():
            self._writer.add_scalar(f"{tag_prefix}/{name}", value, step)

    def log_audio(self, waveforms: Mapping[str, Tensor], step: int) -> None:
        """Log each of `waveforms` (batch, sample) at `step`, as `<batch index>/<name>`."""
        for name, batch in apply_stored_names(waveforms).items():
            for index, waveform in enumerate(batch):
                self._writer.add_audio(f"{index}/{name}", waveform.float().clamp(-1, 1).cpu(), step, SAMPLE_RATE)

    def close(self) -> None:
        """Flush and close the event file."""
        self._writer.close()
