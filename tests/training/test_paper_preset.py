"""The components of the paper's method, its ablations, and the paper preset from corpus to dub."""

from pathlib import Path

import msgspec
import numpy as np
import pytest
import torch
import transformers
from torch.nn import functional as F

from l2s_dub import DubError, Options, dub
from l2s_dub.constants import LATENTS_PER_VIDEO_FRAME
from l2s_dub.models.bundle import Bundle
from l2s_dub.models.generator.blocks import ConvAttention, GeneratorBlock, SelfAttention
from l2s_dub.models.generator.content_encoder import GeneratorInput, SpeakerConditioning
from l2s_dub.models.generator.network import Generator
from l2s_dub.models.generator.subspaces import SubspaceDecomposition
from l2s_dub.models.layers import DepthwiseConv
from l2s_dub.training.data.prepare import prepare_corpus
from l2s_dub.training.data.sampler import create_samplers
from l2s_dub.training.initialization import create_bundle_config, initialize_bundle
from l2s_dub.training.run import run_training
from l2s_dub.training.settings import read_settings
from l2s_dub.training.tasks.generator import GeneratorTask, compute_flow_loss
from support.media import LIPS_VIDEO, decode_audio
from support.tiny_pretrained import TINY_AV_HUBERT, TINY_X_CODEC

TINY_CONFIG_PATH = str(Path(__file__).parents[1] / "support" / "tiny.toml")
LIP_FEATURE_DIM = 256
VOWEL_TOKEN = 30
SPEAKER_PITCH = 1.5
ALL_LOSSES = {"flow", "mean", "semantic", "slm", "total"}


def add_key_prefix(prefix, assignments):
    return [f"{prefix}.{assignment}" for assignment in assignments]


def create_tiny_config(*generator_assignments):
    """Return the tiny bundle config with `generator_assignments` applied, and seed torch."""
    torch.manual_seed(0)
    settings = read_settings(TINY_CONFIG_PATH, add_key_prefix("model.generator", generator_assignments))
    return create_bundle_config(settings)


def encode_condition(generator, lip_features):
    """Return the condition of `generator` for `lip_features`, a constant vowel and a constant speaker."""
    tokens = torch.full((1, LATENTS_PER_VIDEO_FRAME * lip_features.shape[1]), VOWEL_TOKEN)
    generator_input = GeneratorInput(tokens, torch.zeros_like(tokens), lip_features)
    speaker = SpeakerConditioning(torch.ones(1, 3, 16), torch.tensor([[SPEAKER_PITCH, 1]]))
    return generator.eval().encode_condition(generator_input, speaker)


@pytest.fixture(scope="module")
def speech_model_directory(tmp_path_factory):
    """A small WavLM with random weights."""
    dimensions = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.WavLMConfig(conv_dim=[8] * 7, num_conv_pos_embedding_groups=2, **dimensions)
    directory = tmp_path_factory.mktemp("wavlm")
    transformers.WavLMModel(config).save_pretrained(directory)
    return directory


def test_preset_has_published_parameter_count():
    with torch.device("meta"):
        generator = Generator(create_bundle_config(read_settings("paper")))
    assert sum(parameter.numel() for parameter in generator.parameters()) == pytest.approx(57.7e6, rel=0.01)


def test_video_frame_is_upsampled_to_its_two_latent_frames():
    generator = Generator(create_tiny_config("context=[]", "phones=false"))
    lip_features = torch.randn(1, 5, LIP_FEATURE_DIM)
    modified_features = lip_features.clone()
    modified_features[:, 2] = 0
    original = encode_condition(generator, lip_features).subspaces[0]
    modified = encode_condition(generator, modified_features).subspaces[0]
    assert (modified != original).any(1).nonzero().flatten().tolist() == [4, 5]


def test_each_subspace_has_separate_norm_and_convolution():
    decomposition = SubspaceDecomposition(create_tiny_config("decompose_kernel=3").generator)
    x = torch.randn(1, 9, 16)
    decomposition.scale.data.normal_()
    channels = slice(16, 24)  # of subspace 2
    normalized = F.layer_norm(x, [16], decomposition.scale[2], decomposition.shift[2])
    weight = decomposition.convs.weight[channels, ..., 0]
    expected = F.conv1d(normalized.mT, weight, decomposition.convs.bias[channels], padding=1).mT
    assert torch.allclose(decomposition(x)[..., channels], expected, atol=1e-5)


@pytest.mark.parametrize("dilation", [1, 2, 8])
def test_depthwise_conv_matches_dilated_conv2d(dilation):
    conv = DepthwiseConv(4, (7, 5), time_axis=1, dilation=dilation)
    x = torch.randn(2, 8, 21, 4)
    expected = F.conv2d(
        x.permute(0, 3, 1, 2), conv.weight, conv.bias, padding=(3, 2 * dilation), dilation=(1, dilation), groups=4
    )
    assert torch.allclose(conv(x), expected.permute(0, 2, 3, 1), atol=1e-5)


@pytest.mark.parametrize(
    ("create_mixer", "expected_receptive_field"),
    [(lambda: ConvAttention(8, 1), (7, 5)), (lambda: SelfAttention(8), (9, 11))],
    ids=["dicb", "dit"],
)
def test_receptive_field_is_local_for_dicb_and_global_for_dit(create_mixer, expected_receptive_field):
    x = torch.randn(1, 9, 11, 8, requires_grad=True)
    create_mixer()(x)[0, 4, 5].sum().backward()
    has_gradient = x.grad[0].any(2)  # (subspace, time)
    assert (has_gradient.any(1).sum(), has_gradient.any(0).sum()) == expected_receptive_field


def test_adaln_sola_adds_low_rank_term_to_shared_modulation():
    block = GeneratorBlock(create_tiny_config().generator, 1)
    x = torch.randn(1, 8, 5, 8)
    style = torch.randn(1, 16)
    assert torch.equal(block.low_rank_modulation(style), block.low_rank_modulation(-style))
    shared_modulation = 1 - block.low_rank_modulation(style)  # A total gate of 1 disables a residual branch.
    assert torch.allclose(block(x, style, shared_modulation), x, atol=1e-6)
    down_projection, up_projection = block.low_rank_modulation
    up_projection.weight.data.normal_()
    assert torch.linalg.matrix_rank(up_projection.weight @ down_projection.weight) == 2


def test_flow_loss_equals_velocity_error():
    x0, x1, estimate = torch.randn(3, 4, 6, 2)
    t = torch.tensor([0, 0.3, 0.6, 0.9])
    velocity = (estimate - torch.lerp(x0, x1, t[:, None, None])) / (1 - t[:, None, None])
    expected_loss = F.mse_loss(velocity, x1 - x0).item()
    assert compute_flow_loss(estimate, x1, t).item() == pytest.approx(expected_loss, rel=1e-4)
    assert compute_flow_loss(estimate, x1, torch.ones(4)).isfinite()


@pytest.mark.parametrize(
    ("prediction_type", "compute_expected"),
    [("x1", lambda x_t: torch.full_like(x_t, 2)), ("velocity", lambda x_t: x_t + 0.75 * 2)],
)
def test_backbone_output_is_converted_to_x1_estimate(prediction_type, compute_expected):
    generator = Generator(create_tiny_config(f"predicts={prediction_type}"))
    x_t = torch.randn(1, 6, 32)
    generator.recompose.fuse[-1].bias.data.fill_(2)  # Its weight is initialized to 0, so the backbone outputs 2.
    condition = encode_condition(generator, torch.randn(1, 3, LIP_FEATURE_DIM))
    assert torch.allclose(generator(x_t, torch.tensor([0.25]), condition), compute_expected(x_t))


def test_speaker_pitch_sets_level_of_pitch_contour():
    condition = encode_condition(Generator(create_tiny_config()), torch.randn(1, 9, LIP_FEATURE_DIM))
    assert condition.mean[..., 0].mean().item() == pytest.approx(SPEAKER_PITCH, abs=1e-4)


def compute_ablation_losses(corpus, speech_model_directory, assignments):
    """Return a generator with `assignments` applied, and its losses on a fixed batch with all losses enabled."""
    slm_assignments = ["generator.slm=1", f"generator.speech_model={speech_model_directory}"]
    settings = read_settings(TINY_CONFIG_PATH, [*slm_assignments, *assignments])
    task = GeneratorTask(initialize_bundle("generator", settings), settings.generator).train()
    generator = task.bundle.generator.requires_grad_(True)
    generator.recompose.fuse[-1].weight.data.normal_(std=0.1)  # Its initial value, 0, would block all gradients.
    training_set, _ = create_samplers([corpus], settings, task.accepts_clip, task.clip_requirements)
    return generator, task(task.sample_batch(training_set, np.random.default_rng(0)))


def assert_every_loss_has_gradient(generator, losses):
    for name, loss in losses.items():
        # The mean is predicted from the condition, before the blocks.
        layer = generator.mean_predictor[-1] if name == "mean" else generator.blocks[0].mixer.output_projection
        (gradient,) = torch.autograd.grad(loss, layer.weight, retain_graph=True)
        assert 0 < gradient.abs().sum() < torch.inf, name


@pytest.fixture(scope="module")
def baseline_total_loss(corpus, speech_model_directory):
    _, losses = compute_ablation_losses(corpus, speech_model_directory, [])
    return losses["total"].item()


def test_baseline_is_deterministic_and_trains_with_every_loss(corpus, speech_model_directory, baseline_total_loss):
    generator, losses = compute_ablation_losses(corpus, speech_model_directory, [])
    assert losses["total"].item() == baseline_total_loss
    assert losses.keys() == ALL_LOSSES
    assert_every_loss_has_gradient(generator, losses)


@pytest.mark.parametrize(
    ("assignment", "disabled_losses"),
    [
        ("model.generator.block=dit", set()),
        ("model.generator.feed=shared-conv", set()),
        ("model.generator.predicts=velocity", {"mean"}),
        ("model.generator.predicts=x1", {"mean"}),
        ("model.generator.n_subspaces=1", set()),
        ("model.generator.n_subspaces=4", set()),
        ("model.generator.n_subspaces=16", set()),
        ("generator.semantic=0", {"semantic"}),
        ("generator.slm=0", {"slm"}),
        ("generator.mean=0", {"mean"}),
    ],
)
def test_ablation_takes_effect_and_trains_with_every_remaining_loss(
    assignment, disabled_losses, corpus, speech_model_directory, baseline_total_loss
):
    generator, losses = compute_ablation_losses(corpus, speech_model_directory, [assignment])
    assert losses["total"].item() != baseline_total_loss
    assert losses.keys() == ALL_LOSSES - disabled_losses
    assert_every_loss_has_gradient(generator, losses)


def create_tiny_paper_settings(speech_model_directory, initial_bundle_directory):
    """Return a scaled-down paper preset, and save the random bundle that replaces its pretrained networks."""
    model = ["context=[]", "width=16", "subspace_width=8", "dilations=[1]", "feed_width=8", "recompose_width=16"]
    training = ["steps=2", "batch=2", "frames=12", "reference_frames=25", f"speech_model={speech_model_directory}"]
    assignments = add_key_prefix("model.generator", model) + add_key_prefix("generator", training)
    settings = read_settings("paper", assignments)
    pretrained_configs = msgspec.to_builtins({"reader": TINY_AV_HUBERT, "codec": TINY_X_CODEC, "speaker": None})
    settings = msgspec.structs.replace(settings, model_overrides=settings.model_overrides | pretrained_configs)
    Bundle(create_bundle_config(settings)).save(initial_bundle_directory)
    return msgspec.structs.replace(settings, initial_bundle=str(initial_bundle_directory))


def test_paper_preset_trains_and_dubs_without_phones(
    transcribed_clip_directory, corpus, speech_model_directory, tmp_path
):
    settings = create_tiny_paper_settings(speech_model_directory, tmp_path / "initial")
    with pytest.raises(DubError, match="--crop av-hubert"):
        run_training("generator", [corpus], tmp_path / "run", settings, lambda _: None)

    prepare_corpus([transcribed_clip_directory], tmp_path / "corpus", "av-hubert", "mesh", 1, lambda *_: None)
    bundle_directory = run_training("generator", [tmp_path / "corpus"], tmp_path / "run", settings, lambda _: None)
    plan = dub(LIPS_VIDEO, tmp_path / "out.wav", Options(model=bundle_directory, steps=2))
    assert [(line.source, line.text, line.voiced) for line in plan.lines] == [("lips", "", True)]
    assert decode_audio(plan.output).any()
    with pytest.raises(DubError, match="cannot speak a script"):
        dub(LIPS_VIDEO, tmp_path / "text.wav", Options(model=bundle_directory, text="hello"))
