"""Generator training: flow matching, the paper's two auxiliary losses, and one-step distillation.

The flow runs from noise at t = 0 to the target latents x1 at t = 1.
"""

import copy
from functools import partial

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from l2s_dub.array_types import FloatArray
from l2s_dub.models.bundle import Bundle
from l2s_dub.models.codec import LOG_PITCH_SCALE, Codec, compute_pitch_statistics
from l2s_dub.models.generator.content_encoder import GeneratorInput, SpeakerConditioning
from l2s_dub.models.generator.flow import integrate_euler
from l2s_dub.models.generator.sampling import SynthesisRequest
from l2s_dub.phones import SILENCE, UNKNOWN_TOKEN, BoundaryTone
from l2s_dub.training.data.augmentation import degrade_audio
from l2s_dub.training.data.corpus import ClipMetadata
from l2s_dub.training.data.sampler import ClipSampler
from l2s_dub.training.data.windows import SEMITONE, TrainingWindow, sample_voice_reference, sample_window
from l2s_dub.training.settings import GeneratorSettings
from l2s_dub.training.tasks.base import Batch, Example, Losses, Task, collate_examples, compute_phone_loss
from l2s_dub.training.tasks.slm_loss import SpeechModelLoss
from l2s_dub.utils.signal_processing import find_runs
from l2s_dub.vision.crop_alignment import CROP_ALIGNMENTS

MIN_REMAINING_TIME = 0.05  # the floor on 1 - t, by which the flow loss divides
TIMESTEP_EXPONENT = 1.3  # oversamples early timesteps, which matter most when sampling takes few steps
UNDISTILLED_STEP_COUNT = 3  # the default sampling steps of a bundle whose distillation is dropped
DISTILLATION_TEMPERATURE_RANGE = (0.5, 1.6)  # relative to the bundle's temperature, so that it remains adjustable

PHONE_DROPOUT_PROBABILITY = 0.15
LIP_DROPOUT_PROBABILITY = 0.25
BOUNDARY_TONE_DROPOUT_PROBABILITY = 0.2
TIMING_JITTER_PROBABILITY = 0.25
TIMING_JITTER_STD_LATENTS = 1.2
TIMING_JITTER_INTERVAL_LATENTS = 10
QUESTION_PROBABILITY = 0.2
QUESTION_PEAK_RANGE_SEMITONES = (4, 8)  # above the clip's median pitch
LIP_FEATURE_DROPOUT_RATE = 0.25
REFERENCE_FEATURE_NOISE_STD = 0.2

MAX_CENTROID_CLIPS = 200
SPEAKER_RADIUS_QUANTILE = 0.95
SPEAKER_RADIUS_FACTOR = 1.5


def compute_flow_loss(estimate: Tensor, x1: Tensor, t: Tensor) -> Tensor:
    """Return L_FM, the squared velocity error, from an `estimate` of `x1` (batch, time, channel) at `t` (batch,)."""
    remaining_time = (1 - t).clamp(min=MIN_REMAINING_TIME)
    return ((estimate - x1) / remaining_time[:, None, None]).square().mean()


def jitter_token_timing(tokens: NDArray[np.int64], rng: np.random.Generator) -> NDArray[np.int64]:
    """Apply a random piecewise-linear time warp to `tokens`, which simulates the errors of visual alignment."""
    latent_indices = np.arange(len(tokens))
    knots = np.arange(0, len(tokens) + TIMING_JITTER_INTERVAL_LATENTS, TIMING_JITTER_INTERVAL_LATENTS)
    offsets = np.interp(latent_indices, knots, rng.normal(0, TIMING_JITTER_STD_LATENTS, len(knots)))
    return tokens[(latent_indices + offsets).round().astype(int).clip(0, len(tokens) - 1)]


def add_question_rises(window: TrainingWindow, rng: np.random.Generator) -> tuple[NDArray[np.int64], FloatArray]:
    """Turn some phrase endings in `window` into rises, since read speech has few questions.

    Returns the new boundary tones, and the offset to add to the pitch channel of the target latents.
    """
    boundary_tones = window.boundary_tones.copy()
    latent_count = len(boundary_tones)
    pitch_offset: NDArray[np.floating] = np.zeros_like(window.log_hz)
    for start, end in find_runs((boundary_tones == BoundaryTone.FALL) | (boundary_tones == BoundaryTone.LEVEL)):
        if end < latent_count and rng.random() < QUESTION_PROBABILITY:
            peak_log_hz = np.median(window.clip_voiced_log_hz) + rng.uniform(*QUESTION_PEAK_RANGE_SEMITONES) * SEMITONE
            envelope = np.interp(np.arange(latent_count), [start, end - 3, end + 2, end + 8], [0, 1, 1, 0]) ** 1.5
            pitch_offset = pitch_offset + envelope * (peak_log_hz - window.log_hz) / LOG_PITCH_SCALE
            boundary_tones[start:end] = BoundaryTone.RISE
    return boundary_tones, pitch_offset.astype(np.float32)


class GeneratorTask(Task):
    """Trains the generator of `bundle` with the losses that have a nonzero weight in `settings`.

    For distillation, the teacher is a frozen copy of the initial generator; a teacher that was trained along with the
    student would be a moving target. The condition encoder is then frozen, and the flow loss targets the teacher's
    output, which has less variance than the data.
    """

    def __init__(self, bundle: Bundle, settings: GeneratorSettings) -> None:
        super().__init__(bundle)
        self.settings = settings
        self.uses_phones = bundle.config.generator.uses_phones
        self.clip_requirements = (
            "clips with audio, and video or a transcript" if self.uses_phones else "clips with audio and video"
        )
        self.loss_weights = {
            "flow": settings.flow_loss_weight,
            "mean": settings.mean_loss_weight,
            "semantic": settings.semantic_loss_weight,
            "distillation": settings.distillation_loss_weight,
            "slm": settings.slm_loss_weight,
        }
        self.slm_loss: SpeechModelLoss | None = None
        if settings.slm_loss_weight:
            self.slm_loss = SpeechModelLoss(settings.speech_model, settings.speech_model_layer_count)

        # Training without the distillation loss invalidates an earlier distillation.
        is_distilled = settings.distillation_loss_weight > 0
        self.teacher = copy.deepcopy(bundle.generator) if is_distilled else None
        if is_distilled != bundle.config.sampling.is_distilled:
            step_count = 1 if is_distilled else UNDISTILLED_STEP_COUNT
            sampling = msgspec.structs.replace(bundle.config.sampling, is_distilled=is_distilled, step_count=step_count)
            bundle.config = msgspec.structs.replace(bundle.config, sampling=sampling)

    def get_trainable_modules(self) -> list[nn.Module]:
        generator = self.bundle.generator
        if self.teacher is None:
            return [generator]
        return [
            generator.latent_projection,
            generator.style_encoder,
            generator.shared_modulation,
            generator.blocks,
            generator.recompose,
        ]

    def accepts_clip(self, metadata: ClipMetadata) -> bool:
        has_phone_input = self.uses_phones and metadata.text is not None
        return metadata.has_audio and (metadata.has_video or has_phone_input)

    def sample_batch(self, sampler: ClipSampler, rng: np.random.Generator) -> Batch:
        return collate_examples([self._sample_example(sampler, rng) for _ in range(self.settings.batch_size)])

    def _sample_example(self, sampler: ClipSampler, rng: np.random.Generator) -> Example:
        settings = self.settings
        clip = sampler.sample_clip(rng)
        # Perturbing the target and its reference by the same speed creates a new voice.
        speed = 1 if clip.metadata.has_video else np.exp(rng.uniform(-settings.max_log_speed, settings.max_log_speed))
        window, start_frame = sample_window(clip, settings.window_frame_count, rng, speed)
        reference_clip = sampler.sample_same_speaker_clip(clip, rng)
        reference = sample_voice_reference(reference_clip, settings.reference_frame_count, rng, speed)

        # One draw drops either the phones or the lips, never both, so that each input is sufficient on its own.
        dropout_draw = rng.random() if self.uses_phones and clip.metadata.text else 0
        has_lips = clip.metadata.has_video and dropout_draw < 1 - LIP_DROPOUT_PROBABILITY
        tokens = window.tokens
        if rng.random() < TIMING_JITTER_PROBABILITY:
            tokens = jitter_token_timing(tokens, rng)
        if has_lips and dropout_draw < PHONE_DROPOUT_PROBABILITY:
            tokens = np.full_like(tokens, UNKNOWN_TOKEN)

        if has_lips:
            frame_indices = start_frame + np.arange(settings.window_frame_count)
            crops = clip.load_mouth_crops(frame_indices.clip(max=clip.metadata.frame_count - 1).tolist())
        else:
            crop_size = CROP_ALIGNMENTS[self.bundle.config.crop_style].crop_size
            crops = np.zeros((settings.window_frame_count, crop_size, crop_size), np.uint8)

        boundary_tones = np.full_like(tokens, BoundaryTone.NONE)
        pitch_offset = np.zeros_like(window.log_hz)
        if self.uses_phones and not has_lips and rng.random() > BOUNDARY_TONE_DROPOUT_PROBABILITY:
            boundary_tones, pitch_offset = add_question_rises(window, rng)

        reference_waveform = reference.waveform
        if rng.random() < settings.reference_noise_probability:
            reference_waveform = degrade_audio(reference_waveform, rng)
        return {
            "waveform": window.waveform,
            "log_hz": window.log_hz,
            "pitch_offset": pitch_offset,
            "target_tokens": window.tokens,
            "input_tokens": tokens,
            "boundary_tones": boundary_tones,
            "has_lips": np.array(has_lips),
            "crops": crops,
            "pitch_statistics": compute_pitch_statistics(torch.from_numpy(window.clip_voiced_log_hz)).numpy(),
            "reference_waveform": reference_waveform,
            "reference_log_hz": reference.log_hz,
        }

    def _encode_batch(self, batch: Batch) -> tuple[Tensor, GeneratorInput, SpeakerConditioning]:
        """Return the target latents x1 (batch, time, channel) and the generator's inputs for `batch`."""
        bundle = self.bundle
        x1 = bundle.codec.encode(batch["waveform"], batch["log_hz"]).float()
        has_lips = batch["has_lips"]
        lip_features = x1.new_zeros(*batch["crops"].shape[:2], bundle.config.lip_reader.feature_dim)
        if has_lips.any():
            lip_features[has_lips] = bundle.lip_reader.extract_features(batch["crops"][has_lips]).float()
        reference = bundle.extract_reference_features(batch["reference_waveform"], batch["reference_log_hz"]).float()
        if self.uses_phones and bundle.generator.training:
            # The built-in lip reader overfits its training clips, so its features are noisier at inference.
            lip_features = F.dropout(lip_features, LIP_FEATURE_DROPOUT_RATE)
            reference = reference + REFERENCE_FEATURE_NOISE_STD * torch.randn_like(reference)

        generator_input = GeneratorInput(batch["input_tokens"], batch["boundary_tones"], lip_features)
        pitch_statistics = batch["pitch_statistics"]
        if self.uses_phones:
            # Conditioning on the target's own mean pitch teaches the generator to follow the requested pitch.
            x1[..., 0] += batch["pitch_offset"]
            mean_pitch = generator_input.average_over_vowels(x1[..., 0])
            pitch_statistics = torch.cat([mean_pitch, pitch_statistics[:, 1:]], 1)
        embeddings = bundle.generator.content_encoder.reference_encoder(reference)
        return x1, generator_input, SpeakerConditioning(embeddings, pitch_statistics)

    def _compute_semantic_loss(self, estimate: Tensor, x1: Tensor, tokens: Tensor) -> Tensor:
        """Return L_sem. The built-in codec's semantic decoder predicts phones, and X-Codec's predicts features."""
        codec = self.bundle.codec
        if isinstance(codec, Codec):
            return compute_phone_loss(codec.semantic_decoder(estimate), tokens)
        return F.mse_loss(codec.decode_semantic(estimate).float(), codec.decode_semantic(x1).float())

    def forward(self, batch: Batch) -> Losses:
        generator = self.bundle.generator
        settings = self.settings
        x1, generator_input, speaker = self._encode_batch(batch)
        condition = generator.encode_condition(generator_input, speaker)
        t = torch.rand(len(x1), device=x1.device)
        if self.uses_phones:
            t = t**TIMESTEP_EXPONENT * (1 - MIN_REMAINING_TIME)
        xt = torch.lerp(torch.randn_like(x1), x1, t[:, None, None])
        estimate = generator(xt, t, condition)

        flow_target = x1 if self.teacher is None else self.teacher(xt, t, condition)
        losses = {"flow": compute_flow_loss(estimate, flow_target, t)}
        if generator.config.prediction_type == "correction" and settings.mean_loss_weight:
            losses["mean"] = F.mse_loss(condition.mean, x1)
        if settings.semantic_loss_weight:
            losses["semantic"] = self._compute_semantic_loss(estimate, x1, batch["target_tokens"])
        if self.teacher is not None:
            temperature_factor = torch.empty_like(x1[:, :1, :1]).uniform_(*DISTILLATION_TEMPERATURE_RANGE)
            noise = self.bundle.config.sampling.temperature * temperature_factor * torch.randn_like(x1)
            student_latents = generator.sample_one_step(noise, condition)
            teacher_flow = partial(self.teacher, condition=condition)
            teacher_latents = integrate_euler(teacher_flow, noise, settings.teacher_step_count)
            losses["distillation"] = F.mse_loss(student_latents, teacher_latents)
        if self.slm_loss is not None:
            generated = self.bundle.codec.decode(estimate[: settings.slm_batch_size])
            losses["slm"] = self.slm_loss(generated, batch["waveform"][: settings.slm_batch_size])
        weighted_losses = [self.loss_weights[name] * loss for name, loss in losses.items()]
        return losses | {"total": torch.stack(weighted_losses).sum()}

    def generate_audio_samples(self, batch: Batch) -> dict[str, Tensor]:
        x1, inputs, speakers = self._encode_batch(batch)
        requests = []
        for index in range(len(x1)):
            row = slice(index, index + 1)
            generator_input = GeneratorInput(inputs.tokens[row], inputs.boundary_tones[row], inputs.lip_features[row])
            speaker = SpeakerConditioning(speakers.embeddings[row], speakers.pitch_statistics[row])
            step_count = self.bundle.config.sampling.step_count
            requests.append(SynthesisRequest(generator_input, speaker, slice(None), step_count, seed=0))
        generated = torch.from_numpy(np.stack(self.bundle.synthesize_batch(requests)))
        return {"ground_truth": batch["waveform"], "generated": generated}

    def update_data_statistics(self, sampler: ClipSampler) -> None:
        """Store the centroid and radius of the speaker embeddings of the clips in `sampler` that have video."""
        video_clips = [clip for clip in sampler.clips if clip.metadata.has_video]
        if not self.uses_phones or not video_clips:
            return
        rng = np.random.default_rng(0)
        clip_embeddings = []
        for index in rng.permutation(len(video_clips))[:MAX_CENTROID_CLIPS]:
            reference = sample_voice_reference(video_clips[index], self.settings.reference_frame_count, rng)
            speaker = self.bundle.encode_reference(reference.waveform, reference.log_hz, reference.tokens != SILENCE)
            clip_embeddings.append(speaker.embeddings[0].mean(0))
        embeddings = torch.stack(clip_embeddings)
        centroid = embeddings.mean(0)
        radius = SPEAKER_RADIUS_FACTOR * (embeddings - centroid).norm(dim=1).quantile(SPEAKER_RADIUS_QUANTILE)
        content_encoder = self.bundle.generator.content_encoder
        content_encoder.video_speaker_centroid.copy_(centroid)
        content_encoder.video_speaker_radius.copy_(radius)
