"""A miniature Auto-AVSR with random weights. Its vocabulary spells any word, and it transcribes a few random words."""

from string import ascii_uppercase

import msgspec
import torch

from l2s_dub.models.pretrained.auto_avsr.config import AutoAvsrConfig
from l2s_dub.models.pretrained.auto_avsr.network import AutoAvsr
from l2s_dub.models.pretrained.auto_avsr.tokens import BLANK_TOKEN, UNKNOWN_PIECE, WORD_START_MARKER
from l2s_dub.models.pretrained.store import AUTO_AVSR_NAME, CONFIG_FILENAME, TOKENS_FILENAME, WEIGHTS_FILENAME

TINY_CONFIG = AutoAvsrConfig(
    channels=(4, 4, 8, 8),
    width=16,
    head_count=2,
    feed_forward_width=32,
    kernel_size=5,
    encoder_depth=1,
    decoder_depth=2,
    beam_size=4,
    ctc_weight=0.9,  # a random decoder does not predict the end of a sentence
)
WORDS = "THE AND WE YOU SEE NOW BLUE GO HOME TODAY".split()
PIECES = [UNKNOWN_PIECE, "'", *ascii_uppercase, "ING", WORD_START_MARKER, *(WORD_START_MARKER + word for word in WORDS)]


def create_tiny_auto_avsr(seed=0):
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        network = AutoAvsr(TINY_CONFIG, len(PIECES) + 2)
    for name, weight in network.encoder.frontend.named_parameters():
        if weight.ndim > 1 and "downsample" not in name:
            weight *= 4  # with the default initialization, the output hardly depends on the input
    ctc_head = network.ctc["ctc_lo"]
    ctc_head.bias[-1 - len(WORDS) : -1] += 4  # favors whole words, which have pronunciations
    ctc_head.bias[BLANK_TOKEN] += 7
    return network


def install_tiny_auto_avsr(store_directory, seed=0):
    """Install the model into `store_directory`, the value of L2S_DUB_MODELS, and return the model's directory."""
    model_directory = store_directory / AUTO_AVSR_NAME
    model_directory.mkdir(parents=True, exist_ok=True)
    torch.save(create_tiny_auto_avsr(seed).state_dict(), model_directory / WEIGHTS_FILENAME)
    token_list = "".join(f"{piece} {token}\n" for token, piece in enumerate(PIECES, 1))
    (model_directory / TOKENS_FILENAME).write_text(token_list, "utf-8")
    (model_directory / CONFIG_FILENAME).write_bytes(msgspec.json.encode(TINY_CONFIG))
    return model_directory
