"""Segmental Viterbi search over a word graph, which is decoding in a hidden semi-Markov model.

Graph
    Nodes are word boundaries. An arc is one pronunciation of one word, from a source node to a target node. A script
    is a chain with one node per word boundary; a grammar is a cycle with one node per slot. Each phone of each arc is
    one state, which lasts 1 to MAX_PHONE_LATENTS latent frames and has a log-normal duration prior.

Self-loops and skips
    Every node has two self-loops of any duration: a pause, and a filler (garbage) model that absorbs speech that is
    not in the graph. Skip transitions connect nodes without consuming a frame, so words can be omitted.

Scores
    Scores are log probabilities in nats, and higher is better; costs are subtracted. A path's score is the sum of its
    emission scores, its weighted duration log priors and its skip scores, minus its `SearchCosts`.

Time
    All times are latent frame indices. Time t is the boundary before frame t, so a search over T frames has the times
    0 to T.

Windows
    A search needs memory proportional to frames times states. `search_in_windows` therefore decodes a long input in
    overlapping windows.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from l2s_dub.phones import SILENCE, TOKEN_TO_PHONE

MAX_PHONE_LATENTS = 25
WINDOW_LATENTS = 2000  # must exceed the duration of any word
LOOKAHEAD_LATENTS = 750
PHONE_DURATIONS = np.arange(MAX_PHONE_LATENTS, 0, -1)  # descending, so that the matching start times ascend

# Indices of a node's two self-loops.
PAUSE_LOOP = 0
FILLER_LOOP = 1
LOOP_COUNT = 2


@dataclass(frozen=True)
class Arc:
    """One pronunciation of the word `text`, from node `source` to node `target`."""

    text: str
    tokens: tuple[int, ...]
    source: int
    target: int
    log_durations: NDArray[np.float64]  # (phone, 2): mean and standard deviation of the log duration in latent frames


@dataclass(frozen=True)
class SearchCosts:
    """Transition costs in nats. `pause` and `filler` are scalars, or arrays with one cost per node."""

    pause: float | NDArray[np.floating]  # for entering a pause
    filler: float | NDArray[np.floating]  # for entering the filler model
    duration_weight: float  # scales the duration log prior
    word: float = 0.0  # word insertion penalty
    word_start: NDArray[np.floating] | None = None  # (time, node): for starting a word from that node at that time


@dataclass(frozen=True)
class SkipTransitions:
    """Epsilon transitions among `nodes`, which consume no frame and emit no word."""

    nodes: NDArray[np.integer]
    scores: NDArray[np.floating]  # (from, to), indexed by position in `nodes`; the diagonal is zero

    def propagate_scores(self, node_scores: NDArray[np.floating]) -> NDArray[np.floating]:
        """Return the best score at each node after at most one skip from `node_scores`."""
        propagated = node_scores.copy()
        propagated[self.nodes] = (node_scores[self.nodes, None] + self.scores).max(0)
        return propagated

    def find_source_node(self, node_scores: NDArray[np.floating], node: int) -> int:
        """Return the node from which `propagate_scores(node_scores)` reaches `node`, which may be `node` itself."""
        positions = np.flatnonzero(self.nodes == node)
        if not len(positions):
            return node
        return int(self.nodes[(node_scores[self.nodes] + self.scores[:, positions[0]]).argmax()])


@dataclass(frozen=True)
class AlignedSegment:
    """One word of a path, or a filler segment if `arc` is None. Pauses are the gaps between segments."""

    arc: Arc | None
    boundaries: tuple[int, ...]  # each phone's start time, then the end time; for a filler, its start and end
    confidence: float | None = None  # the probability that the word is placed correctly, if it was computed

    @property
    def start(self) -> int:
        """The index of the first latent frame."""
        return self.boundaries[0]

    @property
    def end(self) -> int:
        """The index after the last latent frame."""
        return self.boundaries[-1]

    @property
    def latent_count(self) -> int:
        """The duration in latent frames."""
        return self.end - self.start

    def shift_nodes(self, offset: int) -> AlignedSegment:
        """Return a copy with `offset` added to the node indices of its arc."""
        if self.arc is None:
            return self
        arc = replace(self.arc, source=offset + self.arc.source, target=offset + self.arc.target)
        return replace(self, arc=arc)

    def shift_frames(self, offset: int) -> AlignedSegment:
        """Return a copy that is `offset` latent frames later."""
        return replace(self, boundaries=tuple(boundary + offset for boundary in self.boundaries))


def compute_duration_log_prior(
    durations: NDArray[np.integer], log_durations: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return the log-normal log density of `durations`, up to a constant.

    The last axis of `log_durations` holds the mean and standard deviation; the others broadcast with `durations`.
    """
    mean = log_durations[..., 0]
    std = log_durations[..., 1]
    return -0.5 * ((np.log(durations) - mean) / std) ** 2 - np.log(durations * std)


def compute_prefix_sums(scores: NDArray[np.floating]) -> NDArray[np.float64]:
    """Return the sums (time, column) of `scores` (latent frame, column) over all frames before each time."""
    return np.pad(scores.cumsum(0, dtype=float), ((1, 0), (0, 0)))


class WordGraph:
    """A graph of `arcs` with its `costs` and `skips`, flattened to arrays with one state per phone of each arc."""

    def __init__(self, arcs: Sequence[Arc], costs: SearchCosts, skips: SkipTransitions) -> None:
        self.arcs = sorted(arcs, key=lambda arc: arc.target)  # the search reduces over runs of equal targets
        self.costs = costs
        self.skips = skips

        # Indexed by arc.
        phone_counts = np.array([len(arc.tokens) for arc in self.arcs])
        self.last_states = phone_counts.cumsum() - 1
        self.first_states = self.last_states - phone_counts + 1
        self.source_nodes = np.array([arc.source for arc in self.arcs])
        self.target_nodes = np.array([arc.target for arc in self.arcs])
        self.node_count = int(max(self.source_nodes.max(), self.target_nodes.max())) + 1
        # (loop, node)
        self.loop_costs = np.stack([np.broadcast_to(cost, self.node_count) for cost in (costs.pause, costs.filler)])

        self.state_phones = TOKEN_TO_PHONE[np.concatenate([arc.tokens for arc in self.arcs])]
        state_log_durations = np.concatenate([arc.log_durations for arc in self.arcs])
        # (duration as in PHONE_DURATIONS, state)
        self.duration_scores = costs.duration_weight * compute_duration_log_prior(
            PHONE_DURATIONS[:, None], state_log_durations
        )


class ViterbiSearch:
    """The Viterbi trellis of `graph`. The constructor runs the forward pass, and `find_best_path` backtraces.

    `emission_scores` is (latent frame, phone), `filler_scores` is (latent frame,), and `initial_scores` is the score of
    starting at each node.

    Entry scores are stored minus the prefix sum of their emission scores at the entry time. Adding the prefix sum at
    the exit time then scores a segment of any duration. No backpointers are stored: the backtrace repeats the argmax.
    """

    def __init__(
        self,
        graph: WordGraph,
        emission_scores: NDArray[np.floating],
        filler_scores: NDArray[np.floating],
        initial_scores: NDArray[np.floating],
    ) -> None:
        self._graph = graph
        time_count = len(emission_scores) + 1
        self._phone_sums = compute_prefix_sums(emission_scores)  # (time, phone)
        # (time, loop)
        self._loop_sums = np.column_stack([self._phone_sums[:, SILENCE], compute_prefix_sums(filler_scores[:, None])])
        # (MAX_PHONE_LATENTS + time, state); the leading rows stand for start times before 0.
        self._state_entries = np.full((MAX_PHONE_LATENTS + time_count, len(graph.state_phones)), -np.inf)
        self._loop_entries = np.empty((time_count, LOOP_COUNT, graph.node_count))
        self._node_scores = np.empty((time_count, graph.node_count))  # before skips
        self._run_forward_pass(initial_scores)

    def _run_forward_pass(self, initial_scores: NDArray[np.floating]) -> None:
        graph = self._graph
        costs = graph.costs
        target_nodes, first_arc_indices = np.unique(graph.target_nodes, return_index=True)
        best_loop_entries = np.full((LOOP_COUNT, graph.node_count), -np.inf)
        for time, loop_sums in enumerate(self._loop_sums[:, :, None]):
            # Exit each phone state, with its best duration.
            state_sums = self._phone_sums[time, graph.state_phones]
            recent_entries = self._state_entries[time : time + MAX_PHONE_LATENTS]
            state_exits = (recent_entries + graph.duration_scores).max(0) + state_sums

            # Reach each node from one of its self-loops or from the last phone of an arc, then allow one skip.
            node_scores = (best_loop_entries + loop_sums).max(0) if time else initial_scores.astype(float)
            word_exits = np.maximum.reduceat(state_exits[graph.last_states], first_arc_indices)
            node_scores[target_nodes] = np.maximum(node_scores[target_nodes], word_exits)
            self._node_scores[time] = node_scores
            node_scores = graph.skips.propagate_scores(node_scores)

            # Enter the self-loops. Leading silence has no pause cost.
            self._loop_entries[time] = node_scores - loop_sums - graph.loop_costs
            if time == 0:
                self._loop_entries[0, PAUSE_LOOP] = node_scores
            np.maximum(best_loop_entries, self._loop_entries[time], out=best_loop_entries)

            # Enter each phone state from the previous phone, or from the source node if it is an arc's first.
            if costs.word_start is not None:
                node_scores -= costs.word_start[time]
            entries = self._state_entries[MAX_PHONE_LATENTS + time]
            entries[1:] = state_exits[:-1]
            entries[graph.first_states] = node_scores[graph.source_nodes] - costs.word
            entries -= state_sums

    def compute_start_marginals(self, final_scores: NDArray[np.floating]) -> NDArray[np.floating]:
        """Return the score (time, node) of the best whole path in which a word starts from that node at that time.

        These max-marginals are the forward scores plus those of a backward pass from `final_scores`.
        """
        graph = self._graph
        costs = graph.costs
        time_count = len(self._node_scores)
        ascending_duration_scores = graph.duration_scores[::-1]
        # As in the forward pass, but each exit score is stored plus the prefix sum of its emission scores.
        state_exits = np.full((time_count + MAX_PHONE_LATENTS, len(graph.state_phones)), -np.inf)
        best_loop_exits = np.full((LOOP_COUNT, graph.node_count), -np.inf)
        marginals = np.full((time_count, graph.node_count), -np.inf)
        for time in reversed(range(time_count)):
            state_sums = self._phone_sums[time, graph.state_phones]
            loop_sums = self._loop_sums[time, :, None]
            later_exits = state_exits[time + 1 : time + 1 + MAX_PHONE_LATENTS]
            state_entries = (later_exits + ascending_duration_scores).max(0)
            word_scores = state_entries[graph.first_states]
            forward_scores = self._state_entries[MAX_PHONE_LATENTS + time, graph.first_states]
            np.maximum.at(marginals[time], graph.source_nodes, forward_scores + word_scores)

            node_scores = np.full(graph.node_count, -np.inf)
            np.maximum.at(node_scores, graph.source_nodes, word_scores - state_sums[graph.first_states] - costs.word)
            if costs.word_start is not None:
                node_scores -= costs.word_start[time]
            node_scores = np.maximum(node_scores, (best_loop_exits - loop_sums - graph.loop_costs).max(0))
            node_scores[graph.skips.nodes] = (graph.skips.scores + node_scores[graph.skips.nodes]).max(1)
            trailing_silence_score = self._loop_sums[-1, PAUSE_LOOP] - self._loop_sums[time, PAUSE_LOOP]
            node_scores = np.maximum(node_scores, trailing_silence_score + final_scores)

            np.maximum(best_loop_exits, node_scores + loop_sums, out=best_loop_exits)
            exits = state_exits[time]
            exits[:-1] = state_entries[1:] - state_sums[1:]
            exits[graph.last_states] = node_scores[graph.target_nodes]
            exits += state_sums
        return marginals

    def _backtrace_phone(self, end: int, state: int) -> tuple[float, int]:
        """Return the best score for exiting `state` at time `end`, and the start time that gives it."""
        scores = self._state_entries[end : end + MAX_PHONE_LATENTS, state] + self._graph.duration_scores[:, state]
        best_index = int(scores.argmax())
        score = scores[best_index] + self._phone_sums[end, self._graph.state_phones[state]]
        return score, end - int(PHONE_DURATIONS[best_index])

    def _backtrace_loop(self, end: int, node: int, loop: int) -> tuple[float, int]:
        """Return the best score for exiting the self-loop `loop` of `node` at time `end`, and its start time."""
        start = int(self._loop_entries[:end, loop, node].argmax())
        return self._loop_entries[start, loop, node] + self._loop_sums[end, loop], start

    def _backtrace_word(self, end: int, arc_index: int) -> AlignedSegment:
        """Return the best alignment of arc `arc_index` that ends at time `end`."""
        graph = self._graph
        boundaries = [end]
        for state in range(graph.last_states[arc_index], graph.first_states[arc_index] - 1, -1):
            _, start = self._backtrace_phone(boundaries[0], state)
            boundaries.insert(0, start)
        return AlignedSegment(graph.arcs[arc_index], tuple(boundaries))

    def find_best_path(self, final_scores: NDArray[np.floating]) -> list[AlignedSegment] | None:
        """Return the segments of the best path in time order, or None if the frames are too few for any path.

        `final_scores` is the score of ending at each node.
        """
        graph = self._graph
        # The path may stop at any time, followed by trailing silence that has no pause cost.
        trailing_silence_scores = self._loop_sums[-1, PAUSE_LOOP] - self._loop_sums[:, PAUSE_LOOP, None]
        path_scores = self._node_scores + trailing_silence_scores + final_scores
        time, node = map(int, np.unravel_index(path_scores.argmax(), path_scores.shape))
        if path_scores[time, node] == -np.inf:
            return None

        segments = []
        while time > 0:
            # The candidates are the self-loops, followed by the arcs into `node`.
            arc_indices = np.flatnonzero(graph.target_nodes == node)
            candidates = [self._backtrace_loop(time, node, loop) for loop in range(LOOP_COUNT)]
            candidates += [self._backtrace_phone(time, int(graph.last_states[index])) for index in arc_indices]
            best_index = int(np.argmax([score for score, _ in candidates]))
            _, start = candidates[best_index]
            if best_index == FILLER_LOOP:
                segments.append(AlignedSegment(None, (start, time)))
            elif best_index != PAUSE_LOOP:
                arc_index = int(arc_indices[best_index - LOOP_COUNT])
                segments.append(self._backtrace_word(time, arc_index))
                start = segments[-1].start
                node = int(graph.source_nodes[arc_index])
            time = start
            node = graph.skips.find_source_node(self._node_scores[time], node)
        return segments[::-1]


def search_in_windows(
    search_window: Callable[[int, int], list[AlignedSegment]], start: int, end: int
) -> Iterator[AlignedSegment]:
    """Yield the path from latent frame `start` to `end`, in bounded memory.

    `search_window(start, end)` returns one window's path, with times relative to the window's start. Only segments that
    end within the first WINDOW_LATENTS are committed. The rest is decoded again in the next window, since later frames
    can change it. The next window is not searched until all committed segments have been consumed.
    """
    while end - start > WINDOW_LATENTS + LOOKAHEAD_LATENTS:
        commit_end = start + WINDOW_LATENTS
        segments = [segment.shift_frames(start) for segment in search_window(start, commit_end + LOOKAHEAD_LATENTS)]
        yield from (segment for segment in segments if segment.end <= commit_end)
        uncommitted_word_starts = [segment.start for segment in segments if segment.arc and segment.end > commit_end]
        start = min([commit_end, *uncommitted_word_starts])
    yield from (segment.shift_frames(start) for segment in search_window(start, end))


def expand_to_frame_tokens(segments: Sequence[AlignedSegment], start: int, end: int) -> NDArray[np.int64]:
    """Return one token per latent frame from `start` to `end`, a range that must contain all `segments`.

    Pauses and filler segments get SILENCE.
    """
    tokens = np.full(end - start, SILENCE)
    for segment in segments:
        if segment.arc:
            durations = np.diff(segment.boundaries)
            tokens[segment.start - start : segment.end - start] = np.repeat(segment.arc.tokens, durations)
    return tokens
