"""Batched sampling gives each line the same result as sampling it alone."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from l2s_dub import Dubber, Options
from l2s_dub.audio.features import estimate_pitch
from l2s_dub.audio.voice import load_stock_voice
from l2s_dub.constants import LATENTS_PER_VIDEO_FRAME, SAMPLE_RATE
from l2s_dub.models.bundle import Bundle
from l2s_dub.models.config import BUILTIN_BUNDLE_DIRECTORY, read_bundle_config
from l2s_dub.models.generator.blocks import MODULATION_COUNT, GeneratorBlock
from l2s_dub.models.generator.sampling import sample_latents
from l2s_dub.models.padding import create_padding_mask, pad_batch
from l2s_dub.phones import TOKEN_COUNT, BoundaryTone, PhoneSequence
from support.media import LIPS_VIDEO, create_media, decode_audio


@pytest.fixture(scope="module")
def bundle():
    return Bundle.load(BUILTIN_BUNDLE_DIRECTORY)


@pytest.fixture(scope="module")
def speakers(bundle):
    waveforms = [load_stock_voice(name).waveform[: 2 * SAMPLE_RATE] for name in ("alto", "bass")]
    return [bundle.encode_reference(waveform, *estimate_pitch(waveform)) for waveform in waveforms]


@torch.inference_mode()
def sample_requests(bundle, requests):
    rngs = [torch.Generator().manual_seed(request.seed) for request in requests]
    return sample_latents(bundle.generator, bundle.config.sampling, requests, rngs)


def create_random_request(bundle, speaker, frame_count, step_count, seed):
    rng = np.random.default_rng(seed)
    latent_count = LATENTS_PER_VIDEO_FRAME * frame_count
    tokens = rng.integers(TOKEN_COUNT, size=frame_count).repeat(4)[:latent_count]
    phone_sequence = PhoneSequence(tokens, rng.integers(len(BoundaryTone), size=latent_count))
    latent_range = slice(rng.integers(frame_count), latent_count + rng.integers(-1, 4))  # may extend past the end
    return bundle.create_request(phone_sequence, speaker, latent_range, step_count, seed)


@settings(max_examples=5)
@given(frame_counts=st.lists(st.integers(2, 30), min_size=2, max_size=4), step_count=st.integers(1, 2))
def test_latents_do_not_depend_on_the_batch(bundle, speakers, frame_counts, step_count):
    requests = [
        create_random_request(bundle, speakers[index % 2], frame_count, step_count, seed=index)
        for index, frame_count in enumerate(frame_counts)
    ]
    for request, latents in zip(requests, sample_requests(bundle, requests), strict=True):
        (expected,) = sample_requests(bundle, [request])
        torch.testing.assert_close(latents, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("feed_forward_type", ["shared-conv", "per-subspace"])
@torch.inference_mode()
def test_block_output_does_not_depend_on_masked_padding(feed_forward_type):
    torch.manual_seed(0)
    config = replace(read_bundle_config(BUILTIN_BUNDLE_DIRECTORY).generator, feed_forward_type=feed_forward_type)
    block = GeneratorBlock(config, dilation=2)
    style = torch.randn(1, config.style_width)
    modulation = torch.randn(1, MODULATION_COUNT * config.subspace_width)
    lines = [torch.randn(1, length, config.subspace_count, config.subspace_width) for length in (5, 9)]
    batch_output = block(pad_batch(lines).transpose(1, 2), style, modulation, create_padding_mask(lines))
    for line, output in zip(lines, batch_output, strict=True):
        (expected,) = block(line.transpose(1, 2), style, modulation)
        torch.testing.assert_close(output[:, : line.shape[1]], expected, atol=1e-4, rtol=0)


def test_files_that_share_batches_get_the_same_audio_as_alone(tmp_path, monkeypatch):
    videos = [LIPS_VIDEO, create_media(tmp_path / "looped.mp4", "-stream_loop 1 -i", LIPS_VIDEO, "-c copy")]
    total_line_count = 3
    dubber = Dubber(Options(overwrite=True))
    synthesize_batch = Bundle.synthesize_batch
    batch_sizes = []

    def dub_to_waveform(video):
        return decode_audio(dubber.dub(video, tmp_path / f"{video.stem}.wav").output)

    def synthesize_when_all_lines_are_queued(bundle, requests):
        while sum(batch_sizes) + len(requests) + len(dubber.model_cache._batcher._pending_items) < total_line_count:
            time.sleep(0.01)
        batch_sizes.append(len(requests))
        return synthesize_batch(bundle, requests)

    expected_waveforms = [dub_to_waveform(video) for video in videos]
    monkeypatch.setattr(Bundle, "supports_batching", True)
    monkeypatch.setattr(Bundle, "synthesize_batch", synthesize_when_all_lines_are_queued)
    with ThreadPoolExecutor(2) as executor:
        waveforms = list(executor.map(dub_to_waveform, videos))
    assert max(batch_sizes) > 1
    for waveform, expected in zip(waveforms, expected_waveforms, strict=True):
        assert np.square(waveform - expected).sum() < 1e-3 * np.square(expected).sum()
