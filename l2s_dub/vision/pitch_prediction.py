"""Predicts a speaker's median pitch from a portrait. The prediction is a guess from appearance, and is often wrong.

The model is a ridge regression on one hidden layer of the face mesh network. `bench/face_pitch.py` fits it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from safetensors.numpy import load_file, save_file

from l2s_dub.array_types import FloatArray
from l2s_dub.vision.face_mesh import MESH_MODEL
from l2s_dub.vision.litert import MODEL_DIRECTORY
from l2s_dub.vision.regions import Image

REGRESSOR_PATH = Path(__file__).parents[1] / "assets" / "face_pitch.safetensors"
MESH_MODEL_PATH = MODEL_DIRECTORY / "face_landmark.tflite"
# The range of ordinary speech. It bounds the linear model's extrapolation to images unlike its training data.
MIN_PREDICTED_PITCH_HZ = 85
MAX_PREDICTED_PITCH_HZ = 280


@dataclass(frozen=True)
class PitchRegressor:
    """A linear model from the activations of the mesh network's tensor `tensor_index` to log Hz."""

    tensor_index: int
    weights: FloatArray
    bias: float

    def predict_pitch_hz(self, activations: FloatArray) -> float:
        """Return the pitch for the `activations` of one portrait."""
        log_hz = activations @ self.weights + self.bias
        return float(np.exp(np.clip(log_hz, np.log(MIN_PREDICTED_PITCH_HZ), np.log(MAX_PREDICTED_PITCH_HZ))))


def save_regressor(regressor: PitchRegressor, path: Path) -> None:
    """Write `regressor` to the safetensors file `path`."""
    save_file({name: np.asarray(value) for name, value in vars(regressor).items()}, path)


@cache
def load_regressor(path: Path = REGRESSOR_PATH) -> PitchRegressor:
    """Return the regressor that `save_regressor` wrote to `path`."""
    tensors = load_file(path)
    return PitchRegressor(tensors["tensor_index"].item(), tensors["weights"], tensors["bias"].item())


def compute_activations(portrait: Image, tensor_indices: Sequence[int]) -> list[FloatArray]:
    """Return the mesh network's flattened tensors at `tensor_indices`, averaged over `portrait` and its mirror."""
    # The tracker's sessions cannot be used, because their XNNPACK delegate does not retain intermediate tensors.
    interpreter = Interpreter(
        str(MESH_MODEL_PATH),
        num_threads=1,
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        experimental_preserve_all_tensors=True,
    )
    interpreter.allocate_tensors()
    input_size = MESH_MODEL.input_size
    image = cv2.resize(portrait, (input_size, input_size), interpolation=cv2.INTER_CUBIC) * np.float32(1 / 255)
    tensors_by_view = []
    for view in (image, image[:, ::-1]):
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], view[None])
        interpreter.invoke()
        tensors_by_view.append([interpreter.get_tensor(tensor_index).ravel() for tensor_index in tensor_indices])
    return [np.mean(tensors, axis=0) for tensors in zip(*tensors_by_view, strict=True)]


def predict_pitch_hz(portrait: Image) -> float:
    """Return the median pitch that `portrait`, one of `FaceTracker.portraits`, suggests."""
    regressor = load_regressor()
    (activations,) = compute_activations(portrait, [regressor.tensor_index])
    return regressor.predict_pitch_hz(activations)
