"""Training settings. They are merged from a preset, then the user's TOML file, then `--set` overrides."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, field

from l2s_dub.errors import DubError, UsageError
from l2s_dub.training.text_files import read_utf8_text
from l2s_dub.utils.versioned_config import Dimension, Proportion, StrictConfig

PRESET_DIRECTORY = Path(__file__).parent / "presets"

# Field name -> key in TOML files, `--set` and recipe.json. A field that is not listed is stored under its own name.
STORED_KEYS = {
    # Settings
    "initial_bundle": "start",
    "model_overrides": "model",
    "pretrained_sources": "pretrained",
    "worker_count": "workers",
    "validation_fraction": "held_out",
    "checkpoint_interval_s": "checkpoint_every_s",
    "lip_reader": "reader",
    "phone_classifier": "timer",
    "duration_predictor": "lengths",
    # CorpusSettings
    "sampling_weight": "share",
    "is_in_domain": "familiar",
    # TaskSettings
    "step_count": "steps",
    "batch_size": "batch",
    "window_frame_count": "frames",
    "warmup_step_count": "warmup",
    "ema_decay": "average",
    "from_scratch": "fresh",
    # The subclasses of TaskSettings
    "feature_drift_weight": "hold_features",
    "grammar_slots": "sentences",
    "max_av_offset": "most_lag",
    "mixup_strength": "ghost",
    "flow_loss_weight": "flow",
    "mean_loss_weight": "mean",
    "semantic_loss_weight": "semantic",
    "slm_loss_weight": "slm",
    "distillation_loss_weight": "leap",
    "teacher_step_count": "leap_steps",
    "speech_model_layer_count": "speech_model_layers",
    "slm_batch_size": "slm_batch",
    "reference_frame_count": "reference_frames",
    "reference_noise_probability": "degrade",
    "max_log_speed": "speed",
}

# A trainable network, by the name that the command line and the settings use.
type PartName = Literal["codec", "reader", "generator", "timer", "lengths"]
type NonNegativeFloat = Annotated[float, Meta(ge=0)]
type NonNegativeInt = Annotated[int, Meta(ge=0)]


class SettingsTable(StrictConfig, frozen=True, rename=STORED_KEYS):
    """The base class of all TOML tables. Subclasses inherit the key mapping."""


class TaskSettings(SettingsTable, frozen=True, kw_only=True):
    """The batch shape, optimizer and schedule of one part."""

    step_count: NonNegativeInt  # if 0, `minutes` is the length of the schedule
    minutes: NonNegativeFloat = 0
    batch_size: Dimension  # per process
    window_frame_count: Annotated[int, Meta(ge=12)]
    learning_rate: NonNegativeFloat
    warmup_step_count: NonNegativeInt = 200
    weight_decay: NonNegativeFloat = 0.01
    ema_decay: Proportion = 0.995  # The EMA weights are the ones that are exported.
    from_scratch: bool = False  # start from random weights instead of those of the initial bundle


class CodecSettings(TaskSettings, frozen=True, kw_only=True):
    """The [codec] table."""

    phase: Literal["spectral", "adversarial"]
    semantic_loss_weight: NonNegativeFloat


class LipReaderSettings(TaskSettings, frozen=True, kw_only=True):
    """The [reader] table."""

    # Penalizes drift from the initial bundle's lip features, on which its generator was trained.
    feature_drift_weight: NonNegativeFloat
    grammar_slots: tuple[tuple[str, ...], ...] | None = None  # the words of each slot; default: the initial bundle's


class PhoneClassifierSettings(TaskSettings, frozen=True, kw_only=True):
    """The [timer] table."""

    max_av_offset: Annotated[int, Meta(ge=0, le=25)]  # the largest audio-video sync error, in latent frames
    mixup_strength: Proportion = 0  # the largest relative amplitude of another clip's motion in a window


class GeneratorSettings(TaskSettings, frozen=True, kw_only=True):
    """The [generator] table. A loss with weight 0 is disabled."""

    flow_loss_weight: NonNegativeFloat = 1
    mean_loss_weight: NonNegativeFloat = 0
    semantic_loss_weight: NonNegativeFloat
    slm_loss_weight: NonNegativeFloat
    distillation_loss_weight: NonNegativeFloat = 0
    teacher_step_count: Dimension = 10  # the Euler steps whose result one-step sampling learns to match
    speech_model: str  # the directory or hub id of the pretrained speech model of the feature loss (slm_loss.py)
    speech_model_layer_count: Dimension = 12
    slm_batch_size: Dimension = 4  # the examples per batch that are decoded to audio for that loss
    reference_frame_count: Dimension = 75
    reference_noise_probability: Proportion = 0  # of adding noise and reverberation to a voice reference
    max_log_speed: Annotated[float, Meta(ge=0, le=0.3)] = 0  # the range of speed perturbation for audio-only clips


class CorpusSettings(SettingsTable, frozen=True):
    """A [corpora.NAME] table."""

    sampling_weight: NonNegativeFloat | None = None  # default: the corpus's fraction of the total duration
    is_in_domain: bool = True  # If false, the lip reader is trained to have low confidence on these faces.


class Settings(SettingsTable, frozen=True):
    """The top-level table."""

    initial_bundle: str = ""
    model_overrides: dict[str, Any] = field(default_factory=dict)  # merged into the config of the initial bundle
    pretrained_sources: dict[Literal["reader", "codec", "speaker"], str] = field(default_factory=dict)
    corpora: dict[str, CorpusSettings] = field(default_factory=dict)  # by directory name
    seed: NonNegativeInt = 0
    device: str = "auto"
    precision: Literal["auto", "bf16", "fp32"] = "auto"  # "auto" is bf16 on CUDA and fp32 elsewhere
    worker_count: NonNegativeInt = 0  # data loader processes
    in_memory: bool = False  # decode each clip once and cache it
    validation_fraction: Annotated[float, Meta(ge=0, le=0.5)] = 0.02
    checkpoint_interval_s: NonNegativeFloat = 120
    codec: CodecSettings | None = None
    lip_reader: LipReaderSettings | None = None
    generator: GeneratorSettings | None = None
    phone_classifier: PhoneClassifierSettings | None = None
    duration_predictor: TaskSettings | None = None


def get_stored_field(config: msgspec.Struct, stored_key: str) -> Any:
    """Return the value of the field of `config` that is serialized as `stored_key`."""
    field_names = {info.encode_name: info.name for info in msgspec.structs.fields(config)}
    return getattr(config, field_names[stored_key])


def merge_tables(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return `base` updated recursively with `overrides`. A table whose `kind` changes is replaced, not merged."""
    merged = dict(base)
    for key, value in overrides.items():
        base_value = merged.get(key)
        if (
            isinstance(base_value, dict)
            and isinstance(value, dict)
            and value.get("kind") in (None, base_value.get("kind"))
        ):
            merged[key] = merge_tables(base_value, value)
        else:
            merged[key] = value
    return merged


def read_settings_table(config: str) -> dict[str, Any]:
    """Read `config`, a preset name or a TOML path. A file is merged into the preset that its `preset` key names."""
    preset_paths = {path.stem: path for path in PRESET_DIRECTORY.glob("*.toml")}
    if config in preset_paths:
        return msgspec.toml.decode(preset_paths[config].read_bytes())
    try:
        table = msgspec.toml.decode(read_utf8_text(Path(config)))
    except msgspec.DecodeError as error:
        raise DubError(config, f"not valid TOML ({error})", "Correct the syntax") from error
    preset = str(table.pop("preset", "builtin"))
    if preset not in preset_paths:
        raise DubError(config, f"unknown preset {preset!r}", f"Use one of {', '.join(sorted(preset_paths))}")
    return merge_tables(read_settings_table(preset), table)


def parse_assignment(assignment: str) -> dict[str, Any]:
    """Convert an `assignment` such as `a.b=1` to nested tables. A value that is not valid TOML is a string."""
    dotted_key, separator, value_text = assignment.partition("=")
    if not separator:
        raise UsageError(f"--set {assignment}", "expected KEY=VALUE", "Write it as in --set generator.batch=8")
    try:
        value = msgspec.toml.decode(f"value = {value_text}")["value"]
    except msgspec.DecodeError:
        value = value_text
    for key in reversed(dotted_key.strip().split(".")):
        value = {key: value}
    return value


def read_settings(config: str, assignments: Sequence[str] = ()) -> Settings:
    """Return the settings of `config`, a preset name or a TOML path, with the `KEY=VALUE` `assignments` applied."""
    table = read_settings_table(config)
    for assignment in assignments:
        table = merge_tables(table, parse_assignment(assignment))
    try:
        return msgspec.convert(table, Settings)
    except msgspec.ValidationError as error:
        raise UsageError(
            config, f"not valid training settings ({error})", "See docs/development/training.md"
        ) from error
