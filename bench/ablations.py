"""A small-scale version of the paper's ablations: each variant is trained from scratch, with two seeds.

usage: ablations.py CORPUS RUNS [--steps N]

All variants have the same step count and total channel count. As in the paper, the generator's only content input is
lip features; the lip reader and the codec are the built-in ones. The metric is the log-mel error of generated audio on
validation windows. A difference is reported only if it exceeds the range between the seeds. Finished runs in RUNS are
reused.
"""

import argparse
from pathlib import Path

import numpy as np
import torch

from l2s_dub.models.bundle import Bundle
from l2s_dub.models.spectrogram import LogMelSpectrogram
from l2s_dub.training.data.sampler import create_samplers
from l2s_dub.training.run import BUNDLE_SUBDIRECTORY, run_training
from l2s_dub.training.settings import read_settings
from l2s_dub.training.tasks.generator import GeneratorTask

CONFIG_PATH = str(Path(__file__).with_suffix(".toml"))
SEEDS = (1, 2)
VALIDATION_BATCH_COUNT = 6
TOTAL_CHANNEL_COUNT = 128  # summed over the subspaces
BASELINE = "base"
ASSIGNMENTS_BY_VARIANT = {
    BASELINE: [],
    "DiT for DiCB": ["model.generator.block=dit"],
    "velocity for x1": ["model.generator.predicts=velocity"],
    "our correction for x1": ["model.generator.predicts=correction"],
    **{
        f"{count} subspaces": [
            f"model.generator.n_subspaces={count}",
            f"model.generator.subspace_width={TOTAL_CHANNEL_COUNT // count}",
        ]
        for count in (1, 4, 16)
    },
    "L_sem off": ["generator.semantic=0"],
    "L_SLM on": ["generator.slm=1"],  # It is off in the baseline, since it more than doubles the cost of a step.
}


@torch.no_grad()
def compute_mel_error(corpus_directory: Path, bundle_directory: Path) -> float:
    """Return the mean absolute log-mel error of `bundle_directory` on the validation set of `corpus_directory`."""
    settings = read_settings(CONFIG_PATH)
    assert settings.generator
    task = GeneratorTask(Bundle.load(bundle_directory), settings.generator).eval()
    _, validation_set = create_samplers([corpus_directory], settings, task.accepts_clip, task.clip_requirements)
    if validation_set is None:
        raise SystemExit(f"{corpus_directory} has no validation clips")
    mel_transform = LogMelSpectrogram(512, 160, 64)
    errors = []
    for batch_index in range(VALIDATION_BATCH_COUNT):
        audio = task.generate_audio_samples(task.sample_batch(validation_set, np.random.default_rng(batch_index)))
        errors.append((mel_transform(audio["generated"]) - mel_transform(audio["ground_truth"])).abs().mean())
    return float(np.mean(errors))


def train_and_evaluate(corpus_directory: Path, run_directory: Path, assignments: list[str]) -> float:
    """Train in `run_directory` with `assignments`, unless that run is finished, and return its log-mel error."""
    bundle_directory = run_directory / BUNDLE_SUBDIRECTORY
    if not bundle_directory.exists():
        settings = read_settings(CONFIG_PATH, assignments)
        run_training("generator", [corpus_directory], run_directory, settings, lambda _: None)
    return compute_mel_error(corpus_directory, bundle_directory)


def format_difference(errors: list[float], baseline_errors: list[float]) -> str:
    """Format the mean difference between the per-seed `errors` and `baseline_errors`, if it exceeds their ranges."""
    difference = np.mean(errors) - np.mean(baseline_errors)
    seed_range = max(np.ptp(errors), np.ptp(baseline_errors))
    return f"{difference:+.3f}" if abs(difference) > seed_range else "within the range between seeds"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--steps", type=int, default=150)
    arguments = parser.parse_args()
    errors_by_variant: dict[str, list[float]] = {}
    for variant, variant_assignments in ASSIGNMENTS_BY_VARIANT.items():
        errors = []
        for seed in SEEDS:
            assignments = [*variant_assignments, f"generator.steps={arguments.steps}", f"seed={seed}"]
            errors.append(train_and_evaluate(arguments.corpus, arguments.runs / f"{variant} {seed}", assignments))
        errors_by_variant[variant] = errors
        difference = "" if variant == BASELINE else format_difference(errors, errors_by_variant[BASELINE])
        print(f"| {variant} | {errors[0]:.3f}, {errors[1]:.3f} | {difference} |", flush=True)


if __name__ == "__main__":
    main()
