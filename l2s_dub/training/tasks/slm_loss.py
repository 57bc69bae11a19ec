"""The paper's L_SLM: the distance between two waveforms in the feature space of a pretrained speech model."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from l2s_dub.training.hub_models import guard_model_loading, load_complete_model


class SpeechModelLoss(nn.Module):
    """Uses the first `layer_count` layers of the frozen WavLM or wav2vec 2.0 in `source`, a directory or hub id."""

    def __init__(self, source: str, layer_count: int) -> None:
        super().__init__()
        remedy = "Set generator.speech_model to the directory or hub id of a WavLM or wav2vec 2.0, or generator.slm=0"
        with guard_model_loading(source, "the speech model", remedy, "train") as transformers:
            model = load_complete_model(transformers.AutoModel, source)
            if model.main_input_name != "input_values":
                raise ValueError(f"a {model.config.model_type} model does not take a waveform")
            model.encoder.layers = model.encoder.layers[:layer_count]
        self.model = model.eval().requires_grad_(False)

    def extract_features(self, waveform: Tensor) -> Tensor:
        """Return the hidden states (layer, batch, time, channel) for `waveform` (batch, sample)."""
        normalized = F.layer_norm(waveform, waveform.shape[1:])
        return torch.stack(self.model(normalized, output_hidden_states=True).hidden_states)

    def forward(self, generated: Tensor, ground_truth: Tensor) -> Tensor:
        """Return the mean squared error between the features of the waveforms `generated` and `ground_truth`."""
        return F.mse_loss(self.extract_features(generated).float(), self.extract_features(ground_truth).float())
