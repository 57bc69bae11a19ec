"""The confidence that an aligned word is placed correctly, from the posterior over its start time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from l2s_dub.alignment.viterbi import AlignedSegment

TOLERANCE_LATENTS = 20  # a word is placed correctly if it starts within this distance of its true start
# The calibration, fitted by log loss on speakers that the phone classifier was not trained on.
POSTERIOR_TEMPERATURE = 3.0  # in nats
ODDS_SCALE = 2.0


def attach_confidences(
    segments: Sequence[AlignedSegment], start_marginals: NDArray[np.floating]
) -> list[AlignedSegment]:
    """Give each word of `segments` the calibrated probability that it starts within TOLERANCE_LATENTS of its start.

    `start_marginals` (time, node) is the result of `ViterbiSearch.compute_start_marginals`.
    """
    results = []
    for segment in segments:
        if segment.arc:
            scores = start_marginals[:, segment.arc.source]
            weights = np.exp((scores - scores.max()) / POSTERIOR_TEMPERATURE)
            nearby_times = slice(max(0, segment.start - TOLERANCE_LATENTS), segment.start + TOLERANCE_LATENTS + 1)
            posterior = float(weights[nearby_times].sum() / weights.sum())
            confidence = ODDS_SCALE * posterior / (ODDS_SCALE * posterior + 1 - posterior)
            segment = replace(segment, confidence=min(confidence, 1.0))
        results.append(segment)
    return results
