"""Measure the error of the aligned word starts, before and after the second alignment pass.

Usage: python bench/word_timing.py STARTS.tsv [--model BUNDLE]

STARTS.tsv has the columns path, group, text and starts_s. `path` is relative to that file, and `starts_s` holds each
word's true start, separated by spaces. Each clip is tracked once, and its audio is ignored.
"""

import argparse
import csv
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import numpy as np

from l2s_dub.alignment.forced_alignment import align_script, force_script_alignment
from l2s_dub.alignment.retiming import retime_alignment
from l2s_dub.constants import LATENT_FRAME_RATE
from l2s_dub.media.probe import get_video_info, probe_media
from l2s_dub.options import ResolvedOptions
from l2s_dub.pipeline.model_cache import ModelCache
from l2s_dub.pipeline.visual_inference import VisualInference
from l2s_dub.progress import ignore_progress
from l2s_dub.text.script import parse_script
from l2s_dub.vision.active_speaker import ActiveSpeakerTrack
from l2s_dub.vision.extraction import extract_faces, get_landmark_stride
from l2s_dub.vision.tracking import FaceTracker


def measure_errors_ms(path: Path, text: str, true_starts_s: list[float], model_cache: ModelCache) -> list[float]:
    """Return the mean distance from `true_starts_s` of the words of `text` in the clip at `path`.

    The values are for the first pass and the second pass.
    """
    config = model_cache.config
    assert config.phone_classifier
    min_score = config.phone_classifier.min_alignment_score
    words = parse_script(text, path.name)
    if len(words) != len(true_starts_s):
        raise SystemExit(f"{path}: text has {len(words)} words, but starts_s has {len(true_starts_s)} values")
    landmark_stride = get_landmark_stride(config, uses_phone_classifier=True)
    tracker = FaceTracker(landmark_stride, ResolvedOptions().tracker, config.crop_style)
    video = get_video_info(probe_media(path))
    with extract_faces(video, tracker, ignore_progress) as faces, closing(VisualInference(model_cache)) as inference:
        speakers = ActiveSpeakerTrack(faces.timelines)
        source = inference.create_emission_source(speakers)
        first_pass = align_script(source, words, min_score)
        if first_pass.score < min_score:
            first_pass = force_script_alignment(source, words, first_pass)
        second_pass = retime_alignment(first_pass, words, source)
    if len(first_pass.segments) != len(words):
        raise SystemExit(f"{path}: only {len(first_pass.segments)} of {len(words)} words were aligned")
    starts = np.array([[segment.start for segment in each.segments] for each in (first_pass, second_pass)])
    return list(1000 * np.abs(starts / LATENT_FRAME_RATE - true_starts_s).mean(1))


def main() -> None:
    """Print a Markdown table with the mean and the median of the clips' errors in each group."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("starts", type=Path)
    parser.add_argument("--model", default="builtin")
    arguments = parser.parse_args()
    model_cache = ModelCache(arguments.model, "cpu")
    errors_by_group = defaultdict(list)
    with arguments.starts.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            true_starts_s = [float(value) for value in row["starts_s"].split()]
            path = arguments.starts.parent / row["path"]
            errors_by_group[row["group"]].append(measure_errors_ms(path, row["text"], true_starts_s, model_cache))
    print("| Group | Clips | First pass, ms (median) | Second pass, ms (median) |")
    print("|---|---|---|---|")
    for group, errors in sorted(errors_by_group.items()):
        cells = [f"{np.mean(column):.1f} ({np.median(column):.1f})" for column in np.transpose(errors)]
        print(f"| {group} | {len(errors)} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
