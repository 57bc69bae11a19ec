"""CTC forced alignment through a token lattice, which also selects the best subword segmentation of each word.

The search has one blank state per lattice node, followed by one token state per arc.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from l2s_dub.models.pretrained.auto_avsr.tokens import BLANK_TOKEN


class Arc(NamedTuple):
    """An edge of the lattice."""

    source_node: int
    target_node: int
    token: int


@dataclass(frozen=True)
class AlignedToken:
    """A token, and the video frames in which it is emitted."""

    token: int
    start_frame: int
    end_frame: int  # exclusive
    log_prob: float  # the maximum over its frames


def build_predecessor_table(arcs: Sequence[Arc], node_count: int) -> NDArray[np.intp]:
    """Return the predecessors (state, k) of each state of the lattice with `arcs` and `node_count` nodes.

    Each row starts with one or more copies of the state itself, which serve as its self-loop and as padding.
    """
    incoming_states = defaultdict(list)
    for state, arc in enumerate(arcs, node_count):
        incoming_states[arc.target_node].append(state)
    rows = [incoming_states[node] for node in range(node_count)]
    for arc in arcs:
        # The blank can be skipped only between different tokens.
        token_states = [
            state for state in incoming_states[arc.source_node] if arcs[state - node_count].token != arc.token
        ]
        rows.append([arc.source_node, *token_states])
    row_length = 1 + max(map(len, rows))
    return np.array([[state] * (row_length - len(row)) + row for state, row in enumerate(rows)])


def align_lattice(log_probs: NDArray[np.float32], arcs: Sequence[Arc], final_node: int) -> list[AlignedToken] | None:
    """Return the Viterbi path along `arcs` from node 0 to `final_node`, or None if there is none.

    `log_probs` (frame, token) are the log-softmax output of the CTC head.
    """
    node_count = final_node + 1
    predecessors = build_predecessor_table(arcs, node_count)
    state_tokens = np.array([BLANK_TOKEN] * node_count + [arc.token for arc in arcs])
    states = np.arange(len(state_tokens))
    scores = np.where(states == 0, 0, -np.inf)
    backpointers = np.empty((len(log_probs), len(states)), np.uint8)  # columns of `predecessors`
    for frame_index, frame_log_probs in enumerate(log_probs):
        backpointers[frame_index] = scores[predecessors].argmax(1)
        scores = scores[predecessors[states, backpointers[frame_index]]] + frame_log_probs[state_tokens]

    final_states = predecessors[final_node]
    state = final_states[scores[final_states].argmax()]
    if scores[state] == -np.inf:
        return None
    state_path = np.empty(len(log_probs), int)
    for frame_index in reversed(range(len(state_path))):
        state_path[frame_index] = state
        state = predecessors[state, backpointers[frame_index, state]]

    aligned_tokens = []
    start_frame = 0
    for state, run in groupby(state_path):
        end_frame = start_frame + len(list(run))
        token = int(state_tokens[state])
        if token != BLANK_TOKEN:
            log_prob = float(log_probs[start_frame:end_frame, token].max())
            aligned_tokens.append(AlignedToken(token, start_frame, end_frame, log_prob))
        start_frame = end_frame
    return aligned_tokens
