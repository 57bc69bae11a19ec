"""The speaker encoder with random weights, against pyannote.audio's implementation."""

import sys

import pytest
import torch

from l2s_dub.constants import SAMPLES_PER_LATENT
from l2s_dub.errors import DubError
from l2s_dub.models.pretrained.config import SpeakerEncoderConfig
from l2s_dub.models.pretrained.speaker_encoder import SpeakerEncoder
from l2s_dub.models.weights import load_weights, save_weights
from support.tiny_pretrained import TINY_SPEAKER, requires_pyannote

NOISE = 0.1 * torch.randn(2, 8000, generator=torch.Generator().manual_seed(0))


def test_missing_package_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyannote.audio.models.embedding.wespeaker", None)
    with pytest.raises(DubError, match="'paper' extra"):
        SpeakerEncoder(TINY_SPEAKER)


@requires_pyannote
@pytest.mark.parametrize(
    "waveforms",
    [NOISE, NOISE[:, :SAMPLES_PER_LATENT], torch.zeros_like(NOISE)],
    ids=["noise", "one latent frame", "silence"],
)
def test_embedding_has_unit_length_and_is_unchanged_by_saving(waveforms, tmp_path):
    encoder = SpeakerEncoder(TINY_SPEAKER).train()
    embeddings = encoder(waveforms)
    assert embeddings.shape == (2, TINY_SPEAKER.embedding_dim)
    torch.testing.assert_close(embeddings.norm(dim=1), torch.ones(2))
    save_weights(encoder, tmp_path / "speaker.safetensors")
    loaded_encoder = SpeakerEncoder(TINY_SPEAKER)
    load_weights(loaded_encoder, tmp_path / "speaker.safetensors")
    torch.testing.assert_close(loaded_encoder(waveforms), embeddings, atol=0.01, rtol=0)


@requires_pyannote
def test_pyannote_checkpoint_gives_the_same_embedding_as_pyannote(tmp_path):
    encoder = SpeakerEncoder(SpeakerEncoderConfig())  # imports pyannote.audio without torchaudio's extension
    from pyannote.audio.core.task import Problem, Resolution, Specifications
    from pyannote.audio.models.embedding import WeSpeakerResNet34
    from pyannote.audio.telemetry.metrics import is_metrics_enabled

    assert not is_metrics_enabled()
    reference_model = WeSpeakerResNet34().eval()
    reference_model.specifications = Specifications(Problem.REPRESENTATION, Resolution.CHUNK, 5.0)
    checkpoint = {"state_dict": reference_model.state_dict(), "version": torch.__version__}
    reference_model.on_save_checkpoint(checkpoint)
    torch.save(checkpoint, tmp_path / "pytorch_model.bin")
    encoder.load_pretrained(str(tmp_path))
    torch.testing.assert_close(encoder(NOISE), torch.nn.functional.normalize(reference_model(NOISE[:, None])))
