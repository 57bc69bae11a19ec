"""Thread-safe inference of the bundled MediaPipe face models with LiteRT."""

import os
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

MODEL_DIRECTORY = Path(__file__).parents[1] / "assets" / "faces"
STDERR_DESCRIPTOR = 2

_stderr_lock = threading.Lock()


@contextmanager
def _suppress_native_stderr() -> Iterator[None]:
    """Redirect the process's standard error to the null device, including output from native code."""
    with _stderr_lock:
        saved_descriptor = os.dup(STDERR_DESCRIPTOR)
        try:
            with open(os.devnull, "wb") as null_device:
                os.dup2(null_device.fileno(), STDERR_DESCRIPTOR)
            yield
        finally:
            os.dup2(saved_descriptor, STDERR_DESCRIPTOR)
            os.close(saved_descriptor)


class _InferenceSession:
    """A loaded model. It is not thread-safe."""

    def __init__(self, model_path: Path) -> None:
        self._interpreter = Interpreter(str(model_path), num_threads=1)
        # LiteRT logs from C++ when the first model is allocated, and has no option to disable that.
        with _suppress_native_stderr():
            self._interpreter.allocate_tensors()
        self._input_index = self._interpreter.get_input_details()[0]["index"]
        self._output_indices = [output["index"] for output in self._interpreter.get_output_details()]

    def run_inference(self, image: NDArray[np.floating]) -> list[NDArray[np.float32]]:
        """Return the output tensors for one `image`, without their batch axis."""
        self._interpreter.set_tensor(self._input_index, image[None])
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(output_index)[0] for output_index in self._output_indices]


class LiteRtModel:
    """The model `name` in `MODEL_DIRECTORY`, whose input is an RGB image of `input_size` x `input_size` pixels.

    Sessions are slow to load, so they are created on demand and pooled: one for each concurrent caller.
    """

    def __init__(self, name: str, input_size: int) -> None:
        self.input_size = input_size
        self._model_path = MODEL_DIRECTORY / f"{name}.tflite"
        self._idle_sessions = deque[_InferenceSession]()

    def run_inference(self, image: NDArray[np.floating]) -> list[NDArray[np.float32]]:
        """Return the output tensors for one normalized `image`, without their batch axis."""
        try:
            session = self._idle_sessions.pop()
        except IndexError:
            session = _InferenceSession(self._model_path)
        outputs = session.run_inference(image)
        self._idle_sessions.append(session)
        return outputs
