"""Input videos, timing and subprocess calls that the benchmarks share."""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

SAMPLE_VIDEO = Path(__file__).parents[1] / "samples" / "lips.mp4"
DEFAULT_HEIGHT = 720
DEFAULT_BIT_RATE_KBPS = 1500  # at DEFAULT_HEIGHT; scaled with the pixel count
OUTPUT_WRITTEN_EXIT_CODES = (0, 3)


def run_ffmpeg(*arguments: str | Path) -> None:
    """Run ffmpeg with `arguments`, overwriting its output."""
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", "-y", *arguments], check=True)


def run_cli(arguments: Sequence[str | Path]) -> None:
    """Run l2s-dub with `arguments` in a new process. Exit with its error message if it fails."""
    result = subprocess.run([sys.executable, "-m", "l2s_dub", *arguments], capture_output=True, text=True)
    if result.returncode not in OUTPUT_WRITTEN_EXIT_CODES:
        sys.exit(result.stderr)


def measure_elapsed_s(function: Callable[[], object]) -> float:
    """Call `function`, and return the wall-clock time that it took."""
    start_s = time.perf_counter()
    function()
    return time.perf_counter() - start_s


def probe_duration_s(path: Path) -> float:
    """Return the duration of the media file at `path`."""
    options = "-v error -show_entries format=duration -of csv=p=0".split()
    return float(subprocess.check_output(["ffprobe", *options, path]))


def create_looped_video(
    clip_paths: Sequence[Path], minutes: float, directory: Path, height: int = DEFAULT_HEIGHT
) -> tuple[Path, int]:
    """Concatenate `clip_paths` as a muted 16:9 video of `height`, and loop it for about `minutes`, at least once.

    Returns the path of the video in `directory` and its loop count. The concatenation is reused within `directory`.
    """
    concatenated_path = directory / "concatenated.mp4"
    if not concatenated_path.exists():
        _concatenate_clips(clip_paths, concatenated_path, height)
    loop_count = max(1, round(minutes * 60 / probe_duration_s(concatenated_path)))
    video_path = directory / f"{minutes}.mp4"
    run_ffmpeg("-stream_loop", str(loop_count - 1), "-i", concatenated_path, "-c", "copy", video_path)
    return video_path, loop_count


def _concatenate_clips(clip_paths: Sequence[Path], output_path: Path, height: int) -> None:
    size = f"{height * 16 // 9}:{height}"
    letterbox = f"scale={size}:force_original_aspect_ratio=decrease,pad={size}:-1:-1,setsar=1,fps=25"
    clip_indices = range(len(clip_paths))
    filter_graph = "".join(f"[{index}:v]{letterbox}[v{index}];" for index in clip_indices)
    filter_graph += "".join(f"[v{index}]" for index in clip_indices) + f"concat={len(clip_paths)}"
    input_options = [option for path in clip_paths for option in ("-i", f"file:{path}")]
    bit_rate_kbps = round(DEFAULT_BIT_RATE_KBPS * (height / DEFAULT_HEIGHT) ** 2)
    encoder_options = f"-an -c:v libx264 -preset veryfast -b:v {bit_rate_kbps}k".split()
    run_ffmpeg(*input_options, "-filter_complex", filter_graph, *encoder_options, output_path)
