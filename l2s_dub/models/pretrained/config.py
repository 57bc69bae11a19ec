"""Dimensions of the pretrained networks. The defaults match the published weights."""

from typing import Annotated

from msgspec import Meta

from l2s_dub.models.stored_keys import ModelConfig
from l2s_dub.utils.versioned_config import Dimension

ResNetStages = Annotated[tuple[Dimension, ...], Meta(min_length=4, max_length=4)]  # one value per stage


class AVHubertConfig(ModelConfig, frozen=True, tag_field="kind", tag="av-hubert"):
    """Dimensions of `AVHubert`. The defaults are those of the large model."""

    feature_dim: Dimension = 1024
    channels: ResNetStages = (64, 128, 256, 512)
    depth: Dimension = 24
    head_count: Dimension = 16
    feed_forward_width: Dimension = 4096
    position_kernel: Dimension = 128
    position_groups: Dimension = 16

    def __post_init__(self) -> None:
        if self.feature_dim % self.head_count or self.feature_dim % self.position_groups:
            raise ValueError("n_features must be a multiple of n_heads and of position_groups")


class XCodecConfig(ModelConfig, frozen=True, tag_field="kind", tag="x-codec"):
    """Dimensions of `XCodec`. The `semantic_` fields describe its HuBERT."""

    acoustic_width: Dimension = 256
    encoder_width: Dimension = 64  # doubles at each of four stages
    decoder_width: Dimension = 1024  # halves at each of four stages
    codebook_count: Dimension = 8
    codebook_bits: Annotated[int, Meta(ge=1, le=13)] = 10
    semantic_width: Dimension = 768
    semantic_conv_width: Dimension = 512
    semantic_depth: Dimension = 12
    semantic_head_count: Dimension = 12
    semantic_feed_forward_width: Dimension = 3072

    def __post_init__(self) -> None:
        if self.decoder_width % 16 or self.semantic_width % 16 or self.semantic_width % self.semantic_head_count:
            raise ValueError("decoder_width must be a multiple of 16, and semantic_width of 16 and of semantic_heads")

    @property
    def latent_dim(self) -> int:
        """The number of latent channels."""
        return self.acoustic_width + self.semantic_width


class SpeakerEncoderConfig(ModelConfig, frozen=True):
    """Dimensions of `SpeakerEncoder`."""

    embedding_dim: Dimension = 256
    width: Dimension = 32
    blocks: ResNetStages = (3, 4, 6, 3)
