"""Sampling of codec latents for one line or a batch of lines."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from l2s_dub.models.config import SamplingConfig
from l2s_dub.models.generator.content_encoder import GeneratorInput, SpeakerConditioning
from l2s_dub.models.generator.flow import integrate_euler
from l2s_dub.models.generator.network import Condition, Generator
from l2s_dub.models.generator.postprocessing import apply_contrast, raise_question_pitch
from l2s_dub.models.padding import create_padding_mask, pad_batch


@dataclass(frozen=True)
class SynthesisRequest:
    """One line to synthesize, as a batch of one. Equal requests give equal audio."""

    generator_input: GeneratorInput
    speaker: SpeakerConditioning
    latent_range: slice  # the latent frames to sample; the others are context
    step_count: int
    seed: int

    @property
    def batch_key(self) -> tuple[int, int]:
        """Requests can share a batch if their keys are equal."""
        return self.step_count, self.speaker.embeddings.shape[1]


def encode_conditions(generator: Generator, requests: Sequence[SynthesisRequest]) -> list[Condition]:
    """Encode `requests` with `generator` in one batch, and return the condition of each one's `latent_range`."""
    line_tokens = [request.generator_input.tokens for request in requests]
    generator_input = GeneratorInput(
        tokens=pad_batch(line_tokens),
        boundary_tones=pad_batch([request.generator_input.boundary_tones for request in requests]),
        lip_features=pad_batch([request.generator_input.lip_features for request in requests]),
    )
    speaker = SpeakerConditioning(
        embeddings=pad_batch([request.speaker.embeddings for request in requests]),
        pitch_statistics=pad_batch([request.speaker.pitch_statistics for request in requests]),
    )
    batch_condition = generator.encode_condition(generator_input, speaker, create_padding_mask(line_tokens))
    conditions = []
    for index, request in enumerate(requests):
        unpadded_range = slice(*request.latent_range.indices(line_tokens[index].shape[1]))
        conditions.append(batch_condition.select_line(index, unpadded_range))
    return conditions


def postprocess_latents(latents: Tensor, request: SynthesisRequest, contrast: float) -> Tensor:
    """Raise the pitch of questions in the `latents` (1, time, channel) of `request`; apply `contrast` to the rest."""
    tokens = request.generator_input.tokens[:, request.latent_range]
    boundary_tones = request.generator_input.boundary_tones[:, request.latent_range]
    pitch_contour = raise_question_pitch(latents[..., 0], boundary_tones, request.speaker.pitch_statistics[:, :1])
    return torch.cat([pitch_contour[..., None], apply_contrast(latents[..., 1:], tokens, contrast)], 2)


def sample_latents(
    generator: Generator, config: SamplingConfig, requests: Sequence[SynthesisRequest], rngs: Sequence[torch.Generator]
) -> list[Tensor]:
    """Sample latents (1, time, channel) from `generator` for each of `requests`, which must share a `batch_key`.

    `rngs` has one CPU generator per request, so that every device gets the same noise.
    """
    step_count = requests[0].step_count
    line_conditions = encode_conditions(generator, requests)
    line_means = [line_condition.mean for line_condition in line_conditions]
    condition = Condition(
        subspaces=pad_batch([line_condition.subspaces for line_condition in line_conditions]),
        mean=pad_batch(line_means),
        speaker=pad_batch([line_condition.speaker for line_condition in line_conditions]),
    )
    padding_mask = create_padding_mask(line_means)
    noise = pad_batch([torch.randn(mean.shape, generator=rng) for mean, rng in zip(line_means, rngs, strict=True)])
    noise = config.temperature * noise.to(condition.mean.device)

    if config.is_distilled and step_count == 1:
        batch_latents = generator.sample_one_step(noise, condition, padding_mask)
    else:
        estimate_x1 = partial(generator, condition=condition, padding_mask=padding_mask)
        batch_latents = integrate_euler(estimate_x1, noise, step_count)

    line_latents = [batch_latents[index : index + 1, : mean.shape[1]] for index, mean in enumerate(line_means)]
    if not generator.config.uses_phones:
        return line_latents
    return [
        postprocess_latents(latents, request, config.contrast)
        for latents, request in zip(line_latents, requests, strict=True)
    ]
