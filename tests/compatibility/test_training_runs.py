"""Corpora and training runs that releases wrote must load and resume as under 0.3.0. See formats/README.md."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from support.format_adapter import compute_network_outputs, describe_bundle_config, describe_corpus, read_corpus_arrays
from support.format_fixtures import (
    FORMATS,
    assert_arrays_match,
    assert_contains,
    load_expected_arrays,
    read_json,
    run_cli,
    run_training_step,
    unpack_run,
)

EXPECTED_RUNS = read_json(FORMATS / "expected" / "runs.json")
EMA_DECAY = 0.15  # `PART.average` in every config file under formats/runs
# One weight that rounds differently on another CPU shifts the pitch phase, so single values can differ by far more.
MAX_MEDIAN_ERROR = 0.02


@pytest.fixture
def project_directory(tmp_path, monkeypatch):
    """The working directory, with the relative paths that the stored recipes name."""
    for name in ("corpus", "bundle-1", "bundle-2", "bundle-3"):
        shutil.copytree(FORMATS / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def read_stored_metadata():
    shard_paths = sorted((FORMATS / "corpus").glob("shard-*.zip"))
    return [entry for path in shard_paths for entry in read_json(zipfile.Path(path, "clips.json"))]


def get_resume_arguments(name):
    part = name.partition("-")[0]
    return ["train", part, "corpus", "-o", "run", "--config", FORMATS / "runs" / f"{name}.toml", "--steps", 3]


def test_released_corpus_loads_its_metadata():
    manifest, entries = describe_corpus(FORMATS / "corpus")
    assert manifest == {"crop": "builtin", "tracker": "mesh"}
    assert entries == read_stored_metadata()
    media_kinds = {(entry["is_filmed"], entry["is_heard"]) for entry in entries if not entry["skipped"]}
    assert media_kinds == {(True, True), (True, False), (False, True)}


def test_released_corpus_loads_its_audio_crops_and_labels():
    actual = read_corpus_arrays(FORMATS / "corpus")
    expected = load_expected_arrays("corpus")
    assert actual.keys() == expected.keys()
    for name, expected_array in expected.items():
        tolerance = 1 if name.endswith("mouths") else 0  # Color conversion rounds differently between CPUs.
        assert_arrays_match({name: actual[name].astype(float)}, {name: expected_array.astype(float)}, tolerance)


def test_prepare_extends_released_corpus(project_directory):
    Path("clips").mkdir()
    shutil.copy(FORMATS / "voice-1.flac", "clips")
    result = run_cli("prepare", "clips", "-o", "corpus", "--jobs", 1)
    assert result.exit_code == 0, result.stderr
    *old_entries, new_entry = describe_corpus(Path("corpus"))[1]
    assert old_entries == read_stored_metadata()
    assert new_entry["source"].endswith("voice-1.flac")


@pytest.mark.parametrize("name", EXPECTED_RUNS)
def test_released_run_resumes_with_its_complete_state(name, project_directory):
    """A checkpoint indexes the optimizer state and the moving averages by parameter order.

    Each parameter is identified here by its value, so the test is independent of its current name and index.
    """
    expected = EXPECTED_RUNS[name]
    unpack_run(name, Path("run"))
    stored = {key: tensor.clone() for key, tensor in load_file("run/checkpoint.safetensors").items()}

    step = run_training_step(get_resume_arguments(name))

    assert step.loss == pytest.approx(expected["loss"], rel=1e-3)
    assert step.hyperparameters == pytest.approx(expected["hyperparameters"])
    assert len(step.snapshots) == len(expected["parameter_names"])
    saved_tensors = load_file("run/checkpoint.safetensors").values()
    for index, parameter_name in enumerate(expected["parameter_names"]):
        matches = [item for item in step.snapshots if torch.equal(item.value, stored[f"live/{parameter_name}"])]
        assert len(matches) == 1, parameter_name
        (snapshot,) = matches
        for key in ("step", "exp_avg", "exp_avg_sq"):
            assert torch.equal(snapshot.optimizer_state[key], stored[f"{index}/{key}"]), (parameter_name, key)
        expected_average = torch.lerp(snapshot.parameter.detach(), stored[f"average/{index}"], EMA_DECAY)
        candidates = (tensor for tensor in saved_tensors if tensor.shape == expected_average.shape)
        assert any(torch.allclose(tensor.float(), expected_average, 0, 1e-6) for tensor in candidates), parameter_name

    bundle_directory = Path("run", "bundle")
    assert_contains(describe_bundle_config(bundle_directory), expected["config"])
    outputs = compute_network_outputs(bundle_directory)
    for output_name, expected_output in load_expected_arrays(f"run-{name}").items():
        assert np.median(np.abs(outputs[output_name] - expected_output)) < MAX_MEDIAN_ERROR, output_name


@pytest.mark.parametrize(
    ("name", "assignment"),
    [
        ("generator", "generator.average=0.5"),
        ("generator", "model.sampling.lip_weight=0.1"),
        ("generator-0.2.0", "generator.leap=1"),
        ("timer", "timer.ghost=0.1"),
    ],
)
def test_released_run_rejects_changed_setting(name, assignment, project_directory):
    unpack_run(name, Path("run"))
    checkpoint = Path("run", "checkpoint.safetensors").read_bytes()
    result = run_cli(*get_resume_arguments(name), "--set", assignment)
    assert result.exit_code == 1
    assert assignment.partition(".")[0] in result.stderr
    assert Path("run", "checkpoint.safetensors").read_bytes() == checkpoint
