"""Measure how often a sidecar script passes verification, for true and for wrong scripts.

Usage: python bench/script_fit.py DIRECTORY [SUBDIRECTORY ...] [--nearest N] [--excerpts N] [--model BUNDLE]

DIRECTORY/clips.tsv has the columns path, speaker and text. Each clip is tracked once, and its audio is ignored. Wrong
scripts come from the other clips of its subdirectory. A hash of the speaker label splits the clips into two halves.
"""

import argparse
import csv
import hashlib
import random
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import accumulate, takewhile
from pathlib import Path

import numpy as np

from l2s_dub.alignment.forced_alignment import EMPTY_ALIGNMENT, align_script, compute_score_uncertainty
from l2s_dub.alignment.script_search import count_phones
from l2s_dub.alignment.verification import compute_verification_margin, verify_script
from l2s_dub.constants import SPEECH_LIP_ACTIVITY
from l2s_dub.media.probe import get_video_info, probe_media
from l2s_dub.options import ResolvedOptions
from l2s_dub.pipeline.model_cache import ModelCache
from l2s_dub.pipeline.visual_inference import VisualInference
from l2s_dub.progress import ignore_progress
from l2s_dub.text.script import ScriptWord, parse_script
from l2s_dub.vision.active_speaker import ActiveSpeakerTrack
from l2s_dub.vision.extraction import extract_faces, get_landmark_stride
from l2s_dub.vision.tracking import FaceTracker

TAIL_FRACTION = 0.005
MIN_TAIL_COUNT = 10

type Words = tuple[ScriptWord, ...]


@dataclass(frozen=True)
class Clip:
    """A video and its true script."""

    path: Path
    split: str
    words: Words


@dataclass(frozen=True)
class Trial:
    """The verification of one script against one clip."""

    is_true: bool
    is_accepted: bool
    is_accepted_by_score: bool  # by the alignment score alone, which is the rule for long scripts
    margin: float  # nats above the threshold; -inf if the alignment score is below `least_fit`
    elapsed_s: float  # of the verification


def read_clips(directory: Path, subdirectory: str) -> list[Clip]:
    """Return the clips of `directory`/clips.tsv whose paths are under `subdirectory`."""
    clips = []
    with (directory / "clips.tsv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            if Path(row["path"]).is_relative_to(subdirectory):
                split = "test" if hashlib.sha256(row["speaker"].encode()).digest()[0] % 2 else "tuning"
                clips.append(Clip(directory / row["path"], split, parse_script(row["text"], row["path"])))
    return clips


def select_wrong_scripts(clip: Clip, clips: Sequence[Clip], nearest_count: int, excerpt_count: int) -> list[Words]:
    """Return the `nearest_count` other scripts that are nearest in length, and `excerpt_count` runs of their words."""
    phone_count = count_phones(clip.words)
    scripts = [other.words for other in clips if other.words != clip.words]
    all_words = [replace(word, is_sentence_end=False) for script in scripts for word in script]
    wrong_scripts = sorted(scripts, key=lambda script: abs(count_phones(script) - phone_count))[:nearest_count]
    for start in random.Random(clip.path.name).sample(range(len(all_words)), min(excerpt_count, len(all_words))):
        words = all_words[start:] + all_words[:start]
        totals = accumulate(count_phones([word]) for word in words)
        word_count = 1 + len(list(takewhile(lambda total: total < phone_count - 1, totals)))
        wrong_scripts.append(tuple(words[:word_count]))
    return wrong_scripts


def run_trials(clip: Clip, wrong_scripts: Sequence[Words], model_cache: ModelCache) -> Iterator[Trial]:
    """Yield a trial for the true script of `clip`, then one for each of `wrong_scripts`."""
    config = model_cache.config
    assert config.phone_classifier
    min_score = config.phone_classifier.min_alignment_score
    landmark_stride = get_landmark_stride(config, uses_phone_classifier=True)
    tracker = FaceTracker(landmark_stride, ResolvedOptions().tracker, config.crop_style)
    video = get_video_info(probe_media(clip.path))
    with extract_faces(video, tracker, ignore_progress) as faces, closing(VisualInference(model_cache)) as inference:
        speakers = ActiveSpeakerTrack(faces.timelines)
        has_speech = speakers.lip_activity.max() >= SPEECH_LIP_ACTIVITY
        source = inference.create_emission_source(speakers)
        grammar = inference.create_grammar_model(speakers)
        for script in (clip.words, *wrong_scripts):
            alignment = align_script(source, script, min_score) if has_speech else EMPTY_ALIGNMENT
            start_s = time.perf_counter()
            is_accepted = verify_script(alignment, source, script, min_score, grammar)
            elapsed_s = time.perf_counter() - start_s
            margin = -np.inf
            if alignment.score >= min_score:
                margin = compute_verification_margin(alignment, source, script, grammar)
            yield Trial(
                is_true=script is clip.words,
                is_accepted=is_accepted,
                is_accepted_by_score=alignment.score >= min_score + compute_score_uncertainty(alignment),
                margin=margin,
                elapsed_s=elapsed_s,
            )


def estimate_false_accept_rate(margins: Sequence[float]) -> float:
    """Fit an exponential tail to the highest `margins` of wrong scripts, and return its mass above 0."""
    tail_count = max(MIN_TAIL_COUNT, round(TAIL_FRACTION * len(margins)))
    highest = np.sort(margins)[::-1][: tail_count + 1]
    if len(highest) <= tail_count or highest[-1] == -np.inf:
        return np.nan
    scale = np.mean(highest[:-1] - highest[-1])
    return float(tail_count / len(margins) * np.exp(highest[-1] / scale))


def format_row(name: str, trials: Sequence[Trial]) -> str:
    """Return the Markdown table row `name`, which summarizes `trials`."""
    true_trials = [trial for trial in trials if trial.is_true]
    wrong_trials = [trial for trial in trials if not trial.is_true]
    cells = [name]
    for subset in (true_trials, wrong_trials):
        cells.append(f"{sum(trial.is_accepted for trial in subset)} of {len(subset)}")
        cells.append(str(sum(trial.is_accepted_by_score for trial in subset)))
    cells.append(f"{estimate_false_accept_rate([trial.margin for trial in wrong_trials]):.1e}")
    cells.append(f"{1000 * np.median([trial.elapsed_s for trial in true_trials]):.0f}")
    return f"| {' | '.join(cells)} |"


def main() -> None:
    """Print a Markdown table with one row per subdirectory and split."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("subdirectories", nargs="*", default=["."])
    parser.add_argument("--nearest", type=int, default=24, help="wrong scripts per clip: whole ones, nearest in length")
    parser.add_argument("--excerpts", type=int, default=0, help="wrong scripts per clip: word runs of the same length")
    parser.add_argument("--model", default="builtin")
    arguments = parser.parse_args()
    model_cache = ModelCache(arguments.model, "cpu")
    print("| Clips | True used | By fit alone | Wrong used | By fit alone | Wrong rate, from the tail | Median ms |")
    print("|---|---|---|---|---|---|---|")
    for subdirectory in arguments.subdirectories:
        clips = read_clips(arguments.directory, subdirectory)
        trials_by_split: dict[str, list[Trial]] = defaultdict(list)
        for clip in clips:
            wrong_scripts = select_wrong_scripts(clip, clips, arguments.nearest, arguments.excerpts)
            trials_by_split[clip.split] += run_trials(clip, wrong_scripts, model_cache)
        for split, trials in sorted(trials_by_split.items()):
            print(format_row(f"{subdirectory}, {split}", trials), flush=True)


if __name__ == "__main__":
    main()
