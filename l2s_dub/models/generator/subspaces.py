"""Decomposition of the content into subspaces, and their recomposition into codec latents."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from l2s_dub.models.config import GeneratorConfig
from l2s_dub.models.layers import ConvNeXtStack, TemporalConv, init_to_zero


class SubspaceDecomposition(nn.Module):
    """A separate layer norm and convolution over time for each subspace."""

    def __init__(self, config: GeneratorConfig) -> None:
        super().__init__()
        subspace_count = config.subspace_count
        self.scale = nn.Parameter(torch.ones(subspace_count, config.width))
        self.shift = nn.Parameter(torch.zeros(subspace_count, config.width))
        self.convs = TemporalConv(
            subspace_count * config.width,
            subspace_count * config.subspace_width,
            config.decompose_kernel,
            groups=subspace_count,
        )

    def forward(self, x: Tensor, padding_mask: Tensor | None = None) -> Tensor:
        """Map `x` (batch, time, channel) to (batch, time, subspace * channel)."""
        normalized = torch.addcmul(self.shift, F.layer_norm(x, x.shape[-1:])[:, :, None], self.scale)
        return self.convs(normalized.flatten(2), padding_mask)


class SubspaceRecomposition(nn.Module):
    """An optional projection of each subspace, then three ConvNeXt blocks that fuse their concatenation."""

    def __init__(self, config: GeneratorConfig, latent_dim: int) -> None:
        super().__init__()
        subspace_count = config.subspace_count
        input_dim = subspace_count * config.subspace_width
        projected_dim = subspace_count * (config.recompose_subspace_width or config.subspace_width)
        self.convs = (
            TemporalConv(input_dim, projected_dim, 1, groups=subspace_count)
            if config.recompose_subspace_width
            else None
        )
        self.fuse = ConvNeXtStack(
            projected_dim, config.recompose_width, [1, 1, 1], latent_dim, hidden_dim=config.recompose_hidden
        )
        init_to_zero(self.fuse[-1])

    def forward(self, x: Tensor, padding_mask: Tensor | None = None) -> Tensor:
        """Map `x` (batch, subspace, time, channel) to (batch, time, latent)."""
        x = x.transpose(1, 2).flatten(2)
        if self.convs is not None:
            x = self.convs(x, padding_mask)
        return self.fuse(x, padding_mask)
