"""The attention decoder, which advances a whole beam by one token per call and caches its keys and values."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from l2s_dub.models.pretrained.auto_avsr.config import AutoAvsrConfig
from l2s_dub.models.pretrained.auto_avsr.layers import (
    AttentionProjections,
    create_feed_forward,
    create_layer_norm,
    encode_positions,
)


class DecoderLayer(nn.Module):
    """A pre-norm transformer decoder layer."""

    def __init__(self, config: AutoAvsrConfig) -> None:
        super().__init__()
        self.norm1 = create_layer_norm(config)
        self.self_attn = AttentionProjections(config)
        self.norm2 = create_layer_norm(config)
        self.src_attn = AttentionProjections(config)
        self.norm3 = create_layer_norm(config)
        self.feed_forward = create_feed_forward(config)

    def forward(self, x: Tensor, cache: Tensor, encoder_keys: Tensor, encoder_values: Tensor) -> tuple[Tensor, Tensor]:
        """Return the output for the newest tokens `x` (beam, channel), and `cache` with their keys and values appended.

        `cache` is (beam, 2, head, token, channel). `encoder_keys` and `encoder_values` are (head, frame, channel).
        """
        normalized = self.norm1(x)
        new_entries = torch.stack(self.self_attn.project_keys_and_values(normalized)).permute(2, 0, 1, 3)
        cache = torch.cat([cache, new_entries[:, :, :, None]], 3)
        queries = self.self_attn.project_queries(normalized).transpose(0, 1)[:, :, None]
        output = F.scaled_dot_product_attention(queries, cache[:, 0], cache[:, 1])
        x = x + self.self_attn.project_output(output[:, :, 0].transpose(0, 1))

        queries = self.src_attn.project_queries(self.norm2(x))
        output = F.scaled_dot_product_attention(queries[None], encoder_keys[None], encoder_values[None])
        x = x + self.src_attn.project_output(output[0])
        return x + self.feed_forward(self.norm3(x)), cache


class Decoder(nn.Module):
    """The decoder's weights. `IncrementalDecoder` runs them."""

    def __init__(self, config: AutoAvsrConfig, vocabulary_size: int) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Embedding(vocabulary_size, config.width))
        self.layers = [DecoderLayer(config) for _ in range(config.decoder_depth)]  # a typed view of `decoders`
        self.decoders = nn.ModuleList(self.layers)
        self.after_norm = create_layer_norm(config)
        self.output_layer = nn.Linear(config.width, vocabulary_size)


class IncrementalDecoder:
    """The state of `decoder` while it decodes the encoder's `features` (frame, channel) of one utterance."""

    def __init__(self, decoder: Decoder, features: Tensor) -> None:
        self.decoder = decoder
        self.device = features.device
        self.width = features.shape[1]
        self.encoder_keys_and_values = [layer.src_attn.project_keys_and_values(features) for layer in decoder.layers]
        self.caches = [keys.new_zeros(1, 2, len(keys), 0, keys.shape[2]) for keys, _ in self.encoder_keys_and_values]

    def __call__(self, parent_indices: Tensor, tokens: Tensor) -> Tensor:
        """Append `tokens` (beam,) to the previous call's hypotheses `parent_indices` (beam,).

        Returns the log probabilities (beam, token) of the next token, on the CPU.
        """
        parent_indices = parent_indices.to(self.device)
        position = torch.tensor([self.caches[0].shape[3]], device=self.device)
        x = self.decoder.embed(tokens.to(self.device)) * self.width**0.5 + encode_positions(position, self.width)
        for index, layer in enumerate(self.decoder.layers):
            cache = self.caches[index].index_select(0, parent_indices)
            x, self.caches[index] = layer(x, cache, *self.encoder_keys_and_values[index])
        return self.decoder.output_layer(self.decoder.after_norm(x)).log_softmax(1).cpu()
