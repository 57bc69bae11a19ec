"""DiskArray against an in-memory array."""

from contextlib import closing

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from l2s_dub.utils.disk_array import DiskArray


@given(writes=st.lists(st.tuples(st.integers(0, 60), st.lists(st.integers(-9, 9), max_size=9)), max_size=6))
def test_disk_array_behaves_as_a_zero_initialized_array(writes):
    expected = np.zeros(80, np.int64)
    with closing(DiskArray(np.int64)) as disk_array:
        for start_index, values in writes:
            disk_array.write(start_index, np.array(values, np.int64))
            expected[start_index : start_index + len(values)] = values
        assert np.array_equal(disk_array.read(3, 80), expected[3:])
