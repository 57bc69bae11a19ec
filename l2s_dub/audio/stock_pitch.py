"""The pitch of each stock voice, by which one is selected for a face."""

import math

# The median of `Voice.pitch` over the voiced frames. It is tabulated so that a selection loads no other voice.
STOCK_VOICE_PITCHES_HZ = {"bass": 109, "baritone": 126, "alto": 171, "soprano": 214}


def rank_stock_voices(pitch_hz: float) -> list[str]:
    """Return the names of all stock voices, in ascending order of their distance in semitones from `pitch_hz`."""
    return sorted(STOCK_VOICE_PITCHES_HZ, key=lambda name: abs(math.log(STOCK_VOICE_PITCHES_HZ[name] / pitch_hz)))
