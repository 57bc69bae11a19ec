"""Measure word timing on edited footage: clips joined by cuts, with cutaways, listeners and off-screen sentences.

Usage: python bench/edited_footage.py DIRECTORY SUBDIRECTORY [--split tuning|held-out] [--conditions NAME ...]

DIRECTORY/clips.tsv has the columns path, speaker and text. The clips of SUBDIRECTORY are joined ten at a time and
muted. The true word starts are PocketSphinx's forced alignment of each clip's audio, which needs the `train` extra.
The listener is the first frames of a clip in --listeners, which precede its speech, played back and forth.
"""

import argparse
import csv
import hashlib
import itertools
import random
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
from common import run_ffmpeg

from l2s_dub import Dubber, Options
from l2s_dub.constants import LATENT_FRAME_RATE, SAMPLES_PER_VIDEO_FRAME, VIDEO_FRAME_RATE
from l2s_dub.media.audio_decoder import read_waveform
from l2s_dub.media.probe import get_original_audio_streams
from l2s_dub.pipeline.model_cache import ModelCache
from l2s_dub.pipeline.source import probe_video
from l2s_dub.text.script import normalize_text
from l2s_dub.training.data.phone_labels import align_transcript, find_word_starts

CLIPS_PER_VIDEO = 10
FRAME_FILTERS = f"fps={VIDEO_FRAME_RATE},scale=448:448:force_original_aspect_ratio=decrease,pad=448:448:-1:-1,setsar=1"
ENCODER_OPTIONS = "-an -c:v libx264 -preset veryfast -crf 18 -pix_fmt yuv420p".split()
LISTENER_FRAME_COUNT = 8
OFF_SCREEN_CLIP_STEP = 3  # every third clip is hidden whole
CUE_PADDING_S = 0.2
VISIBLE_TOLERANCE_S = 0.2
HIDDEN_TOLERANCE_S = 0.4
LOST_TOLERANCE_S = 1.0
CONDITIONS = ("cutaways", "listener", "listener_srt", "off_screen", "off_screen_srt")

type Interval = tuple[float, float]


@dataclass(frozen=True)
class Clip:
    """A video of one sentence, with the true start of each word."""

    path: Path
    frame_count: int
    words: list[str]
    starts_s: list[float]


@dataclass(frozen=True)
class WordResult:
    """How one word of the script was placed. `error_s` is infinite if it was not voiced."""

    is_hidden: bool
    error_s: float
    is_flagged: bool


def load_clips(directory: Path, subdirectory: str, split: str) -> Iterator[Clip]:
    """Yield the clips in `subdirectory` of `directory` whose speakers are in `split`, if their audio can be aligned."""
    with (directory / "clips.tsv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    for row in rows:
        is_tuning_speaker = hashlib.md5(row["speaker"].encode()).digest()[0] % 2 == 1
        if not row["path"].startswith(subdirectory) or is_tuning_speaker != (split == "tuning"):
            continue
        video = probe_video(directory / row["path"])
        waveform = read_waveform(video, get_original_audio_streams(video.media)[0])
        words = list(normalize_text(row["text"], row["path"]))
        tokens = align_transcript(waveform, words)
        if tokens is None:
            continue
        starts_s = (find_word_starts(tokens) / LATENT_FRAME_RATE).tolist()
        if len(starts_s) == len(words):
            yield Clip(video.media.path, len(waveform) // SAMPLES_PER_VIDEO_FRAME, words, starts_s)


def get_clip_intervals(clips: Sequence[Clip]) -> list[Interval]:
    """Return the start and end of each of `clips` once they are joined."""
    times_s = itertools.accumulate((clip.frame_count / VIDEO_FRAME_RATE for clip in clips), initial=0.0)
    return list(itertools.pairwise(times_s))


def choose_cutaways(duration_s: float, rng: random.Random) -> list[Interval]:
    """Return intervals of 1 to 2 s that cover about 30% of `duration_s`."""
    intervals = []
    start_s = rng.uniform(1, 4)
    while start_s + 2.5 < duration_s:
        end_s = start_s + rng.uniform(1, 2)
        intervals.append((start_s, end_s))
        start_s = end_s + rng.uniform(2, 5)
    return intervals


def create_edited_video(clips: Sequence[Clip], hidden: Sequence[Interval], listener: Path | None, path: Path) -> None:
    """Join `clips` at `path`, and cover the `hidden` intervals with the `listener` clip or with a test pattern."""
    filters = [
        f"[{index}:v]{FRAME_FILTERS},tpad=stop_mode=clone:stop=25,trim=end_frame={clip.frame_count}[clip{index}]"
        for index, clip in enumerate(clips)
    ]
    filters.append("".join(f"[clip{index}]" for index in range(len(clips))) + f"concat={len(clips)}[joined]")
    if listener:
        filters.append(f"[{len(clips)}:v]{FRAME_FILTERS},trim=end_frame={LISTENER_FRAME_COUNT},split[forward][copy]")
        filters.append("[copy]reverse[backward]")
        loop = f"loop=-1:{2 * LISTENER_FRAME_COUNT},setpts=N/{VIDEO_FRAME_RATE}/TB"
        filters.append(f"[forward][backward]concat,{loop}[cover]")
    else:
        filters.append("testsrc2=s=448x448[cover]")
    condition = "+".join(f"between(t,{start_s:.2f},{end_s:.2f})" for start_s, end_s in hidden) or "0"
    filters.append(f"[joined][cover]overlay=shortest=1:enable='{condition}'")
    input_paths = [clip.path for clip in clips] + ([listener] if listener else [])
    input_options = [option for input_path in input_paths for option in ("-i", f"file:{input_path}")]
    run_ffmpeg(*input_options, "-filter_complex", ";".join(filters), *ENCODER_OPTIONS, path)


def format_script(clips: Sequence[Clip], has_cues: bool) -> str:
    """Return the sentences of `clips` as plain text or, with `has_cues`, as SRT."""

    def format_time(time_s: float) -> str:
        return f"00:{int(time_s // 60):02}:{time_s % 60:06.3f}".replace(".", ",")

    blocks = []
    for number, (clip, (start_s, end_s)) in enumerate(zip(clips, get_clip_intervals(clips), strict=True), 1):
        cue_start_s = max(0, start_s + clip.starts_s[0] - CUE_PADDING_S)
        header = f"{number}\n{format_time(cue_start_s)} --> {format_time(end_s + CUE_PADDING_S)}\n" if has_cues else ""
        blocks.append(f"{header}{' '.join(clip.words).capitalize()}.\n")
    return "\n".join(blocks)


def measure_words(
    video_path: Path, clips: Sequence[Clip], hidden: Sequence[Interval], has_cues: bool, model_cache: ModelCache
) -> Iterator[WordResult]:
    """Align the script of `clips` to the video at `video_path`, and yield a result for each of its words."""
    with Dubber(Options(text=format_script(clips, has_cues)), model_cache).analysed(video_path) as analysis:
        voiced_words = [(word, line.doubtful) for line in analysis.plan.lines if line.voiced for word in line.words]
    true_words = [word for clip in clips for word in clip.words]
    offsets_s = [start_s for start_s, _ in get_clip_intervals(clips)]
    true_starts_s = [
        offset_s + start_s for clip, offset_s in zip(clips, offsets_s, strict=True) for start_s in clip.starts_s
    ]
    voiced_texts = [word.text.lower().rstrip(".") for word, _ in voiced_words]
    blocks = SequenceMatcher(None, true_words, voiced_texts, autojunk=False).get_matching_blocks()
    matches = {block.a + offset: voiced_words[block.b + offset] for block in blocks for offset in range(block.size)}
    for index, true_start_s in enumerate(true_starts_s):
        is_hidden = any(start_s <= true_start_s <= end_s for start_s, end_s in hidden)
        if index in matches:
            word, is_flagged = matches[index]
            yield WordResult(is_hidden, abs(word.start_s - true_start_s), is_flagged)
        else:
            yield WordResult(is_hidden, np.inf, False)


def format_metrics(results: Sequence[WordResult]) -> str:
    """Return the percentages of `results` that are on time, lost, misplaced without a flag, and flagged."""
    is_hidden = np.array([result.is_hidden for result in results])
    errors_s = np.array([result.error_s for result in results])
    is_flagged = np.array([result.is_flagged for result in results])
    is_lost = errors_s > LOST_TOLERANCE_S
    masks = {
        "visible_ok": errors_s[~is_hidden] <= VISIBLE_TOLERANCE_S,
        "hidden_ok": errors_s[is_hidden] <= HIDDEN_TOLERANCE_S,
        "lost": is_lost,
        "unflagged": is_lost & np.isfinite(errors_s) & ~is_flagged,
        "flagged": is_flagged,
    }
    return f"words {len(results)}  " + "  ".join(f"{name} {100 * mask.mean():.1f}" for name, mask in masks.items())


def main() -> None:
    """Print the metrics of each condition."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("subdirectory")
    parser.add_argument("--split", choices=("tuning", "held-out"), default="held-out")
    parser.add_argument("--conditions", nargs="+", choices=CONDITIONS, default=CONDITIONS)
    parser.add_argument("--listeners", default="grid/others")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    rng = random.Random(arguments.seed)
    clips = list(load_clips(arguments.directory, arguments.subdirectory, arguments.split))
    rng.shuffle(clips)
    listener_paths = sorted((arguments.directory / arguments.listeners).iterdir())
    model_cache = ModelCache("builtin", "cpu")
    results: dict[str, list[WordResult]] = defaultdict(list)
    for batch in itertools.batched(clips, CLIPS_PER_VIDEO, strict=False):
        clip_intervals = get_clip_intervals(batch)
        cutaways = choose_cutaways(clip_intervals[-1][1], rng)
        listener_path = rng.choice(listener_paths)
        with tempfile.TemporaryDirectory() as directory:
            for condition in arguments.conditions:
                edit = condition.removesuffix("_srt")
                hidden = clip_intervals[1:-1:OFF_SCREEN_CLIP_STEP] if edit == "off_screen" else cutaways
                video_path = Path(directory, f"{edit}.mp4")
                if not video_path.exists():
                    create_edited_video(batch, hidden, listener_path if edit == "listener" else None, video_path)
                results[condition] += measure_words(video_path, batch, hidden, condition != edit, model_cache)
    for condition, word_results in results.items():
        print(f"{condition:16}{format_metrics(word_results)}")


if __name__ == "__main__":
    main()
