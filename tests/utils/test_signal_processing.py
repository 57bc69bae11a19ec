"""Properties of run detection and smoothing."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from l2s_dub.utils.signal_processing import find_runs, smooth_gaussian


@given(mask=st.lists(st.booleans(), max_size=40), max_gap=st.integers(0, 4))
def test_runs_cover_every_true_element_and_are_more_than_max_gap_apart(mask, max_gap):
    ranges = find_runs(np.array(mask, bool), max_gap)
    assert sum(sum(mask[start:end]) for start, end in ranges) == sum(mask)
    assert all(mask[start] and mask[end - 1] for start, end in ranges)
    assert all(next_start - end > max_gap for (_, end), (next_start, _) in pairwise(ranges))


@given(row_count=st.integers(1, 40), sigma=st.floats(0.5, 6))
def test_smoothing_preserves_constant_columns(row_count, sigma):
    values = np.tile([1.0, 5.0, -3.0], (row_count, 1))
    assert smooth_gaussian(values, sigma) == pytest.approx(values)
