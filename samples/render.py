"""Renders the two sample clips or, with --training, clips of random sentences with their transcripts and labels."""

import argparse
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np

from appearance import Appearance
from face import FRAME_HEIGHT, FRAME_WIDTH, FaceRenderer, generate_head_poses
from sentences import (
    LABEL_RATE,
    SILENCE,
    convert_labels_to_phones,
    generate_labels,
    sample_dictionary_sentence,
    sample_grid_sentence,
)
from visemes import MouthShape, compute_mouth_shapes

FRAME_RATE = 25
LABELS_PER_FRAME = LABEL_RATE // FRAME_RATE
TRAINING_CLIP_DURATION_S = 3
SAMPLE_TEXTS = {
    "lips.mp4": "place green with q seven again",
    "script.mp4": "Good morning, and welcome to the cutting room.",
}


def compute_frame_mouth_shapes(phones: Sequence[str]) -> list[MouthShape]:
    """Return one mouth shape per video frame for `phones` at LABEL_RATE.

    Each is the mean over the frame's interval, so that the video neither leads nor lags the labels.
    """
    padding = [SILENCE] * (-len(phones) % LABELS_PER_FRAME)
    shapes = compute_mouth_shapes([*phones, *padding])
    parameters = np.reshape(shapes, (-1, LABELS_PER_FRAME, len(MouthShape._fields)))
    return [MouthShape(*row) for row in parameters.mean(axis=1).tolist()]


def render_clip(phones: Sequence[str], appearance: Appearance, path: Path, crf: int = 20) -> None:
    """Write a silent H.264 clip to `path`, at quality `crf`, in which `appearance` articulates `phones`.

    `phones` are ARPAbet phones without stress, or SILENCE, at LABEL_RATE.
    """
    mouth_shapes = compute_frame_mouth_shapes(phones)
    poses = generate_head_poses(appearance.motion_seed, len(mouth_shapes), FRAME_RATE)
    renderer = FaceRenderer(appearance)
    input_options = f"-f rawvideo -pix_fmt rgb24 -s {FRAME_WIDTH}x{FRAME_HEIGHT} -r {FRAME_RATE} -i -"
    output_options = f"-c:v libx264 -preset veryfast -crf {crf} -pix_fmt yuv420p -threads 1 -movflags +faststart"
    command = ["ffmpeg", *f"-v error -y -filter_threads 1 {input_options} {output_options}".split(), f"file:{path}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        assert process.stdin is not None
        for mouth_shape, pose in zip(mouth_shapes, poses, strict=True):
            process.stdin.write(renderer.render_frame(mouth_shape, pose).tobytes())
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)


def write_sample_clips(directory: Path) -> None:
    """Render the clips of SAMPLE_TEXTS into `directory`."""
    for seed, (file_name, text) in enumerate(SAMPLE_TEXTS.items()):
        phones = convert_labels_to_phones(generate_labels(text, seed))
        render_clip(phones, Appearance.from_seed(seed), directory / file_name)


def write_training_clip(
    clip_number: int, directory: Path, sample_sentence: Callable[[np.random.Generator], str]
) -> None:
    """Write a clip of a text from `sample_sentence`, its transcript and its labels to `directory`.

    `clip_number` counts from 1. The appearances and texts of the sample clips are excluded, so those stay held out.
    """
    seed = len(SAMPLE_TEXTS) - 1 + clip_number
    rng = np.random.default_rng([seed, 2])
    text = sample_sentence(rng)
    while text in SAMPLE_TEXTS.values():
        text = sample_sentence(rng)
    labels = generate_labels(text, seed, speaking_rate=rng.uniform(0.88, 1.12), duration_s=TRAINING_CLIP_DURATION_S)
    path = directory / f"{clip_number:04d}.mp4"
    render_clip(convert_labels_to_phones(labels), Appearance.from_seed(seed), path, crf=int(rng.integers(18, 29)))
    path.with_suffix(".txt").write_text(text + "\n")
    path.with_suffix(".phones").write_text(" ".join(labels) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--training", nargs=2, metavar=("N", "DIRECTORY"), help="write N clips of 3 s to DIRECTORY")
    parser.add_argument("--any-words", action="store_true", help="use random dictionary words, not GRID sentences")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)  # the frames are too small to benefit from more
    if arguments.training is None:
        write_sample_clips(Path(__file__).parent)
        return
    clip_count, directory_name = arguments.training
    if not clip_count.isdecimal():
        parser.error(f"N must be a non-negative integer, not {clip_count!r}")
    directory = Path(directory_name)
    directory.mkdir(parents=True, exist_ok=True)
    sample_sentence = sample_dictionary_sentence if arguments.any_words else sample_grid_sentence
    for clip_number in range(1, int(clip_count) + 1):
        write_training_clip(clip_number, directory, sample_sentence)


if __name__ == "__main__":
    main()
