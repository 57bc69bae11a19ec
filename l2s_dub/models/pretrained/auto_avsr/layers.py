"""Layers that the encoder and the decoder share."""

from collections import OrderedDict

import torch
from torch import Tensor, nn

from l2s_dub.models.pretrained.auto_avsr.config import AutoAvsrConfig


def create_layer_norm(config: AutoAvsrConfig) -> nn.LayerNorm:
    """Return a layer norm of the width in `config`, with ESPnet's epsilon."""
    return nn.LayerNorm(config.width, eps=1e-12)


def create_feed_forward(config: AutoAvsrConfig) -> nn.Sequential:
    """Return a two-layer feed-forward network with the dimensions in `config`."""
    return nn.Sequential(
        OrderedDict(
            w_1=nn.Linear(config.width, config.feed_forward_width),
            relu=nn.ReLU(),
            w_2=nn.Linear(config.feed_forward_width, config.width),
        )
    )


def encode_positions(positions: Tensor, width: int) -> Tensor:
    """Map `positions` (position,) to sinusoidal embeddings (position, `width`), with sines and cosines interleaved."""
    angles = positions[:, None] * 10_000 ** (-torch.arange(0, width, 2, device=positions.device) / width)
    return torch.stack([angles.sin(), angles.cos()], 2).flatten(1)


class AttentionProjections(nn.Module):
    """The linear layers of multi-head attention. The caller computes the attention itself."""

    def __init__(self, config: AutoAvsrConfig) -> None:
        super().__init__()
        self.head_count = config.head_count
        self.linear_q = nn.Linear(config.width, config.width)
        self.linear_k = nn.Linear(config.width, config.width)
        self.linear_v = nn.Linear(config.width, config.width)
        self.linear_out = nn.Linear(config.width, config.width)

    def split_heads(self, x: Tensor) -> Tensor:
        """Reshape `x` (row, channel) to (head, row, channel)."""
        return x.unflatten(1, (self.head_count, -1)).transpose(0, 1)

    def project_queries(self, x: Tensor) -> Tensor:
        """Map `x` (row, channel) to queries (head, row, channel)."""
        return self.split_heads(self.linear_q(x))

    def project_keys_and_values(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Map `x` (row, channel) to keys and values, each (head, row, channel)."""
        return self.split_heads(self.linear_k(x)), self.split_heads(self.linear_v(x))

    def project_output(self, head_outputs: Tensor) -> Tensor:
        """Map `head_outputs` (head, row, channel) to (row, channel)."""
        return self.linear_out(head_outputs.transpose(0, 1).flatten(1))
