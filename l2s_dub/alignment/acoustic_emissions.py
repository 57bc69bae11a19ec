"""Emission scores from the input's own audio, which align a script far more accurately than visual scores."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from l2s_dub.alignment.script_search import EmissionScores, EmissionSource
from l2s_dub.constants import LATENTS_PER_VIDEO_FRAME
from l2s_dub.phones import SILENCE
from l2s_dub.utils.disk_array import DiskArray

ACOUSTIC_EMISSION_WEIGHT = 0.6
POSTERIOR_FLOOR = 5e-3  # noise and music make the codec's phone classifier confidently wrong
FILLER_PENALTY = 1.0  # nats per latent frame by which the true phone may score below the best speech phone


def compute_acoustic_scores(phone_posteriors: NDArray[np.floating]) -> EmissionScores:
    """Return the phone and filler scores for the codec's `phone_posteriors` (latent frame, phone)."""
    emission_scores = ACOUSTIC_EMISSION_WEIGHT * np.log(phone_posteriors.astype(float) + POSTERIOR_FLOOR)
    filler_scores = np.delete(emission_scores, SILENCE, 1).max(1) - FILLER_PENALTY
    return emission_scores, filler_scores


def add_acoustic_emissions(
    visual_source: EmissionSource, phone_posteriors: DiskArray, has_audio: NDArray[np.bool_]
) -> EmissionSource:
    """Return `visual_source` with acoustic scores in the video frames that `has_audio` marks.

    `phone_posteriors` is the result of `compute_phone_posteriors`.
    """

    def get_scores(start: int, end: int) -> EmissionScores:
        is_acoustic = has_audio[np.arange(start, end) // LATENTS_PER_VIDEO_FRAME]
        visual_scores, visual_filler_scores = visual_source.get_scores(start, end)
        acoustic_scores, acoustic_filler_scores = compute_acoustic_scores(phone_posteriors.read(start, end)["phones"])
        # Normalizing keeps the different scales of the two sources from biasing the boundaries between them.
        max_scores = acoustic_scores.max(1)
        emission_scores = np.where(is_acoustic[:, None], acoustic_scores - max_scores[:, None], visual_scores)
        filler_scores = np.where(is_acoustic, acoustic_filler_scores - max_scores, visual_filler_scores)
        return emission_scores, filler_scores

    is_hidden = None if visual_source.is_hidden is None else visual_source.is_hidden & ~has_audio
    return replace(visual_source, get_scores=get_scores, is_hidden=is_hidden)
