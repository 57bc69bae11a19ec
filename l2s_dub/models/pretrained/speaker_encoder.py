"""Speaker embeddings from WeSpeaker's ResNet-34, as implemented by pyannote.audio."""

import warnings
from typing import Any

from torch import Tensor
from torch.nn import functional as F

from l2s_dub.constants import SAMPLE_RATE
from l2s_dub.models.pretrained.checkpoints import read_checkpoint, rename_keys
from l2s_dub.models.pretrained.config import SpeakerEncoderConfig
from l2s_dub.models.pretrained.frozen import FrozenModule
from l2s_dub.models.weights import load_state_dict_strictly
from l2s_dub.utils.optional_imports import import_optional_module, stub_module

EXAMPLE_HUB_ID = "pyannote/wespeaker-voxceleb-resnet34-LM"
MIN_SAMPLE_COUNT = SAMPLE_RATE // 4  # statistics pooling needs several frames for a standard deviation
KEY_REPLACEMENTS = {r"^resnet\.": ""}
UNUSED_KEY_PATTERN = r"projection\."  # WeSpeaker's checkpoints include the classifier used in training


def create_wespeaker_model(config: SpeakerEncoderConfig) -> Any:
    """Return pyannote.audio's WeSpeaker model with the dimensions of `config` and random weights."""
    # The extension of PyPI's torchaudio for Linux loads only with a CUDA torch. The filter bank does not need it.
    extension_stub = stub_module(
        "torchaudio._extension", _IS_TORCHAUDIO_EXT_AVAILABLE=False, fail_if_no_align=lambda function: function
    )
    with warnings.catch_warnings(), extension_stub:
        warnings.simplefilter("ignore")  # pyannote.audio warns about its audio decoder, which is not used
        wespeaker = import_optional_module("pyannote.audio.models.embedding.wespeaker", "paper")
    model = wespeaker.WeSpeakerResNet34(sample_rate=SAMPLE_RATE)
    model.resnet = wespeaker.resnet.ResNet(
        wespeaker.resnet.BasicBlock,
        config.blocks,
        m_channels=config.width,
        feat_dim=model.hparams.num_mel_bins,
        embed_dim=config.embedding_dim,
        two_emb_layer=False,
    )
    return model


class SpeakerEncoder(FrozenModule):
    """Maps a waveform to one unit-length speaker embedding."""

    def __init__(self, config: SpeakerEncoderConfig) -> None:
        super().__init__()
        self.config = config
        self.model = create_wespeaker_model(config)
        self.freeze()

    def load_pretrained(self, source: str) -> None:
        """Load the published weights from `source`. pyannote's own loader would execute code in the checkpoint."""
        tensors = rename_keys(read_checkpoint(source, EXAMPLE_HUB_ID), KEY_REPLACEMENTS, UNUSED_KEY_PATTERN)
        load_state_dict_strictly(self.model.resnet, tensors, source)

    def forward(self, waveforms: Tensor) -> Tensor:
        """Map `waveforms` (batch, sample) to embeddings (batch, channel)."""
        waveforms = F.pad(waveforms, (0, max(0, MIN_SAMPLE_COUNT - waveforms.shape[1])))
        return F.normalize(self.model(waveforms[:, None]), dim=1)
