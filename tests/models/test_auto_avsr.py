"""Auto-AVSR: its search algorithms against brute force, and a miniature model end to end."""

import itertools
import math
import os
from collections import defaultdict

import msgspec
import numpy as np
import pytest
import torch

from l2s_dub.errors import DubError
from l2s_dub.models.pretrained.auto_avsr.beam_search import run_beam_search
from l2s_dub.models.pretrained.auto_avsr.config import AutoAvsrConfig
from l2s_dub.models.pretrained.auto_avsr.ctc_alignment import Arc, align_lattice
from l2s_dub.models.pretrained.auto_avsr.ctc_prefix_scores import CtcPrefixScores
from l2s_dub.models.pretrained.auto_avsr.decoder import IncrementalDecoder
from l2s_dub.models.pretrained.auto_avsr.encoder import RelativeAttention
from l2s_dub.models.pretrained.auto_avsr.layers import encode_positions
from l2s_dub.models.pretrained.auto_avsr.network import AutoAvsr
from l2s_dub.models.pretrained.auto_avsr.recognizer import AutoAvsrRecognizer
from l2s_dub.models.pretrained.auto_avsr.tokens import BLANK_TOKEN
from l2s_dub.models.pretrained.store import CONFIG_FILENAME, TOKENS_FILENAME, WEIGHTS_FILENAME
from support.tiny_auto_avsr import create_tiny_auto_avsr, install_tiny_auto_avsr

CROPS = np.random.default_rng(0).integers(0, 256, (40, 96, 96), np.uint8)


@pytest.fixture
def model_directory(tmp_path):
    return install_tiny_auto_avsr(tmp_path)


@pytest.fixture
def recognizer(model_directory):
    return AutoAvsrRecognizer.load(model_directory)


def create_random_log_probs(seed, *shape):
    return (2 * torch.randn(shape, generator=torch.Generator().manual_seed(seed)).double()).log_softmax(-1)


def enumerate_ctc_paths(log_probs):
    """Yield the transcript, the log probability and the frame labels of every path through `log_probs`."""
    frame_count, vocabulary_size = log_probs.shape
    rows = log_probs.tolist()
    for path in itertools.product(range(vocabulary_size), repeat=frame_count):
        transcript = tuple(token for token, _ in itertools.groupby(path) if token != BLANK_TOKEN)
        yield transcript, sum(row[token] for row, token in zip(rows, path, strict=True)), path


def compute_transcript_probabilities(log_probs):
    probabilities = defaultdict(float)
    for transcript, log_prob, _ in enumerate_ctc_paths(log_probs):
        probabilities[transcript] += math.exp(log_prob)
    return probabilities


def assert_words_are_ordered(words):
    boundaries = [0, *(index for word in words for index in (word.start_frame, word.end_frame)), len(CROPS)]
    assert boundaries == sorted(boundaries)
    assert all(word.start_frame < word.end_frame and 0 <= word.confidence <= 1 for word in words)


@pytest.mark.parametrize("tokens", [(1, 2, 3), (2, 2, 1), (3, 3, 3, 3)])
def test_prefix_scores_equal_sums_over_all_paths(tokens):
    log_probs = create_random_log_probs(0, 5, 4)
    probabilities = compute_transcript_probabilities(log_probs)

    def compute_prefix_probability(prefix):
        return sum(value for transcript, value in probabilities.items() if transcript[: len(prefix)] == prefix)

    prefix_scores = CtcPrefixScores.create_empty(log_probs)
    for index, token in enumerate(tokens):
        expected = [compute_prefix_probability((*tokens[:index], next_token)) for next_token in (1, 2, 3)]
        assert prefix_scores.score_extensions(torch.tensor([[1, 2, 3]]))[0].exp().tolist() == pytest.approx(expected)
        prefix_scores = prefix_scores.extend_prefixes(torch.tensor([0]), torch.tensor([token]))
        assert prefix_scores.final_scores.exp().item() == pytest.approx(probabilities.get(tokens[: index + 1], 0))


def test_prefix_scores_are_precise_over_twenty_seconds():
    log_probs = (8 * create_random_log_probs(0, 500, 30)).log_softmax(1)
    tokens = torch.arange(60) // 2 % 29 + 1
    prefix_scores = CtcPrefixScores.create_empty(log_probs)
    for token in tokens:
        prefix_scores = prefix_scores.extend_prefixes(torch.tensor([0]), token[None])
    expected = -torch.nn.functional.ctc_loss(log_probs, tokens, [500], [60], reduction="sum")
    assert prefix_scores.final_scores.item() == pytest.approx(expected.item(), abs=1e-6)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("ctc_weight", [0.1, 0.7])
def test_wide_beam_finds_the_best_transcript(seed, ctc_weight):
    end_token = 4
    ctc_log_probs = create_random_log_probs(seed, 4, 5)
    trigram_log_probs = create_random_log_probs(seed + 100, 5, 5, 5)
    trigram_log_probs[end_token, end_token, end_token] -= 10  # otherwise the empty transcript is usually the best
    last_tokens = torch.tensor([end_token])

    def decode_step(parent_indices, tokens):
        nonlocal last_tokens
        next_log_probs = trigram_log_probs[last_tokens[parent_indices], tokens]
        last_tokens = tokens
        return next_log_probs

    def compute_joint_score(transcript, ctc_probability):
        padded = (end_token, end_token, *transcript, end_token)
        decoder_score = sum(trigram_log_probs[padded[index : index + 3]].item() for index in range(len(padded) - 2))
        return (1 - ctc_weight) * decoder_score + ctc_weight * math.log(ctc_probability)

    expected_score, expected_transcript = max(
        (compute_joint_score(transcript, probability), transcript)
        for transcript, probability in compute_transcript_probabilities(ctc_log_probs).items()
        if end_token not in transcript
    )
    hypothesis = run_beam_search(decode_step, ctc_log_probs, 200, ctc_weight)
    assert tuple(hypothesis.tokens) == expected_transcript
    assert hypothesis.score == pytest.approx(expected_score)


@pytest.mark.parametrize("seed", range(6))
def test_alignment_finds_the_best_path_over_all_segmentations(seed):
    log_probs = create_random_log_probs(seed, 5, 4)
    arcs = [Arc(0, 1, 1), Arc(1, 2, 1), Arc(2, 3, 2), Arc(1, 3, 3), Arc(0, 2, 3)]
    segmentations = [(1, 1, 2), (1, 3), (3, 2)]
    _, expected_path = max(
        (log_prob, path) for transcript, log_prob, path in enumerate_ctc_paths(log_probs) if transcript in segmentations
    )
    path = np.full(5, BLANK_TOKEN)
    for aligned_token in align_lattice(log_probs.numpy(), arcs, final_node=3):
        path[aligned_token.start_frame : aligned_token.end_frame] = aligned_token.token
    assert tuple(path) == expected_path


@torch.no_grad()
def test_relative_attention_matches_its_definition():
    torch.manual_seed(0)
    attention = RelativeAttention(AutoAvsrConfig(width=8, head_count=1))
    x = torch.randn(5, 8)
    content_bias = attention.pos_bias_u.normal_()[0]
    position_bias = attention.pos_bias_v.normal_()[0]
    expected_rows = []
    for index, query in enumerate(attention.linear_q(x)):
        position_keys = attention.linear_pos(encode_positions(index - torch.arange(5), 8))
        scores = attention.linear_k(x) @ (query + content_bias) + position_keys @ (query + position_bias)
        expected_rows.append((scores / 8**0.5).softmax(0) @ attention.linear_v(x))
    expected = attention.linear_out(torch.stack(expected_rows))
    torch.testing.assert_close(attention(x, encode_positions(torch.arange(-4, 5), 8)), expected)


def test_decoder_cache_is_reordered_with_the_beam():
    network = create_tiny_auto_avsr()
    features, _ = network(torch.from_numpy(CROPS[:6]))
    beam_decoder = IncrementalDecoder(network.decoder, features)
    for parent_indices, tokens in [([0], [9]), ([0, 0], [1, 2]), ([1, 0, 1], [3, 4, 5])]:
        beam_log_probs = beam_decoder(torch.tensor(parent_indices), torch.tensor(tokens))
    for log_probs, hypothesis in zip(beam_log_probs, [(9, 2, 3), (9, 1, 4), (9, 2, 5)], strict=True):
        single_decoder = IncrementalDecoder(network.decoder, features)
        for token in hypothesis:
            (expected,) = single_decoder(torch.tensor([0]), torch.tensor([token]))
        torch.testing.assert_close(log_probs, expected)


def test_default_config_has_the_tensors_of_the_published_architecture():
    with torch.device("meta"):
        network = AutoAvsr(AutoAvsrConfig(), 5049)
    shapes = {key: tuple(tensor.shape) for key, tensor in network.state_dict().items()}
    assert len(shapes) == 767
    assert sum(parameter.numel() for parameter in network.parameters()) == 250_383_410
    assert shapes["encoder.frontend.trunk.layer2.0.downsample.0.weight"] == (128, 64, 1, 1)
    assert shapes["encoder.encoders.11.conv_module.pointwise_cov1.weight"] == (1536, 768, 1)
    assert shapes["decoder.decoders.5.src_attn.linear_k.weight"] == (768, 768)
    assert shapes["ctc.ctc_lo.weight"] == shapes["decoder.embed.0.weight"] == (5049, 768)


def test_config_is_decoded_from_its_stored_keys():
    config = msgspec.convert({"n_heads": 4, "feed_width": 5, "kernel": 7, "beam": 9}, AutoAvsrConfig)
    assert config == AutoAvsrConfig(head_count=4, feed_forward_width=5, kernel_size=7, beam_size=9)


def test_transcription_is_ordered_and_deterministic(recognizer):
    words = recognizer.transcribe(CROPS)
    assert words
    assert_words_are_ordered(words)
    assert all(word.text.islower() for word in words)
    assert recognizer.transcribe(CROPS) == words
    assert recognizer.transcribe(CROPS[::-1]) != words
    assert recognizer.transcribe(CROPS[:0]) == []


def test_alignment_returns_all_words_or_none(recognizer):
    texts = ["we", "aren't", "going", "home", "home"]
    words = recognizer.align_words(CROPS, texts)
    assert [word.text for word in words] == texts
    assert_words_are_ordered(words)
    assert recognizer.align_words(CROPS, []) == []
    assert recognizer.align_words(CROPS[:0], texts) is None
    assert recognizer.align_words(CROPS[:6], texts) is None
    assert recognizer.align_words(CROPS, ["caf\u00e9"]) is None


def test_word_boundaries_are_derived_from_ctc_spikes(recognizer, monkeypatch):
    spikes = {3: "\u2581go", 6: "ing", 9: "\u2581home", 25: "\u2581we", 26: "<unk>", 30: "\u2581", 31: "<unk>"}
    logits = torch.zeros(len(CROPS), len(recognizer.vocabulary.pieces))
    logits[:, BLANK_TOKEN] = 25
    for frame_index, piece in spikes.items():
        logits[frame_index, recognizer.vocabulary.piece_to_token[piece]] = 50
    monkeypatch.setattr(recognizer.network.ctc["ctc_lo"], "forward", lambda _: logits)
    monkeypatch.setattr(recognizer.network, "config", AutoAvsrConfig(beam_size=30, ctc_weight=0.9))

    transcribed_words = recognizer.transcribe(CROPS)
    aligned_words = recognizer.align_words(CROPS, ["going", "home", "we", "blue"])
    for words in (transcribed_words, aligned_words):
        ranges = [(word.text, word.start_frame, word.end_frame) for word in words[:2]]
        assert ranges == [("going", 3, 9), ("home", 9, 17)]
    assert [(word.text, word.confidence) for word in transcribed_words[2:]] == [("we", 0)]
    assert [round(word.confidence, 3) for word in aligned_words] == [1, 1, 1, 0]


@pytest.mark.parametrize("filename", [WEIGHTS_FILENAME, TOKENS_FILENAME, CONFIG_FILENAME])
def test_error_names_the_corrupt_file(model_directory, filename):
    (model_directory / filename).write_bytes(b"\xff corrupt")
    with pytest.raises(DubError, match=filename):
        AutoAvsrRecognizer.load(model_directory)


def test_error_names_the_missing_tensor(model_directory):
    tensors = torch.load(model_directory / WEIGHTS_FILENAME)
    del tensors["ctc.ctc_lo.bias"]
    torch.save(tensors, model_directory / WEIGHTS_FILENAME)
    with pytest.raises(DubError, match=r"missing: ctc\.ctc_lo\.bias"):
        AutoAvsrRecognizer.load(model_directory)


def test_checkpoint_with_older_espnet_keys_loads(model_directory, recognizer):
    weights_path = model_directory / WEIGHTS_FILENAME
    tensors = {
        key.replace("decoder.after_", "decoder.output_"): value for key, value in torch.load(weights_path).items()
    }
    weights_path.unlink()
    torch.save(tensors | {"decoder.embed.1.pe": torch.ones(1)}, weights_path)
    assert AutoAvsrRecognizer.load(model_directory).transcribe(CROPS) == recognizer.transcribe(CROPS)


def test_code_in_a_pickle_is_not_executed(model_directory):
    marker_path = model_directory / "executed"

    class CreatesDirectory:
        def __reduce__(self):
            return os.mkdir, (str(marker_path),)

    torch.save({"weight": CreatesDirectory()}, model_directory / WEIGHTS_FILENAME)
    with pytest.raises(DubError, match="objects other than tensors"):
        AutoAvsrRecognizer.load(model_directory)
    assert not marker_path.exists()
