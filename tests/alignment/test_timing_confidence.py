"""Start marginals, placement confidence, and unscripted speech within a sentence."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from l2s_dub.alignment.script_search import EmissionSource, ScriptSearch
from l2s_dub.alignment.viterbi import Arc, SearchCosts, SkipTransitions, ViterbiSearch, WordGraph
from l2s_dub.phones import PHONES, SILENCE, TOKEN_TO_PHONE
from l2s_dub.text.script import parse_script

LOG_DURATION = [np.log(4), 0.4]
UNSCRIPTED = -1


def search_with_forced_start(scores, filler_scores, start_costs, node=None, time=None):
    """Return the search of a three-word chain in which the word at `node` can start only at `time`."""
    start_costs = start_costs.copy()
    if node is not None:
        start_costs[np.arange(len(start_costs)) != time, node] = np.inf
    arcs = [
        Arc(str(index), (index + 1, index + 5), index, index + 1, np.tile(LOG_DURATION, (2, 1))) for index in range(3)
    ]
    costs = SearchCosts(pause=2, filler=3, duration_weight=1, word_start=start_costs)
    graph = WordGraph(arcs, costs, SkipTransitions(np.array([0]), np.zeros((1, 1))))
    return ViterbiSearch(graph, scores, filler_scores, np.array([0, -np.inf, -np.inf, -np.inf]))


def align_to_phones(text, frame_phones):
    scores = np.where(np.arange(len(PHONES)) == frame_phones[:, None], 0.0, -2.0)
    filler_scores = np.where(frame_phones == SILENCE, -2, -0.5)
    source = EmissionSource(
        lambda start, end: (scores[start:end], filler_scores[start:end]),
        frame_phones[::2] != SILENCE,
        lambda words: [np.tile(LOG_DURATION, (len(word.tokens), 1)) for word in words],
    )
    return list(ScriptSearch(source, parse_script(text, "test")))


def get_frame_phones(text):
    tokens = [token for word in parse_script(text, "test") for token in word.pronunciations[0]]
    return TOKEN_TO_PHONE[tokens].repeat(4)


@given(st.integers(0, 1000), st.integers(0, 2), st.integers(8, 25))
def test_a_start_marginal_is_the_score_of_the_best_path_with_that_start(seed, node, time):
    rng = np.random.default_rng(seed)
    problem = (rng.normal(size=(40, len(PHONES))), rng.normal(size=40), rng.uniform(size=(41, 4)))
    final_scores = np.array([-np.inf, -np.inf, -np.inf, 0])
    search = search_with_forced_start(*problem)
    marginals = search.compute_start_marginals(final_scores)
    best_starts = [segment.start for segment in search.find_best_path(final_scores) if segment.arc]
    assert marginals[best_starts, range(3)] == pytest.approx([marginals.max()] * 3)
    forced_marginals = search_with_forced_start(*problem, node, time).compute_start_marginals(final_scores)
    assert forced_marginals[:, (node + 1) % 3].max() == pytest.approx(marginals[time, node])


def test_confidence_is_a_half_or_so_where_the_phones_occur_twice():
    pause = np.full(100, SILENCE)
    phones = get_frame_phones("morning")
    (unique,) = align_to_phones("morning", np.r_[pause, phones, pause])
    (ambiguous,) = align_to_phones("morning", np.r_[pause, phones, pause, phones, pause])
    assert unique.confidence > 0.99
    assert 0.4 < ambiguous.confidence < 0.8


def test_unscripted_speech_within_a_sentence_is_passed_over():
    first_phones = get_frame_phones("good morning")
    segments = align_to_phones(
        "good morning everyone", np.r_[first_phones, np.full(40, UNSCRIPTED), get_frame_phones("everyone")]
    )
    assert segments[1].end == pytest.approx(len(first_phones), abs=1)
    assert segments[2].start == pytest.approx(len(first_phones) + 40, abs=1)
