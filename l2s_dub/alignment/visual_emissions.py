"""Emission scores from the active speaker's lips, with the hidden frames and the cuts of the video."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from l2s_dub.alignment.emission_cache import EmissionCache
from l2s_dub.alignment.script_search import (
    DurationModel,
    EmissionScores,
    EmissionSource,
)
from l2s_dub.constants import LATENTS_PER_VIDEO_FRAME
from l2s_dub.phones import PHONES, SILENCE
from l2s_dub.utils.signal_processing import dilate_mask, find_runs
from l2s_dub.vision.active_speaker import ActiveSpeakerTrack
from l2s_dub.vision.timeline import MIN_LIP_ACTIVITY

VISUAL_EMISSION_WEIGHT = 0.5  # below 1, because the errors of adjacent frames are correlated

# In nats per latent frame.
INACTIVE_SILENCE_BONUS = 1.0  # at zero lip activity; falls to 0 at MIN_LIP_ACTIVITY
HIDDEN_SILENCE_SCORE = 0.05  # speech phones and the filler model score 0 in a hidden frame

# In video frames.
HIDDEN_SPEECH_RADIUS_FRAMES = 75  # hidden frames this close to visible speech are expected to hold speech too
CUT_LEAD_FRAMES = 2  # a sentence that starts at a cut does so from this long before it
CUT_LAG_FRAMES = 12  # to this long after it


def compute_filler_scores(emission_scores: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return the posterior mean of the visual `emission_scores` (latent frame, phone) over the speech phones."""
    speech_scores = np.delete(emission_scores, SILENCE, 1)
    posterior_weights = np.exp(speech_scores / VISUAL_EMISSION_WEIGHT)
    return (posterior_weights * speech_scores).sum(1) / posterior_weights.sum(1)


def create_visual_emission_source(
    active_speaker: ActiveSpeakerTrack, emission_caches: Mapping[int, EmissionCache], duration_model: DurationModel
) -> EmissionSource:
    """Return a source with `duration_model` that scores each frame by its face in `active_speaker`.

    `emission_caches` maps each face ID to its phone classifier outputs. Hidden frames favor no phone, so the duration
    model and the words on either side carry speech through them.
    """
    is_hidden = active_speaker.is_hidden

    def get_scores(start: int, end: int) -> EmissionScores:
        frame_indices = np.arange(start, end) // LATENTS_PER_VIDEO_FRAME
        face_ids = active_speaker.face_ids[frame_indices]
        scores = np.empty((end - start, len(PHONES)))
        for face_id in np.unique(face_ids).tolist():
            is_speaker = face_ids == face_id
            phone_scores = emission_caches[face_id].get_phone_scores(start, end)
            scores[is_speaker] = VISUAL_EMISSION_WEIGHT * phone_scores[is_speaker]
        inactivity = (1 - active_speaker.lip_activity[frame_indices] / MIN_LIP_ACTIVITY).clip(0)
        scores[:, SILENCE] += INACTIVE_SILENCE_BONUS * inactivity
        filler_scores = compute_filler_scores(scores)
        is_latent_hidden = is_hidden[frame_indices]
        scores[is_latent_hidden] = 0
        scores[is_latent_hidden, SILENCE] = HIDDEN_SILENCE_SCORE
        filler_scores[is_latent_hidden] = 0
        return scores, filler_scores

    is_active = (active_speaker.lip_activity >= MIN_LIP_ACTIVITY) & ~is_hidden
    is_active |= is_hidden & dilate_mask(is_active, HIDDEN_SPEECH_RADIUS_FRAMES)
    return EmissionSource(get_scores, is_active, duration_model, is_hidden, find_turn_starts(active_speaker))


def find_turn_starts(active_speaker: ActiveSpeakerTrack) -> NDArray[np.bool_]:
    """Return the video frames in which the editing of `active_speaker`'s video suggests that a sentence starts.

    They follow a cut between two views of speakers, or lie in a cutaway that returns to another face. A cut to or from
    a cutaway suggests nothing, because editors place cutaways in the middle of sentences.
    """
    is_hidden = active_speaker.is_hidden
    is_turn_start = np.zeros_like(is_hidden)
    is_near_hidden = dilate_mask(is_hidden, CUT_LEAD_FRAMES + 1)
    for frame_index in active_speaker.cut_frames:
        if not is_near_hidden[frame_index]:
            is_turn_start[max(0, frame_index - CUT_LEAD_FRAMES) : frame_index + CUT_LAG_FRAMES] = True
    face_ids = active_speaker.face_ids
    for start_frame, end_frame in find_runs(is_hidden):
        if start_frame > 0 and end_frame < len(is_hidden) and face_ids[start_frame - 1] != face_ids[end_frame]:
            is_turn_start[start_frame : end_frame + CUT_LAG_FRAMES // 2] = True
    return is_turn_start
