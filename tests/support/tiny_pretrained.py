"""Configs of the pretrained networks that are small enough to build with random weights in a test."""

from importlib.util import find_spec

import pytest

from l2s_dub.models.pretrained.config import AVHubertConfig, SpeakerEncoderConfig, XCodecConfig

TINY_AV_HUBERT = AVHubertConfig(
    feature_dim=16,
    channels=(4, 4, 8, 8),
    depth=2,
    head_count=2,
    feed_forward_width=32,
    position_kernel=8,
    position_groups=2,
)
TINY_X_CODEC = XCodecConfig(
    acoustic_width=16,
    encoder_width=2,
    decoder_width=32,
    codebook_count=3,
    codebook_bits=6,
    semantic_width=16,
    semantic_conv_width=8,
    semantic_depth=1,
    semantic_head_count=2,
    semantic_feed_forward_width=16,
)
TINY_SPEAKER = SpeakerEncoderConfig(embedding_dim=8, width=2, blocks=(1, 1, 1, 1))

requires_pyannote = pytest.mark.skipif(not find_spec("pyannote"), reason="the 'paper' extra is not installed")
