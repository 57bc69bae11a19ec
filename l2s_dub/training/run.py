"""One training run, from its settings to the exported bundle."""

import multiprocessing
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError

from l2s_dub.errors import DubError, UsageError
from l2s_dub.models.bundle import Bundle
from l2s_dub.models.config import (
    CodecConfig,
    CropStyle,
    DurationPredictorConfig,
    GeneratorConfig,
    LipReaderConfig,
    VisualPhoneClassifierConfig,
)
from l2s_dub.models.pretrained.x_codec import XCodec
from l2s_dub.pipeline.input_files import list_bundle_files
from l2s_dub.training.bundle_export import WRITE_ERROR_REMEDY, check_export_directory, export_bundle
from l2s_dub.training.checkpoint import CHECKPOINT_FILENAME
from l2s_dub.training.data.corpus import list_shards, read_manifest
from l2s_dub.training.data.sampler import create_samplers
from l2s_dub.training.directories import require_empty_directory
from l2s_dub.training.distributed import open_distributed_context
from l2s_dub.training.initialization import create_bundle_config, fit_latent_normalization, initialize_bundle
from l2s_dub.training.recipe import (
    RECIPE_FILENAME,
    RunRecipe,
    create_recipe,
    find_changed_keys,
    read_recipe,
    write_recipe,
)
from l2s_dub.training.settings import PartName, Settings, TaskSettings, get_stored_field
from l2s_dub.training.tasks.base import Task
from l2s_dub.training.tasks.codec import CodecTask
from l2s_dub.training.tasks.duration_predictor import DurationPredictorTask
from l2s_dub.training.tasks.generator import GeneratorTask
from l2s_dub.training.tasks.lip_reader import LipReaderTask
from l2s_dub.training.tasks.phone_classifier import PhoneClassifierTask
from l2s_dub.training.tensorboard_logger import TensorBoardLogger
from l2s_dub.training.trainer import Trainer, TrainingStatus
from l2s_dub.utils.atomic_write import check_output_path
from l2s_dub.utils.paths import resolve_path

TASK_CLASSES: dict[PartName, Callable[[Bundle, Any], Task]] = {
    "codec": CodecTask,
    "reader": LipReaderTask,
    "generator": GeneratorTask,
    "timer": PhoneClassifierTask,
    "lengths": DurationPredictorTask,
}
TRAINABLE_CONFIG_TYPES = (
    CodecConfig,
    LipReaderConfig,
    GeneratorConfig,
    VisualPhoneClassifierConfig,
    DurationPredictorConfig,
)
BUNDLE_SUBDIRECTORY = "bundle"
TENSORBOARD_SUBDIRECTORY = "tensorboard"


def check_corpus(directory: Path, expected_crop_style: CropStyle) -> None:
    """Raise DubError unless the corpus in `directory` has clips, with crops of `expected_crop_style`."""
    crop_style = read_manifest(directory).crop
    if crop_style != expected_crop_style:
        cause = f"the corpus has {crop_style} crops, but the model needs {expected_crop_style} crops"
        raise DubError(directory, cause, f"Prepare it again with --crop {expected_crop_style}")
    if not list_shards(directory):
        raise DubError(directory, "the corpus is empty", "Add clips with l2s-dub prepare")


def check_training_request(part: PartName, corpus_directories: Sequence[Path], settings: Settings) -> None:
    """Raise DubError if `settings` cannot train `part` on `corpus_directories`. No network is built."""
    task_settings: TaskSettings | None = get_stored_field(settings, part)
    config = create_bundle_config(settings)
    if task_settings is None or not isinstance(get_stored_field(config, part), TRAINABLE_CONFIG_TYPES):
        cause = f"the settings have no [{part}] table, or the model's {part} is absent or not trainable"
        raise UsageError(part, cause, "Train the generator, or use --config builtin")
    if not task_settings.step_count and not task_settings.minutes:
        raise UsageError(part, f"{part}.steps and {part}.minutes are both 0", "Pass --steps or --minutes")
    if settings.worker_count and "fork" not in multiprocessing.get_all_start_methods():
        raise UsageError("workers", "data loader workers need fork, which this platform lacks", "Set workers=0")
    for directory in corpus_directories:
        check_corpus(directory, config.crop_style)


def list_input_paths(corpus_directories: Sequence[Path], settings: Settings) -> list[Path]:
    """Return `corpus_directories` and the paths of the weights that `settings` loads."""
    input_paths = [*corpus_directories, *map(Path, settings.pretrained_sources.values())]
    if settings.initial_bundle:
        input_paths += list_bundle_files(settings.initial_bundle)
    return input_paths


def check_run_directory(
    run_directory: Path, recipe: RunRecipe, settings_type: type[TaskSettings], input_paths: Sequence[Path]
) -> None:
    """Raise DubError unless `run_directory` is empty, or contains a run that `recipe` can resume.

    Resuming must not replace any of `input_paths`. `settings_type` supplies the defaults of the trained part.
    """
    stored_recipe = read_recipe(run_directory)
    if stored_recipe is None:
        require_empty_directory(run_directory)
        return
    check_export_directory(run_directory / BUNDLE_SUBDIRECTORY, input_paths, overwrite=True)
    for filename in (RECIPE_FILENAME, CHECKPOINT_FILENAME):
        check_output_path(run_directory / filename, input_paths, overwrite=True)
    changed_keys = find_changed_keys(recipe, stored_recipe, settings_type)
    if changed_keys and (run_directory / CHECKPOINT_FILENAME).exists():
        cause = f"the run was started with other settings ({', '.join(changed_keys)})"
        raise DubError(run_directory, cause, "Resume it with the same settings, or choose another directory")


def run_training(
    part: PartName,
    corpus_directories: Sequence[Path],
    run_directory: Path,
    settings: Settings,
    on_status: Callable[[TrainingStatus], None],
) -> Path | None:
    """Start or resume the run in `run_directory` that trains `part` on `corpus_directories` with `settings`.

    The main process calls `on_status` after each step and returns the directory of the exported bundle. Other
    processes return None.
    """
    check_training_request(part, corpus_directories, settings)
    task_settings = get_stored_field(settings, part)
    recipe = create_recipe(part, corpus_directories, settings)
    run_directory = resolve_path(run_directory)
    check_run_directory(run_directory, recipe, type(task_settings), list_input_paths(corpus_directories, settings))

    bundle = initialize_bundle(part, settings)
    task = TASK_CLASSES[part](bundle, task_settings)
    training_set, validation_set = create_samplers(
        corpus_directories, settings, task.accepts_clip, task.clip_requirements
    )
    if not settings.initial_bundle and isinstance(bundle.codec, XCodec):
        fit_latent_normalization(bundle.codec, training_set)

    try:
        with open_distributed_context(settings.device) as context:
            trainer = Trainer(task, task_settings, settings, context, run_directory)
            if not context.is_main_process:
                trainer.run(training_set, validation_set, None, on_status)
                return None
            write_recipe(recipe, run_directory)
            with closing(TensorBoardLogger(run_directory / TENSORBOARD_SUBDIRECTORY, trainer.state.step)) as logger:
                trainer.run(training_set, validation_set, logger, on_status)
            with trainer.state.use_ema_weights(), torch.no_grad():
                task.eval().update_data_statistics(training_set)
                export_bundle(bundle, run_directory / BUNDLE_SUBDIRECTORY)
    except (OSError, SafetensorError) as error:
        raise DubError(run_directory, f"cannot be written ({error})", WRITE_ERROR_REMEDY) from error
    except torch.OutOfMemoryError as error:
        raise DubError(settings.device, "out of memory", f"Lower {part}.batch or {part}.frames") from error
    return run_directory / BUNDLE_SUBDIRECTORY
