"""Timelines and emissions for the validation set, and the generator's error on it."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

import numpy as np
import torch
from numpy.typing import NDArray

from l2s_dub.adaptation.utterances import Utterance
from l2s_dub.alignment.emission_cache import EmissionCache, EmissionModel
from l2s_dub.audio.voice import Voice
from l2s_dub.constants import SAMPLES_PER_LATENT
from l2s_dub.models.bundle import Bundle
from l2s_dub.models.spectrogram import LogMelSpectrogram
from l2s_dub.phones import SILENCE, BoundaryTone, PhoneSequence
from l2s_dub.vision.chunking import split_into_chunks
from l2s_dub.vision.mouth_crops import MouthCropBatch
from l2s_dub.vision.timeline import FaceTimeline

FACE_ID = 1  # an utterance has one face
DB_PER_NEPER = 20 / np.log(10)
FFT_SIZE = 512
MEL_BAND_COUNT = 40


def create_timeline(batches: Sequence[MouthCropBatch], frame_count: int) -> FaceTimeline:
    """Return the timeline of a video of `frame_count` frames, whose one face is visible only during `batches`."""
    timeline = FaceTimeline(FACE_ID, frame_count, batches[0].frames.dtype)
    for chunk in split_into_chunks(batches):
        timeline.add_chunk(chunk)
    return timeline


@contextmanager
def open_emission_cache(mouth_frames: NDArray[np.void], emission_model: EmissionModel) -> Iterator[EmissionCache]:
    """Yield the emissions of `emission_model` for a video that consists of `mouth_frames` only."""
    with (
        closing(create_timeline([MouthCropBatch(FACE_ID, 0, mouth_frames)], len(mouth_frames))) as timeline,
        closing(EmissionCache(timeline, emission_model)) as emission_cache,
    ):
        yield emission_cache


def measure_spectral_error_db(bundle: Bundle, utterances: Sequence[Utterance], voice: Voice) -> float:
    """Return the mean absolute log-mel error when `bundle` resynthesizes the phones of `utterances` in `voice`.

    Silent frames and each utterance's overall level difference are excluded.
    """
    compute_log_mel = LogMelSpectrogram(FFT_SIZE, SAMPLES_PER_LATENT, MEL_BAND_COUNT)
    speaker_conditioning = bundle.encode_reference(voice.waveform, *voice.pitch)
    step_count = bundle.config.sampling.step_count
    frame_errors = []
    for utterance in utterances:
        tokens = utterance.labels["token"].astype(np.int64)
        phones = PhoneSequence(tokens, np.full_like(tokens, BoundaryTone.NONE))
        request = bundle.create_request(phones, speaker_conditioning, slice(None), step_count, seed=0)
        (generated_waveform,) = bundle.synthesize_batch([request])
        waveforms = torch.from_numpy(np.stack([generated_waveform, utterance.waveform]))
        generated_mel, ground_truth_mel = compute_log_mel(waveforms).numpy()  # each (latent frame, band)
        difference = (ground_truth_mel - generated_mel)[tokens != SILENCE]
        frame_errors.append(np.abs(difference - difference.mean()).mean(axis=1))
    return float(DB_PER_NEPER * np.concatenate(frame_errors).mean())
