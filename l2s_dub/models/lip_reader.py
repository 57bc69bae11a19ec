"""The built-in visual front end: lip features for the generator, and phone logits for grammar decoding."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import fuse_conv_bn_weights

from l2s_dub.constants import LATENTS_PER_VIDEO_FRAME
from l2s_dub.models.config import LipReaderConfig
from l2s_dub.models.layers import ConvNeXtStack
from l2s_dub.models.stored_keys import register_stored_keys
from l2s_dub.phones import PHONES

INPUT_SIZE = 56  # pixels at the center of the 64-pixel crop; the border allows random shifts in training
CONTEXT_FRAME_COUNT = 5  # consecutive video frames that are the first convolution's input channels
CONV_STRIDES = (2, 2, 1, 2, 1, 2)
FEATURE_MAP_SIZE = 4  # pixels after the last convolution
MOTION_GAIN = 3


class LipReader(nn.Module):
    """A 2D convolutional front end, a temporal encoder, and a linear phone classifier."""

    def __init__(self, config: LipReaderConfig) -> None:
        super().__init__()
        register_stored_keys(self)
        layers: list[nn.Module] = []
        input_channels = CONTEXT_FRAME_COUNT
        for output_channels, stride in zip(config.channels, CONV_STRIDES, strict=True):
            layers += [
                nn.Conv2d(input_channels, output_channels, 3, stride, padding=1, bias=False),
                nn.BatchNorm2d(output_channels),
                nn.ReLU(inplace=True),
            ]
            input_channels = output_channels
        self.frontend = nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.2))
        frontend_dim = config.channels[-1] * FEATURE_MAP_SIZE**2
        self.temporal_encoder = ConvNeXtStack(frontend_dim, config.width, [1, 2, 1, 2], config.feature_dim, 0.2)
        self.classifier = nn.Linear(config.feature_dim, LATENTS_PER_VIDEO_FRAME * len(PHONES))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Map `images` (batch, frame, 56, 56) to features (batch, frame, channel) and logits (batch, time, phone)."""
        std, mean = torch.std_mean(images, (1, 2, 3), keepdim=True)
        images = (images - mean) / (std + 1e-3)
        motion = MOTION_GAIN * (images - images.mean(1, keepdim=True))
        radius = CONTEXT_FRAME_COUNT // 2
        context = F.pad(motion, (0, 0, 0, 0, radius, radius)).unfold(1, CONTEXT_FRAME_COUNT, 1).contiguous()
        context[..., radius] += images
        frame_features = self._run_frontend(context.flatten(0, 1).permute(0, 3, 1, 2))
        features = self.temporal_encoder(frame_features.unflatten(0, images.shape[:2]))
        features = F.layer_norm(features, features.shape[-1:])
        return features, self.classifier(features).reshape(len(images), -1, len(PHONES))

    def encode_crops(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        """Return the features and logits of `forward` for the uint8 mouth `crops` (batch, frame, 64, 64)."""
        border = (crops.shape[-1] - INPUT_SIZE) // 2
        return self(crops[..., border:-border, border:-border] / 255)

    def extract_features(self, crops: Tensor) -> Tensor:
        """Map the uint8 mouth `crops` (batch, frame, 64, 64) to features (batch, frame, channel)."""
        features, _ = self.encode_crops(crops)
        return features

    def _run_frontend(self, x: Tensor) -> Tensor:
        """Apply the convolutional front end to `x`.

        In inference mode, each batch norm is fused into its convolution, which saves a pass over the images.
        """
        if not torch.is_inference_mode_enabled():
            return self.frontend(x)
        layers: list[Any] = list(self.frontend)[: 3 * len(CONV_STRIDES)]
        for conv, norm in zip(layers[::3], layers[1::3], strict=True):
            weight, bias = fuse_conv_bn_weights(
                conv.weight, None, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
            )
            x = F.conv2d(x, weight, bias, conv.stride, conv.padding).relu_()
        return x.flatten(1)
