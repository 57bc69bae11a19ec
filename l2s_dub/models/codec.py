"""The built-in source-filter codec. Latent channel 0 is log pitch; the others are learned and have unit variance."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from l2s_dub.constants import SAMPLE_RATE, SAMPLES_PER_LATENT
from l2s_dub.models.config import CodecConfig
from l2s_dub.models.layers import ConvNeXtStack
from l2s_dub.models.spectrogram import LogMelSpectrogram, compute_inverse_stft, compute_stft
from l2s_dub.models.stored_keys import register_stored_keys
from l2s_dub.phones import PHONES

# pitch latent = (log Hz - LOG_PITCH_CENTER) / LOG_PITCH_SCALE
LOG_PITCH_CENTER = 5.0
LOG_PITCH_SCALE = 0.15
MIN_PITCH_HZ = 50
MAX_PITCH_HZ = 600
MAX_HARMONIC_HZ = SAMPLE_RATE / 2 - 50

HOP_LENGTH = 80  # samples between synthesis filters: 5 ms
HOPS_PER_LATENT = SAMPLES_PER_LATENT // HOP_LENGTH
WINDOW_LENGTH = 400
BIN_COUNT = WINDOW_LENGTH // 2 + 1
FILTER_PARAMETER_COUNT = 3  # per bin: the pulse train's log gain, the noise's log gain, and a phase offset
MEL_WINDOW_LENGTH = 512
MEL_BAND_COUNT = 64


def normalize_pitch(log_hz: Tensor) -> Tensor:
    """Convert `log_hz` to the units of the pitch latent."""
    return (log_hz - LOG_PITCH_CENTER) / LOG_PITCH_SCALE


def compute_pitch_statistics(log_hz: Tensor) -> Tensor:
    """Return the median and half the range of the central 68% (2,) of the voiced `log_hz` (time,), as pitch latents."""
    low, median, high = normalize_pitch(log_hz).quantile(log_hz.new_tensor([0.16, 0.5, 0.84]))
    return torch.stack([median, (high - low) / 2])


def synthesize_pulse_train(pitch_latents: Tensor) -> Tensor:
    """Map `pitch_latents` (batch, time) to a band-limited pulse train (batch, sample), using a Dirichlet kernel."""
    log_hz = LOG_PITCH_SCALE * pitch_latents + LOG_PITCH_CENTER
    log_hz = F.interpolate(log_hz[:, None], scale_factor=SAMPLES_PER_LATENT, mode="linear")[:, 0]
    pitch_hz = log_hz.exp().clamp(MIN_PITCH_HZ, MAX_PITCH_HZ)
    # The phase would drift within a line in float32, and not every GPU has float64.
    cycles = pitch_hz.cpu().double().cumsum(1) / SAMPLE_RATE
    phase = (cycles % 1 - 0.5).float().to(pitch_hz.device)
    term_count = 2 * (MAX_HARMONIC_HZ / pitch_hz).floor() + 1
    dirichlet_kernel = term_count * torch.sinc(term_count * phase) / torch.sinc(phase)
    return (dirichlet_kernel - 1) * (pitch_hz / SAMPLE_RATE).sqrt()


def create_minimum_phase_matrix() -> Tensor:
    """Return the matrix (bin, bin) that maps log gains to their minimum phase by folding the cepstrum."""
    fold_weights = torch.tensor([1.0] + [2.0] * (BIN_COUNT - 2) + [1.0] + [0.0] * (BIN_COUNT - 2))
    return torch.fft.rfft(torch.fft.irfft(torch.eye(BIN_COUNT)) * fold_weights).imag.clone()


class SourceFilterDecoder(nn.Module):
    """Sums a pulse train at the latents' pitch and white noise, each through a filter that is predicted per hop."""

    minimum_phase_matrix: Tensor
    window: Tensor

    def __init__(self, config: CodecConfig) -> None:
        super().__init__()
        dilations = [1] * config.decoder_depth
        self.width = config.width
        # `coarse` runs at the latent frame rate, and `fine` at twice that rate.
        self.coarse = ConvNeXtStack(config.latent_dim, config.decoder_width, dilations, 2 * config.width)
        filter_dim = HOPS_PER_LATENT // 2 * FILTER_PARAMETER_COUNT * BIN_COUNT
        self.fine = ConvNeXtStack(config.width, config.width, dilations, filter_dim)
        self.register_buffer("minimum_phase_matrix", create_minimum_phase_matrix(), persistent=False)
        self.register_buffer("window", torch.hann_window(WINDOW_LENGTH), persistent=False)

    def forward(self, latents: Tensor, rng: torch.Generator | None = None) -> Tensor:
        """Map `latents` (batch, time, channel) to waveforms (batch, sample).

        `rng` is a CPU generator, so that every device gets the same noise.
        """
        batch_size = len(latents)
        upsampled = self.coarse(latents).reshape(batch_size, -1, self.width)
        filters = self.fine(upsampled).reshape(batch_size, -1, FILTER_PARAMETER_COUNT, BIN_COUNT).float()
        with torch.autocast(latents.device.type, enabled=False):
            pulse_log_gain, noise_log_gain = (2 * filters[:, :, :2] - 5).clamp(max=3).unbind(2)
            pulses = synthesize_pulse_train(latents[..., 0].detach().float())
            noise = torch.randn(pulses.shape, generator=rng).to(pulses.device) if rng else torch.randn_like(pulses)
            phase = pulse_log_gain @ self.minimum_phase_matrix + filters[:, :, 2]
            pulse_gain = pulse_log_gain.exp()
            pulse_filter = torch.complex(pulse_gain * phase.cos(), pulse_gain * phase.sin())
            harmonic_stft = compute_stft(pulses, self.window, HOP_LENGTH) * pulse_filter
            noise_stft = compute_stft(noise, self.window, HOP_LENGTH) * noise_log_gain.exp()
            return compute_inverse_stft(harmonic_stft + noise_stft, self.window, HOP_LENGTH)


class Codec(nn.Module):
    """The encoder and decoder. `semantic_decoder` maps latents to phone logits, for the semantic loss."""

    def __init__(self, config: CodecConfig) -> None:
        super().__init__()
        register_stored_keys(self)
        learned_dim = config.latent_dim - 1
        self.mel_spectrogram = LogMelSpectrogram(MEL_WINDOW_LENGTH, HOP_LENGTH, MEL_BAND_COUNT)
        self.encoder = ConvNeXtStack(HOPS_PER_LATENT * MEL_BAND_COUNT + 1, config.width, [1, 1, 1], learned_dim)
        self.latent_norm = nn.BatchNorm1d(learned_dim, affine=False)
        self.decoder = SourceFilterDecoder(config)
        self.semantic_decoder = ConvNeXtStack(config.latent_dim, config.semantic_width, [1, 1, 2], len(PHONES))

    def encode(self, waveforms: Tensor, log_hz: Tensor) -> Tensor:
        """Map `waveforms` (batch, sample) and their pitch `log_hz` (batch, time) to latents (batch, time, channel)."""
        pitch = normalize_pitch(log_hz[..., None])
        log_mel = self.mel_spectrogram(waveforms).reshape(len(waveforms), -1, HOPS_PER_LATENT * MEL_BAND_COUNT)
        learned_latents = self.encoder(torch.cat([log_mel / 2 + 3, pitch / 2], 2)).float()
        learned_latents = self.latent_norm(learned_latents.transpose(1, 2)).transpose(1, 2)
        return torch.cat([pitch, learned_latents], 2)

    def decode(self, latents: Tensor, rng: torch.Generator | None = None) -> Tensor:
        """Map `latents` (batch, time, channel) to waveforms (batch, sample), drawing noise from `rng`."""
        return self.decoder(latents, rng)
