"""X-Codec with random weights, against transformers' implementation."""

import pytest
import torch
import transformers
from safetensors.torch import save_file

from l2s_dub.constants import SAMPLES_PER_LATENT
from l2s_dub.errors import DubError
from l2s_dub.models.pretrained.config import XCodecConfig
from l2s_dub.models.pretrained.x_codec import XCodec
from l2s_dub.models.weights import load_weights, save_weights
from support.tiny_pretrained import TINY_X_CODEC

WAVEFORMS = 0.1 * torch.randn(2, 20 * SAMPLES_PER_LATENT, generator=torch.Generator().manual_seed(0))


@pytest.fixture(scope="module")
def codec():
    torch.manual_seed(0)
    codec = XCodec(TINY_X_CODEC)
    for name, parameter in codec.model.acoustic_decoder.named_parameters():
        if name.endswith("weight"):  # with the default initialization, the output hardly depends on the latents
            torch.nn.init.xavier_normal_(parameter)
    codec.fit_normalization(WAVEFORMS)
    return codec.train()


@pytest.mark.parametrize("latent_count", [1, 2, 7])
def test_output_shapes_match_the_latent_frame_rate(codec, latent_count):
    sample_count = latent_count * SAMPLES_PER_LATENT
    latents = codec.encode(WAVEFORMS[:, :sample_count])
    assert latents.shape == (2, latent_count, TINY_X_CODEC.latent_dim)
    assert codec.decode(latents).shape == (2, sample_count)
    assert codec.decode_semantic(latents).shape == (2, latent_count, TINY_X_CODEC.semantic_width)


def test_latents_are_standardized(codec):
    latents = codec.encode(WAVEFORMS).flatten(0, 1)
    assert latents.mean(0).abs().max() < 1e-4
    assert (latents.std(0, correction=0) - 1).abs().max() < 1e-4


def test_round_trip_matches_transformers(codec):
    latents = codec.encode(WAVEFORMS)
    expected = codec.model(WAVEFORMS[:, None]).audio_values[:, 0]
    torch.testing.assert_close(codec.decode(latents), expected, atol=1e-4, rtol=0)
    assert (codec.decode(latents.flip(0)) - expected).abs().max() > 1e-2


@pytest.mark.parametrize("decode", [XCodec.decode, XCodec.decode_semantic])
def test_gradients_flow_only_to_the_latents(codec, decode):
    latents = codec.encode(WAVEFORMS).requires_grad_()
    decode(codec, latents).square().sum().backward()
    assert (latents.grad.abs().sum(2) > 0).all()
    assert all(parameter.grad is None for parameter in codec.parameters())


def test_directory_saved_by_transformers_loads(codec, tmp_path):
    codec.model.save_pretrained(tmp_path)
    loaded_codec = XCodec(TINY_X_CODEC)
    loaded_codec.load_pretrained(str(tmp_path))
    loaded_codec.fit_normalization(WAVEFORMS)
    assert torch.equal(loaded_codec.encode(WAVEFORMS), codec.encode(WAVEFORMS))


def test_saved_weights_include_the_normalization(codec, tmp_path):
    save_weights(codec, tmp_path / "codec.safetensors")
    loaded_codec = XCodec(TINY_X_CODEC)
    load_weights(loaded_codec, tmp_path / "codec.safetensors")
    latents = codec.encode(WAVEFORMS)
    expected = codec.decode_semantic(latents)
    assert (loaded_codec.decode_semantic(latents) - expected).norm() < 0.01 * expected.norm()


def test_checkpoint_without_the_semantic_decoder_is_rejected(codec, tmp_path):
    tensors = {key: tensor for key, tensor in codec.model.state_dict().items() if "decoder_semantic" not in key}
    save_file(tensors, tmp_path / "model.safetensors")
    with pytest.raises(DubError, match=r"missing: decoder_semantic\."):
        XCodec(TINY_X_CODEC).load_pretrained(str(tmp_path))


def test_default_config_matches_the_transformers_defaults():
    with torch.device("meta"):
        model = XCodec(XCodecConfig()).model
        reference_model = transformers.XcodecModel(transformers.XcodecConfig())
    expected_shapes = {key: tensor.shape for key, tensor in reference_model.state_dict().items()}
    del expected_shapes["semantic_model.masked_spec_embed"]
    assert {key: tensor.shape for key, tensor in model.state_dict().items()} == expected_shapes
