"""Phone posteriors and pitch of recorded audio, from the codec's acoustic phone classifier."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from l2s_dub.array_types import FloatArray, Waveform
from l2s_dub.audio.features import (
    compute_frame_rms,
    create_unvoiced_pitch,
    estimate_pitch,
    normalize_speech_level,
    split_into_latent_frames,
)
from l2s_dub.audio.source_audio import SourceAudio
from l2s_dub.audio.voice_activity import SILENCE_RMS
from l2s_dub.constants import LATENTS_PER_VIDEO_FRAME, SAMPLES_PER_LATENT, SAMPLES_PER_VIDEO_FRAME
from l2s_dub.phones import PHONES, SILENCE
from l2s_dub.utils.disk_array import DiskArray
from l2s_dub.utils.signal_processing import smooth_gaussian

if TYPE_CHECKING:
    from l2s_dub.models.bundle import Bundle

# In latent frames.
MIN_CHUNK_LATENTS = 750
MAX_CHUNK_LATENTS = 1400  # Whisper's input is limited to 1,500
RMS_SMOOTHING_SIGMA = 4

# A chunk below this fraction of the highest RMS so far is room tone, which must not be amplified to speech level.
MIN_RELATIVE_RMS = 0.1


class AcousticFeatures(NamedTuple):
    """Features of a waveform, with one row per latent frame."""

    log_hz: FloatArray
    is_voiced: NDArray[np.bool_]
    phone_posteriors: FloatArray  # (latent frame, phone)


def split_at_pauses(blocks: Iterable[Waveform]) -> Iterator[Waveform]:
    """Regroup the consecutive `blocks` into chunks of at most MAX_CHUNK_LATENTS whole latent frames.

    Each split is at the video frame boundary where the audio is quietest, after MIN_CHUNK_LATENTS.
    """
    buffer = np.zeros(0, np.float32)
    for block in blocks:
        buffer = np.concatenate([buffer, block])
        while len(buffer) // SAMPLES_PER_LATENT > MAX_CHUNK_LATENTS:
            frame_rms = compute_frame_rms(buffer[: MAX_CHUNK_LATENTS * SAMPLES_PER_LATENT])
            smoothed_rms = smooth_gaussian(frame_rms, RMS_SMOOTHING_SIGMA)
            latent_index = MIN_CHUNK_LATENTS + int(smoothed_rms[MIN_CHUNK_LATENTS:].argmin())
            sample_index = latent_index // LATENTS_PER_VIDEO_FRAME * SAMPLES_PER_VIDEO_FRAME
            yield buffer[:sample_index]
            buffer = buffer[sample_index:]
    if len(buffer) >= SAMPLES_PER_LATENT:
        yield split_into_latent_frames(buffer).ravel()


def create_silence_features(latent_count: int) -> AcousticFeatures:
    """Return the features of `latent_count` frames of silence."""
    log_hz, is_voiced = create_unvoiced_pitch(latent_count)
    phone_posteriors = np.zeros((latent_count, len(PHONES)), np.float32)
    phone_posteriors[:, SILENCE] = 1
    return AcousticFeatures(log_hz, is_voiced, phone_posteriors)


def extract_acoustic_features(blocks: Iterable[Waveform], bundle: Bundle) -> Iterator[AcousticFeatures]:
    """Yield the features of each chunk of the consecutive `blocks`, using the codec of `bundle`."""
    peak_rms = 0.0
    for chunk in split_at_pauses(blocks):
        frame_rms = compute_frame_rms(chunk)
        peak_rms = max(peak_rms, float(frame_rms.max()))
        if frame_rms.max() > max(SILENCE_RMS, MIN_RELATIVE_RMS * peak_rms):
            waveform = normalize_speech_level(chunk)
            log_hz, is_voiced = estimate_pitch(waveform)
            yield AcousticFeatures(log_hz, is_voiced, np.exp(bundle.compute_phone_posteriors(waveform, log_hz)))
        else:
            yield create_silence_features(len(frame_rms))


def compute_phone_posteriors(source_audio: SourceAudio, bundle: Bundle) -> DiskArray:
    """Return the posteriors under `bundle` for each latent frame of `source_audio`, in the field "phones".

    The caller must close the array.
    """
    posteriors = DiskArray([("phones", np.float16, len(PHONES))])
    for features in extract_acoustic_features(source_audio.read_mono_blocks(), bundle):
        posteriors.file.write(features.phone_posteriors.astype(np.float16).tobytes())
    return posteriors
