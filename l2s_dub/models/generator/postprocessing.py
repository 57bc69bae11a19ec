"""Post-processing of sampled latents of the built-in codec."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from l2s_dub.models.codec import LOG_PITCH_SCALE
from l2s_dub.phones import BOUNDARY_TONE_LATENTS, SILENCE, BoundaryTone

QUESTION_PITCH_RISE = 6 * math.log(2) / 12 / LOG_PITCH_SCALE  # six semitones, in units of the pitch latent
RISE_SPEED = 1.3  # above 1, so that the rise is complete before the phrase ends
RELEASE_LATENTS = 6  # after a question, so that the next phrase is not raised


def apply_contrast(latents: Tensor, tokens: Tensor, contrast: float) -> Tensor:
    """Scale `latents` (batch, time, channel) by `contrast` around their mean over the non-silent `tokens`."""
    weights = (tokens != SILENCE)[..., None] + 1e-6
    speech_mean = (latents * weights).sum(1, keepdim=True) / weights.sum(1, keepdim=True)
    return torch.lerp(speech_mean, latents, contrast)


def raise_question_pitch(pitch_contour: Tensor, boundary_tones: Tensor, median_pitch: Tensor) -> Tensor:
    """Raise `pitch_contour` (batch, time) to six semitones over `median_pitch` (batch, 1) at rising `boundary_tones`.

    The rise that the generator itself produces is too small.
    """
    is_rising = (boundary_tones == BoundaryTone.RISE).float()
    attack = (RISE_SPEED * _compute_trailing_mean(is_rising, BOUNDARY_TONE_LATENTS)).clamp(max=1) ** 2
    release = (2 * _compute_trailing_mean(is_rising, RELEASE_LATENTS)).clamp(max=1)
    target_pitch = torch.maximum(pitch_contour, median_pitch + QUESTION_PITCH_RISE)
    return torch.lerp(pitch_contour, target_pitch, attack * release)


def _compute_trailing_mean(values: Tensor, window_length: int) -> Tensor:
    return F.avg_pool1d(F.pad(values, (window_length - 1, 0))[:, None], window_length, 1)[:, 0]
