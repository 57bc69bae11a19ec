"""Fit the regressor that predicts pitch from a portrait, and measure it by nested cross-validation.

Usage: python bench/face_pitch.py DIRECTORY [--output WEIGHTS] [--repeats N]

DIRECTORY/clips.tsv has the columns path and speaker. The target is the median pitch of each clip's own audio. The
layer, the ridge penalty and the clipping of the targets are selected inside each training fold. Speakers whose
portraits are similar share a fold, because two labels may name one person.

`--output l2s_dub/assets/face_pitch.safetensors` replaces the shipped weights.
"""

import argparse
import csv
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from l2s_dub.array_types import FloatArray
from l2s_dub.audio.features import MAX_PITCH_HZ, MIN_PITCH_HZ, estimate_pitch, normalize_speech_level
from l2s_dub.audio.stock_pitch import STOCK_VOICE_PITCHES_HZ, rank_stock_voices
from l2s_dub.errors import DubError
from l2s_dub.media.audio_decoder import read_waveform
from l2s_dub.media.probe import get_usable_audio_streams, get_video_info, probe_media
from l2s_dub.progress import ignore_progress
from l2s_dub.vision.appearance import AppearanceDescriptor, compute_descriptor
from l2s_dub.vision.extraction import LANDMARK_STRIDE, extract_main_speaker_crops
from l2s_dub.vision.face_mesh import predict_mesh
from l2s_dub.vision.pitch_prediction import PitchRegressor, compute_activations, save_regressor
from l2s_dub.vision.portraits import PORTRAIT_SIZE
from l2s_dub.vision.regions import Image, Region, YuvFrame
from l2s_dub.vision.tracking import FaceTracker

TENSOR_INDICES = (113, 123, 141, 160)  # PReLU outputs of the mesh network: 12 x 12, 6 x 6, 6 x 6 and 3 x 3 pixels
RIDGE_PENALTIES = (0.03, 0.1, 0.3, 1.0)  # for each speaker, relative to the mean squared norm of the features
TARGET_RANGES_HZ = ((MIN_PITCH_HZ, MAX_PITCH_HZ), (100, 225))  # clipping reduces the influence of shouted clips
SCALE_REGULARIZATION = 0.5  # the fraction of the mean standard deviation that is added to each feature's
BIAS_VARIANCE = 10  # the constant term of the kernel, which leaves the bias nearly unpenalized
MAX_CLIPS_PER_SPEAKER = 2
VIEW_COUNT = 8  # for each speaker: the portraits, and then augmented copies
MIN_VOICED_FRAMES = 10
SAME_FOLD_DISTANCE = 1  # between appearance descriptors; above the tracker's 0, because a false match is harmless
FOLD_COUNT = 10
TOLERANCE_SEMITONES = 4
GROSS_ERROR_SEMITONES = 8

# Standard deviations of the augmentations.
ROTATION_DEG = 3
TRANSLATION_PX = 1.5
LOG_ZOOM = 0.05
LOG_GAMMA = 0.25
LOG_GAIN = 0.2
LOG_CHANNEL_GAIN = 0.08


@dataclass(frozen=True)
class Speaker:
    """The features and the target of one speaker label."""

    activations: dict[int, FloatArray]  # (view, feature) by tensor index; view 0 is the first clip's portrait
    pitch_hz: float
    descriptor: AppearanceDescriptor | None  # of the first portrait


def read_clip(path: Path) -> tuple[Image, FloatArray]:
    """Return the main speaker's portrait in the video at `path`, and the log Hz of its voiced frames."""
    media = probe_media(path)
    streams = get_usable_audio_streams(media)
    if not streams:
        raise DubError(path, "no audio stream to measure the pitch of", "Use clips with their original audio")
    log_hz, is_voiced = estimate_pitch(normalize_speech_level(read_waveform(media, streams[0])))
    if is_voiced.sum() < MIN_VOICED_FRAMES:
        raise DubError(path, f"fewer than {MIN_VOICED_FRAMES} voiced frames", "Use clips that contain speech")
    tracker = FaceTracker(LANDMARK_STRIDE)
    batches = extract_main_speaker_crops(get_video_info(media), tracker, ignore_progress)
    return tracker.portraits[batches[0].face_id], log_hz[is_voiced]


def augment_portrait(portrait: Image, rng: np.random.Generator) -> Image:
    """Return `portrait` with a similarity transform, a gamma and a color balance that are drawn from `rng`."""
    center = (PORTRAIT_SIZE / 2, PORTRAIT_SIZE / 2)
    transform = cv2.getRotationMatrix2D(center, rng.normal(0, ROTATION_DEG), rng.lognormal(0, LOG_ZOOM))
    transform[:, 2] = transform[:, 2] + rng.normal(0, TRANSLATION_PX, 2)
    image = cv2.warpAffine(portrait, transform, (PORTRAIT_SIZE, PORTRAIT_SIZE), borderMode=cv2.BORDER_REPLICATE) / 255
    gains = rng.lognormal(0, LOG_GAIN) * rng.lognormal(0, LOG_CHANNEL_GAIN, 3)
    return np.asarray(255 * np.clip(image ** rng.lognormal(0, LOG_GAMMA) * gains, 0, 1), np.uint8)


def compute_portrait_descriptor(portrait: Image) -> AppearanceDescriptor | None:
    """Return the appearance descriptor of `portrait`, or None if the mesh network finds no face in it."""
    i420 = np.asarray(cv2.cvtColor(portrait, cv2.COLOR_RGB2YUV_I420), np.uint8)
    blue_chroma, red_chroma = i420[PORTRAIT_SIZE:].reshape(2, PORTRAIT_SIZE // 2, -1)
    frame = YuvFrame((i420[:PORTRAIT_SIZE], blue_chroma, red_chroma))
    face = predict_mesh(frame, Region(np.full(2, PORTRAIT_SIZE / 2), PORTRAIT_SIZE))
    return compute_descriptor(frame, face) if face else None


def read_speakers(directory: Path) -> list[Speaker]:
    """Return the speakers of `directory`/clips.tsv. Unusable clips are skipped with a message."""
    clips_by_label: dict[str, list[tuple[Image, FloatArray]]] = defaultdict(list)
    with (directory / "clips.tsv").open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            if len(clips_by_label.get(row["speaker"], [])) < MAX_CLIPS_PER_SPEAKER:
                try:
                    clip = read_clip(directory / row["path"])
                except DubError as error:
                    print(f"skipped {error}", file=sys.stderr)
                else:
                    clips_by_label[row["speaker"]].append(clip)
    rng = np.random.default_rng(0)
    speakers = []
    for clips in clips_by_label.values():
        portraits, contours = zip(*clips, strict=True)
        copies = [augment_portrait(portraits[index % len(clips)], rng) for index in range(len(clips), VIEW_COUNT)]
        tensors_by_view = [compute_activations(view, TENSOR_INDICES) for view in (*portraits, *copies)]
        activations = dict(zip(TENSOR_INDICES, map(np.array, zip(*tensors_by_view, strict=True)), strict=True))
        pitch_hz = float(np.exp(np.median(np.concatenate(contours))))
        speakers.append(Speaker(activations, pitch_hz, compute_portrait_descriptor(portraits[0])))
    return speakers


def group_speakers(speakers: Sequence[Speaker]) -> NDArray[np.intp]:
    """Return a group index for each of `speakers`: the connected components of the pairs that look alike."""
    groups = np.arange(len(speakers))
    descriptors = {index: speaker.descriptor for index, speaker in enumerate(speakers) if speaker.descriptor}
    for first_index, second_index in combinations(descriptors, 2):
        if descriptors[first_index].compute_distance(descriptors[second_index]) < SAME_FOLD_DISTANCE:
            groups[groups == groups[second_index]] = groups[first_index]
    return np.unique(groups, return_inverse=True)[1]


def compute_held_out_residuals(
    inverse_kernel: NDArray[np.floating], dual_weights: NDArray[np.floating], row_groups: NDArray[np.intp]
) -> NDArray[np.floating]:
    """Return each row's residual when the ridge regression omits its group in `row_groups`, in closed form."""
    residuals = np.empty_like(dual_weights)
    for group in np.unique(row_groups):
        rows = np.flatnonzero(row_groups == group)
        residuals[rows] = np.linalg.solve(inverse_kernel[np.ix_(rows, rows)], dual_weights[rows])
    return residuals


def fit_regressor(speakers: Sequence[Speaker], groups: NDArray[np.intp]) -> PitchRegressor:
    """Fit `speakers`, with the hyperparameters that minimize the leave-one-group-out error over `groups`."""
    log_hz = np.repeat(np.log([speaker.pitch_hz for speaker in speakers]), VIEW_COUNT)
    row_groups = np.repeat(groups, VIEW_COUNT)
    candidates = []
    for tensor_index in TENSOR_INDICES:
        activations = np.concatenate([speaker.activations[tensor_index] for speaker in speakers])
        mean = activations.mean(axis=0)
        scale = activations.std(axis=0)
        scale += SCALE_REGULARIZATION * scale.mean()
        scale *= np.sqrt(np.sum((activations.std(axis=0) / scale) ** 2))
        features = (activations - mean) / scale
        kernel = (features @ features.T).astype(np.float64) + BIAS_VARIANCE
        for penalty in RIDGE_PENALTIES:
            inverse = np.linalg.inv(kernel + penalty * VIEW_COUNT * np.eye(len(kernel)))
            for target_range_hz in TARGET_RANGES_HZ:
                targets = log_hz.clip(*np.log(target_range_hz))
                dual_weights = inverse @ (targets - targets.mean())
                held_out_log_hz = targets - compute_held_out_residuals(inverse, dual_weights, row_groups)
                weights = dual_weights.astype(np.float32) @ features / scale
                bias = targets.mean() + BIAS_VARIANCE * dual_weights.sum() - mean @ weights
                regressor = PitchRegressor(tensor_index, weights, float(bias))
                candidates.append((np.abs(held_out_log_hz - log_hz).mean(), regressor))
    return min(candidates, key=lambda candidate: candidate[0])[1]


def cross_validate(speakers: Sequence[Speaker], groups: NDArray[np.intp], seed: int) -> list[float]:
    """Return the held-out prediction in Hz for each of `speakers`. `seed` assigns `groups` to folds."""
    folds = np.random.default_rng(seed).permutation(groups.max() + 1)[groups] % FOLD_COUNT
    predictions_hz = [0.0] * len(speakers)
    for fold in np.unique(folds):
        training_indices = np.flatnonzero(folds != fold).tolist()
        regressor = fit_regressor([speakers[index] for index in training_indices], groups[training_indices])
        for index in np.flatnonzero(folds == fold).tolist():
            predictions_hz[index] = regressor.predict_pitch_hz(speakers[index].activations[regressor.tensor_index][0])
    return predictions_hz


def compute_errors_semitones(predictions_hz: float | Sequence[float], pitches_hz: Sequence[float]) -> FloatArray:
    """Return the absolute intervals between `predictions_hz` and `pitches_hz`."""
    return np.abs(12 * np.log2(np.divide(predictions_hz, pitches_hz)))


def select_stock_pitches(pitches_hz: Sequence[float]) -> list[float]:
    """Return the pitch of the stock voice that is nearest to each of `pitches_hz`."""
    return [STOCK_VOICE_PITCHES_HZ[rank_stock_voices(pitch_hz)[0]] for pitch_hz in pitches_hz]


def print_results(predictions_hz: Sequence[float], pitches_hz: Sequence[float]) -> None:
    """Print a Markdown table that compares `predictions_hz` and the baselines with the measured `pitches_hz`."""
    best_constant_hz = max(
        range(int(min(pitches_hz)), int(max(pitches_hz)) + 1),
        key=lambda constant_hz: np.mean(compute_errors_semitones(constant_hz, pitches_hz) <= TOLERANCE_SEMITONES),
    )
    rows: dict[str, float | Sequence[float]] = {
        "Predicted pitch": predictions_hz,
        "Stock voice nearest to the prediction": select_stock_pitches(predictions_hz),
        **{f"Always `{name}` ({pitch_hz} Hz)": pitch_hz for name, pitch_hz in STOCK_VOICE_PITCHES_HZ.items()},
        f"Best constant, in hindsight ({best_constant_hz} Hz)": best_constant_hz,
        "Stock voice nearest to the measured pitch": select_stock_pitches(pitches_hz),
    }
    print(f"| Pitch | Within {TOLERANCE_SEMITONES} semitones | Over {GROSS_ERROR_SEMITONES} | Mean error, semitones |")
    print("|---|---|---|---|")
    for name, row_pitches_hz in rows.items():
        errors = compute_errors_semitones(row_pitches_hz, pitches_hz)
        accuracy = np.mean(errors <= TOLERANCE_SEMITONES)
        print(f"| {name} | {accuracy:.0%} | {np.mean(errors > GROSS_ERROR_SEMITONES):.0%} | {errors.mean():.1f} |")


def main() -> None:
    """Write the weights that are fitted on all speakers, and print the cross-validated figures."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--output", type=Path, help="the safetensors file to write")
    parser.add_argument("--repeats", type=int, default=3, choices=range(1, 11), help="random assignments to folds")
    arguments = parser.parse_args()
    if not (arguments.directory / "clips.tsv").is_file():
        parser.error(f"{arguments.directory} has no clips.tsv")
    speakers = read_speakers(arguments.directory)
    groups = group_speakers(speakers)
    group_count = len(np.unique(groups))
    if group_count < FOLD_COUNT:
        parser.error(f"{group_count} distinct speakers are usable, and cross-validation needs {FOLD_COUNT}")
    regressor = fit_regressor(speakers, groups)
    if arguments.output:
        save_regressor(regressor, arguments.output)
    print(f"{len(speakers)} speakers in {group_count} groups; tensor {regressor.tensor_index}\n", flush=True)
    predictions_hz = [value for seed in range(arguments.repeats) for value in cross_validate(speakers, groups, seed)]
    print_results(predictions_hz, [speaker.pitch_hz for speaker in speakers] * arguments.repeats)


if __name__ == "__main__":
    main()
