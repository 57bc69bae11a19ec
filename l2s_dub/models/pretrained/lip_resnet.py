"""The visual front end of AV-HuBERT and Auto-AVSR: one 3D convolution, then ResNet-18 on each video frame.

Attribute names match the published checkpoints.
"""

from collections import OrderedDict

import torch
from torch import Tensor, nn

TEMPORAL_RADIUS_FRAMES = 2  # of the 3D convolution
CHUNK_FRAME_COUNT = 64  # limits memory: the 3D convolution outputs half a megabyte per frame
CROP_BORDER_PX = 4  # the network takes the central 88 of 96 pixels
PIXEL_MEAN = 0.421
PIXEL_STD = 0.165


def normalize_crops(crops: Tensor) -> Tensor:
    """Map uint8 `crops` (..., 96, 96) to normalized images (..., 88, 88), as in the networks' training."""
    images = crops[..., CROP_BORDER_PX:-CROP_BORDER_PX, CROP_BORDER_PX:-CROP_BORDER_PX] / 255
    return (images - PIXEL_MEAN) / PIXEL_STD


class ResidualBlock(nn.Module):
    """ResNet's basic block, with PReLU activations."""

    def __init__(self, input_channels: int, output_channels: int, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(input_channels, output_channels, 3, stride, padding=1, bias=False)
        self.conv2 = nn.Conv2d(output_channels, output_channels, 3, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(output_channels)
        self.bn2 = nn.BatchNorm2d(output_channels)
        self.relu1 = nn.PReLU(output_channels)
        self.relu2 = nn.PReLU(output_channels)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(input_channels, output_channels, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(output_channels))

    def forward(self, x: Tensor) -> Tensor:
        """Transform the feature maps `x` (frame, channel, height, width)."""
        residual = self.bn2(self.conv2(self.relu1(self.bn1(self.conv1(x)))))
        return self.relu2(self.downsample(x) + residual)


class LipResNet(nn.Module):
    """The front end, with one ResNet stage per entry of `channels`."""

    def __init__(self, channels: tuple[int, ...]) -> None:
        super().__init__()
        input_channels = channels[0]
        kernel_size = (2 * TEMPORAL_RADIUS_FRAMES + 1, 7, 7)
        self.frontend3D = nn.Sequential(
            nn.Conv3d(1, input_channels, kernel_size, stride=(1, 2, 2), padding=(0, 3, 3), bias=False),
            nn.BatchNorm3d(input_channels),
            nn.PReLU(input_channels),
            nn.MaxPool3d((1, 3, 3), stride=(1, 2, 2), padding=(0, 1, 1)),
        )
        stages: OrderedDict[str, nn.Module] = OrderedDict()
        for stage_number, output_channels in enumerate(channels, 1):
            stages[f"layer{stage_number}"] = nn.Sequential(
                ResidualBlock(input_channels, output_channels, stride=1 if stage_number == 1 else 2),
                ResidualBlock(output_channels, output_channels, stride=1),
            )
            input_channels = output_channels
        self.trunk = nn.Sequential(stages)

    def forward(self, images: Tensor) -> Tensor:
        """Map `images` (batch, frame, height, width) to features (batch, frame, channel)."""
        padded = nn.functional.pad(images, (0, 0, 0, 0, TEMPORAL_RADIUS_FRAMES, TEMPORAL_RADIUS_FRAMES))
        chunk_features = [
            self._encode_chunk(padded[:, start : start + CHUNK_FRAME_COUNT + 2 * TEMPORAL_RADIUS_FRAMES])
            for start in range(0, images.shape[1], CHUNK_FRAME_COUNT)
        ]
        return torch.cat(chunk_features, 1)

    def _encode_chunk(self, images: Tensor) -> Tensor:
        """Map a chunk of `images` to features (batch, frame, channel).

        The first and last TEMPORAL_RADIUS_FRAMES of `images` are context, and have no output.
        """
        feature_maps = self.frontend3D(images[:, None]).transpose(1, 2)
        return self.trunk(feature_maps.flatten(0, 1)).mean((2, 3)).unflatten(0, feature_maps.shape[:2])
