"""The config.json of Auto-AVSR in the model store."""

from l2s_dub.models.pretrained.config import ResNetStages
from l2s_dub.models.pretrained.store import AUTO_AVSR_FORMAT_VERSION
from l2s_dub.models.stored_keys import ModelConfig
from l2s_dub.utils.versioned_config import Dimension, Proportion


class AutoAvsrConfig(ModelConfig, frozen=True):
    """Network dimensions and beam search settings. The defaults match the published weights."""

    version: int = AUTO_AVSR_FORMAT_VERSION
    channels: ResNetStages = (64, 128, 256, 512)
    width: Dimension = 768
    head_count: Dimension = 12
    feed_forward_width: Dimension = 3072
    kernel_size: Dimension = 31  # of the Conformer's depthwise convolution
    encoder_depth: Dimension = 12
    decoder_depth: Dimension = 6
    beam_size: Dimension = 40
    ctc_weight: Proportion = 0.1

    def __post_init__(self) -> None:
        if self.width % self.head_count or self.width % 2 or self.kernel_size % 2 == 0:
            raise ValueError("width must be even and a multiple of n_heads, and kernel must be odd")
        if not 0 < self.ctc_weight < 1:
            raise ValueError("ctc_weight must be above 0 and below 1")
