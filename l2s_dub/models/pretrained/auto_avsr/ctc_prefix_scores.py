"""CTC prefix probabilities (Graves, 2008; Watanabe et al., 2017), vectorized over frames. All are logarithms."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from l2s_dub.models.pretrained.auto_avsr.tokens import BLANK_TOKEN

LOG_ZERO = -torch.inf


def solve_forward_recurrence(incoming: Tensor, emissions: Tensor) -> Tensor:
    """Solve y[t + 1] = (y[t] + `incoming`[t]) * `emissions`[t] with y[0] = 0, along the last axis, in log space.

    It divides by cumulative products whose logarithms are large, so the inputs must be float64.
    """
    cumulative = F.pad(emissions.cumsum(-1), (1, 0))
    solution = cumulative[..., 1:] + (incoming - cumulative)[..., :-1].logcumsumexp(-1)
    return F.pad(solution, (1, 0), value=LOG_ZERO)


@dataclass(frozen=True)
class CtcPrefixScores:
    """For each prefix in a beam and each t, the probability that the first t frames decode to exactly that prefix."""

    emissions: Tensor  # (token, frame)
    last_tokens: Tensor  # (beam,)
    blank_scores: Tensor  # (beam, frame + 1); summed over the paths that end with a blank
    total_scores: Tensor  # (beam, frame + 1); summed over all paths

    @classmethod
    def create_empty(cls, log_probs: Tensor) -> CtcPrefixScores:
        """Return the scores of the empty prefix, given the CTC head's `log_probs` (frame, token)."""
        emissions = log_probs.T.double().contiguous()
        all_blank_scores = F.pad(emissions[BLANK_TOKEN].cumsum(0), (1, 0))[None]
        return cls(emissions, torch.tensor([BLANK_TOKEN]), all_blank_scores, all_blank_scores)

    @property
    def final_scores(self) -> Tensor:
        """The probability (beam,) that each prefix is the complete transcript."""
        return self.total_scores[:, -1]

    def score_extensions(self, tokens: Tensor) -> Tensor:
        """Return the probability that the transcript starts with a prefix and then each of its `tokens` (beam, k)."""
        new_token_scores = (self.total_scores[:, None, :-1] + self.emissions[tokens]).logsumexp(2)
        # A repeated token must be preceded by a blank.
        repeat_scores = (self.blank_scores[:, :-1] + self.emissions[self.last_tokens]).logsumexp(1)
        return torch.where(tokens == self.last_tokens[:, None], repeat_scores[:, None], new_token_scores)

    def extend_prefixes(self, parent_indices: Tensor, tokens: Tensor) -> CtcPrefixScores:
        """Return the scores of the prefixes at `parent_indices` (beam,) with `tokens` (beam,) appended."""
        is_repeat = (tokens == self.last_tokens[parent_indices])[:, None]
        incoming = torch.where(is_repeat, self.blank_scores[parent_indices], self.total_scores[parent_indices])
        token_scores = solve_forward_recurrence(incoming, self.emissions[tokens])
        blank_scores = solve_forward_recurrence(token_scores, self.emissions[BLANK_TOKEN])
        return CtcPrefixScores(self.emissions, tokens, blank_scores, torch.logaddexp(token_scores, blank_scores))
