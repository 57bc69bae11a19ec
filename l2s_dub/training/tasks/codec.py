"""Codec training. The spectral phase learns the latent space; the adversarial phase fine-tunes only the decoder."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional as F

from l2s_dub.models.bundle import Bundle
from l2s_dub.models.codec import Codec
from l2s_dub.models.spectrogram import LogMelSpectrogram
from l2s_dub.training.data.corpus import ClipMetadata
from l2s_dub.training.data.sampler import ClipSampler
from l2s_dub.training.data.windows import sample_window
from l2s_dub.training.settings import CodecSettings
from l2s_dub.training.tasks.base import Batch, Example, Losses, Task, collate_examples, compute_phone_loss
from l2s_dub.training.tasks.discriminators import Discriminators, FeatureMaps

MEL_RESOLUTIONS = ((128, 16), (256, 32), (512, 64), (1024, 128), (2048, 160))  # (window size, band count)
MEL_LOSS_WEIGHT = 5  # in the adversarial phase
MAX_LATENT_NOISE_STD = 0.35  # Noise on the latents makes the decoder robust to the generator's errors.
LOG_GAIN_STD = 0.25


def compute_feature_matching_loss(generated: FeatureMaps, ground_truth: FeatureMaps) -> Tensor:
    """Return the summed L1 distances between the inner feature maps of `generated` and `ground_truth`."""
    pairs = zip(generated[1:-1], ground_truth[1:-1], strict=True)
    return torch.stack([F.l1_loss(actual, target.detach()) for actual, target in pairs]).sum()


def compute_gan_losses(discriminators: Discriminators, generated: Tensor, ground_truth: Tensor) -> Losses:
    """Return the least-squares GAN losses for the waveforms `generated` and `ground_truth` (batch, sample).

    One backward pass serves both sides: the discriminator loss detaches the waveform, and the decoder's losses detach
    the parameters of `discriminators`.
    """
    detached_parameters = {name: parameter.detach() for name, parameter in discriminators.named_parameters()}
    real_outputs = discriminators(ground_truth)
    fake_outputs = discriminators(generated.detach())
    decoder_outputs = functional_call(discriminators, detached_parameters, generated)
    losses_per_discriminator = {
        "discriminator": [
            (1 - real[-1]).square().mean() + fake[-1].square().mean()
            for real, fake in zip(real_outputs, fake_outputs, strict=True)
        ],
        "adversarial": [(1 - fake[-1]).square().mean() for fake in decoder_outputs],
        "feature_matching": [
            compute_feature_matching_loss(fake, real) for fake, real in zip(decoder_outputs, real_outputs, strict=True)
        ],
    }
    return {name: torch.stack(losses).mean() for name, losses in losses_per_discriminator.items()}


class CodecTask(Task):
    """Trains the codec of `bundle` to reconstruct audio."""

    clip_requirements = "clips with audio"

    def __init__(self, bundle: Bundle, settings: CodecSettings) -> None:
        super().__init__(bundle)
        assert isinstance(bundle.codec, Codec)
        self.settings = settings
        self.codec = bundle.codec
        self.mel_transforms = nn.ModuleList(
            LogMelSpectrogram(window_size, window_size // 4, band_count) for window_size, band_count in MEL_RESOLUTIONS
        )
        self.discriminators = Discriminators() if settings.phase == "adversarial" else None
        if self.discriminators is not None:
            self.adam_betas = (0.8, 0.99)
            self.max_gradient_norm = 5.0

    def get_trainable_modules(self) -> list[nn.Module]:
        if self.discriminators is None:
            return [self.codec]
        return [self.codec.decoder, self.discriminators]

    def accepts_clip(self, metadata: ClipMetadata) -> bool:
        return metadata.has_audio

    def sample_batch(self, sampler: ClipSampler, rng: np.random.Generator) -> Batch:
        examples: list[Example] = []
        for _ in range(self.settings.batch_size):
            window, _ = sample_window(sampler.sample_clip(rng), self.settings.window_frame_count, rng)
            gain = np.float32(rng.lognormal(0, LOG_GAIN_STD))
            examples.append({"waveform": gain * window.waveform, "log_hz": window.log_hz, "tokens": window.tokens})
        return collate_examples(examples)

    def forward(self, batch: Batch) -> Losses:
        ground_truth = batch["waveform"]
        latents = self.codec.encode(ground_truth, batch["log_hz"])
        noise_std = MAX_LATENT_NOISE_STD * torch.rand_like(latents[:, :1, :1])
        noise = noise_std * torch.randn_like(latents[..., 1:])
        latents = latents + F.pad(noise, (1, 0))  # Channel 0 is the pitch, which gets no noise.
        generated = self.codec.decode(latents)
        mel_loss = torch.stack([F.l1_loss(mel(generated), mel(ground_truth)) for mel in self.mel_transforms]).mean()
        if self.discriminators is None:
            semantic_loss = compute_phone_loss(self.codec.semantic_decoder(latents), batch["tokens"])
            total_loss = mel_loss + self.settings.semantic_loss_weight * semantic_loss
            return {"mel": mel_loss, "semantic": semantic_loss, "total": total_loss}
        gan_losses = compute_gan_losses(self.discriminators, generated, ground_truth)
        return {"mel": mel_loss, **gan_losses, "total": MEL_LOSS_WEIGHT * mel_loss + sum(gan_losses.values())}

    def generate_audio_samples(self, batch: Batch) -> dict[str, Tensor]:
        latents = self.codec.encode(batch["waveform"], batch["log_hz"])
        return {"ground_truth": batch["waveform"], "generated": self.codec.decode(latents)}
