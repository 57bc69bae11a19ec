"""The complete Auto-AVSR network, and loading of its published checkpoint."""

import zipfile
from pathlib import Path

import torch
from torch import Tensor, nn

from l2s_dub.errors import DubError
from l2s_dub.models.pretrained.auto_avsr.config import AutoAvsrConfig
from l2s_dub.models.pretrained.auto_avsr.decoder import Decoder
from l2s_dub.models.pretrained.auto_avsr.encoder import Encoder
from l2s_dub.models.pretrained.checkpoints import rename_keys
from l2s_dub.models.pretrained.frozen import FrozenModule
from l2s_dub.models.pretrained.store import REINSTALL_REMEDY
from l2s_dub.models.weights import load_state_dict_strictly

# ESPnet's loader also accepts its older key names and stored positional embeddings.
KEY_REPLACEMENTS = {
    r"^encoder\.input_layer\.": "encoder.embed.",
    r"^(encoder|decoder)\.(output_)?norm\.": r"\1.after_norm.",
}
UNUSED_KEY_PATTERN = r".*\.pe$"


class AutoAvsr(FrozenModule):
    """The encoder, the attention decoder and the CTC head."""

    def __init__(self, config: AutoAvsrConfig, vocabulary_size: int) -> None:
        super().__init__()
        self.config = config
        self.encoder = Encoder(config)
        self.decoder = Decoder(config, vocabulary_size)
        self.ctc = nn.ModuleDict({"ctc_lo": nn.Linear(config.width, vocabulary_size)})
        self.freeze()

    def load_pretrained(self, path: Path) -> None:
        """Load the state dict that is pickled at `path`, without executing code from it."""
        try:
            # Only the zip format, used since torch 1.6, can be memory-mapped.
            checkpoint = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
        except Exception as error:  # a corrupt pickle can raise almost any exception
            raise DubError(path, "is corrupt, or contains objects other than tensors", REINSTALL_REMEDY) from error
        if not isinstance(checkpoint, dict) or not all(isinstance(value, Tensor) for value in checkpoint.values()):
            raise DubError(path, "is not a plain state dict", REINSTALL_REMEDY)
        try:
            load_state_dict_strictly(self, rename_keys(checkpoint, KEY_REPLACEMENTS, UNUSED_KEY_PATTERN), path)
        except DubError as error:
            raise DubError(
                path, error.cause, f"{REINSTALL_REMEDY}, or remove it with: l2s-dub models remove"
            ) from error

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        """Map uint8 `crops` (frame, 96, 96) to features (frame, channel) and CTC log probabilities (frame, token).

        The log probabilities are on the CPU.
        """
        features = self.encoder(crops.to(next(self.parameters()).device))
        return features, self.ctc["ctc_lo"](features).log_softmax(1).cpu()
