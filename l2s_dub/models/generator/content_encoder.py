"""The generator's inputs, and their encoder: lip features and timed phones, conditioned on a reference voice."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from l2s_dub.constants import LATENTS_PER_VIDEO_FRAME
from l2s_dub.models.config import BundleConfig
from l2s_dub.models.layers import ConvNeXtBlock, ConvNeXtStack, init_to_zero
from l2s_dub.models.padding import apply_mask
from l2s_dub.models.stored_keys import register_stored_keys
from l2s_dub.phones import IS_PITCHED_TOKEN, TOKEN_COUNT, BoundaryTone

HEAD_COUNT = 4
ZERO_INIT_GAIN = 8  # on the two zero-initialized input layers, which would otherwise train much slower than the rest
MAX_POSITION_LATENTS = 20  # distances to a phone boundary are clamped to this
POSITION_FEATURE_DIM = 4


@dataclass(frozen=True)
class GeneratorInput:
    """The content to synthesize."""

    tokens: Tensor  # (batch, time); UNKNOWN_TOKEN where the phones are not known
    boundary_tones: Tensor  # (batch, time); a BoundaryTone over the last syllables of each phrase
    lip_features: Tensor  # (batch, frame, channel); zero where they are not available

    def average_over_vowels(self, values: Tensor, padding_mask: Tensor | None = None) -> Tensor:
        """Return the mean (batch, 1) of `values` (batch, time) over the vowels, or over all frames if it has none."""
        is_pitched = torch.as_tensor(IS_PITCHED_TOKEN, device=values.device)[self.tokens]
        weights = apply_mask(is_pitched + 1e-4, padding_mask)
        return (values * weights).sum(1, keepdim=True) / weights.sum(1, keepdim=True)


@dataclass(frozen=True)
class SpeakerConditioning:
    """The encoded reference voice."""

    embeddings: Tensor  # (batch, time, channel); time is 1 if the bundle has a speaker encoder
    pitch_statistics: Tensor  # (batch, 2); see `compute_pitch_statistics`


def compute_phone_positions(tokens: Tensor, padding_mask: Tensor | None = None) -> Tensor:
    """Map `tokens` (batch, time) to features (batch, time, 4) of each latent frame's position in its phone.

    They are the relative position, and the log of the distance from the start, the distance to the end, and their sum.
    """
    indices = torch.arange(tokens.shape[1], device=tokens.device)

    def count_latents_since(is_boundary: Tensor) -> Tensor:
        last_boundary = (F.pad(is_boundary, (1, 0)) * indices).cummax(1).values
        return (indices - last_boundary).clamp(max=MAX_POSITION_LATENTS).float()

    is_boundary = apply_mask(tokens + 1, padding_mask).diff(dim=1) != 0  # the + 1 distinguishes padding from silence
    from_start = count_latents_since(is_boundary)
    to_end = count_latents_since(is_boundary.flip(1)).flip(1)
    relative_position = 4 * (from_start + 0.5) / (from_start + to_end + 1) - 2
    return torch.stack([relative_position, from_start.log1p(), to_end.log1p(), (from_start + to_end).log1p()], 2)


class ReferenceCrossAttention(nn.Module):
    """Residual cross-attention from the content to the embeddings of the reference voice."""

    def __init__(self, width: int) -> None:
        super().__init__()
        register_stored_keys(self)
        self.norm = nn.LayerNorm(width)
        self.query_projection = nn.Linear(width, width)
        self.key_value_projection = nn.Linear(width, 2 * width)
        self.output_projection = nn.Linear(width, width)

    def forward(self, x: Tensor, reference: Tensor) -> Tensor:
        """Map `x` (batch, time, channel) to the same shape, attending to `reference` (batch, other time, channel)."""
        queries = self.query_projection(self.norm(x))
        keys, values = self.key_value_projection(reference).chunk(2, 2)
        output = F.scaled_dot_product_attention(_split_heads(queries), _split_heads(keys), _split_heads(values))
        return x + self.output_projection(output.transpose(1, 2).flatten(2))


def _split_heads(x: Tensor) -> Tensor:
    return x.unflatten(2, (HEAD_COUNT, -1)).transpose(1, 2)


class ContentEncoder(nn.Module):
    """Sums the embeddings of all inputs, then alternates ConvNeXt blocks with attention to the reference voice."""

    # A sphere around the mean embeddings of the training speakers that had video.
    video_speaker_centroid: Tensor
    video_speaker_radius: Tensor

    def __init__(self, bundle_config: BundleConfig) -> None:
        super().__init__()
        register_stored_keys(self)
        config = bundle_config.generator
        width = config.width
        self.uses_phones = config.uses_phones
        self.reference_encoder: nn.Module = (
            nn.Linear(bundle_config.speaker_encoder.embedding_dim, width)
            if bundle_config.speaker_encoder
            else ConvNeXtStack(bundle_config.codec.latent_dim, config.voice_width, [1, 2, 1], width)
        )
        # Equivalent to a transposed convolution whose kernel size equals its stride.
        self.upsample = nn.Linear(bundle_config.lip_reader.feature_dim, LATENTS_PER_VIDEO_FRAME * width, bias=False)
        if config.uses_phones:
            self.token_embedding = nn.Embedding(TOKEN_COUNT + 1, width)  # the last is UNKNOWN_TOKEN
            self.position_projection = nn.Linear(POSITION_FEATURE_DIM, width)
            self.speaker_projection = nn.Linear(width, width)
            self.pitch_projection = init_to_zero(nn.Linear(2, width, bias=False))
            self.boundary_tone_embedding = init_to_zero(
                nn.Embedding(len(BoundaryTone), width, padding_idx=BoundaryTone.NONE)
            )
        self.context_blocks = nn.ModuleList(
            nn.ModuleList(ConvNeXtBlock(width, 3 * width, dilation, dropout=0.1) for dilation in dilations)
            for dilations in config.context_dilations
        )
        self.reference_attention = nn.ModuleList(ReferenceCrossAttention(width) for _ in config.context_dilations[1:])
        self.register_buffer("video_speaker_centroid", torch.zeros(width))
        self.register_buffer("video_speaker_radius", torch.tensor(1e4))

    def is_near_video_speakers(self, speaker: SpeakerConditioning) -> bool:
        """Return whether `speaker` resembles the training speakers that had video.

        Lip features would shift any other voice towards those speakers.
        """
        distance = (speaker.embeddings.mean(1) - self.video_speaker_centroid).norm()
        return bool(distance <= self.video_speaker_radius)

    def forward(
        self, generator_input: GeneratorInput, speaker: SpeakerConditioning, padding_mask: Tensor | None = None
    ) -> Tensor:
        """Encode `generator_input` and `speaker` as (batch, time, channel)."""
        tokens = generator_input.tokens
        x = self.upsample(generator_input.lip_features).reshape(*tokens.shape, -1)
        if self.uses_phones:
            x = x + self.token_embedding(tokens)
            x = x + self.position_projection(compute_phone_positions(tokens, padding_mask))
            x = x + ZERO_INIT_GAIN * self.boundary_tone_embedding(generator_input.boundary_tones)
            speaker_embedding = self.speaker_projection(speaker.embeddings.mean(1))
            pitch_embedding = ZERO_INIT_GAIN * self.pitch_projection(speaker.pitch_statistics)
            x = x + (speaker_embedding + pitch_embedding)[:, None]
        for group_index, group in enumerate(self.context_blocks):
            if group_index > 0:
                x = self.reference_attention[group_index - 1](x, speaker.embeddings)
            for block in group.children():
                x = block(x, padding_mask)
        return x
