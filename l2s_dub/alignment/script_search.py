"""The Viterbi search of a script against an emission source, one window at a time.

The word graph is a chain in which node i is the boundary before word i, with one arc per pronunciation. The script and
the video may disagree, so the filler model can absorb unscripted speech between any two words, and skip
transitions can omit whole sentences. Each window's graph has only the words that the window can reach, so memory does
not depend on the length of the script. See `viterbi` for the model.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from l2s_dub.alignment.boundary_refinement import refine_boundaries
from l2s_dub.alignment.timing_confidence import attach_confidences
from l2s_dub.alignment.viterbi import (
    AlignedSegment,
    Arc,
    SearchCosts,
    SkipTransitions,
    ViterbiSearch,
    WordGraph,
    search_in_windows,
)
from l2s_dub.constants import LATENTS_PER_VIDEO_FRAME
from l2s_dub.phones import SILENCE, WordContext
from l2s_dub.text.script import ScriptWord

# In nats.
MID_PHRASE_PAUSE_COST = 5.0  # with a lower cost, a sentence stretches across unscripted speech
PHRASE_BOUNDARY_PAUSE_COST = 1.0
REFINEMENT_PAUSE_COST = 1.0  # added in boundary refinement, which sums over all durations of a pause
FILLER_COST = 8.0
MID_SENTENCE_FILLER_COST = 14.0  # for a hesitation, repeat or false start that the transcript omits
TURN_START_BONUS = 10.0  # for a sentence that starts where the editing suggests it
SKIP_COST = 10.0
SKIP_COST_PER_PHONE = 1.0

# The Gaussian prior on the number of phones in a window, and the number above which words are left out of the graph.
PROGRESS_RELATIVE_STD = 0.3
PROGRESS_BASE_STD_PHONES = 10
MAX_PROGRESS_RATIO = 1.5
MAX_PROGRESS_EXCESS_PHONES = 100

MAX_CONSTRAINT_DEVIATIONS = 5  # a word is not searched for this many standard deviations outside its time constraint

# Scaled log likelihoods of the phones (latent frame, phone), and of the filler model (latent frame,).
type EmissionScores = tuple[NDArray[np.floating], NDArray[np.floating]]
# Returns `Arc.log_durations` for each word.
type DurationModel = Callable[[Sequence[WordContext]], list[NDArray[np.float64]]]


@dataclass(frozen=True)
class EmissionSource:
    """Emission scores per latent frame, from video or audio, with the speech mask and the duration model."""

    get_scores: Callable[[int, int], EmissionScores]  # takes the start and end latent frame indices
    is_active: NDArray[np.bool_]  # (video frame,): whether the frame may contain speech
    predict_durations: DurationModel
    # (video frame,), or None if no frame is marked.
    is_hidden: NDArray[np.bool_] | None = None  # whether the scores are uninformative, as under a cutaway
    is_turn_start: NDArray[np.bool_] | None = None  # whether the editing suggests that a sentence starts here

    @property
    def latent_count(self) -> int:
        """The total number of latent frames."""
        return len(self.is_active) * LATENTS_PER_VIDEO_FRAME

    def count_observed_latents(self, start: int, end: int) -> int:
        """Return the number of latent frames from `start` to `end` that are not hidden."""
        if self.is_hidden is None:
            return end - start
        return int((~self.is_hidden[np.arange(start, end) // LATENTS_PER_VIDEO_FRAME]).sum())

    def count_active_frames(self, latent_range: range | None) -> int:
        """Return the number of active video frames in `latent_range`, or in the whole source if it is None."""
        latent_range = latent_range or range(self.latent_count)
        start_frame = latent_range.start // LATENTS_PER_VIDEO_FRAME
        end_frame = latent_range.stop // LATENTS_PER_VIDEO_FRAME
        return int(self.is_active[start_frame:end_frame].sum())


@dataclass(frozen=True)
class StartHints:
    """Each word's expected start, in latent frames. The cost has heavy tails, so that the lips can overrule it."""

    expected_starts: NDArray[np.floating]  # (word,)
    standard_deviations: NDArray[np.floating]  # (word,); infinite for a word without a hint

    def compute_costs(self, times: NDArray[np.integer], word_slice: slice) -> NDArray[np.floating]:
        """Return the cost (time, word) in nats of starting each word of `word_slice` at each of `times`."""
        deviations = (times[:, None] - self.expected_starts[word_slice]) / self.standard_deviations[word_slice]
        return np.log1p(0.5 * np.square(deviations))


@dataclass(frozen=True)
class TimeConstraints:
    """A soft prior on each word's start time, in latent frames: flat within its interval and Gaussian outside."""

    earliest_starts: NDArray[np.floating]  # (word,)
    latest_starts: NDArray[np.floating]  # (word,)
    standard_deviation: float
    start_hints: StartHints | None = None  # a further prior within the intervals

    @property
    def search_radius(self) -> float:
        """The distance outside its interval beyond which a word is not searched for."""
        return MAX_CONSTRAINT_DEVIATIONS * self.standard_deviation

    def compute_costs(self, times: NDArray[np.integer], word_slice: slice) -> NDArray[np.floating]:
        """Return the cost (time, word) in nats of starting each word of `word_slice` at each of `times`."""
        frames_early = self.earliest_starts[word_slice] - times[:, None]
        frames_late = times[:, None] - self.latest_starts[word_slice]
        distances = np.maximum(frames_early, frames_late).clip(0)
        costs = 0.5 * np.square(distances / self.standard_deviation)
        return costs + self.start_hints.compute_costs(times, word_slice) if self.start_hints else costs


def count_phones(script: Sequence[ScriptWord]) -> int:
    """Return the number of phones in `script`, using each word's shortest pronunciation."""
    return sum(min(map(len, word.pronunciations)) for word in script)


def find_first_true(mask: NDArray[np.bool_]) -> int:
    """Return the index of the first true element of `mask`, or its length if there is none."""
    return int(np.append(mask, True).argmax())


class ScriptSearch:
    """A single-use iterable over the words of `script` that align to `source`, in order and without filler segments.

    Each segment's `arc.source` is its word's index in `script`. `constraints` is an optional prior on the start times,
    and `latent_range` restricts the search to those latent frames.
    """

    def __init__(
        self,
        source: EmissionSource,
        script: Sequence[ScriptWord],
        constraints: TimeConstraints | None = None,
        latent_range: range | None = None,
    ) -> None:
        self._source = source
        self._script = script
        self._constraints = constraints
        self._latent_range = latent_range or range(source.latent_count)
        self._start_node = 0  # where the next window starts; also the index of the first uncommitted word
        self.mid_sentence_filler_cost = 0.0  # the total that the yielded path has paid, in nats

        # Indexed by node. A change of subtitle cue counts as a sentence boundary.
        self._phone_offsets = np.cumsum([0, *(count_phones([word]) for word in script)])
        inner_boundaries = [
            word.is_sentence_end or word.subtitle_cue != next_word.subtitle_cue for word, next_word in pairwise(script)
        ]
        self._is_sentence_boundary = np.array([True, *inner_boundaries, True])
        has_boundary_tone = np.array([True, *(bool(word.boundary_tone) for word in script)])
        self._is_phrase_boundary = self._is_sentence_boundary | has_boundary_tone

    def __iter__(self) -> Iterator[AlignedSegment]:
        for segment in search_in_windows(self._search_window, self._latent_range.start, self._latent_range.stop):
            if segment.arc:
                self._start_node = segment.arc.target
                yield segment
            elif not self._is_sentence_boundary[self._start_node]:
                self.mid_sentence_filler_cost += MID_SENTENCE_FILLER_COST

    def _search_window(self, start: int, end: int) -> list[AlignedSegment]:
        """Return the best path from latent frame `start` to `end`, with times relative to `start`."""
        if self._constraints:
            self._skip_expired_sentences(start, self._constraints)
        final_scores = self._compute_final_scores(start, end)
        word_count = len(final_scores) - 1
        if word_count == 0:
            return []
        emission_scores, filler_scores = self._source.get_scores(start, end)
        if final_scores.argmax() == 0 and (emission_scores.argmax(1) == SILENCE).all():
            return []  # neither the final scores nor any frame favors a word, so the empty path is optimal

        graph = self._build_graph(word_count, start, end)
        initial_scores = np.append(0, np.full(word_count, -np.inf))
        search = ViterbiSearch(graph, emission_scores, filler_scores, initial_scores)
        segments = search.find_best_path(final_scores) or []
        pause_costs = np.asarray(graph.costs.pause) + REFINEMENT_PAUSE_COST
        segments = refine_boundaries(segments, emission_scores, filler_scores, pause_costs, graph.costs.word_start)
        segments = attach_confidences(segments, search.compute_start_marginals(final_scores))
        return [segment.shift_nodes(self._start_node) for segment in segments]

    def _skip_expired_sentences(self, start: int, constraints: TimeConstraints) -> None:
        """Advance past the sentences whose `constraints` expire before latent frame `start`, to bound the graph."""
        is_reachable = constraints.latest_starts[self._start_node :] + constraints.search_radius >= start
        expired_word_count = find_first_true(is_reachable)
        is_boundary = self._is_sentence_boundary[self._start_node : self._start_node + expired_word_count + 1]
        self._start_node += int(np.flatnonzero(is_boundary).max(initial=0))

    def _compute_final_scores(self, start: int, end: int) -> NDArray[np.floating]:
        """Return the score of ending the window from `start` to `end` at each node, beginning with the start node.

        The result stops at the last reachable node, and so determines the size of the window's graph.
        """
        constraints = self._constraints
        phone_counts = self._phone_offsets[self._start_node :] - self._phone_offsets[self._start_node]
        word_count = int(phone_counts.searchsorted(end - start))  # a phone needs at least one frame
        if constraints:
            is_too_late = constraints.earliest_starts[self._start_node :] > end + constraints.search_radius
            word_count = min(word_count, find_first_true(is_too_late))
        reachable_counts = phone_counts[: word_count + 1]

        if end == self._latent_range.stop:
            return self._score_last_window(phone_counts[-1] - reachable_counts)
        if constraints:
            # Charge for every phone that should have started by `end` and has not been reached.
            due_word_count = find_first_true(constraints.latest_starts[self._start_node :] > end)
            return -SKIP_COST_PER_PHONE * (phone_counts[due_word_count] - reachable_counts).clip(0)
        return self._score_progress(reachable_counts, phone_counts[-1], start, end)

    def _score_last_window(self, skipped_phone_counts: NDArray[np.integer]) -> NDArray[np.floating]:
        """Return the final scores for nodes that leave `skipped_phone_counts` phones of the script unaligned.

        The path must end at a sentence boundary or at the start node.
        """
        is_boundary = self._is_sentence_boundary[self._start_node : self._start_node + len(skipped_phone_counts)]
        skip_scores = -SKIP_COST * (skipped_phone_counts > 0) - SKIP_COST_PER_PHONE * skipped_phone_counts
        scores = np.where(is_boundary, skip_scores, -np.inf)
        scores[0] = -SKIP_COST - SKIP_COST_PER_PHONE * skipped_phone_counts[0]
        return scores

    def _score_progress(
        self, phone_counts: NDArray[np.integer], remaining_phone_count: int, start: int, end: int
    ) -> NDArray[np.floating]:
        """Return the log prior that the window from `start` to `end` contains each of `phone_counts` phones.

        Visual emissions constrain the position in the script only weakly. The window is therefore expected to have the
        same fraction of the `remaining_phone_count` phones as of the remaining active frames.
        """
        start_frame = start // LATENTS_PER_VIDEO_FRAME
        is_active = self._source.is_active[start_frame : self._latent_range.stop // LATENTS_PER_VIDEO_FRAME]
        window_active_count = is_active[: (end - start) // LATENTS_PER_VIDEO_FRAME].sum()
        expected_count = remaining_phone_count * window_active_count / max(1, int(is_active.sum()))
        max_count = MAX_PROGRESS_RATIO * expected_count + MAX_PROGRESS_EXCESS_PHONES
        phone_counts = phone_counts[: phone_counts.searchsorted(max_count) + 1]
        std = PROGRESS_RELATIVE_STD * expected_count + PROGRESS_BASE_STD_PHONES
        return -0.5 * ((phone_counts - expected_count) / std) ** 2

    def _get_word_context(self, word_index: int, tokens: tuple[int, ...]) -> WordContext:
        """Return the pronunciation `tokens` of word `word_index` with the adjacent tokens of its phrase."""
        previous_token = SILENCE
        if not self._is_phrase_boundary[word_index]:
            previous_token = self._script[word_index - 1].pronunciations[0][-1]
        next_token = SILENCE
        if not self._is_phrase_boundary[word_index + 1]:
            next_token = self._script[word_index + 1].pronunciations[0][0]
        return WordContext(previous_token, tokens, next_token)

    def _build_arcs(self, word_count: int) -> list[Arc]:
        """Return an arc for each pronunciation of the next `word_count` words. The start node becomes node 0."""
        words = self._script[self._start_node : self._start_node + word_count]
        variants = [(node, tokens) for node, word in enumerate(words) for tokens in word.pronunciations]
        contexts = [self._get_word_context(self._start_node + node, tokens) for node, tokens in variants]
        return [
            Arc(words[node].text, tokens, node, node + 1, log_durations)
            for (node, tokens), log_durations in zip(variants, self._source.predict_durations(contexts), strict=True)
        ]

    def _build_skips(self, is_sentence_boundary: NDArray[np.bool_]) -> SkipTransitions:
        """Return forward skips among node 0 and the nodes that are marked in `is_sentence_boundary`."""
        nodes = np.union1d([0], np.flatnonzero(is_sentence_boundary))
        phone_offsets = self._phone_offsets[self._start_node + nodes]
        skipped_phone_counts = phone_offsets - phone_offsets[:, None]  # (from, to); negative for a backward skip
        forward_scores = -SKIP_COST - SKIP_COST_PER_PHONE * skipped_phone_counts
        scores = np.select([skipped_phone_counts > 0, skipped_phone_counts == 0], [forward_scores, 0], -np.inf)
        return SkipTransitions(nodes, scores)

    def _build_graph(self, word_count: int, start: int, end: int) -> WordGraph:
        """Return the graph of the next `word_count` words, for the window from latent frame `start` to `end`."""
        node_slice = slice(self._start_node, self._start_node + word_count + 1)
        is_sentence_boundary = self._is_sentence_boundary[node_slice]
        word_start_costs = np.zeros((end - start + 1, word_count + 1))  # (time, node)
        if self._source.is_turn_start is not None:
            is_turn_start = self._source.is_turn_start[np.arange(start, end) // LATENTS_PER_VIDEO_FRAME]
            word_start_costs[:-1] -= TURN_START_BONUS * np.outer(is_turn_start, is_sentence_boundary)
        if self._constraints:
            word_slice = slice(self._start_node, self._start_node + word_count)
            word_costs = self._constraints.compute_costs(np.arange(start, end + 1), word_slice)
            word_start_costs[:, :-1] += word_costs  # no word starts at the last node
        costs = SearchCosts(
            pause=np.where(self._is_phrase_boundary[node_slice], PHRASE_BOUNDARY_PAUSE_COST, MID_PHRASE_PAUSE_COST),
            filler=np.where(is_sentence_boundary, FILLER_COST, MID_SENTENCE_FILLER_COST),
            duration_weight=1,
            word_start=word_start_costs,
        )
        return WordGraph(self._build_arcs(word_count), costs, self._build_skips(is_sentence_boundary))
