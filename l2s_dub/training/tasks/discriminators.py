"""The multi-period and multi-resolution discriminators for adversarial training of the codec's decoder."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from l2s_dub.models.spectrogram import compute_stft

PERIODS = (2, 3, 5)
STFT_WINDOW_SIZES = (128, 512, 1024)
LEAKY_RELU_SLOPE = 0.1
WAVEFORM_GAIN = 8  # scales speech to about unit range

type FeatureMaps = list[Tensor]  # the output of each layer; the last is the score map


def compute_feature_maps(layers: nn.ModuleList, inputs: Tensor) -> FeatureMaps:
    """Run `layers` in sequence on `inputs` (batch, height, width)."""
    feature_maps = [layers[0](inputs[:, None])]
    for layer in layers[1:]:
        feature_maps.append(layer(F.leaky_relu(feature_maps[-1], LEAKY_RELU_SLOPE)))
    return feature_maps


class PeriodDiscriminator(nn.Module):
    """Scores a waveform that is reshaped into rows of `period` samples."""

    def __init__(self, period: int) -> None:
        super().__init__()
        self.period = period
        layer_specs = [(1, 32, 3), (32, 64, 3), (64, 128, 3), (128, 256, 3), (256, 256, 1), (256, 1, 1)]
        self.layers = nn.ModuleList(
            nn.Conv2d(in_channels, out_channels, kernel_size=(5, 1), stride=(stride, 1), padding=(2, 0))
            for in_channels, out_channels, stride in layer_specs
        )

    def forward(self, waveform: Tensor) -> FeatureMaps:
        """Return the feature maps for `waveform` (batch, sample)."""
        return compute_feature_maps(self.layers, WAVEFORM_GAIN * waveform.unfold(1, self.period, self.period))


class SpectrogramDiscriminator(nn.Module):
    """Scores the log-magnitude spectrogram of a waveform, computed with `window_size` samples per window."""

    window: Tensor

    def __init__(self, window_size: int) -> None:
        super().__init__()
        layer_specs = [(1, 32, 7, 2), (32, 32, 7, 2), (32, 32, 7, 2), (32, 32, 3, 1), (32, 1, 3, 1)]
        self.layers = nn.ModuleList(
            nn.Conv2d(in_channels, out_channels, (3, kernel_width), stride=(1, stride), padding=(1, kernel_width // 2))
            for in_channels, out_channels, kernel_width, stride in layer_specs
        )
        self.register_buffer("window", torch.hann_window(window_size) / window_size**0.5, persistent=False)

    def forward(self, waveform: Tensor) -> FeatureMaps:
        """Return the feature maps for `waveform` (batch, sample)."""
        magnitudes = compute_stft(waveform.float(), self.window, len(self.window) // 4).abs()
        normalized_log_magnitudes = (magnitudes + 2e-4).log() / 2 + 2.5
        return compute_feature_maps(self.layers, normalized_log_magnitudes)


class Discriminators(nn.ModuleList):
    """One discriminator for each of PERIODS and STFT_WINDOW_SIZES."""

    def __init__(self) -> None:
        super().__init__([*map(PeriodDiscriminator, PERIODS), *map(SpectrogramDiscriminator, STFT_WINDOW_SIZES)])

    def forward(self, waveform: Tensor) -> list[FeatureMaps]:
        """Return the float32 feature maps of each discriminator for `waveform` (batch, sample)."""
        return [[feature_map.float() for feature_map in discriminator(waveform)] for discriminator in self]
