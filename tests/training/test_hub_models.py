"""Invalid model directories, which transformers alone would accept silently or reject with a traceback."""

import json
import os

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from l2s_dub.errors import DubError
from l2s_dub.training.tasks.slm_loss import SpeechModelLoss

TINY_DIMENSIONS = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}


@pytest.fixture
def model_directory(tmp_path):
    """A wav2vec 2.0 with random float16 weights."""
    config = transformers.Wav2Vec2Config(conv_dim=[8] * 7, num_conv_pos_embedding_groups=2, **TINY_DIMENSIONS)
    transformers.Wav2Vec2Model(config).half().save_pretrained(tmp_path)
    return tmp_path


def test_float16_weights_accept_float32_input_without_hub_conversion(model_directory):
    loss = SpeechModelLoss(str(model_directory), layer_count=1)
    assert loss.extract_features(torch.randn(3, 3200)).shape == (2, 3, 9, 16)
    assert os.environ["DISABLE_SAFETENSORS_CONVERSION"] == "true"


def remove_layer_weights(directory):
    weights_path = directory / "model.safetensors"
    tensors = {key: tensor.clone() for key, tensor in load_file(weights_path).items() if ".1." not in key}
    save_file(tensors, weights_path, {"format": "pt"})


def replace_weights_with_html(directory):
    (directory / "model.safetensors").write_text("<html>" * 9)


def replace_with_text_model(directory):
    transformers.BertModel(transformers.BertConfig(**TINY_DIMENSIONS)).save_pretrained(directory)


def require_custom_code(directory):
    config = {"model_type": "custom", "auto_map": {"AutoConfig": "custom.Config"}}
    (directory / "config.json").write_text(json.dumps(config))


@pytest.mark.parametrize(
    ("modify_directory", "expected_cause"),
    [
        (remove_layer_weights, "weights are missing"),
        (replace_weights_with_html, "header"),
        (replace_with_text_model, "does not take a waveform"),
        (require_custom_code, "custom code"),
    ],
)
def test_invalid_model_is_reported_without_prompting(model_directory, modify_directory, expected_cause, capsys):
    modify_directory(model_directory)
    with pytest.raises(DubError, match=f"the speech model cannot be loaded.*{expected_cause}"):
        SpeechModelLoss(str(model_directory), layer_count=1)
    assert not capsys.readouterr().out
