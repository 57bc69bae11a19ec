"""Time and peak memory of each stage of a dub through the Python API, and the total time through the CLI.

usage: stages.py [VIDEO...] [--minutes M...] [--text WORDS] [--height PIXELS]

The videos (by default the rendered sample) are concatenated and looped to each duration. --text is the transcript of
all the videos, and is repeated as the script. RTF, the real-time factor, is processing time divided by video duration.
Memory is the resident set size of the process plus its FFmpeg children. Linux only.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from common import (
    DEFAULT_HEIGHT,
    SAMPLE_VIDEO,
    create_looped_video,
    measure_elapsed_s,
    probe_duration_s,
    run_cli,
    run_ffmpeg,
)

MEMORY_SAMPLING_INTERVAL_S = 0.05
# Without these glibc settings, page faults can double the baseline's time on a CPU.
BASELINE_ENVIRONMENT = {
    "MALLOC_MMAP_THRESHOLD_": "4000000000",
    "MALLOC_TRIM_THRESHOLD_": "8000000000",
    "MALLOC_TOP_PAD_": "268435456",
}
# Prints the RTF of a Transformer with the cost of Auto-AVSR's encoder, the first stage of the best open systems.
BASELINE_PROGRAM = """
import timeit, torch
torch.set_grad_enabled(False)
layers = [torch.nn.TransformerEncoderLayer(768, 12, 3072, batch_first=True) for _ in range(48)]
encoder = torch.nn.Sequential(*layers).eval()
duration_s = 5
features = torch.randn(1, 25 * duration_s, 768)
print(min(timeit.repeat(lambda: encoder(features), number=1, repeat=5)) / duration_s)
"""


def get_resident_mb(pid: int) -> float:
    """Return the resident set size of the process `pid` plus its FFmpeg children, or 0 if it has exited."""
    with suppress(OSError):  # a child can exit while /proc is being read
        page_count = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        resident_mb = page_count * os.sysconf("SC_PAGE_SIZE") / 1e6
        for thread_directory in Path(f"/proc/{pid}/task").iterdir():
            for child_pid in (thread_directory / "children").read_text().split():
                # Between fork and exec, a child has its parent's name and memory.
                if Path(f"/proc/{child_pid}/comm").read_text().startswith("ff"):
                    resident_mb += get_resident_mb(int(child_pid))
        return resident_mb
    return 0.0


def measure_stages(video_path: Path, text: str | None) -> dict[str, tuple[float, float]]:
    """Dub `video_path` with the script `text`. Return the elapsed seconds and peak megabytes of each stage.

    The first stage includes the imports, so this must run in a new process.
    """
    start_times_s = {"start": time.perf_counter()}
    peaks_mb: dict[str, float] = defaultdict(float)

    def sample_memory() -> None:
        while True:
            stage = list(start_times_s)[-1]
            peaks_mb[stage] = max(peaks_mb[stage], get_resident_mb(os.getpid()))
            time.sleep(MEMORY_SAMPLING_INTERVAL_S)

    threading.Thread(target=sample_memory, daemon=True).start()
    import l2s_dub

    def record_stage_start(progress: l2s_dub.Progress) -> None:
        start_times_s.setdefault(progress.stage, time.perf_counter())

    options = l2s_dub.Options(text=text, overwrite=True)
    l2s_dub.dub(video_path, video_path.with_name("out.mp4"), options, record_stage_start)
    intervals_s = pairwise([*start_times_s.values(), time.perf_counter()])
    return {
        stage: (end_s - start_s, peaks_mb[stage])
        for stage, (start_s, end_s) in zip(start_times_s, intervals_s, strict=True)
    }


def benchmark_video(video_path: Path, script_options: list[str], height: int) -> float:
    """Print the table for `video_path`, dubbed with `script_options`. Return the RTF of the CLI."""
    duration_s = probe_duration_s(video_path)
    print(f"\n{duration_s:.0f} s of {height}p")
    print(f"{'stage':10}{'seconds':>9}{'RTF':>8}{'peak MB':>9}")
    worker_output = subprocess.check_output([sys.executable, __file__, "--worker-input", video_path, *script_options])
    stages = json.loads(worker_output)
    elapsed_times_s, peaks_mb = zip(*stages.values(), strict=True)
    stages["API"] = (sum(elapsed_times_s), max(peaks_mb))
    for stage, (elapsed_s, peak_mb) in stages.items():
        print(f"{stage:10}{elapsed_s:9.2f}{elapsed_s / duration_s:8.3f}{peak_mb:9.0f}")
    output_path = video_path.with_name("out.mp4")
    cli_s = measure_elapsed_s(lambda: run_cli([video_path, "-o", output_path, "--overwrite", *script_options]))
    print(f"{'command':10}{cli_s:9.2f}{cli_s / duration_s:8.3f}", flush=True)
    return cli_s / duration_s


def compare_with_baseline(video_path: Path, cli_rtf: float) -> None:
    """Print the RTF of decoding `video_path` plus running the baseline encoder, and the speedup of `cli_rtf`."""
    environment = os.environ | BASELINE_ENVIRONMENT
    encoder_rtf = float(subprocess.check_output([sys.executable, "-c", BASELINE_PROGRAM], env=environment))
    decoding_s = measure_elapsed_s(lambda: run_ffmpeg("-i", f"file:{video_path}", "-an", "-f", "null", "-"))
    decoding_rtf = decoding_s / probe_duration_s(video_path)
    print(f"\nbaseline RTF: {encoder_rtf:.3f} for the encoder and {decoding_rtf:.3f} for video decoding")
    print(f"the last command is {(encoder_rtf + decoding_rtf) / cli_rtf:.2f} times as fast")


def main() -> None:
    """Parse the command line, and run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("videos", nargs="*", type=Path, default=[SAMPLE_VIDEO])
    parser.add_argument("--minutes", nargs="+", type=float, default=[0, 2, 10])
    parser.add_argument("--text")
    parser.add_argument("--height", type=int, default=DEFAULT_HEIGHT)
    parser.add_argument("--worker-input", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker_input:
        print(json.dumps(measure_stages(args.worker_input, args.text)))
        return
    with tempfile.TemporaryDirectory() as directory_name:
        for minutes in args.minutes:
            video_path, loop_count = create_looped_video(args.videos, minutes, Path(directory_name), args.height)
            script_options = ["--text", " ".join([args.text] * loop_count)] if args.text else []
            cli_rtf = benchmark_video(video_path, script_options, args.height)
        compare_with_baseline(video_path, cli_rtf)


if __name__ == "__main__":
    main()
