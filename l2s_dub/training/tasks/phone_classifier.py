"""Visual phone classifier training. A clip needs no transcript, since the codec predicts phones from its audio."""

import copy
import zlib
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from l2s_dub.array_types import FloatArray
from l2s_dub.constants import LATENTS_PER_VIDEO_FRAME
from l2s_dub.models.bundle import Bundle
from l2s_dub.models.codec import Codec
from l2s_dub.models.phone_classifier import LIP_REGION_AFFINE, VisualPhoneClassifier, sample_lip_regions
from l2s_dub.phones import PHONES, SILENCE, TOKEN_TO_PHONE
from l2s_dub.training.data.augmentation import add_jitter_and_occlusion, randomize_lighting, sample_linear_transform
from l2s_dub.training.data.corpus import Clip, ClipMetadata
from l2s_dub.training.data.sampler import ClipSampler
from l2s_dub.training.settings import PhoneClassifierSettings
from l2s_dub.training.tasks.base import Batch, Example, Losses, Task, collate_examples

MAX_CACHED_CLIPS = 2000
PRIOR_CLIP_COUNT = 400  # the clips that are sampled to estimate the phone prior
MAX_LOG_SPEED = 0.2
EDGE_OVERSAMPLING = 0.2  # extends the range of window starts by this fraction of a window, before it is clipped
FREEZE_PROBABILITY = 0.01
HALF_FRAME_RATE_PROBABILITY = 0.05
AV_OFFSET_EMA_DECAY = 0.9
AV_OFFSET_LIKELIHOOD_SCALE = 2.0
RECORDING_BUCKET_COUNT = 1 << 16


def get_recording_bucket(clip: Clip) -> int:
    """Return the row of `AvOffsetScores` for the source file of `clip`."""
    return zlib.crc32(clip.metadata.source.encode(errors="replace")) % RECORDING_BUCKET_COUNT


class AvOffsetScores(nn.Module):
    """For each recording, a moving average of the log-likelihood of each of `offset_count` audio-video offsets."""

    means: Tensor  # (bucket, offset); a buffer, so that checkpoints include it

    def __init__(self, offset_count: int) -> None:
        super().__init__()
        self.register_buffer("means", torch.zeros(RECORDING_BUCKET_COUNT, offset_count))

    def forward(self, buckets: Tensor, log_likelihoods: Tensor) -> Tensor:
        """Return the averages of `buckets` (batch,) updated with `log_likelihoods` (batch, offset).

        The update is stored only in training mode.
        """
        centered = log_likelihoods - log_likelihoods.mean(1, keepdim=True)
        means = torch.lerp(centered, self.means[buckets], AV_OFFSET_EMA_DECAY)
        if self.training:
            self.means[buckets] = means
        return means


def extract_augmented_lip_regions(crops: NDArray[np.uint8], rng: np.random.Generator) -> FloatArray:
    """Return the lip regions of `crops` (frame, height, width), with random geometry, occlusion and lighting."""
    region_affine = np.array(LIP_REGION_AFFINE)
    linear = region_affine[:, :2] @ sample_linear_transform(scale_range=(0.87, 1.15), max_perturbation=0.09, rng=rng)
    translation = region_affine[:, 2] + rng.uniform(-0.08, 0.08, 2)
    affine = torch.tensor(np.column_stack([linear, translation]), dtype=torch.float32)
    (regions,) = sample_lip_regions(torch.from_numpy(crops)[None], affine[None])
    return randomize_lighting(add_jitter_and_occlusion(regions.numpy(), rng), rng)


def apply_motion_mixup(regions: Tensor, strength: float) -> Tensor:
    """Add another example's motion to each of `regions` (batch, frame, height, width), against overfitting.

    The added motion has a random amplitude of up to `strength` times that of the example's own motion.
    """
    other_motion = (regions - regions.mean(1, keepdim=True)).roll(1, 0)
    amplitude_ratio = regions.std(1).mean((1, 2)) / (other_motion.std(1).mean((1, 2)) + 1e-3)
    gain = strength * torch.rand_like(amplitude_ratio) * amplitude_ratio
    return regions + other_motion * gain[:, None, None, None]


class PhoneClassifierTask(Task):
    """Trains the visual phone classifier of `bundle`, and infers each recording's audio-video offset as it does."""

    clip_requirements = "clips with video, and audio or a transcript"

    def __init__(self, bundle: Bundle, settings: PhoneClassifierSettings) -> None:
        super().__init__(bundle)
        assert isinstance(bundle.phone_classifier, VisualPhoneClassifier)
        self.settings = settings
        self.phone_classifier = bundle.phone_classifier
        self.av_offsets = np.arange(-settings.max_av_offset, settings.max_av_offset + 1)
        self.av_offset_scores = AvOffsetScores(len(self.av_offsets))
        self._load_cached_clip = lru_cache(MAX_CACHED_CLIPS)(self._load_clip)
        # A bound method of a copy is not a submodule, so it stays on the CPU, where batches are sampled.
        self._compute_phone_posteriors = (
            copy.deepcopy(bundle).compute_phone_posteriors if isinstance(bundle.codec, Codec) else None
        )

    def get_trainable_modules(self) -> list[nn.Module]:
        return [nn.ModuleList([self.phone_classifier, self.av_offset_scores])]

    def accepts_clip(self, metadata: ClipMetadata) -> bool:
        has_acoustic_targets = metadata.has_audio and self._compute_phone_posteriors is not None
        return metadata.has_video and (metadata.text is not None or has_acoustic_targets)

    def _load_clip(self, clip: Clip) -> tuple[NDArray[np.uint8], NDArray[np.float16]]:
        """Return all crops of `clip`, and target probabilities (latent frame, phone).

        The targets are the mean of the one-hot transcript labels and the codec's posteriors, where each is available.
        """
        labels = clip.load_labels()
        distributions = []
        if clip.metadata.text is not None:
            distributions.append(np.eye(len(PHONES))[TOKEN_TO_PHONE[labels["token"]]])
        if clip.metadata.has_audio and self._compute_phone_posteriors:
            log_probs = self._compute_phone_posteriors(clip.load_waveform(), labels["log_hz"].astype(np.float32))
            distributions.append(np.exp(log_probs))
        crops = clip.load_mouth_crops(range(clip.metadata.frame_count))
        return crops, np.mean(distributions, 0).astype(np.float16)

    def sample_batch(self, sampler: ClipSampler, rng: np.random.Generator) -> Batch:
        examples = [self._sample_example(sampler.sample_clip(rng), rng) for _ in range(self.settings.batch_size)]
        return collate_examples(examples)

    def _sample_example(self, clip: Clip, rng: np.random.Generator) -> Example:
        crops, clip_targets = self._load_cached_clip(clip)
        frame_count = self.settings.window_frame_count
        speed = np.exp(rng.uniform(-MAX_LOG_SPEED, MAX_LOG_SPEED))
        max_start = max(0, len(crops) - speed * frame_count)
        margin = EDGE_OVERSAMPLING * frame_count
        start = np.clip(rng.uniform(-margin, max_start + margin), 0, max_start)
        frame_indices = (start + speed * np.arange(frame_count)).round().astype(int) % len(crops)
        latent_indices = (LATENTS_PER_VIDEO_FRAME * frame_indices[:, None] + np.arange(LATENTS_PER_VIDEO_FRAME)).ravel()
        targets = clip_targets[(latent_indices + self.av_offsets[:, None]).clip(0, len(clip_targets) - 1)]

        augmentation_draw = rng.random()
        if augmentation_draw < FREEZE_PROBABILITY:
            frame_indices = np.full(frame_count, frame_indices[0])
            targets = np.zeros_like(targets)
            targets[..., SILENCE] = 1
        elif augmentation_draw < FREEZE_PROBABILITY + HALF_FRAME_RATE_PROBABILITY:
            frame_indices = ((frame_indices + rng.integers(2)) // 2 * 2).clip(max=len(crops) - 1)
        return {
            "lip_regions": extract_augmented_lip_regions(crops[frame_indices], rng),
            "targets": targets,  # (offset, latent frame, phone)
            "bucket": np.array(get_recording_bucket(clip)),
        }

    def forward(self, batch: Batch) -> Losses:
        regions = batch["lip_regions"]
        if self.phone_classifier.training:
            regions = apply_motion_mixup(regions, self.settings.mixup_strength)
        log_probs = self.phone_classifier(regions).float().log_softmax(2)  # (batch, time, phone)
        log_likelihoods = (log_probs[:, None] * batch["targets"]).sum((2, 3))  # (batch, offset)
        offset_prior_std = self.settings.max_av_offset / 4 + 0.5
        offset_log_prior = -0.5 * (log_likelihoods.new_tensor(self.av_offsets) / offset_prior_std).square()
        offset_scores = self.av_offset_scores(batch["bucket"], log_likelihoods.detach())
        offset_posterior = (AV_OFFSET_LIKELIHOOD_SCALE * offset_scores + offset_log_prior).softmax(1)
        loss = -(offset_posterior * log_likelihoods).sum(1).mean() / log_probs.shape[1]
        return {"phones": loss, "total": loss}

    def update_data_statistics(self, sampler: ClipSampler) -> None:
        """Set the classifier's phone prior to the mean target of clips from `sampler`."""
        rng = np.random.default_rng(0)
        clip_priors = []
        for _ in range(PRIOR_CLIP_COUNT):
            _, targets = self._load_cached_clip(sampler.sample_clip(rng))
            clip_priors.append(targets.astype(np.float32).mean(0))
        self.phone_classifier.log_prior.copy_(torch.from_numpy(np.log(np.mean(clip_priors, 0) + 1e-4)))
