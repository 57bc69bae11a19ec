"""Construction of the bundle that a run starts with, from an initial bundle, pretrained networks or random weights."""

import msgspec
import numpy as np
import torch

from l2s_dub.errors import DubError, UsageError
from l2s_dub.models.bundle import Bundle
from l2s_dub.models.config import BUNDLE_FORMAT_VERSION, BundleConfig, read_bundle_config, resolve_bundle_directory
from l2s_dub.models.pretrained.x_codec import XCodec
from l2s_dub.models.weights import load_weights
from l2s_dub.training.data.sampler import ClipSampler
from l2s_dub.training.data.windows import sample_voice_reference
from l2s_dub.training.settings import PartName, Settings, get_stored_field, merge_tables

CALIBRATION_CLIP_COUNT = 32
CALIBRATION_FRAME_COUNT = 50  # video frames per clip


def create_bundle_config(settings: Settings) -> BundleConfig:
    """Return the config of the initial bundle of `settings`, if any, with the model overrides applied."""
    table = {"version": BUNDLE_FORMAT_VERSION}
    if settings.initial_bundle:
        table = msgspec.to_builtins(read_bundle_config(resolve_bundle_directory(settings.initial_bundle)))
    try:
        return msgspec.convert(merge_tables(table, settings.model_overrides), BundleConfig)
    except msgspec.ValidationError as error:
        raise UsageError("model", f"not a valid model config ({error})", "See docs/development/formats.md") from error


def initialize_bundle(part: PartName, settings: Settings) -> Bundle:
    """Return the bundle in which to train `part`, in evaluation mode.

    Each network is loaded from the initial bundle of `settings`, or else from its pretrained source. Only `part` may
    have random weights.
    """
    torch.manual_seed(settings.seed)
    bundle = Bundle(create_bundle_config(settings))
    initial_directory = resolve_bundle_directory(settings.initial_bundle) if settings.initial_bundle else None
    is_from_scratch = initial_directory is None or get_stored_field(settings, part).from_scratch
    pretrained_sources = {str(name): source for name, source in settings.pretrained_sources.items()}
    for name, network in bundle.get_networks().items():
        if name == part and is_from_scratch:
            continue
        if initial_directory and (weights_path := initial_directory / f"{name}.safetensors").exists():
            try:
                load_weights(network, weights_path)
            except DubError as error:
                if name not in settings.model_overrides:
                    raise
                cause = f"the changed config does not match the weights of {settings.initial_bundle}"
                remedy = f"Train that part with {name}.fresh=true, or remove the changes to model.{name}"
                raise UsageError(f"model.{name}", cause, remedy) from error
        elif name in pretrained_sources and hasattr(network, "load_pretrained"):
            network.load_pretrained(pretrained_sources[name])  # type: ignore[operator]
        else:
            remedy = f"Set start to a bundle that has them, or set pretrained.{name}"
            raise UsageError(f"model.{name}", "the network has no weights", remedy)
    return bundle.eval()


@torch.no_grad()
def fit_latent_normalization(codec: XCodec, sampler: ClipSampler) -> None:
    """Scale the latents of `codec` to unit variance on speech from `sampler`, to match the flow's initial noise."""
    rng = np.random.default_rng(0)
    waveforms = [
        sample_voice_reference(sampler.sample_clip(rng), CALIBRATION_FRAME_COUNT, rng).waveform
        for _ in range(CALIBRATION_CLIP_COUNT)
    ]
    codec.fit_normalization(torch.from_numpy(np.stack(waveforms)))
