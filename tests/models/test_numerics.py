"""The sampler, the codec's signal processing and post-processing, on inputs with closed-form results."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from l2s_dub.constants import LATENT_FRAME_RATE
from l2s_dub.models.codec import LOG_PITCH_CENTER, LOG_PITCH_SCALE, synthesize_pulse_train
from l2s_dub.models.generator.content_encoder import compute_phone_positions
from l2s_dub.models.generator.flow import integrate_euler
from l2s_dub.models.generator.postprocessing import apply_contrast, raise_question_pitch
from l2s_dub.models.spectrogram import compute_inverse_stft, compute_stft
from l2s_dub.phones import SILENCE, BoundaryTone


def test_euler_integration_maps_noise_to_a_known_gaussian():
    mean = 2.0
    std = 0.5

    def compute_posterior_mean(x_t, t):
        return mean + t * std**2 / ((t * std) ** 2 + (1 - t) ** 2) * (x_t - t * mean)

    noise = torch.linspace(-2, 2, 9)
    assert torch.allclose(integrate_euler(compute_posterior_mean, noise, 400), mean + std * noise, atol=0.01)


@given(pitch_hz=st.integers(60, 500))
def test_pulse_train_has_unit_power_at_the_harmonics_of_its_pitch(pitch_hz):
    pitch_latent = (math.log(pitch_hz) - LOG_PITCH_CENTER) / LOG_PITCH_SCALE
    (waveform,) = synthesize_pulse_train(torch.full((1, LATENT_FRAME_RATE), pitch_latent))
    power = torch.fft.rfft(waveform).abs().square()  # one bin per Hz
    assert waveform.square().mean().item() == pytest.approx(1, abs=0.07)
    assert power[::pitch_hz].sum() > 0.99 * power.sum()


def test_inverse_stft_reconstructs_the_waveform():
    waveforms = torch.randn(2, 4000, generator=torch.Generator().manual_seed(0))
    window = torch.hann_window(400)
    reconstructed = compute_inverse_stft(compute_stft(waveforms, window, 80), window, 80)
    assert torch.allclose(reconstructed[:, 400:-400], waveforms[:, 400:-400], atol=1e-4)


def test_phone_positions_count_from_both_ends_of_a_phone():
    (positions,) = compute_phone_positions(torch.tensor([[5, 5, 5, 7]]))
    assert positions[:, 1:3].expm1().round().tolist() == [[0, 2], [1, 1], [2, 0], [0, 0]]


def test_question_pitch_rises_six_semitones_and_leaves_the_next_phrase_unchanged():
    boundary_tones = torch.zeros(1, 70, dtype=torch.long)
    boundary_tones[0, 20:40] = BoundaryTone.RISE
    (pitch_contour,) = raise_question_pitch(torch.zeros(1, 70), boundary_tones, torch.zeros(1, 1))
    assert pitch_contour[39] * LOG_PITCH_SCALE == pytest.approx(math.log(2) / 2)
    assert (pitch_contour[20:40].diff() >= 0).all()
    assert not pitch_contour[:20].any()
    assert not pitch_contour[46:].any()


def test_contrast_scales_around_the_mean_of_non_silent_frames():
    latents = apply_contrast(torch.tensor([[[9.0], [1.0], [3.0]]]), torch.tensor([[SILENCE, 5, 5]]), 2)
    assert latents.flatten().tolist() == pytest.approx([16, 0, 4], abs=1e-3)
