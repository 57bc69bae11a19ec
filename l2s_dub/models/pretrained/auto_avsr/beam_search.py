"""Joint CTC and attention beam search (Watanabe et al., 2017)."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from l2s_dub.models.pretrained.auto_avsr.ctc_prefix_scores import LOG_ZERO, CtcPrefixScores
from l2s_dub.models.pretrained.auto_avsr.tokens import BLANK_TOKEN

PRE_BEAM_RATIO = 1.5  # CTC scores only the decoder's top PRE_BEAM_RATIO * beam_size tokens

type DecoderStep = Callable[[Tensor, Tensor], Tensor]  # see `IncrementalDecoder.__call__`


@dataclass(frozen=True)
class Hypothesis:
    """A complete token sequence with its joint score."""

    tokens: list[int]
    decoder_log_probs: list[float]  # one per token
    score: float


def run_beam_search(decode_step: DecoderStep, ctc_log_probs: Tensor, beam_size: int, ctc_weight: float) -> Hypothesis:
    """Return the best hypothesis, weighting `ctc_log_probs` (frame, token) by `ctc_weight` against `decode_step`.

    Token 0 is the blank, and the last token both starts and ends a sentence.
    """
    frame_count, vocabulary_size = ctc_log_probs.shape
    end_token = vocabulary_size - 1
    candidate_count = min(int(PRE_BEAM_RATIO * beam_size), vocabulary_size)
    best = Hypothesis([], [], LOG_ZERO)

    # The beam starts with one empty hypothesis.
    prefix_scores = CtcPrefixScores.create_empty(ctc_log_probs)
    beam_tokens = torch.zeros(1, 0, dtype=torch.long)
    beam_log_probs = torch.zeros(1, 0, dtype=torch.double)
    parent_indices = torch.tensor([0])
    new_tokens = torch.tensor([end_token])

    for _ in range(frame_count + 1):
        next_log_probs = decode_step(parent_indices, new_tokens).double()
        top_tokens = next_log_probs.topk(candidate_count).indices
        candidates = torch.column_stack([top_tokens, torch.full((len(top_tokens),), end_token)])
        decoder_scores = beam_log_probs.sum(1, keepdim=True) + next_log_probs.gather(1, candidates)
        is_special = (top_tokens == BLANK_TOKEN) | (top_tokens == end_token)
        extension_scores = prefix_scores.score_extensions(top_tokens).masked_fill(is_special, LOG_ZERO)
        ctc_scores = torch.column_stack([extension_scores, prefix_scores.final_scores])
        joint_scores = (1 - ctc_weight) * decoder_scores + ctc_weight * ctc_scores

        scores, flat_indices = joint_scores.flatten().topk(min(beam_size, joint_scores.numel()))
        parent_indices = flat_indices // joint_scores.shape[1]
        new_tokens = candidates.flatten()[flat_indices]
        is_complete = new_tokens == end_token
        for parent_index, score in zip(parent_indices[is_complete].tolist(), scores[is_complete].tolist(), strict=True):
            if score > best.score:
                best = Hypothesis(beam_tokens[parent_index].tolist(), beam_log_probs[parent_index].tolist(), score)

        # Scores only decrease with length, so a prefix that scores below a complete hypothesis is pruned.
        is_active = ~is_complete & (scores > best.score)
        if not is_active.any():
            break
        parent_indices = parent_indices[is_active]
        new_tokens = new_tokens[is_active]
        new_log_probs = next_log_probs[parent_indices, new_tokens]
        beam_tokens = torch.column_stack([beam_tokens[parent_indices], new_tokens])
        beam_log_probs = torch.column_stack([beam_log_probs[parent_indices], new_log_probs])
        prefix_scores = prefix_scores.extend_prefixes(parent_indices, new_tokens)
    return best
