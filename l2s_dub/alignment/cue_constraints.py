"""Converts the times of a script's subtitle cues and words to a prior on each word's start."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from l2s_dub.alignment.script_search import (
    StartHints,
    TimeConstraints,
    count_phones,
)
from l2s_dub.constants import LATENT_FRAME_RATE
from l2s_dub.text.script import ScriptWord

# In latent frames. A subtitle is displayed only approximately while it is spoken.
SUBTITLE_PADDING_LATENTS = 15
SUBTITLE_STD_LATENTS = 15
WORD_HINT_STD_LATENTS = 6
CUE_START_STD_LATENTS = 15  # of a cue's first word
CUE_POSITION_RELATIVE_STD = 0.03  # added for its other words, as a fraction of its duration

MIN_PHONES_PER_SECOND = 5  # a slower cue holds long pauses, so it says little about its later words
SECONDS_PER_HOUR = 3600


def create_start_hints(script: Sequence[ScriptWord], shift_s: float) -> StartHints:
    """Return where each word of `script` is expected to start, from its own time or its subtitle cue plus `shift_s`.

    Without a time of its own, a word is expected at the same fraction of its cue's duration as of its phones.
    """
    starts_s = []
    standard_deviations: list[float] = []
    for subtitle_cue, cue_words in groupby(script, lambda word: word.subtitle_cue):
        assert subtitle_cue
        words = list(cue_words)
        phone_offsets = np.cumsum([0, *(count_phones([word]) for word in words)])
        duration_s = subtitle_cue.end_s - subtitle_cue.start_s
        is_too_long = duration_s * MIN_PHONES_PER_SECOND > phone_offsets[-1]
        for word, phone_offset in zip(words, phone_offsets, strict=False):
            if word.start_hint_s is not None:
                starts_s.append(word.start_hint_s)
                standard_deviations.append(WORD_HINT_STD_LATENTS)
            elif phone_offset == 0 or is_too_long:
                starts_s.append(subtitle_cue.start_s)
                standard_deviations.append(CUE_START_STD_LATENTS if phone_offset == 0 else np.inf)
            else:
                starts_s.append(subtitle_cue.start_s + duration_s * phone_offset / phone_offsets[-1])
                standard_deviations.append(
                    CUE_START_STD_LATENTS + CUE_POSITION_RELATIVE_STD * duration_s * LATENT_FRAME_RATE
                )
    return StartHints((np.array(starts_s) + shift_s) * LATENT_FRAME_RATE, np.array(standard_deviations))


def find_cue_shift_s(script: Sequence[ScriptWord], duration_s: float) -> float | None:
    """Return the shift from the cue times of `script` to a video of `duration_s`, or None if they cannot be used."""
    subtitle_cues = [word.subtitle_cue for word in script if word.subtitle_cue]
    if len(subtitle_cues) < len(script):
        return None
    shift_s = 0.0
    if subtitle_cues[-1].start_s >= duration_s:
        # Timecode often starts at a whole hour, and the subtitle times with it.
        shift_s = -SECONDS_PER_HOUR * (float(subtitle_cues[0].start_s) // SECONDS_PER_HOUR)
    if subtitle_cues[0].start_s + shift_s >= duration_s:
        return None
    return shift_s


def create_cue_constraints(script: Sequence[ScriptWord], shift_s: float) -> TimeConstraints:
    """Constrain each word of `script` to its subtitle cue, moved by `shift_s`."""
    subtitle_cues = [word.subtitle_cue for word in script if word.subtitle_cue]
    times_s = np.array([(subtitle_cue.start_s, subtitle_cue.end_s) for subtitle_cue in subtitle_cues])
    starts, ends = (times_s.T + shift_s) * LATENT_FRAME_RATE
    return TimeConstraints(
        earliest_starts=starts - SUBTITLE_PADDING_LATENTS,
        latest_starts=np.maximum(starts, ends) + SUBTITLE_PADDING_LATENTS,
        standard_deviation=SUBTITLE_STD_LATENTS,
        start_hints=create_start_hints(script, shift_s),
    )
