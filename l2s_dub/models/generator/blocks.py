"""The blocks of the generator's backbone. Their input and output `x` is (batch, subspace, time, channel)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from l2s_dub.models.config import GeneratorConfig
from l2s_dub.models.layers import DepthwiseConv, TemporalConv
from l2s_dub.models.stored_keys import register_stored_keys

HEAD_COUNT = 4
MODULATION_COUNT = 6  # a shift, a scale and a gate for each of a block's two branches


def apply_adaptive_norm(x: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    """Layer-normalize `x`, multiply it by 1 + `scale`, and add `shift`."""
    return torch.addcmul(shift, F.layer_norm(x, x.shape[-1:]), 1 + scale)


def apply_rotary_embedding(x: Tensor, angles: Tensor) -> Tensor:
    """Rotate the channel pairs of `x` (..., time, channel) by `angles` (time, channel / 2)."""
    real, imaginary = x.chunk(2, -1)
    cos = angles.cos().to(x.dtype)
    sin = angles.sin().to(x.dtype)
    return torch.cat([real * cos - imaginary * sin, real * sin + imaginary * cos], -1)


class ConvAttention(nn.Module):
    """The DiCB's mixer: a depthwise convolution over 7 subspaces and 5 latent frames, multiplied by a value branch."""

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        register_stored_keys(self)
        self.weight_projection = nn.Linear(width, width)
        self.value_projection = nn.Linear(width, width)
        self.output_projection = nn.Linear(width, width)
        self.depthwise_conv = DepthwiseConv(width, (7, 5), time_axis=1, dilation=dilation)

    def forward(self, x: Tensor, padding_mask: Tensor | None = None) -> Tensor:
        """Mix `x` across neighboring subspaces and latent frames."""
        weights = self.depthwise_conv(F.gelu(self.weight_projection(x)), padding_mask)
        return self.output_projection(torch.addcmul(weights, weights, self.value_projection(x)))


class SelfAttention(nn.Module):
    """The DiT's mixer, for the paper's ablation: self-attention with a rotary embedding of time."""

    def __init__(self, width: int) -> None:
        super().__init__()
        register_stored_keys(self)
        self.qkv_projection = nn.Linear(width, 3 * width)
        self.output_projection = nn.Linear(width, width)

    def forward(self, x: Tensor, padding_mask: Tensor | None = None) -> Tensor:
        """Mix `x` across all subspaces and latent frames. `padding_mask` is ignored, so padding is attended to."""
        # Each is (batch, head, subspace, time, channel).
        queries, keys, values = self.qkv_projection(x).unflatten(3, (3, HEAD_COUNT, -1)).permute(3, 0, 4, 1, 2, 5)
        frequencies = torch.logspace(0, -3, queries.shape[-1] // 2, device=x.device)
        angles = torch.arange(x.shape[2], device=x.device)[:, None] * frequencies
        queries = apply_rotary_embedding(queries, angles)
        keys = apply_rotary_embedding(keys, angles)
        output = F.scaled_dot_product_attention(queries.flatten(2, 3), keys.flatten(2, 3), values.flatten(2, 3))
        return self.output_projection(output.transpose(1, 2).reshape(x.shape))


class ConvFeedForward(nn.Sequential):
    """The paper's feed-forward network, with a kernel of 3 over time and weights shared by all subspaces."""

    def __init__(self, width: int, hidden_dim: int) -> None:
        super().__init__(TemporalConv(width, hidden_dim, 3), nn.GELU(), nn.Linear(hidden_dim, width))

    def forward(self, x: Tensor, padding_mask: Tensor | None = None) -> Tensor:
        """Transform each subspace of `x` as a separate sequence."""
        conv, activation, output_projection = self
        if padding_mask is not None:
            padding_mask = padding_mask.repeat_interleave(x.shape[1], 0)
        return output_projection(activation(conv(x.flatten(0, 1), padding_mask))).reshape(x.shape)


class SubspaceFeedForward(nn.Module):
    """A pointwise feed-forward network with separate weights for each subspace."""

    def __init__(self, subspace_count: int, width: int, hidden_dim: int) -> None:
        super().__init__()
        self.up = nn.Parameter(torch.empty(subspace_count, width, hidden_dim))
        self.down = nn.Parameter(torch.empty(subspace_count, hidden_dim, width))
        nn.init.normal_(self.up, std=hidden_dim**-0.5)
        nn.init.normal_(self.down, std=(3 * hidden_dim) ** -0.5)

    def forward(self, x: Tensor, padding_mask: Tensor | None = None) -> Tensor:
        """Transform each latent frame of `x` independently, so `padding_mask` has no effect."""
        by_subspace = x.transpose(0, 1).flatten(1, 2)
        output = F.gelu(by_subspace @ self.up) @ self.down
        return output.unflatten(1, (len(x), -1)).transpose(0, 1)


class GeneratorBlock(nn.Module):
    """A diffusion convolution block (DiCB) or a DiT block, with the per-block low-rank term of AdaLN-SOLA."""

    def __init__(self, config: GeneratorConfig, dilation: int) -> None:
        super().__init__()
        register_stored_keys(self)
        width = config.subspace_width
        up_projection = nn.Linear(config.rank, MODULATION_COUNT * width)  # its bias is the block's learned offset
        nn.init.zeros_(up_projection.weight)
        self.low_rank_modulation = nn.Sequential(nn.Linear(config.style_width, config.rank, bias=False), up_projection)
        self.mixer = ConvAttention(width, dilation) if config.block_type == "dicb" else SelfAttention(width)
        self.feed_forward = (
            ConvFeedForward(width, config.feed_forward_width)
            if config.feed_forward_type == "shared-conv"
            else SubspaceFeedForward(config.subspace_count, width, config.feed_forward_width)
        )

    def forward(
        self, x: Tensor, style: Tensor, shared_modulation: Tensor, padding_mask: Tensor | None = None
    ) -> Tensor:
        """Refine `x`. `style` (batch, channel) encodes timestep and speaker; all blocks share `shared_modulation`."""
        modulation = (shared_modulation + self.low_rank_modulation(style))[:, None, None]
        mixer_shift, mixer_scale, mixer_gate, ffn_shift, ffn_scale, ffn_gate = modulation.chunk(MODULATION_COUNT, 3)
        mixer_output = self.mixer(apply_adaptive_norm(x, mixer_shift, mixer_scale), padding_mask)
        x = torch.addcmul(x, 1 - mixer_gate, mixer_output)
        ffn_output = self.feed_forward(apply_adaptive_norm(x, ffn_shift, ffn_scale), padding_mask)
        return torch.addcmul(x, 1 - ffn_gate, ffn_output)
