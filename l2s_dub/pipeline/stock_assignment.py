"""Assigns stock voices to people: close to each one's estimated pitch, and distinct where that costs little."""

from collections.abc import Callable, Hashable, Mapping
from itertools import batched, product
from math import log2

REUSE_COST_SEMITONES = 4.0  # the pitch error that is accepted to avoid a voice that another person has
COOCCURRENCE_COST_SEMITONES = 1.0  # added if that person shares a frame
USAGE_COST_SEMITONES = 0.01  # for each person who has the voice; only breaks ties
REGISTER_BOUNDARY_HZ = 147  # between the low voices and the high ones
REGISTER_CHANGE_COST_SEMITONES = 3.0  # added for a voice on the other side of REGISTER_BOUNDARY_HZ
GROUP_SIZE = 5  # people who are assigned jointly, by exhaustive search


def compute_pitch_cost(pitch_hz: float | None, voice_pitch_hz: float) -> float:
    """Return the cost, in semitones, of a voice at `voice_pitch_hz` for a person at `pitch_hz`; 0 if that is None."""
    if pitch_hz is None:
        return 0.0
    is_register_change = (pitch_hz < REGISTER_BOUNDARY_HZ) != (voice_pitch_hz < REGISTER_BOUNDARY_HZ)
    return abs(12 * log2(pitch_hz / voice_pitch_hz)) + REGISTER_CHANGE_COST_SEMITONES * is_register_change


def assign_stock_voices[K: Hashable](
    pitch_by_person: Mapping[K, float | None],
    pitch_by_voice: Mapping[str, float],
    fixed_voices: Mapping[K, str],
    is_cooccurring: Callable[[K, K], bool],
) -> dict[K, str]:
    """Return a key of `pitch_by_voice` for each key of `pitch_by_person`. Pitches are in Hz, and None is unknown.

    `fixed_voices` holds the voices of other people. Ties go to the earlier person and the earlier voice.
    """
    assigned_voices = dict(fixed_voices)

    def compute_sharing_cost(person: K, voice: str, other_voices: Mapping[K, str]) -> float:
        others = [other for other, other_voice in other_voices.items() if other_voice == voice]
        if not others:
            return 0.0
        shares_frame = any(is_cooccurring(person, other) for other in others)
        return REUSE_COST_SEMITONES + COOCCURRENCE_COST_SEMITONES * shares_frame + USAGE_COST_SEMITONES * len(others)

    def compute_cost(group_voices: Mapping[K, str]) -> float:
        cost = 0.0
        other_voices = dict(assigned_voices)
        for person, voice in group_voices.items():
            cost += compute_pitch_cost(pitch_by_person[person], pitch_by_voice[voice])
            cost += compute_sharing_cost(person, voice, other_voices)
            other_voices[person] = voice
        return round(cost, 6)  # the order of summation must not break a tie

    estimated_people = [person for person, pitch_hz in pitch_by_person.items() if pitch_hz]
    other_people = [person for person, pitch_hz in pitch_by_person.items() if not pitch_hz]
    for group in (*batched(estimated_people, GROUP_SIZE, strict=False), *zip(other_people)):
        candidates = (dict(zip(group, voices, strict=True)) for voices in product(pitch_by_voice, repeat=len(group)))
        assigned_voices |= min(candidates, key=compute_cost)
    return {person: assigned_voices[person] for person in pitch_by_person}
