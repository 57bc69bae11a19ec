"""The metrics that need a pretrained model: predicted MOS (Distill-MOS) and speaker similarity (Resemblyzer).

Neither package can be part of an extra. Distill-MOS requires torchaudio, which loads only with the exact torch build
that it was compiled for. Resemblyzer requires a webrtcvad release that needs a compiler and pkg_resources.
"""

import io
import math
import warnings
from contextlib import redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

import numpy as np
import torch

from l2s_dub.array_types import Waveform
from l2s_dub.utils.legacy_checkpoints import trust_checkpoint
from l2s_dub.utils.optional_imports import import_optional_module, stub_module

INSTALL_COMMAND = "pip install --no-deps distillmos==0.9.1 xls-r-sqa==0.1.0 resemblyzer==0.1.4"
PACKAGES_BY_METRIC = {"mos": "distillmos", "similarity": "resemblyzer"}
MOS_WINDOW_SAMPLE_COUNT = 122_880
MOS_MAX_HOP_SAMPLE_COUNT = 16_000


def list_unavailable_metrics() -> list[str]:
    """Return the learned metrics whose package is not installed."""
    return [metric for metric, package in PACKAGES_BY_METRIC.items() if not find_spec(package)]


def import_metric_package(metric: str) -> ModuleType:
    """Import the package of `metric`, or raise DubError with its installation command."""
    # Distill-MOS imports torchaudio, but uses it only in its own command-line interface.
    with warnings.catch_warnings(), stub_module("torchaudio"):
        warnings.simplefilter("ignore", DeprecationWarning)
        return import_optional_module(PACKAGES_BY_METRIC[metric], "evaluate", INSTALL_COMMAND)


class MosPredictor:
    """Distill-MOS on `device`, which predicts the mean opinion score of speech quality from 1 to 5."""

    def __init__(self, device: str) -> None:
        with redirect_stdout(io.StringIO()):  # the package prints the path of its weights
            model = import_metric_package("mos").ConvTransformerSQAModel(segmenting_in_forward=False)
        self._model = model.eval().to(device)
        self._device = device

    @torch.inference_mode()
    def predict_mos(self, waveform: Waveform) -> float:
        """Return the mean prediction over evenly spaced windows of `waveform`.

        The windows are those of Distill-MOS's own segmentation, but are evaluated one at a time to bound memory.
        """
        waveform = np.pad(waveform, (0, max(0, MOS_WINDOW_SAMPLE_COUNT - len(waveform))))
        last_start = len(waveform) - MOS_WINDOW_SAMPLE_COUNT
        window_count = math.ceil(last_start / MOS_MAX_HOP_SAMPLE_COUNT) + 1
        predictions = []
        for start in np.linspace(0, last_start, window_count).astype(int):
            window = torch.tensor(waveform[None, start : start + MOS_WINDOW_SAMPLE_COUNT], device=self._device)
            predictions.append(self._model(window).item())
        return float(np.mean(predictions))


class SpeakerSimilarity:
    """Resemblyzer's speaker encoder on `device`."""

    def __init__(self, device: str) -> None:
        self._resemblyzer = import_metric_package("similarity")
        with trust_checkpoint(Path(self._resemblyzer.__path__[0], "pretrained.pt")):
            self._encoder = self._resemblyzer.VoiceEncoder(device, verbose=False)

    def compare_speakers(self, ground_truth: Waveform, dub: Waveform) -> float | None:
        """Return the cosine similarity of the speaker embeddings of `ground_truth` and `dub`.

        The result is None if Resemblyzer's voice activity detector finds no speech in one of them.
        """
        truth_speech = self._resemblyzer.preprocess_wav(ground_truth)
        dub_speech = self._resemblyzer.preprocess_wav(dub)
        if len(truth_speech) == 0 or len(dub_speech) == 0:
            return None
        return float(np.dot(self._encoder.embed_utterance(truth_speech), self._encoder.embed_utterance(dub_speech)))
