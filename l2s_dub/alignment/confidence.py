"""Confidence of lip-read words, and the thresholds that decide which are voiced.

Voicing words that a real person did not say is the worst failure, so uncertain words are left unvoiced.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from l2s_dub.alignment.viterbi import AlignedSegment, expand_to_frame_tokens
from l2s_dub.models.config import ConfidenceThresholds
from l2s_dub.phones import TOKEN_TO_PHONE

# A short line can match by chance, so a line's confidence is smoothed with a prior that has this weight.
PRIOR_CONFIDENCE = 0.35
PRIOR_LATENT_COUNT = 10
SENTENCE_BOUNDARY_NODE = 0  # of the grammar's word graph


def compute_confidences(
    segments: Sequence[AlignedSegment], log_probs: NDArray[np.floating]
) -> tuple[float, list[float]]:
    """Return the confidence of the line `segments`, and of each segment: the mean posterior of the aligned phones.

    `log_probs` (latent frame, phone) covers exactly the frames of the line. A filler segment has confidence 0.
    """
    start = segments[0].start
    phones = TOKEN_TO_PHONE[expand_to_frame_tokens(segments, start, segments[-1].end)]
    posteriors = np.exp(log_probs[np.arange(len(log_probs)), phones])
    confidences = [
        float(posteriors[segment.start - start : segment.end - start].mean()) if segment.arc else 0.0
        for segment in segments
    ]
    durations = [segment.latent_count for segment in segments]
    line_confidence = np.average([*confidences, PRIOR_CONFIDENCE], weights=[*durations, PRIOR_LATENT_COUNT])
    return float(line_confidence), confidences


def apply_confidence_thresholds(
    segments: Sequence[AlignedSegment], confidences: Sequence[float], thresholds: ConfidenceThresholds
) -> list[bool]:
    """Return whether each of `segments` is a word whose entry in `confidences` meets `thresholds`.

    A word next to a truncation of its sentence has the higher threshold `edge_word`, because the lips are
    coarticulated with the missing word.
    """
    padded_arcs = [None, *(segment.arc for segment in segments), None]
    is_accepted = []
    for index, (segment, confidence) in enumerate(zip(segments, confidences, strict=True)):
        if segment.arc is None:
            is_accepted.append(False)
            continue
        previous_arc, _, next_arc = padded_arcs[index : index + 3]
        previous_node = previous_arc.target if previous_arc else SENTENCE_BOUNDARY_NODE
        next_node = next_arc.source if next_arc else SENTENCE_BOUNDARY_NODE
        is_contiguous = previous_node == segment.arc.source and next_node == segment.arc.target
        is_accepted.append(confidence >= (thresholds.word if is_contiguous else thresholds.edge_word))
    return is_accepted
