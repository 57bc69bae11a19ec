"""A loaded model bundle: its networks, and inference on NumPy arrays."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from l2s_dub.array_types import FloatArray
from l2s_dub.constants import LATENTS_PER_VIDEO_FRAME
from l2s_dub.models.codec import Codec, compute_pitch_statistics
from l2s_dub.models.config import (
    CONFIG_FILENAME,
    BundleConfig,
    CodecConfig,
    LandmarkPhoneClassifierConfig,
    LipReaderConfig,
    VisualPhoneClassifierConfig,
    read_bundle_config,
)
from l2s_dub.models.duration_predictor import DurationPredictor, extract_duration_features
from l2s_dub.models.generator.content_encoder import GeneratorInput, SpeakerConditioning
from l2s_dub.models.generator.network import Generator
from l2s_dub.models.generator.sampling import SynthesisRequest, sample_latents
from l2s_dub.models.landmark_phone_classifier import LandmarkPhoneClassifier
from l2s_dub.models.lip_reader import LipReader
from l2s_dub.models.phone_classifier import VisualPhoneClassifier
from l2s_dub.models.pretrained.av_hubert import AVHubert
from l2s_dub.models.pretrained.speaker_encoder import SpeakerEncoder
from l2s_dub.models.pretrained.x_codec import XCodec
from l2s_dub.models.stored_keys import STORED_NETWORK_NAMES, register_stored_keys
from l2s_dub.models.weights import SkipWeightInit, load_weights, save_weights
from l2s_dub.phones import PHONES, UNKNOWN_TOKEN, PhoneSequence, WordContext
from l2s_dub.utils.devices import select_device


def create_phone_classifier(config: BundleConfig) -> VisualPhoneClassifier | LandmarkPhoneClassifier | None:
    """Return the phone classifier that `config` describes, if any."""
    match config.phone_classifier:
        case VisualPhoneClassifierConfig():
            return VisualPhoneClassifier(config.phone_classifier)
        case LandmarkPhoneClassifierConfig():
            return LandmarkPhoneClassifier(config.phone_classifier)
        case None:
            return None


class Bundle(nn.Module):
    """The networks that `config` describes. On disk, it is a directory with config.json and one file per network."""

    def __init__(self, config: BundleConfig) -> None:
        super().__init__()
        register_stored_keys(self)
        self.config = config
        self.lip_reader = (
            LipReader(config.lip_reader)
            if isinstance(config.lip_reader, LipReaderConfig)
            else AVHubert(config.lip_reader)
        )
        self.codec = Codec(config.codec) if isinstance(config.codec, CodecConfig) else XCodec(config.codec)
        self.phone_classifier = create_phone_classifier(config)
        self.duration_predictor = DurationPredictor(config.duration_predictor) if config.duration_predictor else None
        self.speaker_encoder = SpeakerEncoder(config.speaker_encoder) if config.speaker_encoder else None
        self.generator = Generator(config)

    @classmethod
    def load(cls, directory: Path, device: str = "cpu") -> Bundle:
        """Load the bundle in `directory` onto `device`, in evaluation mode."""
        torch_device = select_device(device)
        with SkipWeightInit():
            bundle = cls(read_bundle_config(directory))
        for stored_name, network in bundle.get_networks().items():
            load_weights(network, directory / f"{stored_name}.safetensors")
        return bundle.to(torch_device).eval()

    def save(self, directory: Path) -> None:
        """Write the config and the weights to `directory`, which is created if necessary."""
        directory.mkdir(parents=True, exist_ok=True)
        config_json = msgspec.json.format(msgspec.json.encode(self.config), indent=0)
        (directory / CONFIG_FILENAME).write_bytes(config_json + b"\n")
        for stored_name, network in self.get_networks().items():
            save_weights(network, directory / f"{stored_name}.safetensors")

    def get_networks(self) -> dict[str, nn.Module]:
        """Return the networks by stored name, which is their key in config.json and the stem of their weights file."""
        return {STORED_NETWORK_NAMES.get(name, name): network for name, network in self.named_children()}

    @property
    def device(self) -> torch.device:
        """The device that the weights are on."""
        return self.generator.latent_projection.weight.device

    @property
    def supports_batching(self) -> bool:
        """Whether lines should be batched. On a CPU padding only adds work, and DiT blocks would attend to it."""
        return self.device.type != "cpu" and self.config.generator.block_type == "dicb"

    def extract_reference_features(self, waveforms: Tensor, log_hz: Tensor) -> Tensor:
        """Map `waveforms` (batch, sample) and their pitch `log_hz` (batch, time) to the reference encoder's input."""
        if self.speaker_encoder:
            return self.speaker_encoder(waveforms)[:, None]
        return self.codec.encode(waveforms, log_hz)

    @torch.inference_mode()
    def read_lips(self, crops: NDArray[np.uint8]) -> tuple[FloatArray, FloatArray]:
        """Return the lip features (frame, channel) and phone log probabilities (time, phone) of the mouth `crops`.

        The probabilities are uniform for AV-HuBERT, which has no phone head.
        """
        if isinstance(self.lip_reader, LipReader):
            features, logits = self.lip_reader.encode_crops(self._create_batch(crops))
        else:
            features = self.lip_reader.extract_features(self._create_batch(crops))
            logits = torch.zeros(1, LATENTS_PER_VIDEO_FRAME * len(crops), len(PHONES))
        return features[0].cpu().numpy(), logits[0].log_softmax(1).cpu().numpy()

    @torch.inference_mode()
    def compute_visual_emissions(self, frames: NDArray[np.void]) -> FloatArray:
        """Return speaker-independent log likelihood ratios (time, phone) for `frames`, a record per video frame."""
        assert self.phone_classifier, "a script is rejected earlier if the bundle has no phone classifier"
        crops = self._create_tensor(frames["crop"])
        if isinstance(self.phone_classifier, LandmarkPhoneClassifier):
            emissions = self.phone_classifier.compute_emissions(crops, self._create_tensor(frames["measures"]))
        else:
            emissions = self.phone_classifier.compute_emissions(crops)
        return emissions.cpu().numpy()

    @torch.inference_mode()
    def compute_visual_log_probs(self, crops: NDArray[np.uint8]) -> FloatArray:
        """Return the phone classifier's log probabilities (time, phone) for the mouth `crops`."""
        assert isinstance(self.phone_classifier, VisualPhoneClassifier)
        return self.phone_classifier.compute_log_probs(self._create_tensor(crops)).cpu().numpy()

    @torch.inference_mode()
    def predict_log_durations(self, words: Sequence[WordContext]) -> list[NDArray[np.float64]]:
        """For each of `words`, return the mean and standard deviation (phone, 2) of log duration in latent frames."""
        features = np.array([phone_features for word in words for phone_features in extract_duration_features(word)])
        if self.duration_predictor:
            mean, std = self.duration_predictor(self._create_tensor(features))
            log_durations = torch.stack([mean, std], 1).double().cpu().numpy()
        else:
            assert isinstance(self.config.phone_classifier, LandmarkPhoneClassifierConfig)
            stressed_phones = features[:, 0]
            log_durations = np.array(self.config.phone_classifier.log_durations)[stressed_phones]
        word_boundaries = np.cumsum([len(word.tokens) for word in words[:-1]], dtype=int)
        return np.split(log_durations, word_boundaries)

    @torch.inference_mode()
    def compute_phone_posteriors(self, waveform: FloatArray, log_hz: FloatArray) -> FloatArray:
        """Return phone log probabilities (time, phone) for the level-normalized `waveform` and its pitch `log_hz`."""
        assert isinstance(self.codec, Codec)
        latents = self.codec.encode(self._create_batch(waveform), self._create_batch(log_hz))
        return self.codec.semantic_decoder(latents)[0].float().log_softmax(1).cpu().numpy()

    @torch.inference_mode()
    def encode_reference(
        self, waveform: FloatArray, log_hz: FloatArray, is_voiced: NDArray[np.bool_]
    ) -> SpeakerConditioning:
        """Encode the voice reference `waveform`. `log_hz` and `is_voiced` have one value per latent frame."""
        features = self.extract_reference_features(self._create_batch(waveform), self._create_batch(log_hz))
        embeddings = self.generator.content_encoder.reference_encoder(features)
        voiced_log_hz = log_hz[is_voiced] if is_voiced.any() else log_hz
        return SpeakerConditioning(embeddings, compute_pitch_statistics(self._create_tensor(voiced_log_hz))[None])

    def create_request(
        self,
        phone_sequence: PhoneSequence,
        speaker: SpeakerConditioning,
        latent_range: slice,
        step_count: int,
        seed: int,
    ) -> SynthesisRequest:
        """Return the request to synthesize `latent_range` of `phone_sequence` as `speaker`, in `step_count` steps."""
        generator_input = GeneratorInput(
            tokens=self._create_batch(phone_sequence.tokens),
            boundary_tones=self._create_batch(phone_sequence.boundary_tones),
            lip_features=self._create_batch(self._select_lip_features(phone_sequence, speaker)),
        )
        return SynthesisRequest(generator_input, speaker, latent_range, step_count, seed)

    @torch.inference_mode()
    def synthesize_batch(self, requests: Sequence[SynthesisRequest]) -> list[FloatArray]:
        """Return the waveform of each of `requests`, which must have the same `batch_key`."""
        rngs = [torch.Generator().manual_seed(request.seed) for request in requests]
        line_latents = sample_latents(self.generator, self.config.sampling, requests, rngs)
        return [
            self.codec.decode(latents, rng)[0].float().cpu().numpy()
            for latents, rng in zip(line_latents, rngs, strict=True)
        ]

    def _select_lip_features(self, phone_sequence: PhoneSequence, speaker: SpeakerConditioning) -> FloatArray:
        """Return unscaled features if phones are unknown, scaled ones for an in-domain `speaker`, or else zeros."""
        if phone_sequence.lip_features is not None:
            if UNKNOWN_TOKEN in phone_sequence.tokens:
                return phone_sequence.lip_features
            if self.generator.content_encoder.is_near_video_speakers(speaker):
                return phone_sequence.lip_features * np.float32(self.config.sampling.lip_weight)
        frame_count = len(phone_sequence.tokens) // LATENTS_PER_VIDEO_FRAME
        return np.zeros((frame_count, self.config.lip_reader.feature_dim), np.float32)

    def _create_tensor(self, array: NDArray[np.generic]) -> Tensor:
        return torch.tensor(np.ascontiguousarray(array), device=self.device)

    def _create_batch(self, array: NDArray[np.generic]) -> Tensor:
        return self._create_tensor(array)[None]
