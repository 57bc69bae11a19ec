"""Short-time Fourier transforms whose frames are centered on their hops, so n hops of audio give n frames."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from l2s_dub.constants import SAMPLE_RATE

MEL_BREAK_FREQUENCY_HZ = 700
MAGNITUDE_FLOOR = 1e-4


def compute_stft(waveforms: Tensor, window: Tensor, hop_length: int) -> Tensor:
    """Return the complex STFT (batch, hop, bin) of `waveforms` (batch, sample), with `window` every `hop_length`."""
    padding = (len(window) - hop_length) // 2
    segments = F.pad(waveforms, (padding, padding)).unfold(1, len(window), hop_length)
    return torch.fft.rfft(segments * window)


def compute_inverse_stft(stft: Tensor, window: Tensor, hop_length: int) -> Tensor:
    """Invert `compute_stft` by overlap-add, except near both ends. `hop_length` must divide the length of `window`."""
    overlap_count = len(window) // hop_length
    padding = (len(window) - hop_length) // 2
    segments = (torch.fft.irfft(stft) * window).unflatten(2, (overlap_count, hop_length))
    shifted_segments = [
        F.pad(segments[:, :, index], (0, 0, index, overlap_count - 1 - index)) for index in range(overlap_count)
    ]
    waveforms = torch.stack(shifted_segments).sum(0).flatten(1)
    return waveforms[:, padding:-padding] * (hop_length / window.square().sum())


def create_mel_filter_bank(bin_count: int, band_count: int) -> Tensor:
    """Return triangular mel filters (`bin_count`, `band_count`) up to the Nyquist frequency, each summing to 1."""
    nyquist_hz = SAMPLE_RATE / 2
    mel_edges = torch.linspace(0, math.log1p(nyquist_hz / MEL_BREAK_FREQUENCY_HZ), band_count + 2)
    edges_hz = MEL_BREAK_FREQUENCY_HZ * torch.expm1(mel_edges)[:, None]
    bins_hz = torch.linspace(0, nyquist_hz, bin_count)
    rising_slopes = (bins_hz - edges_hz[:-2]) / edges_hz.diff(dim=0)[:-1]
    falling_slopes = (edges_hz[2:] - bins_hz) / edges_hz.diff(dim=0)[1:]
    filters = torch.minimum(rising_slopes, falling_slopes).clamp(min=0)
    return (filters / filters.sum(1, keepdim=True).clamp(min=1e-3)).T


class LogMelSpectrogram(nn.Module):
    """Log magnitudes in `band_count` mel bands. `window_length` and `hop_length` are in samples."""

    filter_bank: Tensor
    window: Tensor

    def __init__(self, window_length: int, hop_length: int, band_count: int) -> None:
        super().__init__()
        filter_bank = create_mel_filter_bank(window_length // 2 + 1, band_count)
        self.register_buffer("filter_bank", filter_bank, persistent=False)
        self.register_buffer("window", torch.hann_window(window_length) / window_length**0.5, persistent=False)
        self.hop_length = hop_length

    def forward(self, waveforms: Tensor) -> Tensor:
        """Map `waveforms` (batch, sample) to (batch, hop, band)."""
        with torch.autocast(waveforms.device.type, enabled=False):
            magnitudes = compute_stft(waveforms.float(), self.window, self.hop_length).abs()
            return (magnitudes @ self.filter_bank + MAGNITUDE_FLOOR).log()
