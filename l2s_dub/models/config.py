"""A bundle's config.json: network dimensions, sampling settings and the lip reader's grammar.

This module does not import torch, so an invalid bundle is rejected quickly. Validation messages use the stored keys,
which `stored_keys` maps to the field names.
"""

from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta

from l2s_dub.errors import DubError
from l2s_dub.models.pretrained.config import AVHubertConfig, SpeakerEncoderConfig, XCodecConfig
from l2s_dub.models.stored_keys import ModelConfig
from l2s_dub.phones import PHONES, STRESSED_PHONES
from l2s_dub.utils.versioned_config import Dimension, Dimensions, Migration, Proportion, read_versioned_config

BUNDLE_FORMAT_VERSION = 3
BUILTIN_BUNDLE_DIRECTORY = Path(__file__).parents[1] / "assets" / "builtin"
CONFIG_FILENAME = "config.json"
ADAPTED_VOICE_FILENAME = "voice.flac"

CropStyle = Literal["builtin", "av-hubert"]
Gain = Annotated[float, Meta(ge=0, le=2)]
PositiveFloat = Annotated[float, Meta(gt=0)]
LogDuration = tuple[float, PositiveFloat]  # mean and standard deviation of a phone's log duration in latent frames
LogPrior = Annotated[tuple[float, ...], Meta(min_length=len(PHONES), max_length=len(PHONES))]


class Pronunciation(ModelConfig, frozen=True):
    """A word of a grammar, with its space-separated stressed ARPAbet phones and the duration of each."""

    word: str
    phones: str
    log_durations: tuple[LogDuration, ...]

    def __post_init__(self) -> None:
        phones = self.phones.split()
        is_arpabet = set(phones) <= set(STRESSED_PHONES[1:])
        if not phones or not is_arpabet or len(phones) != len(self.log_durations):
            raise ValueError(f"{self.word!r} needs stressed ARPAbet phones, and one entry of log_lengths for each")


GrammarSlot = Annotated[tuple[Pronunciation, ...], Meta(min_length=1)]


class ConfidenceThresholds(ModelConfig, frozen=True):
    """The minimum confidences at which lip-read words are voiced."""

    face: Proportion  # of the most probable phone, in the seconds around a line; low for an out-of-domain face
    line: Proportion
    word: Proportion
    edge_word: Proportion  # of a word next to a point where the video or the sentence is truncated


class LipReaderConfig(ModelConfig, frozen=True, tag_field="kind", tag="builtin"):
    """Dimensions of `LipReader`, and the settings for decoding words from its phone probabilities."""

    channels: Annotated[tuple[Dimension, ...], Meta(min_length=6, max_length=6)]
    width: Dimension
    feature_dim: Dimension
    log_prior: LogPrior
    confidence_thresholds: ConfidenceThresholds
    grammar: tuple[GrammarSlot, ...]  # a sentence is one word from each slot; if empty, no words are decoded


class RecognitionConfig(ModelConfig, frozen=True):
    """The settings for decoding words from an adapted `VisualPhoneClassifier`, as in `LipReaderConfig`."""

    log_prior: LogPrior
    confidence_thresholds: ConfidenceThresholds
    grammar: Annotated[tuple[GrammarSlot, ...], Meta(min_length=1)]


class VisualPhoneClassifierConfig(ModelConfig, frozen=True, tag_field="kind", tag="pixels"):
    """Dimensions of `VisualPhoneClassifier`."""

    channels: Dimensions  # a convolution that changes the channel count has stride 2
    width: Dimension
    dilations: Dimensions
    min_alignment_score: float  # at which a script is considered to match the lips
    recognition: RecognitionConfig | None = None


class LandmarkPhoneClassifierConfig(ModelConfig, frozen=True, tag_field="kind", tag="shapes"):
    """Dimensions of `LandmarkPhoneClassifier`, with a context-independent duration for each stressed phone."""

    width: Dimension
    log_durations: Annotated[
        tuple[LogDuration, ...], Meta(min_length=len(STRESSED_PHONES), max_length=len(STRESSED_PHONES))
    ]
    min_alignment_score: float = 0.0


class DurationPredictorConfig(ModelConfig, frozen=True):
    """Dimensions of `DurationPredictor`."""

    width: Dimension


class CodecConfig(ModelConfig, frozen=True, tag_field="kind", tag="builtin"):
    """Dimensions of `Codec`."""

    latent_dim: Dimension
    width: Dimension
    decoder_width: Dimension
    decoder_depth: Dimension
    semantic_width: Dimension


class GeneratorConfig(ModelConfig, frozen=True):
    """Dimensions and architecture of `Generator`."""

    width: Dimension  # of the content encoder
    uses_phones: bool  # whether timed phones, boundary tones and speaker pitch are inputs, in addition to lip features
    voice_width: Dimension  # of the reference encoder
    context_dilations: tuple[Dimensions, ...]  # groups of ConvNeXt blocks, with reference attention between groups
    subspace_count: Dimension
    subspace_width: Dimension
    decompose_kernel: Dimension
    block_type: Literal["dicb", "dit"]
    dilations: Dimensions  # one per block
    feed_forward_type: Literal["shared-conv", "per-subspace"]
    feed_forward_width: Dimension
    style_width: Dimension
    rank: Dimension  # of each block's modulation
    recompose_subspace_width: Dimension | None  # each subspace is projected to this width before concatenation
    recompose_width: Dimension
    recompose_hidden: Dimension
    prediction_type: Literal["x1", "velocity", "correction"]
    latent_std: PositiveFloat  # of the latents around their predicted mean; used by "correction"

    def __post_init__(self) -> None:
        if self.width % 4 or self.subspace_width % 8 or self.decompose_kernel % 2 == 0:
            raise ValueError("width must be a multiple of 4, subspace_width of 8, and decompose_kernel odd")


class SamplingConfig(ModelConfig, frozen=True):
    """Settings of the flow sampler."""

    step_count: Dimension
    temperature: Gain  # standard deviation of the initial noise
    contrast: Gain = 1  # scales latents around their mean, to undo the smoothing of few steps at a low temperature
    lip_weight: Gain = 1  # scales the lip features when the phones are known too
    is_distilled: bool = False  # whether the generator was distilled for one-step sampling


class BundleConfig(ModelConfig, frozen=True):
    """The contents of a bundle's config.json."""

    version: int
    name: str
    sampling: SamplingConfig
    codec: CodecConfig | XCodecConfig
    generator: GeneratorConfig
    lip_reader: LipReaderConfig | AVHubertConfig
    phone_classifier: VisualPhoneClassifierConfig | LandmarkPhoneClassifierConfig | None = None
    duration_predictor: DurationPredictorConfig | None = None
    speaker_encoder: SpeakerEncoderConfig | None = None  # if None, the generator encodes the reference's codec latents

    def __post_init__(self) -> None:
        if self.generator.uses_phones and isinstance(self.codec, XCodecConfig):
            raise ValueError("generator.phones requires the builtin codec, whose first latent channel is the pitch")
        if isinstance(self.phone_classifier, VisualPhoneClassifierConfig) and not self.duration_predictor:
            raise ValueError("a `timer` of kind 'pixels' requires `lengths`, the duration predictor")
        if self.phone_classifier and self.crop_style != "builtin":
            raise ValueError("`timer` requires a `reader` of kind 'builtin', since both take the same mouth crops")

    @property
    def crop_style(self) -> CropStyle:
        """The style of mouth crop that the visual networks take."""
        return "av-hubert" if isinstance(self.lip_reader, AVHubertConfig) else "builtin"

    @property
    def supports_script(self) -> bool:
        """Whether the bundle can align a script to the lips and synthesize its phones."""
        return self.phone_classifier is not None and self.generator.uses_phones

    @property
    def recognition_config(self) -> LipReaderConfig | RecognitionConfig | None:
        """The settings for decoding words from the lips, or None if the bundle has no grammar or takes no phones."""
        if not self.generator.uses_phones:
            return None
        if isinstance(self.phone_classifier, VisualPhoneClassifierConfig) and self.phone_classifier.recognition:
            return self.phone_classifier.recognition
        if isinstance(self.lip_reader, LipReaderConfig) and self.lip_reader.grammar:
            return self.lip_reader
        return None


def resolve_bundle_directory(model: str | Path) -> Path:
    """Return the bundle directory for `model`, which is "builtin" or a path."""
    directory = BUILTIN_BUNDLE_DIRECTORY if model == "builtin" else Path(model)
    if not (directory / CONFIG_FILENAME).is_file():
        remedy = "Pass 'builtin', or a directory with config.json and .safetensors files (pickles are never loaded)"
        raise DubError(model, "not a model bundle", remedy)
    return directory


def migrate_format_1(document: dict[str, Any]) -> dict[str, Any]:
    """Convert the config `document` from format 1, whose phone classifier has no `kind` tag, to format 2."""
    classifier = document.get("timer")
    if isinstance(classifier, dict):
        return document | {"timer": classifier | {"kind": "shapes"}}
    return document


def read_bundle_config(directory: Path) -> BundleConfig:
    """Read and validate the config of the bundle in `directory`, migrating it to the current format."""
    migrations: dict[int, Migration] = {1: migrate_format_1, 2: dict}  # format 3 only adds an optional key
    return read_versioned_config(directory / CONFIG_FILENAME, BundleConfig, BUNDLE_FORMAT_VERSION, "bundle", migrations)
