"""The Viterbi search, on synthetic emission scores whose true path is known."""

from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from l2s_dub.alignment import script_search, viterbi
from l2s_dub.alignment.script_search import EmissionSource, ScriptSearch
from l2s_dub.alignment.viterbi import (
    Arc,
    SearchCosts,
    SkipTransitions,
    ViterbiSearch,
    WordGraph,
    expand_to_frame_tokens,
    search_in_windows,
)
from l2s_dub.constants import LATENTS_PER_VIDEO_FRAME
from l2s_dub.phones import PHONES, SILENCE, TOKEN_TO_PHONE, encode_pronunciation
from l2s_dub.text.script import parse_script

LEXICON = {"bin": "B IH1 N", "lay": "L EY1", "red": "R EH1 D", "blue": "B L UW1", "soon": "S UW1 N", "five": "F AY1 V"}
SLOTS = [["bin", "lay"], ["red", "blue"], ["soon", "five"]]
SLOT_COUNT = len(SLOTS)
COSTS = SearchCosts(pause=3, filler=8, duration_weight=0.5)


def create_arc(word, source, target):
    tokens = encode_pronunciation(LEXICON[word].split())
    return Arc(word, tokens, source, target, log_durations=np.tile([1.4, 0.5], (len(tokens), 1)))


GRAMMAR_GRAPH = WordGraph(
    [create_arc(word, index, (index + 1) % SLOT_COUNT) for index, slot in enumerate(SLOTS) for word in slot],
    COSTS,
    SkipTransitions(np.arange(SLOT_COUNT), -10 * (1 - np.eye(SLOT_COUNT))),
)


def sample_frame_tokens(words, rng):
    """Return one token per latent frame for `words`, with random phone durations and pauses."""
    tokens = [SILENCE] * rng.integers(0, 9)
    for word in words:
        for token in encode_pronunciation(LEXICON[word].split()):
            tokens += [token] * rng.integers(3, 8)
        tokens += [SILENCE] * rng.choice([0, 12])
    return np.array(tokens)


def create_emission_scores(tokens):
    return np.where(TOKEN_TO_PHONE[tokens][:, None] == np.arange(len(PHONES)), 0.0, -8.0)


def decode_grammar(emission_scores):
    filler_scores = np.delete(emission_scores, SILENCE, 1).max(1) - 3
    uniform_scores = np.zeros(SLOT_COUNT)
    return ViterbiSearch(GRAMMAR_GRAPH, emission_scores, filler_scores, uniform_scores).find_best_path(uniform_scores)


@given(first_slot=st.integers(0, SLOT_COUNT - 1), word_count=st.integers(1, 9), seed=st.integers(0, 999))
def test_grammar_path_cycles_and_can_start_and_end_at_any_slot(first_slot, word_count, seed):
    rng = np.random.default_rng(seed)
    words = [rng.choice(SLOTS[(first_slot + index) % SLOT_COUNT]) for index in range(word_count)]
    tokens = sample_frame_tokens(words, rng)
    segments = decode_grammar(create_emission_scores(tokens))
    assert [segment.arc.text for segment in segments] == words
    assert np.array_equal(expand_to_frame_tokens(segments, 0, len(tokens)), tokens)


def test_skip_transition_allows_a_truncated_sentence():
    words = ["bin", "red", "lay", "blue", "five"]
    tokens = sample_frame_tokens(words, np.random.default_rng(0))
    assert [segment.arc.text for segment in decode_grammar(create_emission_scores(tokens))] == words


def test_out_of_grammar_speech_is_a_filler_segment():
    tokens = np.repeat([SILENCE, *encode_pronunciation(["SH", "OY1", "NG"]), SILENCE], 6)
    (segment,) = decode_grammar(create_emission_scores(tokens))
    assert segment.arc is None
    assert segment.boundaries == (6, 24)


def test_silence_decodes_to_an_empty_path():
    assert decode_grammar(create_emission_scores(np.full(50, SILENCE))) == []


@pytest.mark.parametrize(("latent_count", "has_path"), [(5, False), (6, True)])
def test_path_requires_one_frame_per_phone(latent_count, has_path):
    no_skips = SkipTransitions(np.arange(1), np.zeros((1, 1)))
    graph = WordGraph([create_arc("bin", 0, 1), create_arc("red", 1, 2)], COSTS, no_skips)
    initial_scores = np.array([0, -np.inf, -np.inf])
    final_scores = np.array([-np.inf, -np.inf, 0])
    search = ViterbiSearch(graph, np.zeros((latent_count, len(PHONES))), np.zeros(latent_count), initial_scores)
    assert (search.find_best_path(final_scores) is not None) == has_path


@pytest.mark.parametrize("seed", range(3))
def test_windowed_search_finds_the_true_path(seed, monkeypatch):
    monkeypatch.setattr(viterbi, "WINDOW_LATENTS", 90)
    monkeypatch.setattr(viterbi, "LOOKAHEAD_LATENTS", 40)
    rng = np.random.default_rng(seed)
    words = [rng.choice(SLOTS[index % SLOT_COUNT]) for index in range(30)]
    tokens = sample_frame_tokens(words, rng)
    emission_scores = create_emission_scores(tokens)
    search_window = Mock(side_effect=lambda start, end: decode_grammar(emission_scores[start:end]))
    segments = list(search_in_windows(search_window, 0, len(tokens)))
    assert search_window.call_count > 3
    assert [segment.arc.text for segment in segments] == words
    assert np.array_equal(expand_to_frame_tokens(segments, 0, len(tokens)), tokens)


def test_script_search_skips_silent_windows(monkeypatch):
    script = parse_script("bin", "")
    phones = np.full(20_000, SILENCE)
    phones[15_000:15_012] = TOKEN_TO_PHONE[list(script[0].pronunciations[0])].repeat(4)

    def get_scores(start, end):
        emission_scores = np.where(np.arange(len(PHONES)) == phones[start:end, None], 0.0, -5.0)
        return emission_scores, np.full(end - start, -3.0)

    search_spy = Mock(wraps=ViterbiSearch)
    monkeypatch.setattr(script_search, "ViterbiSearch", search_spy)
    source = EmissionSource(
        get_scores,
        is_active=phones[::LATENTS_PER_VIDEO_FRAME] != SILENCE,
        predict_durations=lambda words: [np.tile([1.4, 0.4], (3, 1)) for _ in words],
    )
    assert [(segment.start, segment.end) for segment in ScriptSearch(source, script)] == [(15_000, 15_012)]
    assert search_spy.call_count == 1
