"""X-Codec (Ye et al., 2024) as a codec of continuous latents.

A latent is the sum of a frame's codebook vectors, which is the input that both decoders were trained on. Generated
latents are decoded without being quantized again, so gradients through the decoders are exact.
"""

from typing import Any

import torch
from torch import Tensor, nn

from l2s_dub.constants import LATENT_FRAME_RATE, SAMPLE_RATE
from l2s_dub.models.pretrained.checkpoints import read_checkpoint, rename_keys
from l2s_dub.models.pretrained.config import XCodecConfig
from l2s_dub.models.pretrained.frozen import FrozenModule
from l2s_dub.models.stored_keys import register_stored_keys
from l2s_dub.models.weights import load_state_dict_strictly
from l2s_dub.utils.optional_imports import import_optional_module

EXAMPLE_HUB_ID = "hf-audio/xcodec-hubert-librispeech"
STRIDES = [8, 5, 4, 2]  # their product is SAMPLES_PER_LATENT
HUBERT_CONV_COUNT = 7
MIN_LATENT_STD = 1e-3  # a bundle's half precision would round a much smaller value to zero
KEY_REPLACEMENTS = {
    r"weight_g$": "parametrizations.weight.original0",
    r"weight_v$": "parametrizations.weight.original1",
}
UNUSED_KEY_PATTERN = r"semantic_model\.masked_spec_embed"


def create_x_codec_model(config: XCodecConfig) -> Any:
    """Return transformers' X-Codec with the dimensions of `config` and random weights."""
    transformers = import_optional_module("transformers", "paper")
    # Both nested configs are explicit, because transformers may look up a missing one on the hub.
    acoustic_config = transformers.DacConfig(
        encoder_hidden_size=config.encoder_width,
        decoder_hidden_size=config.decoder_width,
        hidden_size=config.acoustic_width,
        downsampling_ratios=STRIDES,
        upsampling_ratios=STRIDES,
    )
    semantic_config = transformers.HubertConfig(
        hidden_size=config.semantic_width,
        conv_dim=[config.semantic_conv_width] * HUBERT_CONV_COUNT,
        num_hidden_layers=config.semantic_depth,
        num_attention_heads=config.semantic_head_count,
        intermediate_size=config.semantic_feed_forward_width,
        mask_time_prob=0.0,
    )
    # transformers rounds the bandwidth down to a codebook count. The extra half guards against rounding error.
    bandwidth_kbps = (config.codebook_count + 0.5) * config.codebook_bits * LATENT_FRAME_RATE / 1000
    model_config = transformers.XcodecConfig(
        sample_rate=SAMPLE_RATE,
        target_bandwidths=[bandwidth_kbps],
        codebook_size=2**config.codebook_bits,
        acoustic_model_config=acoustic_config,
        semantic_model_config=semantic_config,
    )
    return transformers.XcodecModel(model_config)


class XCodec(FrozenModule):
    """X-Codec with standardized latents, and the `encode` and `decode` signatures of the built-in codec."""

    latent_mean: Tensor
    latent_std: Tensor

    def __init__(self, config: XCodecConfig) -> None:
        super().__init__()
        register_stored_keys(self)
        self.config = config
        self.model = create_x_codec_model(config)
        for quantizer in self.model.quantizer.quantizers:
            nn.init.normal_(quantizer.codebook.embed, std=0.02)  # the default of zeros maps all audio to one latent
        self.register_buffer("latent_mean", torch.zeros(config.latent_dim))
        self.register_buffer("latent_std", torch.ones(config.latent_dim))
        self.freeze()

    def load_pretrained(self, source: str) -> None:
        """Load the published weights from `source`: a file, a directory or a hub id."""
        tensors = rename_keys(read_checkpoint(source, EXAMPLE_HUB_ID), KEY_REPLACEMENTS, UNUSED_KEY_PATTERN)
        load_state_dict_strictly(self.model, tensors, source)

    def fit_normalization(self, waveforms: Tensor) -> None:
        """Estimate the mean and standard deviation of each latent channel from `waveforms` (batch, sample)."""
        latents = torch.cat([self._encode_quantized(waveform[None])[0] for waveform in waveforms])
        self.latent_mean.copy_(latents.mean(0))
        self.latent_std.copy_(latents.std(0, correction=0).clamp(min=MIN_LATENT_STD))

    def encode(self, waveforms: Tensor, log_hz: Tensor | None = None) -> Tensor:
        """Map `waveforms` (batch, sample) of whole latent frames to (batch, time, channel). `log_hz` is ignored."""
        return (self._encode_quantized(waveforms) - self.latent_mean) / self.latent_std

    def decode(self, latents: Tensor, rng: torch.Generator | None = None) -> Tensor:
        """Map `latents` (batch, time, channel) to waveforms (batch, sample). `rng` is ignored."""
        return self.model.acoustic_decoder(self.model.fc2(self._denormalize_latents(latents)).mT)[:, 0]

    def decode_semantic(self, latents: Tensor) -> Tensor:
        """Map `latents` (batch, time, channel) to reconstructed HuBERT features (batch, time, channel)."""
        return self.model.decoder_semantic(self.model.fc1(self._denormalize_latents(latents)).mT).mT

    def _denormalize_latents(self, latents: Tensor) -> Tensor:
        return latents * self.latent_std + self.latent_mean

    @torch.no_grad()
    def _encode_quantized(self, waveforms: Tensor) -> Tensor:
        codes = self.model.encode(waveforms[:, None], return_dict=False)
        return self.model.quantizer.decode(codes.transpose(0, 1)).mT
