"""Voice activity intervals from a voicing mask."""

import numpy as np

from l2s_dub.audio.voice_activity import filter_voiced_runs, find_speech_intervals


def parse_mask(pattern):
    return np.array([character == "x" for character in pattern])


def test_runs_outside_the_length_limits_are_removed():
    filtered = filter_voiced_runs(parse_mask("x.xx.xxx.xxxx"), min_length=2, max_length=3)
    assert np.array_equal(filtered, parse_mask("..xx.xxx....."))


def test_nearby_runs_are_merged_and_padded():
    assert find_speech_intervals(parse_mask("xx..x...x"), max_gap=2, padding=1) == [(0, 6), (7, 10)]
