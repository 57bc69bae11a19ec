"""Lip reader training: frame-level phone classification from mouth crops."""

import copy
from typing import Self

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from l2s_dub.constants import LATENTS_PER_VIDEO_FRAME
from l2s_dub.models.bundle import Bundle
from l2s_dub.models.config import LipReaderConfig
from l2s_dub.models.lip_reader import INPUT_SIZE, LipReader
from l2s_dub.phones import SILENCE, TOKEN_TO_PHONE
from l2s_dub.training.data.augmentation import augment_crops
from l2s_dub.training.data.corpus import Clip, ClipMetadata
from l2s_dub.training.data.phone_statistics import fit_grammar, fit_log_prior
from l2s_dub.training.data.sampler import ClipSampler
from l2s_dub.training.data.windows import sample_start_frame
from l2s_dub.training.settings import LipReaderSettings
from l2s_dub.training.tasks.base import Batch, Example, Losses, Task, collate_examples

MIN_WINDOW_FRAMES = 12  # Short windows train the model on truncated sentences.
MAX_LOG_SPEED = 0.12
FREEZE_PROBABILITY = 0.02
JUMP_CUT_PROBABILITY = 0.15
LABEL_SMOOTHING = 0.04
OUT_OF_DOMAIN_LABEL_SMOOTHING = 0.6  # keeps the confidence low on faces that the model cannot read
# Each recording has its own small audio-video offset, in latent frames. The loss is an expectation over it.
AV_OFFSETS = (-1, 0, 1)
AV_OFFSET_LOG_PRIOR = (-1.4, -0.7, -1.4)
AV_OFFSET_LIKELIHOOD_SCALE = 0.25


def sample_segment(
    clip: Clip, frame_count: int, rng: np.random.Generator
) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Return `frame_count` crops of `clip` and their phones, sometimes speed-perturbed or frozen on one frame."""
    labels = clip.load_labels()
    speed = rng.choice([1, np.exp(rng.uniform(-MAX_LOG_SPEED, MAX_LOG_SPEED))])
    frame_positions = sample_start_frame(labels, round(frame_count * speed), rng) + speed * np.arange(frame_count)
    latent_positions = LATENTS_PER_VIDEO_FRAME * frame_positions[:, None] + np.arange(LATENTS_PER_VIDEO_FRAME)
    latent_indices = latent_positions.round().astype(int).ravel().clip(max=len(labels) - 1)
    phones = TOKEN_TO_PHONE[labels["token"][latent_indices]]
    if rng.random() < FREEZE_PROBABILITY:
        frame_positions = np.full(frame_count, rng.choice(frame_positions))
        phones = np.full_like(phones, SILENCE)
    frame_indices = frame_positions.round().astype(int).clip(max=len(labels) // LATENTS_PER_VIDEO_FRAME - 1)
    return clip.load_mouth_crops(frame_indices.tolist()), phones


def sample_example(sampler: ClipSampler, frame_count: int, rng: np.random.Generator) -> Example:
    """Return `frame_count` frames from `sampler`, sometimes with a jump cut to another clip of the same speaker."""
    clip = sampler.sample_clip(rng)
    if frame_count > 2 * MIN_WINDOW_FRAMES and rng.random() < JUMP_CUT_PROBABILITY:
        cut_frame = int(rng.integers(MIN_WINDOW_FRAMES, frame_count - MIN_WINDOW_FRAMES))
        second_clip = sampler.sample_same_speaker_clip(clip, rng)
        first_crops, first_phones = sample_segment(clip, cut_frame, rng)
        second_crops, second_phones = sample_segment(second_clip, frame_count - cut_frame, rng)
        crops = np.concatenate([first_crops, second_crops])
        phones = np.concatenate([first_phones, second_phones])
    else:
        crops, phones = sample_segment(clip, frame_count, rng)
    return {
        "crops": crops,
        "augmented_crops": augment_crops(crops, INPUT_SIZE, rng),
        "phones": phones,
        "is_in_domain": np.array(clip not in sampler.out_of_domain_clips),
    }


def compute_offset_tolerant_loss(log_probs: Tensor, phones: Tensor, label_smoothing: Tensor) -> Tensor:
    """Return the cross-entropy of `log_probs` (batch, time, phone) for `phones` (batch, time).

    It is averaged over the posterior of each example's audio-video offset. `label_smoothing` has shape (batch,).
    """
    latent_count = phones.shape[1]
    latent_indices = torch.arange(latent_count, device=phones.device)
    shifted_phones = [phones[:, (latent_indices + offset).clamp(0, latent_count - 1), None] for offset in AV_OFFSETS]
    log_likelihoods = torch.stack([log_probs.gather(2, targets).mean((1, 2)) for targets in shifted_phones], 1)
    offset_logits = AV_OFFSET_LIKELIHOOD_SCALE * latent_count * log_likelihoods.detach()
    offset_posterior = (offset_logits + log_likelihoods.new_tensor(AV_OFFSET_LOG_PRIOR)).softmax(1)
    expected_log_likelihood = (offset_posterior * log_likelihoods).sum(1)
    return -torch.lerp(expected_log_likelihood, log_probs.mean((1, 2)), label_smoothing).mean()


class LipReaderTask(Task):
    """Trains the lip reader of `bundle`, optionally with a penalty on the drift of its features."""

    clip_requirements = "clips with video and a transcript"

    def __init__(self, bundle: Bundle, settings: LipReaderSettings) -> None:
        super().__init__(bundle)
        assert isinstance(bundle.lip_reader, LipReader)
        self.settings = settings
        self.lip_reader = bundle.lip_reader
        penalizes_drift = settings.feature_drift_weight > 0 and not settings.from_scratch
        self.initial_lip_reader = copy.deepcopy(bundle.lip_reader) if penalizes_drift else None

    def get_trainable_modules(self) -> list[nn.Module]:
        return [self.lip_reader]

    def train(self, mode: bool = True) -> Self:
        """Set `mode`. If feature drift is penalized, the batch norm statistics stay frozen."""
        super().train(mode)
        if self.initial_lip_reader is not None:
            for module in self.lip_reader.modules():
                if isinstance(module, nn.BatchNorm2d):
                    module.eval()
        return self

    def accepts_clip(self, metadata: ClipMetadata) -> bool:
        return metadata.has_video and metadata.text is not None

    def sample_batch(self, sampler: ClipSampler, rng: np.random.Generator) -> Batch:
        """Return a batch of random windows from `sampler`.

        The window length is random, and the batch size is scaled to keep the total frame count constant.
        """
        frame_count = int(rng.integers(MIN_WINDOW_FRAMES, self.settings.window_frame_count + 1))
        batch_size = round(self.settings.batch_size * self.settings.window_frame_count / frame_count)
        return collate_examples([sample_example(sampler, frame_count, rng) for _ in range(batch_size)])

    def forward(self, batch: Batch) -> Losses:
        features, logits = self.lip_reader(batch["augmented_crops"])
        label_smoothing = torch.where(batch["is_in_domain"], LABEL_SMOOTHING, OUT_OF_DOMAIN_LABEL_SMOOTHING)
        phone_loss = compute_offset_tolerant_loss(logits.float().log_softmax(2), batch["phones"], label_smoothing)
        if self.initial_lip_reader is None:
            return {"phones": phone_loss, "total": phone_loss}
        initial_features = self.initial_lip_reader.extract_features(batch["crops"])
        squared_drift = F.mse_loss(features.float(), initial_features.float(), reduction="none")
        drift_loss = (squared_drift.mean((1, 2)) * batch["is_in_domain"]).mean()
        total_loss = phone_loss + self.settings.feature_drift_weight * drift_loss
        return {"phones": phone_loss, "drift": drift_loss, "total": total_loss}

    def update_data_statistics(self, sampler: ClipSampler) -> None:
        """Fit the phone prior and the grammar to the in-domain clips of `sampler`."""
        config = self.bundle.config.lip_reader
        assert isinstance(config, LipReaderConfig)
        clips = [clip for clip in sampler.clips if clip not in sampler.out_of_domain_clips]
        slots = self.settings.grammar_slots
        if slots is None:
            slots = tuple(tuple(dict.fromkeys(pronunciation.word for pronunciation in slot)) for slot in config.grammar)
        config = msgspec.structs.replace(config, log_prior=fit_log_prior(clips), grammar=fit_grammar(slots, clips))
        self.bundle.config = msgspec.structs.replace(self.bundle.config, lip_reader=config)
