"""SLD-L2S: content is decomposed into subspaces, refined by DiCBs, and recomposed into codec latents."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from l2s_dub.models.config import BundleConfig
from l2s_dub.models.generator.blocks import MODULATION_COUNT, GeneratorBlock
from l2s_dub.models.generator.content_encoder import ContentEncoder, GeneratorInput, SpeakerConditioning
from l2s_dub.models.generator.subspaces import SubspaceDecomposition, SubspaceRecomposition
from l2s_dub.models.layers import TemporalConv, init_to_zero
from l2s_dub.models.stored_keys import register_stored_keys

TIMESTEP_FREQUENCY_COUNT = 32
ONE_STEP_TIMESTEP = -0.1  # outside the flow's range [0, 1], so it selects the distilled one-step mapping


@dataclass(frozen=True)
class Condition:
    """The conditioning that is computed once per line and reused at every sampling step."""

    subspaces: Tensor  # (batch, time, subspace * channel)
    mean: Tensor  # (batch, time, latent); the predicted mean latents, or zero unless the generator predicts corrections
    speaker: Tensor  # (batch, channel)

    def select_line(self, batch_index: int, latent_range: slice) -> Condition:
        """Return `latent_range` of the line at `batch_index`, as a batch of one."""
        return Condition(
            subspaces=self.subspaces[None, batch_index, latent_range],
            mean=self.mean[None, batch_index, latent_range],
            speaker=self.speaker[None, batch_index],
        )


class Generator(nn.Module):
    """The flow matching network. See `flow` for the time convention, and `models.padding` for `padding_mask`."""

    def __init__(self, bundle_config: BundleConfig) -> None:
        super().__init__()
        register_stored_keys(self)
        config = bundle_config.generator
        self.config = config
        self.latent_dim = bundle_config.codec.latent_dim
        self.content_encoder = ContentEncoder(bundle_config)
        self.decompose = SubspaceDecomposition(config)
        if config.prediction_type == "correction":
            self.mean_predictor = nn.Sequential(nn.LayerNorm(config.width), nn.Linear(config.width, self.latent_dim))
        self.latent_projection = TemporalConv(self.latent_dim, config.subspace_count * config.subspace_width, 3)
        self.style_encoder = nn.Sequential(
            nn.Linear(config.width + 2 * TIMESTEP_FREQUENCY_COUNT, config.style_width),
            nn.SiLU(),
            nn.Linear(config.style_width, config.style_width),
            nn.SiLU(),
        )
        self.shared_modulation = init_to_zero(nn.Linear(config.style_width, MODULATION_COUNT * config.subspace_width))
        self.blocks = nn.ModuleList(GeneratorBlock(config, dilation) for dilation in config.dilations)
        self.recompose = SubspaceRecomposition(config, self.latent_dim)

    def encode_condition(
        self, generator_input: GeneratorInput, speaker: SpeakerConditioning, padding_mask: Tensor | None = None
    ) -> Condition:
        """Encode `generator_input` and `speaker` for `forward` and `sample_one_step`."""
        content = self.content_encoder(generator_input, speaker, padding_mask)
        mean = torch.zeros(*content.shape[:2], self.latent_dim, device=content.device)
        if self.config.prediction_type == "correction":
            mean = self.mean_predictor(content).float()
            if self.config.uses_phones:
                # The network predicts the pitch contour, and the speaker's median pitch sets its level. A predicted
                # level would be biased towards the training speakers.
                predicted_level = generator_input.average_over_vowels(mean[..., 0], padding_mask)
                pitch_shift = (speaker.pitch_statistics[:, :1] - predicted_level)[:, None]
                mean = torch.cat([mean[..., :1] + pitch_shift, mean[..., 1:]], 2)
        return Condition(self.decompose(content, padding_mask), mean, speaker.embeddings.mean(1))

    def forward(self, x_t: Tensor, t: Tensor, condition: Condition, padding_mask: Tensor | None = None) -> Tensor:
        """Estimate x1 from `x_t` (batch, time, latent), `t` (batch,) and `condition`, for any prediction type."""
        timestep = t[:, None, None]
        match self.config.prediction_type:
            case "x1":
                return self._run_backbone(x_t, t, condition, padding_mask)
            case "velocity":
                return x_t + (1 - timestep) * self._run_backbone(x_t, t, condition, padding_mask)
            case "correction":
                # The network corrects the optimal linear estimate, which bounds the paper's loss as t approaches 1.
                x1_std = self.config.latent_std
                x_t_std = ((timestep * x1_std).square() + (1 - timestep).square()).sqrt()
                standardized = (x_t - timestep * condition.mean) / x_t_std
                linear_term = timestep * x1_std * standardized
                correction = (1 - timestep) * self._run_backbone(standardized, t, condition, padding_mask)
                return condition.mean + x1_std / x_t_std * (linear_term + correction)

    def sample_one_step(self, noise: Tensor, condition: Condition, padding_mask: Tensor | None = None) -> Tensor:
        """Map `noise` (batch, time, latent) directly to the end of its flow. The generator must be distilled."""
        t = noise.new_full([len(noise)], ONE_STEP_TIMESTEP)
        return condition.mean + self.config.latent_std * self._run_backbone(noise, t, condition, padding_mask)

    def _run_backbone(self, latents: Tensor, t: Tensor, condition: Condition, padding_mask: Tensor | None) -> Tensor:
        angles = t[:, None] * torch.logspace(0, 2, TIMESTEP_FREQUENCY_COUNT, device=t.device)
        style = self.style_encoder(torch.cat([condition.speaker, angles.sin(), angles.cos()], 1))
        x = condition.subspaces + self.latent_projection(latents, padding_mask)
        x = x.unflatten(2, (self.config.subspace_count, -1)).transpose(1, 2).contiguous()
        shared_modulation = self.shared_modulation(style)
        for block in self.blocks:
            x = block(x, style, shared_modulation, padding_mask)
        return self.recompose(x, padding_mask).float()
