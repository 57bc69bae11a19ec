"""AV-HuBERT with random weights."""

import pytest
import torch
import transformers
from safetensors.torch import save_file
from transformers.models.wav2vec2.modeling_wav2vec2 import Wav2Vec2EncoderStableLayerNorm

from l2s_dub.errors import DubError
from l2s_dub.models.pretrained import lip_resnet
from l2s_dub.models.pretrained.av_hubert import AVHubert
from l2s_dub.models.pretrained.config import AVHubertConfig
from support.tiny_pretrained import TINY_AV_HUBERT


@pytest.fixture
def crops():
    torch.manual_seed(0)
    return torch.randint(256, (2, 7, 96, 96), dtype=torch.uint8)


def test_features_ignore_the_crop_border_and_other_clips_in_the_batch(crops):
    model = AVHubert(TINY_AV_HUBERT).train()
    features = model.extract_features(crops)
    assert features.shape == (2, 7, TINY_AV_HUBERT.feature_dim)
    crops_with_black_border = torch.nn.functional.pad(crops[..., 4:92, 4:92], (4, 4, 4, 4))
    assert torch.equal(model.extract_features(crops_with_black_border), features)
    torch.testing.assert_close(model.extract_features(crops[1:]), features[1:])
    assert not torch.equal(features[0], features[1])


def test_chunking_does_not_change_the_resnet_output(crops, monkeypatch):
    resnet = AVHubert(TINY_AV_HUBERT).feature_extractor_video["resnet"]
    expected = resnet(crops.float())
    monkeypatch.setattr(lip_resnet, "CHUNK_FRAME_COUNT", 3)
    torch.testing.assert_close(resnet(crops.float()), expected)


@pytest.mark.parametrize("prefix", ["", "encoder.w2v_model."])
def test_fairseq_checkpoint_loads_without_its_unused_tensors(tmp_path, crops, prefix):
    original = AVHubert(TINY_AV_HUBERT)
    unused_tensors = dict.fromkeys(["mask_emb", "feature_extractor_audio.proj.bias", "final_proj.bias"], torch.ones(1))
    tensors = {prefix + key: tensor for key, tensor in (original.state_dict() | unused_tensors).items()}
    torch.save({"model": tensors | {"decoder.embed_out": torch.ones(1)}}, tmp_path / "model.pt")
    loaded = AVHubert(TINY_AV_HUBERT)
    loaded.load_pretrained(str(tmp_path / "model.pt"))
    assert torch.equal(loaded.extract_features(crops), original.extract_features(crops))


def test_encoder_matches_the_transformers_implementation(tmp_path):
    reference_config = transformers.Wav2Vec2Config(
        hidden_size=TINY_AV_HUBERT.feature_dim,
        num_hidden_layers=TINY_AV_HUBERT.depth,
        num_attention_heads=TINY_AV_HUBERT.head_count,
        intermediate_size=TINY_AV_HUBERT.feed_forward_width,
        num_conv_pos_embeddings=TINY_AV_HUBERT.position_kernel,
        num_conv_pos_embedding_groups=TINY_AV_HUBERT.position_groups,
        attn_implementation="eager",
    )
    torch.manual_seed(0)
    reference_encoder = Wav2Vec2EncoderStableLayerNorm(reference_config).eval()
    model = AVHubert(TINY_AV_HUBERT)
    for parameter in reference_encoder.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    frontend_tensors = {key: tensor for key, tensor in model.state_dict().items() if not key.startswith("encoder.")}
    save_file(frontend_tensors | reference_encoder.state_dict(prefix="encoder."), tmp_path / "model.safetensors")
    model.load_pretrained(str(tmp_path))
    x = torch.randn(2, 9, TINY_AV_HUBERT.feature_dim)
    torch.testing.assert_close(model.encoder(x), reference_encoder(x.clone()).last_hidden_state)


def test_error_names_the_missing_tensor(tmp_path):
    tensors = AVHubert(TINY_AV_HUBERT).state_dict()
    del tensors["encoder.layers.1.fc1.bias"]
    save_file(tensors, tmp_path / "model.safetensors")
    with pytest.raises(DubError, match=r"missing: encoder\.layers\.1\.fc1\.bias"):
        AVHubert(TINY_AV_HUBERT).load_pretrained(str(tmp_path / "model.safetensors"))


def test_default_config_has_the_parameter_count_of_the_large_model():
    with torch.device("meta"):
        model = AVHubert(AVHubertConfig())
    assert sum(parameter.numel() for parameter in model.parameters()) == 324_515_456
