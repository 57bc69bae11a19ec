"""Running the command line on the frozen fixtures, and observing the results through no internal name."""

import json
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import soundfile
import torch
from safetensors.numpy import save_file
from torch.optim.optimizer import register_optimizer_step_pre_hook
from typer.main import get_command
from typer.testing import CliRunner, Result

from support.format_adapter import get_cli_app

FORMATS = Path(__file__).parents[1] / "formats"
SAMPLES = Path(__file__).parents[2] / "samples"
STORED_PROJECT_PATH = "/home/ann/project"  # The prefix of every absolute path in the fixtures.


def run_cli(*arguments) -> Result:
    """Run `l2s-dub ARGUMENTS` in this process."""
    app, remaining_arguments = get_cli_app([str(argument) for argument in arguments])
    return CliRunner().invoke(app, remaining_arguments, catch_exceptions=False)


def parse_cli(arguments: list[str]) -> None:
    """Parse `l2s-dub ARGUMENTS` without running it. A usage error is raised."""
    app, remaining_arguments = get_cli_app(arguments)
    command = get_command(app)
    if hasattr(command, "commands"):
        command = command.commands[remaining_arguments[0]]
        remaining_arguments = remaining_arguments[1:]
    command.make_context("l2s-dub", remaining_arguments)


def run_ffmpeg(*arguments) -> None:
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", *map(str, arguments)], check=True)


def read_json(path: Path):
    return json.loads(path.read_text("utf-8"))


def compute_band_levels_db(wav_path: Path) -> np.ndarray:
    """Return the level (80 ms window, 1 kHz band) of a mono file, with a floor 50 dB under the maximum."""
    samples, sample_rate = soundfile.read(wav_path)
    window_size = round(0.08 * sample_rate)
    windows = samples[: len(samples) // window_size * window_size].reshape(-1, window_size) * np.hanning(window_size)
    power = (np.abs(np.fft.rfft(windows)[:, :560]) ** 2).reshape(len(windows), 7, -1).mean(2)
    return 10 * np.log10(power + 1e-5 * power.max())


def load_expected_arrays(name: str) -> dict[str, np.ndarray]:
    with np.load(FORMATS / "expected" / f"{name}.npz") as arrays:
        return dict(arrays)


def assert_arrays_match(actual: dict[str, np.ndarray], expected: dict[str, np.ndarray], tolerance: float) -> None:
    assert actual.keys() == expected.keys()
    for name, expected_array in expected.items():
        np.testing.assert_allclose(actual[name], expected_array, rtol=0, atol=tolerance, err_msg=name)


def assert_contains(actual, expected, path: str = "$") -> None:
    """Assert that the JSON value `actual` has every key and value of `expected`. Further keys are allowed."""
    if isinstance(expected, dict):
        assert expected.keys() <= actual.keys(), path
        for key, value in expected.items():
            assert_contains(actual[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{path}[{index}]")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, abs=1e-6), path
    else:
        assert actual == expected, path


def collect_key_paths(value, path: str = "") -> set[str]:
    """Return the path of every key in the JSON `value`, in the documentation's notation: `lines[].start`."""
    if isinstance(value, list):
        return set().union(*(collect_key_paths(item, f"{path}[]") for item in value))
    key_paths = set()
    if isinstance(value, dict):
        for key, item in value.items():
            key_path = f"{path}.{key}".removeprefix(".")
            key_paths |= {key_path} | collect_key_paths(item, key_path)
    return key_paths


def unpack_run(name: str, run_directory: Path) -> None:
    """Unpack `runs/NAME.zip`. A checkpoint that is stored as a layout is filled with seeded values."""
    shutil.unpack_archive(FORMATS / "runs" / f"{name}.zip", run_directory)
    layout_path = run_directory / "checkpoint-layout.json"
    if not layout_path.exists():
        return
    layout = read_json(layout_path)
    layout_path.unlink()
    random_state = np.random.RandomState(0)
    tensors = {}
    for key, shape in layout["shapes"].items():
        values = random_state.uniform(-1, 1, shape) / np.sqrt(np.prod(shape[1:]) if len(shape) > 1 else 4)
        if key.endswith("/step"):
            values = int(layout["metadata"]["step"])
        elif key.endswith("/exp_avg_sq"):
            values = 0.01 + np.square(values)
        tensors[key] = np.asarray(values, np.float32)
    save_file(tensors, run_directory / "checkpoint.safetensors", layout["metadata"])


@dataclass(frozen=True)
class ParameterSnapshot:
    """A parameter, with copies of its value and its optimizer state from before the optimizer step."""

    parameter: torch.Tensor
    value: torch.Tensor
    optimizer_state: dict[str, torch.Tensor]


@dataclass(frozen=True)
class TrainingStep:
    loss: float
    hyperparameters: dict[str, float]
    snapshots: list[ParameterSnapshot]


def run_training_step(arguments: list[str]) -> TrainingStep:
    """Run `l2s-dub ARGUMENTS`, which must train for exactly one step, and observe that step through torch's hooks.

    Dropout is disabled, because torch draws other masks on CPUs without MKL.
    """
    losses = []
    steps = []
    original_backward = torch.Tensor.backward

    def record_loss(loss, *args, **kwargs):
        losses.append(loss.item())
        original_backward(loss, *args, **kwargs)

    def record_step(optimizer, _args, _kwargs):
        (group,) = optimizer.param_groups
        snapshots = []
        for parameter in group["params"]:
            state = {key: value.clone() for key, value in optimizer.state.get(parameter, {}).items()}
            snapshots.append(ParameterSnapshot(parameter, parameter.detach().clone(), state))
        hyperparameters = {"lr": group["lr"], "weight_decay": group["weight_decay"], "beta2": group["betas"][1]}
        steps.append(TrainingStep(losses[-1], hyperparameters, snapshots))

    with (
        mock.patch("torch.nn.functional.dropout", lambda tensor, *_, **__: tensor),
        mock.patch.object(torch.Tensor, "backward", record_loss),
        register_optimizer_step_pre_hook(record_step),
    ):
        result = run_cli(*arguments)
    assert result.exit_code == 0, result.stderr
    (step,) = steps
    return step


def create_joined_video(output_path: Path) -> None:
    """Concatenate the two samples by stream copy. The built-in model reads the first and cannot read the second."""
    list_path = output_path.with_suffix(".ffconcat")
    for name in ("lips.mp4", "script.mp4"):
        shutil.copy(SAMPLES / name, output_path.with_name(name))
    list_path.write_text("file lips.mp4\nfile script.mp4\n")
    run_ffmpeg("-f", "concat", "-i", list_path, "-c", "copy", output_path)


def create_dropout_video(output_path: Path) -> None:
    """Give `samples/script.mp4` a PCM track of synthetic speech, with digital silence from 2.1 s to 2.8 s."""
    speech, sample_rate = soundfile.read(FORMATS / "voice-0.3.0.flac")
    samples = 0.001 * np.random.RandomState(0).randn(round(4.16 * sample_rate))
    samples[round(0.6 * sample_rate) :][: len(speech)] += speech
    samples[round(2.1 * sample_rate) : round(2.8 * sample_rate)] = 0
    wav_path = output_path.with_suffix(".source.wav")
    soundfile.write(wav_path, samples, sample_rate)
    run_ffmpeg("-i", SAMPLES / "script.mp4", "-i", wav_path, "-c", "copy", output_path)
