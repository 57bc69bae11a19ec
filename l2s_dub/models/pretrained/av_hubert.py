"""The video path of AV-HuBERT (Shi et al., 2022). Attribute names match Meta's checkpoints."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from l2s_dub.models.pretrained.checkpoints import read_checkpoint, rename_keys
from l2s_dub.models.pretrained.config import AVHubertConfig
from l2s_dub.models.pretrained.frozen import FrozenModule
from l2s_dub.models.pretrained.lip_resnet import LipResNet, normalize_crops
from l2s_dub.models.weights import load_state_dict_strictly

EXAMPLE_HUB_ID = "nguyenvulebinh/avhubert_encoder_large_noise_pt_noise_ft_433h"
KEY_REPLACEMENTS = {
    # Checkpoints of complete recognizers, from fairseq or the transformers port, prefix the encoder's keys.
    r"^(encoder\.w2v_model|w2v_encoder\.w2v_model|avsr\.encoder)\.": "",
    # The port uses the names of transformers' wav2vec 2.0.
    r"(layers\.\d+)\.attention\.": r"\1.self_attn.",
    r"(layers\.\d+)\.layer_norm\.": r"\1.self_attn_layer_norm.",
    r"feed_forward\.intermediate_dense": "fc1",
    r"feed_forward\.output_dense": "fc2",
    r"pos_conv_embed\.conv": "pos_conv.0",
    r"parametrizations\.weight\.original0": "weight_g",
    r"parametrizations\.weight\.original1": "weight_v",
}
UNUSED_KEY_PATTERN = (
    r"feature_extractor_audio\.|mask_emb|label_embs_concat|final_proj\.|decoder\.|w2v_encoder\.proj\.|avsr\."
)


class PositionalConv(nn.Module):
    """The positional embedding: a wide grouped convolution with weight normalization per kernel tap."""

    def __init__(self, width: int, kernel_size: int, groups: int) -> None:
        super().__init__()
        self.weight_v = nn.Parameter(torch.randn(width, width // groups, kernel_size))
        self.weight_g = nn.Parameter(torch.ones(1, 1, kernel_size))
        self.bias = nn.Parameter(torch.zeros(width))
        self.kernel_size = kernel_size
        self.groups = groups

    def forward(self, x: Tensor) -> Tensor:
        """Map `x` (batch, frame, channel) to the same shape."""
        weight = self.weight_g * F.normalize(self.weight_v.flatten(0, 1), dim=0).view_as(self.weight_v)
        output = F.conv1d(x.mT, weight, self.bias, padding=self.kernel_size // 2, groups=self.groups)
        return output.mT[:, : x.shape[1]]  # an even kernel size gives one extra frame


class TransformerLayer(nn.Module):
    """A pre-norm transformer encoder layer."""

    def __init__(self, config: AVHubertConfig) -> None:
        super().__init__()
        width = config.feature_dim
        self.head_count = config.head_count
        self.self_attn = nn.ModuleDict({f"{role}_proj": nn.Linear(width, width) for role in ("q", "k", "v", "out")})
        self.fc1 = nn.Linear(width, config.feed_forward_width)
        self.fc2 = nn.Linear(config.feed_forward_width, width)
        self.self_attn_layer_norm = nn.LayerNorm(width)
        self.final_layer_norm = nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        """Map `x` (batch, frame, channel) to the same shape."""
        normalized = self.self_attn_layer_norm(x)
        queries = self._split_heads(self.self_attn["q_proj"](normalized))
        keys = self._split_heads(self.self_attn["k_proj"](normalized))
        values = self._split_heads(self.self_attn["v_proj"](normalized))
        attention_output = F.scaled_dot_product_attention(queries, keys, values)
        x = x + self.self_attn["out_proj"](attention_output.transpose(1, 2).flatten(2))
        return x + self.fc2(F.gelu(self.fc1(self.final_layer_norm(x))))

    def _split_heads(self, x: Tensor) -> Tensor:
        return x.unflatten(2, (self.head_count, -1)).transpose(1, 2)


class TransformerEncoder(nn.Module):
    """The positional embedding, the transformer layers and a final layer norm."""

    def __init__(self, config: AVHubertConfig) -> None:
        super().__init__()
        positional_conv = PositionalConv(config.feature_dim, config.position_kernel, config.position_groups)
        self.pos_conv = nn.Sequential(positional_conv, nn.GELU())
        self.layers = nn.Sequential(*(TransformerLayer(config) for _ in range(config.depth)))
        self.layer_norm = nn.LayerNorm(config.feature_dim)

    def forward(self, x: Tensor) -> Tensor:
        """Map `x` (batch, frame, channel) to the same shape."""
        return self.layer_norm(self.layers(x + self.pos_conv(x)))


class AVHubert(FrozenModule):
    """AV-HuBERT without its audio front end."""

    def __init__(self, config: AVHubertConfig) -> None:
        super().__init__()
        self.config = config
        width = config.feature_dim
        self.feature_extractor_video = nn.ModuleDict(
            {"resnet": LipResNet(config.channels), "proj": nn.Linear(config.channels[-1], width)}
        )
        self.layer_norm = nn.LayerNorm(2 * width)
        self.post_extract_proj = nn.Linear(2 * width, width)
        self.encoder = TransformerEncoder(config)
        self.freeze()

    def load_pretrained(self, source: str) -> None:
        """Load the published weights from `source`: a file, a directory or a hub id."""
        tensors = rename_keys(read_checkpoint(source, EXAMPLE_HUB_ID), KEY_REPLACEMENTS, UNUSED_KEY_PATTERN)
        load_state_dict_strictly(self, tensors, source)

    def extract_features(self, crops: Tensor) -> Tensor:
        """Map uint8 `crops` (batch, frame, 96, 96) to features (batch, frame, channel)."""
        resnet_features = self.feature_extractor_video["resnet"](normalize_crops(crops))
        video_features = self.feature_extractor_video["proj"](resnet_features)
        # Modality dropout in training zeroed the audio features. Silent audio would not give zeros.
        fused_features = torch.cat([torch.zeros_like(video_features), video_features], 2)
        return self.encoder(self.post_extract_proj(self.layer_norm(fused_features)))
