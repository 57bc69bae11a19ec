"""Audio and video augmentations that simulate the defects of users' recordings.

Images have shape (frame, height, width) and are square. Floating-point images range from 0 to 1.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from l2s_dub.array_types import FloatArray, Waveform
from l2s_dub.audio.features import normalize_speech_level
from l2s_dub.constants import SAMPLE_RATE
from l2s_dub.utils.signal_processing import smooth_gaussian

REVERB_PROBABILITY = 1 / 3
RT60_RANGE_S = (0.2, 0.7)
REVERB_GAIN_RANGE = (0.2, 0.8)  # relative to the direct path
SNR_RANGE_DB = (8, 30)
NOISE_CORNER_HZ = 80  # The noise spectrum flattens below this frequency.

HALF_FRAME_RATE_PROBABILITY = 0.1
COMPRESSION_PROBABILITY = 0.3
OCCLUSION_PROBABILITY = 0.5


def add_reverberation(waveform: Waveform, rng: np.random.Generator) -> Waveform:
    """Convolve `waveform` with a synthetic impulse response: a direct path plus exponentially decaying noise."""
    sample_count = len(waveform)
    noise = rng.standard_normal(sample_count)
    rt60_s = rng.uniform(*RT60_RANGE_S)
    tail = noise * 10 ** (-3 * np.arange(sample_count) / SAMPLE_RATE / rt60_s)
    impulse_response = tail / np.linalg.norm(tail) * rng.uniform(*REVERB_GAIN_RANGE)
    impulse_response[0] += 1
    spectrum = np.fft.rfft(waveform, 2 * sample_count) * np.fft.rfft(impulse_response, 2 * sample_count)
    return np.fft.irfft(spectrum)[:sample_count].astype(np.float32)


def add_colored_noise(waveform: Waveform, rng: np.random.Generator) -> Waveform:
    """Add noise to `waveform`, with a random spectral slope from white to brown and a random SNR."""
    sample_count = len(waveform)
    envelope = (np.fft.rfftfreq(sample_count, 1 / SAMPLE_RATE) + NOISE_CORNER_HZ) ** -rng.uniform(0, 1)
    noise = np.fft.irfft(np.fft.rfft(rng.standard_normal(sample_count)) * envelope, sample_count)
    snr_db = rng.uniform(*SNR_RANGE_DB)
    return (waveform + noise / noise.std() * waveform.std() * 10 ** (-snr_db / 20)).astype(np.float32)


def degrade_audio(waveform: Waveform, rng: np.random.Generator) -> Waveform:
    """Return `waveform` with noise and sometimes reverberation, at speech level."""
    if rng.random() < REVERB_PROBABILITY:
        waveform = add_reverberation(waveform, rng)
    return normalize_speech_level(add_colored_noise(waveform, rng))


def sample_linear_transform(
    scale_range: tuple[float, float], max_perturbation: float, rng: np.random.Generator
) -> NDArray[np.float64]:
    """Return a 2x2 matrix: a scale in `scale_range`, entries perturbed by up to `max_perturbation`, a random flip."""
    matrix = np.eye(2) * rng.uniform(*scale_range) + rng.uniform(-max_perturbation, max_perturbation, (2, 2))
    return matrix * [rng.choice([-1, 1]), 1]


def warp_image(image: FloatArray, affine: NDArray[np.floating], size: int) -> FloatArray:
    """Apply the 2x3 matrix `affine` to `image`, and return a square image of `size` pixels."""
    return np.asarray(cv2.warpAffine(image, affine, (size, size), borderMode=cv2.BORDER_REPLICATE))


def simulate_compression(images: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Simulate a low bit rate: blend each of `images` with its predecessor, and blur it."""
    images = images.copy()
    images[1:] += rng.uniform(0, 0.25) * (images[:-1] - images[1:])
    blur_sigma = rng.uniform(0.5, 1.6)
    return np.stack([cv2.GaussianBlur(image, (0, 0), blur_sigma) for image in images]).astype(np.float32)


def randomize_lighting(images: NDArray[np.number], rng: np.random.Generator) -> FloatArray:
    """Apply a random gamma, a smooth illumination field and sensor noise to `images`."""
    log_illumination = cv2.resize(rng.uniform(-0.25, 0.25, (4, 4)), images.shape[1:], interpolation=cv2.INTER_CUBIC)
    noise = rng.uniform(0, 0.015) * rng.standard_normal(images.shape, np.float32)
    gamma = np.float32(np.exp(rng.uniform(-0.5, 0.5)))
    return (images.clip(1e-3) ** gamma * np.exp(log_illumination).astype(np.float32) + noise).astype(np.float32)


def augment_crops(crops: NDArray[np.uint8], output_size: int, rng: np.random.Generator) -> FloatArray:
    """Convert `crops` to images of `output_size` with a random frame rate, compression, affine warp and lighting."""
    if rng.random() < HALF_FRAME_RATE_PROBABILITY:
        frame_indices = (np.arange(len(crops)) + rng.integers(2)).clip(max=len(crops) - 1)
        crops = crops[frame_indices // 2 * 2]
    images = crops.astype(np.float32) / 255
    if rng.random() < COMPRESSION_PROBABILITY:
        images = simulate_compression(images, rng)
    linear = sample_linear_transform(scale_range=(0.9, 1.1), max_perturbation=0.07, rng=rng)
    input_center = (crops.shape[1] - 1) / 2 + rng.uniform(-2.5, 2.5, 2)
    affine = np.column_stack([linear, (output_size - 1) / 2 - linear @ input_center])
    return randomize_lighting(np.stack([warp_image(image, affine, output_size) for image in images]), rng)


def add_jitter_and_occlusion(images: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Apply tracking jitter and blur to `images`, and sometimes occlude a patch with its temporal mean."""
    size = images.shape[1]
    blur_sigma = rng.uniform(0.1, 1.2)
    jitter_scale = rng.uniform(0, 0.8)
    offsets = smooth_gaussian(rng.normal(0, 2 * jitter_scale, (len(images), 2)), 1.5)
    shifted_images = (
        warp_image(image, np.column_stack([np.eye(2), offset]), size)
        for image, offset in zip(images, offsets, strict=True)
    )
    images = np.stack([cv2.GaussianBlur(image, (5, 5), blur_sigma) for image in shifted_images]).astype(np.float32)
    if rng.random() < OCCLUSION_PROBABILITY:
        top, left = rng.integers(-size // 4, size, 2)
        patch = np.s_[:, max(0, top) : top + size // 2, max(0, left) : left + size // 2]
        images[patch] = images[patch].mean(0)
    return images
