"""The mapping between Python names and the keys stored in bundles and training checkpoints.

Stored keys never change. To rename a config field or a network attribute, add it to a table here.
This module does not import torch.
"""

from typing import TYPE_CHECKING, Any

from l2s_dub.utils.versioned_config import StrictConfig

if TYPE_CHECKING:
    from torch import nn

# Attribute of `Bundle` and of `BundleConfig` -> key in config.json, and stem of the .safetensors file.
STORED_NETWORK_NAMES = {
    "lip_reader": "reader",
    "phone_classifier": "timer",
    "duration_predictor": "lengths",
    "speaker_encoder": "speaker",
}

# Field of any `ModelConfig` -> key in config.json and under [model] in training settings.
STORED_CONFIG_KEYS = STORED_NETWORK_NAMES | {
    "beam_size": "beam",
    "block_type": "block",
    "codebook_count": "n_codebooks",
    "confidence_thresholds": "gate",
    "context_dilations": "context",
    "embedding_dim": "n_features",
    "feature_dim": "n_features",
    "feed_forward_type": "feed",
    "feed_forward_width": "feed_width",
    "head_count": "n_heads",
    "is_distilled": "leaps",
    "kernel_size": "kernel",
    "latent_dim": "n_latent",
    "latent_std": "spread",
    "log_durations": "log_lengths",
    "min_alignment_score": "least_fit",
    "prediction_type": "predicts",
    "recognition": "reads",
    "semantic_feed_forward_width": "semantic_feed_width",
    "semantic_head_count": "semantic_heads",
    "step_count": "steps",
    "subspace_count": "n_subspaces",
    "uses_phones": "phones",
}

# Class name -> attribute (a submodule, parameter or buffer) -> component of its state dict key.
STORED_TENSOR_KEYS = {
    "Bundle": STORED_NETWORK_NAMES,
    "Codec": {"latent_norm": "unit", "semantic_decoder": "semantic"},
    "ContentEncoder": {
        "boundary_tone_embedding": "ending",
        "context_blocks": "context",
        "pitch_projection": "pitch",
        "position_projection": "timing",
        "reference_attention": "listen",
        "reference_encoder": "voice",
        "speaker_projection": "speaker",
        "token_embedding": "token",
        "video_speaker_centroid": "filmed_voice",
        "video_speaker_radius": "filmed_radius",
    },
    "ConvAttention": {
        "depthwise_conv": "mix",
        "output_projection": "join",
        "value_projection": "values",
        "weight_projection": "weights",
    },
    "ConvNeXtBlock": {"depthwise_conv": "mix", "feed_forward": "feed"},
    "DurationPredictor": {"feature_embedding": "values", "head": "out"},
    "Generator": {
        "content_encoder": "content",
        "latent_projection": "noisy",
        "mean_predictor": "mean",
        "shared_modulation": "shared",
        "style_encoder": "style",
    },
    "GeneratorBlock": {"feed_forward": "feed", "low_rank_modulation": "low_rank"},
    "LandmarkPhoneClassifier": {"frontend": "look", "joint_classifier": "by_both", "landmark_classifier": "by_shape"},
    "LipReader": {"classifier": "name", "frontend": "look", "temporal_encoder": "follow"},
    "ReferenceCrossAttention": {
        "key_value_projection": "pairs",
        "output_projection": "out",
        "query_projection": "query",
    },
    "SelfAttention": {"output_projection": "join", "qkv_projection": "split"},
    "VisualPhoneClassifier": {"frontend": "look", "temporal_encoder": "follow"},
    "XCodec": {"latent_mean": "mean", "latent_std": "spread"},
}


class ModelConfig(StrictConfig, frozen=True, rename=STORED_CONFIG_KEYS):
    """Base class of configs that are encoded and decoded with the keys of `STORED_CONFIG_KEYS`."""


def register_stored_keys(module: nn.Module) -> None:
    """Make `state_dict` and `load_state_dict` of `module`, and of its parents, use the keys of `STORED_TENSOR_KEYS`.

    `named_parameters` and `named_children` still yield attribute names.
    """
    module.register_state_dict_post_hook(_rename_to_stored_keys)
    module.register_load_state_dict_pre_hook(_rename_to_attributes)


def _rename_to_stored_keys(module: nn.Module, state_dict: dict[str, Any], prefix: str, *_: object) -> None:
    _rename_keys(state_dict, prefix, STORED_TENSOR_KEYS[type(module).__name__])


def _rename_to_attributes(module: nn.Module, state_dict: dict[str, Any], prefix: str, *_: object) -> None:
    stored_keys = STORED_TENSOR_KEYS[type(module).__name__]
    _rename_keys(state_dict, prefix, {stored_key: attribute for attribute, stored_key in stored_keys.items()})


def _rename_keys(state_dict: dict[str, Any], prefix: str, new_names: dict[str, str]) -> None:
    """Replace the key component that follows `prefix` according to `new_names`, in place."""
    tensors = {key: state_dict.pop(key) for key in list(state_dict) if key.startswith(prefix)}
    for key, tensor in tensors.items():
        name, separator, suffix = key.removeprefix(prefix).partition(".")
        state_dict[prefix + new_names.get(name, name) + separator + suffix] = tensor
