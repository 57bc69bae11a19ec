"""The second alignment pass, on synthetic emission scores with known phone boundaries."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from l2s_dub.alignment.forced_alignment import EMPTY_ALIGNMENT, Alignment
from l2s_dub.alignment.retiming import retime_alignment
from l2s_dub.alignment.script_search import EmissionSource
from l2s_dub.alignment.visual_emissions import compute_filler_scores
from l2s_dub.alignment.viterbi import AlignedSegment, Arc, expand_to_frame_tokens
from l2s_dub.constants import LATENTS_PER_VIDEO_FRAME
from l2s_dub.phones import PHONES, TOKEN_TO_PHONE
from l2s_dub.text.script import parse_script

SCRIPT = parse_script("five big dogs may push some carts", "script")
PHONE_LATENTS = 4
LATENT_COUNT = 200


def create_segments(start, script=SCRIPT, pauses=None):
    """Return `script` from latent frame `start`, with PHONE_LATENTS per phone and `pauses` before the words."""
    segments = []
    for index, word in enumerate(script):
        tokens = word.pronunciations[0]
        start += 0 if pauses is None else int(pauses[index])
        log_durations = np.tile([np.log(PHONE_LATENTS), 0.4], (len(tokens), 1))
        boundaries = tuple(range(start, start + PHONE_LATENTS * len(tokens) + 1, PHONE_LATENTS))
        segments.append(AlignedSegment(Arc(word.text, tokens, index, index + 1, log_durations), boundaries, 0.75))
        start = boundaries[-1]
    return segments


def create_scores(segments):
    return np.eye(len(PHONES))[TOKEN_TO_PHONE[expand_to_frame_tokens(segments, 0, LATENT_COUNT)]] * 3


def create_source(scores, is_hidden=None):
    return EmissionSource(
        lambda start, end: (scores[start:end], compute_filler_scores(scores[start:end])),
        np.ones(len(scores) // LATENTS_PER_VIDEO_FRAME, bool),
        lambda words: [],
        is_hidden,
    )


def retime_starts(segments, source):
    return [segment.start for segment in retime_alignment(Alignment(segments, 1, 1), SCRIPT, source).segments]


@pytest.mark.parametrize("offset", [-9, 0, 12])
def test_boundaries_are_recovered_despite_a_constant_bias_per_phone(offset):
    expected_segments = create_segments(40)
    bias = np.random.default_rng(0).normal(0, 2, len(PHONES))
    starts = retime_starts(create_segments(40 + offset), create_source(create_scores(expected_segments) + bias))
    assert starts == [segment.start for segment in expected_segments]


def test_hidden_words_keep_their_starts():
    segments = create_segments(40, pauses=[0, 0, 0, 10, 0, 0, 0])
    is_hidden = np.ones(LATENT_COUNT // LATENTS_PER_VIDEO_FRAME, bool)
    starts = retime_starts(segments, create_source(np.zeros((LATENT_COUNT, len(PHONES))), is_hidden))
    assert starts == pytest.approx([segment.start for segment in segments], abs=1)


def test_empty_alignment_is_unchanged():
    assert retime_alignment(EMPTY_ALIGNMENT, SCRIPT, create_source(create_scores([]))) == EMPTY_ALIGNMENT


@pytest.mark.parametrize("seed", range(20))
def test_only_boundaries_change_and_they_stay_ordered_within_the_search_range(seed):
    rng = np.random.default_rng(seed)
    script = SCRIPT * int(rng.integers(1, 12))
    pauses = rng.choice([0, 5, 30, 90], len(script), p=[0.85, 0.05, 0.05, 0.05])
    all_segments = create_segments(int(rng.integers(30)), script, pauses)
    segments = [segment for segment in all_segments if rng.random() < 0.9]
    latent_range = range(segments[0].start, segments[-1].end + int(rng.integers(3)))
    frame_count = latent_range.stop // LATENTS_PER_VIDEO_FRAME + 1
    scores = rng.normal(0, rng.uniform(0, 3), (frame_count * LATENTS_PER_VIDEO_FRAME, len(PHONES)))
    source = create_source(scores, is_hidden=(rng.random(frame_count) < 0.2).repeat(10)[:frame_count])
    alignment = Alignment(segments, 12.5, 0.25, latent_range)

    result = retime_alignment(alignment, script, source)

    assert replace(result, segments=segments) == alignment
    for actual, expected in zip(result.segments, segments, strict=True):
        assert actual.arc is expected.arc
        assert actual.confidence == expected.confidence
        assert (np.diff(actual.boundaries) > 0).all()
    assert all(previous.end <= segment.start for previous, segment in pairwise(result.segments))
    assert latent_range.start <= result.segments[0].start
    assert result.segments[-1].end <= latent_range.stop
