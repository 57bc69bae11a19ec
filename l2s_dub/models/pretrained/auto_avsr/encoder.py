"""The encoder: a ResNet and a Conformer that map the mouth crops of one utterance to features."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from l2s_dub.models.pretrained.auto_avsr.config import AutoAvsrConfig
from l2s_dub.models.pretrained.auto_avsr.layers import (
    AttentionProjections,
    create_feed_forward,
    create_layer_norm,
    encode_positions,
)
from l2s_dub.models.pretrained.lip_resnet import LipResNet, normalize_crops


def create_swish_resnet(channels: tuple[int, ...]) -> LipResNet:
    """Return a `LipResNet` of `channels` with SiLU activations in place of AV-HuBERT's PReLU."""
    resnet = LipResNet(channels)
    for name, module in list(resnet.named_modules()):
        if isinstance(module, nn.PReLU):
            resnet.set_submodule(name, nn.SiLU(inplace=True))
    return resnet


class RelativeAttention(AttentionProjections):
    """Transformer-XL self-attention: a score has one term for the key's content and one for its relative position."""

    def __init__(self, config: AutoAvsrConfig) -> None:
        super().__init__(config)
        self.linear_pos = nn.Linear(config.width, config.width, bias=False)
        self.pos_bias_u = nn.Parameter(torch.zeros(config.head_count, config.width // config.head_count))
        self.pos_bias_v = nn.Parameter(torch.zeros_like(self.pos_bias_u))

    def forward(self, x: Tensor, position_embeddings: Tensor) -> Tensor:
        """Attend over `x` (frame, channel). `position_embeddings` encode offsets from 1 - len(x) to len(x) - 1."""
        queries = self.project_queries(x)
        position_keys = self.split_heads(self.linear_pos(position_embeddings))
        offset_scores = (queries + self.pos_bias_v[:, None]) @ position_keys.mT
        frame_indices = torch.arange(len(x), device=x.device)
        offset_indices = (frame_indices[:, None] - frame_indices + len(x) - 1).expand(self.head_count, -1, -1)
        position_bias = offset_scores.gather(2, offset_indices) * queries.shape[2] ** -0.5
        keys, values = self.project_keys_and_values(x)
        output = F.scaled_dot_product_attention(queries + self.pos_bias_u[:, None], keys, values, position_bias)
        return self.project_output(output)


class ConvolutionModule(nn.Module):
    """The convolution module of a Conformer layer."""

    def __init__(self, width: int, kernel_size: int) -> None:
        super().__init__()
        self.pointwise_cov1 = nn.Conv1d(width, 2 * width, 1)  # "cov" is the checkpoint's spelling
        self.pointwise_cov2 = nn.Conv1d(width, width, 1)
        self.depthwise_conv = nn.Conv1d(width, width, kernel_size, padding=kernel_size // 2, groups=width)
        self.norm = nn.BatchNorm1d(width)

    def forward(self, x: Tensor) -> Tensor:
        """Map `x` (frame, channel) to the same shape."""
        hidden = F.glu(self.pointwise_cov1(x.T[None]), 1)
        hidden = F.silu(self.norm(self.depthwise_conv(hidden)))
        return self.pointwise_cov2(hidden)[0].T


class ConformerLayer(nn.Module):
    """Self-attention and convolution between two half-step feed-forward networks."""

    def __init__(self, config: AutoAvsrConfig) -> None:
        super().__init__()
        self.norm_ff_macaron = create_layer_norm(config)
        self.feed_forward_macaron = create_feed_forward(config)
        self.norm_mha = create_layer_norm(config)
        self.self_attn = RelativeAttention(config)
        self.norm_conv = create_layer_norm(config)
        self.conv_module = ConvolutionModule(config.width, config.kernel_size)
        self.norm_ff = create_layer_norm(config)
        self.feed_forward = create_feed_forward(config)
        self.norm_final = create_layer_norm(config)

    def forward(self, x: Tensor, position_embeddings: Tensor) -> Tensor:
        """Map `x` (frame, channel) to the same shape. See `RelativeAttention` for `position_embeddings`."""
        x = x + self.feed_forward_macaron(self.norm_ff_macaron(x)) / 2
        x = x + self.self_attn(self.norm_mha(x), position_embeddings)
        x = x + self.conv_module(self.norm_conv(x))
        return self.norm_final(x + self.feed_forward(self.norm_ff(x)) / 2)


class Encoder(nn.Module):
    """The ResNet front end and the Conformer layers."""

    def __init__(self, config: AutoAvsrConfig) -> None:
        super().__init__()
        self.width = config.width
        self.frontend = create_swish_resnet(config.channels)
        self.embed = nn.Sequential(nn.Linear(config.channels[-1], config.width))
        self.encoders = nn.ModuleList(ConformerLayer(config) for _ in range(config.encoder_depth))
        self.after_norm = create_layer_norm(config)

    def forward(self, crops: Tensor) -> Tensor:
        """Map uint8 `crops` (frame, 96, 96) to features (frame, channel)."""
        x = self.embed(self.frontend(normalize_crops(crops)[None])[0]) * self.width**0.5
        position_embeddings = encode_positions(torch.arange(1 - len(x), len(x), device=x.device), self.width)
        for layer in self.encoders:
            x = layer(x, position_embeddings)
        return self.after_norm(x)
