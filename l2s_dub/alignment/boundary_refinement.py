"""Refinement of phone boundaries by the forward-backward algorithm.

The Viterbi path is the mode of the posterior over alignments. The posterior median of each boundary has a lower
expected absolute error, so this module keeps the path's words and re-estimates only their boundaries.

The path is flattened to a chain of states: phones, pauses and filler segments. Each boundary between two states may
shift by up to a fixed radius from its Viterbi position. A state is then a transition matrix from the shift of its start
to the shift of its end, whose entries combine its emission scores and its duration prior, in nats as in `viterbi`.
The forward and backward products of these matrices give each boundary's marginal posterior.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from l2s_dub.alignment.viterbi import AlignedSegment, compute_duration_log_prior, compute_prefix_sums
from l2s_dub.phones import SILENCE, TOKEN_TO_PHONE

SHIFT_RADIUS_LATENTS = 12
PAUSE_SHIFT_RADIUS_LATENTS = 24  # applies if pauses can also be inserted and deleted
MIN_PAUSE_LATENTS = 4

# In nats.
SHORT_PAUSE_COST = 20  # for a pause between words that is shorter than MIN_PAUSE_LATENTS
MIN_LOG_WEIGHT = -200  # keeps a permitted transition from underflowing to zero

FLAT_DURATION_PRIOR = (np.nan, np.nan)  # log duration statistics for a state whose durations all score 0
FILLER_COLUMN = -1  # the filler scores are appended to the phone scores as their last column


class StateChain:
    """The states of the path `segments` in order, covering `latent_count` frames.

    With `pause_costs`, one per node, every gap between segments gets an optional pause, even if the gap is empty.
    """

    def __init__(
        self, segments: Sequence[AlignedSegment], latent_count: int, pause_costs: NDArray[np.floating] | None
    ) -> None:
        self.boundaries = [0]  # state i lasts from boundaries[i] to boundaries[i + 1]
        self.score_columns: list[int] = []
        self.log_durations: list[tuple[float, float]] = []
        self.first_states: list[int] = []  # of each segment
        self.optional_pause_costs: dict[int, float] = {}  # by state; charged if the pause has a nonzero duration
        self._has_optional_pauses = pause_costs is not None

        previous_arc = None
        for segment in segments:
            arc = segment.arc
            pause_cost = pause_costs[arc.source] if pause_costs is not None and arc and previous_arc else 0
            self._add_pause(segment.start, pause_cost)
            self.first_states.append(len(self.score_columns))
            if arc:
                phones = TOKEN_TO_PHONE[list(arc.tokens)].tolist()
                self._add_states(segment.boundaries[1:], phones, arc.log_durations.tolist())
            else:
                self._add_states([segment.end], [FILLER_COLUMN], [FLAT_DURATION_PRIOR])
            previous_arc = arc
        self._add_pause(latent_count, cost=0)

    def _add_states(self, ends: Sequence[int], columns: list[int], log_durations: list[tuple[float, float]]) -> None:
        self.boundaries += ends
        self.score_columns += columns
        self.log_durations += log_durations

    def _add_pause(self, end: int, cost: float) -> None:
        if self._has_optional_pauses:
            self.optional_pause_costs[len(self.score_columns)] = cost
        if self._has_optional_pauses or end > self.boundaries[-1]:
            self._add_states([end], [SILENCE], [FLAT_DURATION_PRIOR])

    def compute_duration_scores(self, durations: NDArray[np.integer]) -> NDArray[np.floating]:
        """Return the log prior of `durations` (state, candidate), with -inf for those that are not permitted."""
        scores = np.nan_to_num(compute_duration_log_prior(durations.clip(1), np.array(self.log_durations)[:, None]))
        scores[durations <= 0] = -np.inf
        for state, cost in self.optional_pause_costs.items():
            min_duration = MIN_PAUSE_LATENTS if cost else 1
            conditions = [durations[state] == 0, durations[state] >= min_duration, durations[state] > 0]
            scores[state] = np.select(conditions, [0, -cost, -SHORT_PAUSE_COST], -np.inf)
        return scores


def compute_forward_probabilities(transitions: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return the normalized forward probabilities (boundary, shift) for `transitions` (state, start shift, end shift).

    The first boundary is fixed at the central shift, which is zero.
    """
    shift_count = transitions.shape[1]
    probabilities = [(np.arange(shift_count) == shift_count // 2).astype(float)]
    for transition in transitions:
        unnormalized = probabilities[-1] @ transition
        probabilities.append(unnormalized / unnormalized.sum())
    return np.array(probabilities)


def find_median_shift_indices(transition_scores: NDArray[np.floating]) -> NDArray[np.integer]:
    """Return each boundary's posterior median shift index for `transition_scores` (state, start shift, end shift)."""
    log_weights = transition_scores - transition_scores.max((1, 2), keepdims=True)
    transitions = np.exp(log_weights.clip(MIN_LOG_WEIGHT)) * (transition_scores > -np.inf)
    forward = compute_forward_probabilities(transitions)
    backward = compute_forward_probabilities(transitions[::-1].mT)[::-1]
    cumulative_mass = (forward * backward).cumsum(1)
    return (cumulative_mass < cumulative_mass[:, -1:] / 2).sum(1)


def refine_boundaries(
    segments: Sequence[AlignedSegment],
    emission_scores: NDArray[np.floating],
    filler_scores: NDArray[np.floating],
    pause_costs: NDArray[np.floating] | None = None,
    word_start_costs: NDArray[np.floating] | None = None,
) -> list[AlignedSegment]:
    """Return `segments` with every boundary moved to its posterior median.

    `emission_scores` and `filler_scores` are as in `ViterbiSearch`, scaled down for the correlation of adjacent frames.
    With `pause_costs` (node,), pauses can be inserted and deleted. `word_start_costs` is `SearchCosts.word_start`.
    """
    if not segments:
        return []
    latent_count = len(emission_scores)
    chain = StateChain(segments, latent_count, pause_costs)
    radius = SHIFT_RADIUS_LATENTS if pause_costs is None else PAUSE_SHIFT_RADIUS_LATENTS
    shifts = np.arange(-radius, radius + 1)
    viterbi_boundaries = np.array(chain.boundaries)
    candidate_times = (viterbi_boundaries[:, None] + shifts).clip(0, latent_count)  # (boundary, shift)

    prefix_sums = compute_prefix_sums(np.column_stack([emission_scores, filler_scores]))
    columns = np.array(chain.score_columns)[:, None]
    start_sums = prefix_sums[candidate_times[:-1], columns]  # (state, start shift)
    end_sums = prefix_sums[candidate_times[1:], columns]  # (state, end shift)

    # A state's duration changes by its end shift minus its start shift, so by up to twice the radius.
    durations = np.diff(viterbi_boundaries)[:, None] + np.arange(-2 * radius, 2 * radius + 1)
    duration_indices = 2 * radius + shifts - shifts[:, None]  # (start shift, end shift)
    duration_scores = chain.compute_duration_scores(durations)[:, duration_indices]

    transition_scores = end_sums[:, None, :] - start_sums[:, :, None] + duration_scores
    if word_start_costs is not None:
        for segment, state in zip(segments, chain.first_states, strict=True):
            if segment.arc:
                transition_scores[state] -= word_start_costs[candidate_times[state], segment.arc.source, None]

    boundaries = (viterbi_boundaries + shifts[find_median_shift_indices(transition_scores)]).tolist()
    # The medians of its two ends can leave a short remainder of an uncertain pause. The preceding phone absorbs it.
    for state, cost in chain.optional_pause_costs.items():
        if cost and boundaries[state + 1] - boundaries[state] < MIN_PAUSE_LATENTS:
            boundaries[state] = boundaries[state + 1]
    return [
        AlignedSegment(segment.arc, tuple(boundaries[state : state + len(segment.boundaries)]))
        for segment, state in zip(segments, chain.first_states, strict=True)
    ]
