"""Arrays in temporary files, so that memory use does not grow with the duration of a video."""

import tempfile
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


class DiskArray:
    """An unbounded one-dimensional array of `dtype`, in an anonymous temporary `file`.

    Elements that were never written read as zero. `read` and `write` are thread-safe.
    """

    def __init__(self, dtype: DTypeLike) -> None:
        self.dtype = np.dtype(dtype)
        self.file = tempfile.TemporaryFile()  # noqa: SIM115 - closed by close()
        self._lock = threading.Lock()

    def write(self, start_index: int, elements: NDArray[Any]) -> None:
        """Store `elements` from `start_index`. Each row of `elements` must have the memory layout of `dtype`."""
        with self._lock:
            self.file.seek(start_index * self.dtype.itemsize)
            self.file.write(elements.tobytes())
            self.file.flush()

    def read(self, start_index: int, end_index: int) -> NDArray[Any]:
        """Return a writable copy of the elements from `start_index` up to `end_index`."""
        byte_count = (end_index - start_index) * self.dtype.itemsize
        with self._lock:
            self.file.seek(start_index * self.dtype.itemsize)
            data = self.file.read(byte_count)
        return np.frombuffer(bytearray(data.ljust(byte_count, b"\0")), self.dtype)

    def read_blocks(self, block_size: int, end_index: int) -> Iterator[NDArray[Any]]:
        """Yield the elements before `end_index`, in arrays of `block_size`. The last one may be shorter."""
        for start_index in range(0, end_index, block_size):
            yield self.read(start_index, min(start_index + block_size, end_index))

    def close(self) -> None:
        """Delete the temporary file."""
        self.file.close()
