"""Compare a GPU with the CPU: whether their dubs match, and how fast each is.

usage: device.py VIDEO... [--device D] [--model BUNDLE] [--minutes M]

The videos are short clips within the lip reader's grammar. They are dubbed as one long 720p video, and as a directory.
"""

import argparse
import json
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
import torch
from common import create_looped_video, measure_elapsed_s, probe_duration_s, run_cli

from l2s_dub.audio.voice import DEFAULT_STOCK_VOICE, load_stock_voice
from l2s_dub.constants import LATENT_FRAME_RATE
from l2s_dub.models.spectrogram import LogMelSpectrogram
from l2s_dub.phones import TOKEN_COUNT, PhoneSequence
from l2s_dub.pipeline.model_cache import MAX_BATCH_SIZE, ModelCache

DYNAMIC_RANGE_DB = 60  # below the peak; quieter time-frequency bins are not compared

type TimedWord = tuple[str, float, float]  # text, start and end


def measure_dub(input_path: Path, output_path: Path, model: str, device: str) -> tuple[float, list[TimedWord]]:
    """Dub `input_path` to `output_path` through the CLI. Return the elapsed seconds and the reported words."""
    report_path = output_path.with_name("report.json")
    options = ["--model", model, "--device", device, "--overwrite"]
    elapsed_s = measure_elapsed_s(lambda: run_cli([input_path, "-o", output_path, "--report", report_path, *options]))
    report = json.loads(report_path.read_text())
    records = report if isinstance(report, list) else [report]
    lines = [line for record in records for line in record["lines"]]
    return elapsed_s, [(word["text"], word["start"], word["end"]) for line in lines for word in line["words"]]


def compare_dubs(input_path: Path, duration_s: float, output_paths: tuple[Path, Path], model: str, device: str) -> None:
    """Dub `input_path` on the CPU and on `device`, to `output_paths`. Print the times and the word agreement."""
    cpu_s, cpu_words = measure_dub(input_path, output_paths[0], model, "cpu")
    device_s, device_words = measure_dub(input_path, output_paths[1], model, device)
    match_count = sum(first == second for first, second in zip(cpu_words, device_words, strict=False))
    print(f"{input_path.name}, {duration_s:.0f} s: {cpu_s:.1f} s on the CPU, {device_s:.1f} s on {device}")
    print(f"  of {len(cpu_words)} and {len(device_words)} words, {match_count} match in text and time", flush=True)


def compute_mel_spectrogram_db(audio_path: Path) -> torch.Tensor:
    """Return the mel spectrogram of the mono file `audio_path`, in decibels."""
    waveform, _ = soundfile.read(audio_path, dtype="float32")
    return LogMelSpectrogram(1024, 480, 64)(torch.from_numpy(waveform)[None]) * 20 / np.log(10)


def compute_spectral_distance_db(reference_path: Path, audio_path: Path) -> float:
    """Return the mean absolute difference between the mel spectrograms of `reference_path` and `audio_path`."""
    reference_db = compute_mel_spectrogram_db(reference_path)
    difference_db = reference_db - compute_mel_spectrogram_db(audio_path)
    return float(difference_db[reference_db > reference_db.max() - DYNAMIC_RANGE_DB].abs().mean())


def measure_synthesis_speeds(model: str, device: str) -> dict[int, float]:
    """Return the seconds of speech that `model` synthesizes per second on `device`, by batch size."""
    bundle = ModelCache(model, device).bundle
    voice = load_stock_voice(DEFAULT_STOCK_VOICE)
    conditioning = bundle.encode_reference(voice.waveform, *voice.pitch)
    rng = np.random.default_rng(0)
    latent_counts = 2 * rng.integers(50, 125, 4 * MAX_BATCH_SIZE)  # lines of 2 to 5 s
    requests = []
    for latent_count in latent_counts:
        phones = PhoneSequence(rng.integers(TOKEN_COUNT, size=latent_count), np.zeros(latent_count, int))
        requests.append(bundle.create_request(phones, conditioning, slice(None), bundle.config.sampling.step_count, 0))
    speech_duration_s = int(latent_counts.sum()) / LATENT_FRAME_RATE
    speeds = {}
    for batch_size in (1, MAX_BATCH_SIZE) * 2:  # the second pass replaces the results of the warm-up pass
        start_s = time.perf_counter()
        for start_index in range(0, len(requests), batch_size):
            bundle.synthesize_batch(requests[start_index : start_index + batch_size])
        speeds[batch_size] = speech_duration_s / (time.perf_counter() - start_s)
    return speeds


def main() -> None:
    """Parse the command line, and run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("videos", nargs="+", type=Path)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--model", default="builtin")
    parser.add_argument("--minutes", type=float, default=10)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory_name:
        work_directory = Path(directory_name)
        long_video_path, _ = create_looped_video(args.videos, args.minutes, work_directory)
        audio_paths = (work_directory / "cpu.wav", work_directory / "device.wav")
        compare_dubs(long_video_path, probe_duration_s(long_video_path), audio_paths, args.model, args.device)
        print(f"  the spectra differ by {compute_spectral_distance_db(*audio_paths):.3f} dB", flush=True)

        clip_directory = work_directory / "clips"
        clip_directory.mkdir()
        for index, clip_path in enumerate(args.videos):
            shutil.copy(clip_path, clip_directory / f"{index}{clip_path.suffix}")
        output_directories = (work_directory / "cpu", work_directory / "device")
        total_duration_s = sum(map(probe_duration_s, args.videos))
        compare_dubs(clip_directory, total_duration_s, output_directories, args.model, args.device)
    speeds = measure_synthesis_speeds(args.model, args.device)
    print(f"synthesis alone: {speeds[1]:.0f} times real time unbatched, {speeds[MAX_BATCH_SIZE]:.0f} in batches")


if __name__ == "__main__":
    main()
