"""Fixed-length training windows of a clip's audio and labels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from l2s_dub.array_types import FloatArray, Waveform
from l2s_dub.audio.features import split_into_latent_frames
from l2s_dub.audio.voice_activity import find_speech_intervals
from l2s_dub.constants import LATENTS_PER_VIDEO_FRAME, SAMPLES_PER_LATENT
from l2s_dub.phones import BOUNDARY_TONE_LATENTS, SILENCE, UNKNOWN_TOKEN, BoundaryTone
from l2s_dub.training.data.corpus import Clip, Labels
from l2s_dub.training.data.phone_labels import PHRASE_PAUSE_LATENTS
from l2s_dub.utils.signal_processing import find_runs

SEMITONE = np.log(2) / 12  # in units of log Hz
PITCH_MEDIAN_LATENTS = 4  # the voiced frames whose median is taken at each end of a phrase-final pitch contour
MIN_RISE_SEMITONES = 2.5
MIN_FALL_SEMITONES = 1.5


@dataclass(frozen=True)
class TrainingWindow:
    """Audio with its frame-level labels."""

    waveform: Waveform  # (sample,)
    log_hz: FloatArray  # (latent frame,)
    tokens: NDArray[np.int64]  # (latent frame,)
    boundary_tones: NDArray[np.int64]  # (latent frame,)
    clip_voiced_log_hz: FloatArray  # the pitch of all voiced frames of the whole clip


def classify_boundary_tone(contour: NDArray[np.floating], median_log_hz: float) -> BoundaryTone:
    """Classify the phrase-final pitch `contour`, in log Hz, of a speaker whose median pitch is `median_log_hz`."""
    final_log_hz = np.median(contour[-PITCH_MEDIAN_LATENTS:])
    height_semitones = (final_log_hz - median_log_hz) / SEMITONE
    rise_semitones = (final_log_hz - np.median(contour[:PITCH_MEDIAN_LATENTS])) / SEMITONE
    if min(height_semitones, rise_semitones) > MIN_RISE_SEMITONES:
        return BoundaryTone.RISE
    if height_semitones < -MIN_FALL_SEMITONES:
        return BoundaryTone.FALL
    return BoundaryTone.LEVEL


def estimate_boundary_tones(labels: Labels) -> NDArray[np.int64]:
    """Return a boundary tone for each latent frame of `labels`; it is NONE except at the end of a phrase.

    Pitch is used instead of punctuation, which few transcripts have and not all speakers follow.
    """
    boundary_tones = np.full(len(labels), BoundaryTone.NONE)
    log_hz = labels["log_hz"].astype(float)
    median_log_hz = np.median(log_hz[labels["voiced"]])
    is_speech = (labels["token"] != SILENCE) & (labels["token"] != UNKNOWN_TOKEN)
    for start, end in find_runs(is_speech, PHRASE_PAUSE_LATENTS):
        phrase_end = slice(max(start, end - BOUNDARY_TONE_LATENTS), end)
        contour = log_hz[phrase_end][labels["voiced"][phrase_end]]
        if len(contour) >= PITCH_MEDIAN_LATENTS:
            boundary_tones[phrase_end] = classify_boundary_tone(contour, median_log_hz)
    return boundary_tones


def sample_start_frame(labels: Labels, frame_count: int, rng: np.random.Generator) -> int:
    """Return the first video frame of a random window of `frame_count` frames that is mostly speech in `labels`."""
    speech_frames = np.flatnonzero(labels["token"] != SILENCE) // LATENTS_PER_VIDEO_FRAME
    first_speech_frame, last_speech_frame = speech_frames[[0, -1]] if len(speech_frames) else (0, 0)
    # Up to a third of the window may precede or follow the speech.
    earliest, latest = sorted([first_speech_frame - frame_count // 3, last_speech_frame - 2 * frame_count // 3])
    max_start_frame = max(0, len(labels) // LATENTS_PER_VIDEO_FRAME - frame_count)
    return int(np.clip(rng.integers(earliest, latest + 1), 0, max_start_frame))


def extract_window(
    clip: Clip, labels: Labels, latent_indices: NDArray[np.integer], latent_count: int
) -> TrainingWindow:
    """Gather `latent_indices` from `clip` and its `labels`, and resample them to `latent_count` latent frames.

    Resampling changes both tempo and pitch. Indices past the end of the clip yield silence.
    """
    speed = len(latent_indices) / latent_count
    is_in_clip = latent_indices < len(labels)
    latent_indices = latent_indices.clip(max=len(labels) - 1)

    waveform = (split_into_latent_frames(clip.load_waveform())[latent_indices] * is_in_clip[:, None]).ravel()
    if speed != 1:
        waveform = np.fft.irfft(np.fft.rfft(waveform), latent_count * SAMPLES_PER_LATENT) / np.float32(speed)

    frame_centers = (np.arange(latent_count) + 0.5) * speed  # in frames of the gathered sequence
    nearest_indices = frame_centers.astype(int)
    tokens = labels["token"][latent_indices] * is_in_clip
    boundary_tones = estimate_boundary_tones(labels)[latent_indices] * is_in_clip
    clip_log_hz = labels["log_hz"] + np.float32(np.log(speed))
    log_hz = np.interp(frame_centers - 0.5, np.arange(len(latent_indices)), clip_log_hz[latent_indices])
    return TrainingWindow(
        waveform=waveform,
        log_hz=log_hz.astype(np.float32),
        tokens=tokens[nearest_indices].astype(int),
        boundary_tones=boundary_tones[nearest_indices].astype(int),
        clip_voiced_log_hz=clip_log_hz[labels["voiced"]],
    )


def sample_window(
    clip: Clip, frame_count: int, rng: np.random.Generator, speed: float = 1
) -> tuple[TrainingWindow, int]:
    """Return a random window of `clip` that lasts `frame_count` video frames at `speed`, and its first video frame."""
    labels = clip.load_labels()
    latent_count = frame_count * LATENTS_PER_VIDEO_FRAME
    start_frame = sample_start_frame(labels, round(frame_count * speed), rng)
    latent_indices = start_frame * LATENTS_PER_VIDEO_FRAME + np.arange(round(latent_count * speed))
    return extract_window(clip, labels, latent_indices, latent_count), start_frame


def sample_voice_reference(clip: Clip, frame_count: int, rng: np.random.Generator, speed: float = 1) -> TrainingWindow:
    """Return a random voice reference from `clip` that lasts `frame_count` video frames at `speed`.

    As at inference, the pauses are removed. Speech that is too short is looped.
    """
    labels = clip.load_labels()
    latent_count = frame_count * LATENTS_PER_VIDEO_FRAME
    speech_indices = np.concatenate([np.arange(start, end) for start, end in find_speech_intervals(labels["voiced"])])
    source_latent_count = round(latent_count * speed)
    offset = rng.integers(max(1, len(speech_indices) - source_latent_count))
    return extract_window(clip, labels, np.resize(speech_indices[offset:], source_latent_count), latent_count)
