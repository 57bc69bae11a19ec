"""Fixed-size blocks of samples, for processing long audio in bounded memory."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

BLOCK_DURATION_S = 10
FLOAT32_PCM = np.dtype("<f4")


def split_into_blocks(
    chunks: Iterable[bytes], dtype: np.dtype[Any], block_sample_count: int, total_sample_count: int | None = None
) -> Iterator[NDArray[Any]]:
    """Regroup the bytes of `chunks` into arrays of `block_sample_count` samples of `dtype`. The last may be shorter.

    If `total_sample_count` is given, the audio is trimmed or zero-padded to that length.
    """
    block_byte_count = block_sample_count * dtype.itemsize
    remaining_byte_count = math.inf
    if total_sample_count is not None:
        remaining_byte_count = total_sample_count * dtype.itemsize
        chunks = chain(chunks, repeat(bytes(block_byte_count)))

    buffer = bytearray()
    for chunk in chunks:
        buffer += chunk
        while len(buffer) >= (byte_count := int(min(block_byte_count, remaining_byte_count))):
            if byte_count == 0:
                return
            yield np.frombuffer(buffer[:byte_count], dtype)
            del buffer[:byte_count]
            remaining_byte_count -= byte_count
    if buffer:
        yield np.frombuffer(buffer, dtype)
