"""Batches of sequences with different lengths.

A `padding_mask` has the shape (batch, time) and is true past the end of each sequence. None means that nothing is
padded. Convolutions zero their masked inputs, so a sequence gives the same output in a batch as alone.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence


def pad_batch(sequences: Sequence[Tensor]) -> Tensor:
    """Concatenate `sequences` (1, time, ...) into one zero-padded batch (batch, longest time, ...)."""
    if len(sequences) == 1:
        return sequences[0]
    return pad_sequence([sequence[0] for sequence in sequences], batch_first=True)


def create_padding_mask(sequences: Sequence[Tensor]) -> Tensor | None:
    """Return the padding mask of `pad_batch(sequences)`, or None if all `sequences` have the same length."""
    if len({sequence.shape[1] for sequence in sequences}) == 1:
        return None
    return ~pad_batch([sequence.new_ones(sequence.shape[:2], dtype=torch.bool) for sequence in sequences])


def apply_mask(x: Tensor, padding_mask: Tensor | None, time_axis: int = 1) -> Tensor:
    """Return `x` with zeros where `padding_mask` is true. `x` has the batch on axis 0 and time on `time_axis`."""
    if padding_mask is None:
        return x
    broadcast_shape = [size if axis in (0, time_axis) else 1 for axis, size in enumerate(x.shape)]
    return x * ~padding_mask.reshape(broadcast_shape)
