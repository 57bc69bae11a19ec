"""The hypothesis test that an unspecified sidecar script must pass."""

import shutil
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from l2s_dub.alignment.forced_alignment import align_script, compute_score_uncertainty
from l2s_dub.alignment.script_search import EmissionSource
from l2s_dub.alignment.verification import (
    PAUSE_PROBABILITY,
    GrammarModel,
    compute_duration_probabilities,
    compute_log_likelihood,
    compute_segment_likelihoods,
    compute_verification_margin,
    verify_script,
)
from l2s_dub.alignment.visual_emissions import compute_filler_scores
from l2s_dub.alignment.viterbi import PHONE_DURATIONS
from l2s_dub.constants import LATENTS_PER_VIDEO_FRAME
from l2s_dub.models.config import BUILTIN_BUNDLE_DIRECTORY, read_bundle_config
from l2s_dub.phones import PHONES, SILENCE, TOKEN_TO_PHONE
from l2s_dub.text.script import parse_script
from support.media import get_text

MIN_ALIGNMENT_SCORE = 0.04
LATENTS_PER_PHONE = 4
LOG_DURATION = (np.log(LATENTS_PER_PHONE), 0.3)
SENTENCE = "The parcel arrived before breakfast."
OTHER_SENTENCE = "Nobody knew which shelf it was on."
GRAMMAR_SENTENCE = "place green with q seven again"


def create_emission_source(sentences, strength=1.0):
    """Return emission scores that favor each phone of `sentences` by `strength` nats, with long pauses around them."""
    pause = [SILENCE] * 60
    phones = list(pause)
    for sentence in sentences:
        tokens = [token for word in parse_script(sentence, "test") for token in word.pronunciations[0]]
        phones += [*np.repeat(TOKEN_TO_PHONE[tokens], LATENTS_PER_PHONE), *pause]
    is_speech = np.array(phones) != SILENCE
    emission_scores = strength * np.eye(len(PHONES))[phones]
    emission_scores[:, SILENCE] = np.where(is_speech, -2, 3)
    filler_scores = compute_filler_scores(emission_scores)
    return EmissionSource(
        get_scores=lambda start, end: (emission_scores[start:end], filler_scores[start:end]),
        is_active=is_speech[::LATENTS_PER_VIDEO_FRAME],
        predict_durations=lambda words: [np.tile(LOG_DURATION, (len(word.tokens), 1)) for word in words],
    )


def parse_and_align(source, script_text):
    script = parse_script(script_text, "test")
    return script, align_script(source, script, MIN_ALIGNMENT_SCORE)


def is_accepted(source, script_text, grammar=None):
    script, alignment = parse_and_align(source, script_text)
    return verify_script(alignment, source, script, MIN_ALIGNMENT_SCORE, grammar)


@given(st.integers(0, 2**32 - 1), st.integers(1, 7))
def test_forward_algorithm_equals_the_sum_over_all_alignments(seed, latent_count):
    emission_scores = np.random.default_rng(seed).normal(size=(latent_count, 3))
    durations = compute_duration_probabilities(np.array([LOG_DURATION]))
    duration_probabilities = dict(zip(PHONE_DURATIONS.tolist(), durations.ravel(), strict=True))

    def get_likelihood(phone, start, end):
        log_ratio = (emission_scores[start:end, phone] - emission_scores[start:end, SILENCE]).sum()
        return np.exp(log_ratio) * duration_probabilities[end - start]

    expected = sum(
        get_likelihood(1, start, end)
        * (PAUSE_PROBABILITY + (end == next_start))
        * get_likelihood(2, next_start, next_end)
        for start, end, next_start, next_end in product(range(latent_count + 1), repeat=4)
        if start < end <= next_start < next_end
    )
    likelihoods = compute_segment_likelihoods(emission_scores)
    words = [[(1.0, likelihoods[[phone]] * durations)] for phone in (1, 2)]
    assert np.exp(compute_log_likelihood(words)) == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize("repeat_count", [1, 3, 16], ids=["one sentence", "several", "over 30 s"])
def test_true_script_is_accepted_and_wrong_script_is_rejected(repeat_count):
    source = create_emission_source([SENTENCE] * repeat_count, strength=2)
    assert is_accepted(source, " ".join([SENTENCE] * repeat_count))
    assert not is_accepted(source, " ".join([OTHER_SENTENCE] * repeat_count))


def test_high_alignment_score_on_few_phones_is_insufficient():
    source = create_emission_source(["Go on."], strength=0.6)
    _, alignment = parse_and_align(source, "Go on.")
    assert alignment.score > MIN_ALIGNMENT_SCORE + compute_score_uncertainty(alignment)
    assert not is_accepted(source, "Go on.")


def test_script_below_the_minimum_alignment_score_is_rejected():
    source = create_emission_source([SENTENCE])
    script, alignment = parse_and_align(source, SENTENCE)
    assert verify_script(alignment, source, script, alignment.score - 0.01, None)
    assert not verify_script(alignment, source, script, alignment.score + 0.01, None)


def test_sentence_selected_from_a_long_script_has_a_selection_penalty():
    source = create_emission_source([SENTENCE])
    script, alignment = parse_and_align(source, SENTENCE)
    margin = compute_verification_margin(alignment, source, script, None)
    long_script = script + parse_script(f"{OTHER_SENTENCE} " * 50, "test")
    assert compute_verification_margin(alignment, source, long_script, None) < margin - 3
    subtitle_alignment = replace(alignment, cue_shift_s=0)
    assert compute_verification_margin(subtitle_alignment, source, long_script, None) == margin


@pytest.mark.parametrize(
    ("script_text", "expected"),
    [
        (GRAMMAR_SENTENCE, True),
        ("Place green with Q 7 again.", True),
        ("place green with q seven soon", False),
        ("Lay green with Q 7 again.", False),
    ],
)
def test_grammar_sentence_must_outscore_the_other_grammar_sentences(script_text, expected):
    source = create_emission_source([GRAMMAR_SENTENCE])
    grammar = GrammarModel(
        read_bundle_config(BUILTIN_BUNDLE_DIRECTORY).recognition_config,
        lambda start, end: 8 * source.get_scores(start, end)[0],
    )
    assert is_accepted(source, script_text)
    assert is_accepted(source, script_text, grammar) == expected


@pytest.mark.parametrize(
    ("clip", "true_text", "wrong_text"),
    [
        ("wild/lrs3_rFpDK2KhAgw_00002.mp4", "they were unexpected pleasures", "they want to be part of it"),
        ("grid/others/s31_bgix8n.mp4", "bin green in x eight now", "lay blue by t eight now"),
        ("grid/s1/dev/lbix6p.mp4", "lay blue in x six please", "lay blue by k six please"),
    ],
)
def test_wrong_sidecar_with_a_high_alignment_score_is_rejected(
    real_data_directory, dubber, tmp_path, clip, true_text, wrong_text
):
    video = shutil.copy(real_data_directory / clip, tmp_path / "in.mp4")
    (tmp_path / "in.srt").write_text(f"1\n00:00:00,000 --> 00:00:03,000\n{wrong_text}\n")
    (tmp_path / "in.txt").write_text(true_text)
    with dubber.analysed(video) as analysis:
        plan = analysis.plan
    assert get_text(plan) == true_text
    assert "in.srt was not used, since the lips give too little evidence" in plan.notes[0]
    assert "--script auto takes each clip's sidecar as a named script" in plan.notes[0]
