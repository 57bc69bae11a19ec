"""Lip features as generator input: with a line's phones, or alone as in the SLD-L2S paper."""

import numpy as np

from l2s_dub.alignment.aligned_lines import LIP_PADDING_LATENTS, MAX_LINE_LATENTS, AlignedLine, SpeechSpec
from l2s_dub.alignment.emission_cache import EmissionCache
from l2s_dub.alignment.grammar_decoding import MIN_SPEECH_DURATION_S
from l2s_dub.array_types import FloatArray
from l2s_dub.constants import LATENT_FRAME_RATE, LATENTS_PER_VIDEO_FRAME, SPEECH_LIP_ACTIVITY, VIDEO_FRAME_RATE
from l2s_dub.phones import SILENCE, UNKNOWN_TOKEN, BoundaryTone, PhoneSequence
from l2s_dub.results import Line
from l2s_dub.utils.signal_processing import find_runs
from l2s_dub.vision.timeline import FaceTimeline

MAX_PAUSE_FRAMES = 10  # a longer pause of the lips ends a line that has no words


def read_lip_features(emissions: EmissionCache, phones: PhoneSequence, start_index: int) -> FloatArray:
    """Return the lip features (video frame, channel) for `phones`, which begin at latent frame `start_index`.

    Frames that are silent in `phones` but not on the lips are zeroed, so that a rejected adjacent word is not voiced.
    """
    first_index = max(0, start_index)
    end_index = start_index + len(phones.tokens)
    padding_count = first_index - start_index  # latent frames before the start of the video
    features = emissions.get_lip_features(first_index, end_index)
    is_speech_on_lips = emissions.get_phone_scores(first_index, end_index).argmax(1) != SILENCE
    is_other_speech = (phones.tokens[padding_count:] == SILENCE) & is_speech_on_lips
    features[is_other_speech.reshape(-1, LATENTS_PER_VIDEO_FRAME).all(1)] = 0
    return np.pad(features, ((padding_count // LATENTS_PER_VIDEO_FRAME, 0), (0, 0)))


def create_wordless_lines(timeline: FaceTimeline) -> list[AlignedLine]:
    """Return a guessed line for each run of speaking frames in `timeline`. Lip features alone drive the generator."""
    lines = []
    for start_frame, end_frame in find_runs(timeline.lip_activity >= SPEECH_LIP_ACTIVITY, max_gap=MAX_PAUSE_FRAMES):
        if end_frame - start_frame < MIN_SPEECH_DURATION_S * VIDEO_FRAME_RATE:
            continue
        run_end_index = end_frame * LATENTS_PER_VIDEO_FRAME
        for start_index in range(start_frame * LATENTS_PER_VIDEO_FRAME, run_end_index, MAX_LINE_LATENTS):
            end_index = min(start_index + MAX_LINE_LATENTS, run_end_index)
            start_s = start_index / LATENT_FRAME_RATE
            end_s = end_index / LATENT_FRAME_RATE
            line = Line(start_s, end_s, timeline.face_id, "lips", voiced=True, guessed=True)
            tokens = np.full(end_index - start_index + 2 * LIP_PADDING_LATENTS, UNKNOWN_TOKEN)
            phones = PhoneSequence(tokens, np.full_like(tokens, BoundaryTone.NONE))
            padded_start = start_index - LIP_PADDING_LATENTS
            lines.append(AlignedLine(line, SpeechSpec(padded_start, phones, lip_start_index=padded_start)))
    return lines
