"""The time of every feature, through the CLI and the Python API, on a small input and a large one.

usage: features.py [VIDEO] [--text WORDS] [--minutes M] [--clips N] [--only FEATURE...]

VIDEO is a short clip within the lip reader's grammar, and WORDS is its transcript. The large input is VIDEO looped at
720p, or a directory of copies. The API is timed in this process, without imports; each call loads the models again.
RTF, the real-time factor, is processing time divided by input duration.
"""

import argparse
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from common import SAMPLE_VIDEO, create_looped_video, measure_elapsed_s, probe_duration_s, run_cli, run_ffmpeg

from l2s_dub import Dubber, Options, dub, save_lines
from l2s_dub.adaptation.adapter import adapt_bundle
from l2s_dub.batch.job_planning import plan_jobs
from l2s_dub.batch.local_executor import run_jobs_locally
from l2s_dub.export.html.inspection_page import save_inspection_page
from l2s_dub.training.data.prepare import prepare_corpus
from l2s_dub.utils.concurrency import count_cores

ADAPT_MINUTES = 0.01  # training always fills its time budget, so only the overhead around it is measured
SMALL_CLIP_COUNT = 5


@dataclass(frozen=True)
class BenchmarkCase:
    """One feature on one input, as a command line and as an equivalent API call."""

    feature: str
    input_duration_s: float
    cli_arguments: list[str | Path]
    call_api: Callable[[], object]


def inspect_video(video_path: Path, page_path: Path) -> None:
    """Write the inspection page of `video_path` to `page_path`."""
    with Dubber().analysed(video_path) as analysis:
        save_inspection_page(analysis, page_path, overwrite=True)


def dub_directory(input_directory: Path, output_directory: Path) -> None:
    """Dub every video in `input_directory` into `output_directory`."""
    jobs = plan_jobs([input_directory], str(output_directory), {})
    with closing(run_jobs_locally(Dubber(), jobs, lambda *_: None)) as results:
        assert not any(result.error for result in results)


def create_dropout_video(video_path: Path, speech_path: Path, output_path: Path) -> None:
    """Mux `video_path` with `speech_path` and room tone into `output_path`, with a 0.6 s dropout every 10 s."""
    dropouts = "volume=0:enable='between(mod(t,10),1.2,1.8)'"
    filter_graph = f"anoisesrc=a=0.002[room];[1][room]amix=duration=first:normalize=0,{dropouts}"
    codec_options = ["-c:v", "copy", "-c:a", "pcm_s24le"]
    run_ffmpeg("-i", video_path, "-i", speech_path, "-filter_complex", filter_graph, *codec_options, output_path)


def generate_video_cases(
    video_path: Path, text: str, work_directory: Path, output_directory: Path
) -> Iterator[BenchmarkCase]:
    """Yield the single-file cases for `video_path`, whose transcript is `text`. Inputs go to `work_directory`."""
    speech_path = work_directory / f"{video_path.stem}.wav"
    lines_path = work_directory / f"{video_path.stem}.toml"
    dropout_path = work_directory / f"{video_path.stem}.mov"
    save_lines(dub(video_path, speech_path), lines_path)
    create_dropout_video(video_path, speech_path, dropout_path)

    duration_s = probe_duration_s(video_path)
    output_path = output_directory / "out.mov"
    variants: list[tuple[str, Path, list[str | Path], Options]] = [
        ("dub", video_path, [], Options()),
        ("script", video_path, ["--text", text], Options(text=text)),
        ("fill", dropout_path, ["--audio", "fill"], Options(audio="fill")),
        ("retake", video_path, ["--retake", lines_path], Options(retake=lines_path)),
    ]
    for feature, input_path, cli_options, options in variants:
        call_api = partial(dub, input_path, output_path, options)
        yield BenchmarkCase(feature, duration_s, [input_path, "-o", output_path, *cli_options], call_api)
    page_path = output_directory / "page.html"
    call_inspect = partial(inspect_video, video_path, page_path)
    yield BenchmarkCase("inspect", duration_s, ["inspect", video_path, "-o", page_path], call_inspect)


def generate_directory_cases(
    clip_path: Path, text: str, clip_count: int, work_directory: Path, output_directory: Path
) -> Iterator[BenchmarkCase]:
    """Yield the cases for `clip_count` copies of `clip_path`, whose transcript is `text`, in `work_directory`."""
    speech_path = work_directory / f"{clip_count}.wav"
    dubbed_path = work_directory / "dubbed.mp4"
    dub(clip_path, speech_path, Options(text=text))
    run_ffmpeg("-i", clip_path, "-i", speech_path, "-map", "0:v", "-map", "1", "-c:v", "copy", dubbed_path)
    muted_directory = work_directory / f"muted-{clip_count}"
    transcribed_directory = work_directory / f"transcribed-{clip_count}"
    muted_directory.mkdir()
    transcribed_directory.mkdir()
    for index in range(clip_count):
        shutil.copy(clip_path, muted_directory / f"{index}.mp4")
        shutil.copy(dubbed_path, transcribed_directory / f"{index}.mp4")
        (transcribed_directory / f"{index}.txt").write_text(text)

    duration_s = clip_count * probe_duration_s(clip_path)
    output_path = output_directory / "target"
    yield BenchmarkCase(
        "batch",
        duration_s,
        [muted_directory, "-o", output_path],
        lambda: dub_directory(muted_directory, output_path),
    )
    yield BenchmarkCase(
        "prepare",
        duration_s,
        ["prepare", transcribed_directory, "-o", output_path],
        lambda: prepare_corpus([transcribed_directory], output_path, "builtin", "mesh", count_cores(), lambda *_: None),
    )
    yield BenchmarkCase(
        "adapt",
        duration_s,
        ["adapt", transcribed_directory, "-o", output_path, "--minutes", str(ADAPT_MINUTES)],
        lambda: adapt_bundle([transcribed_directory], output_path, Options(), ADAPT_MINUTES, "", lambda *_: None),
    )


def run_case(case: BenchmarkCase, output_directory: Path) -> None:
    """Time `case` through the CLI and the API, each with an empty `output_directory`, and print its table row."""
    row = f"{case.feature:9}{case.input_duration_s:10.0f}"
    for function in (partial(run_cli, case.cli_arguments), case.call_api):
        shutil.rmtree(output_directory, ignore_errors=True)
        output_directory.mkdir()
        elapsed_s = measure_elapsed_s(function)
        row += f"{elapsed_s:11.2f}{elapsed_s / case.input_duration_s:7.3f}"
    print(row, flush=True)


def main() -> None:
    """Parse the command line, and run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("video", nargs="?", type=Path, default=SAMPLE_VIDEO)
    parser.add_argument("--text", default="place green with q seven again")
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--clips", type=int, default=100)
    parser.add_argument("--only", nargs="+")
    args = parser.parse_args()
    print(f"--help: {measure_elapsed_s(lambda: run_cli(['--help'])):.2f} s")
    print(f"{'feature':9}{'input s':>10}{'command s':>11}{'RTF':>7}{'API s':>11}{'RTF':>7}")
    with tempfile.TemporaryDirectory() as directory_name:
        work_directory = Path(directory_name)
        output_directory = work_directory / "out"
        long_video_path, loop_count = create_looped_video([args.video], args.minutes, work_directory)
        cases = chain(
            generate_video_cases(args.video, args.text, work_directory, output_directory),
            generate_video_cases(long_video_path, f"{args.text}. " * loop_count, work_directory, output_directory),
            generate_directory_cases(args.video, args.text, SMALL_CLIP_COUNT, work_directory, output_directory),
            generate_directory_cases(args.video, args.text, args.clips, work_directory, output_directory),
        )
        for case in cases:
            if not args.only or case.feature in args.only:
                run_case(case, output_directory)


if __name__ == "__main__":
    main()
