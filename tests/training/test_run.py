"""Whole training runs: convergence, resuming, multiple processes and errors."""

import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from l2s_dub import DubError, Options, UsageError, dub
from l2s_dub.models.config import BUILTIN_BUNDLE_DIRECTORY, read_bundle_config
from l2s_dub.training.run import run_training
from l2s_dub.training.settings import read_settings
from l2s_dub.training.tasks import generator as generator_task
from support.commands import CLI_COMMAND, wait_until
from support.format_fixtures import run_cli
from support.media import LIPS_TEXT, LIPS_VIDEO, decode_audio, get_text

TINY_CONFIG_PATH = str(Path(__file__).parents[1] / "support" / "tiny.toml")
FINAL_CHECKPOINT_ONLY = "checkpoint_every_s=999"


def train_part(part, corpus, run_directory, *assignments):
    """Run a short training of `part` with `assignments`, and return the status after each step."""
    if part == "generator":
        settings = read_settings(TINY_CONFIG_PATH, assignments)
    else:
        settings = read_settings("builtin", [f"{part}.steps=2", f"{part}.batch=1", f"{part}.frames=30", *assignments])
    statuses = []
    run_training(part, [corpus], run_directory, settings, statuses.append)
    return statuses


def get_final_loss(statuses, name="total"):
    return statuses[-1].training_set_losses[name]


def get_steps(statuses):
    return [status.step for status in statuses]


def find_changed_tensors(run_directory, part):
    """Return the keys of the exported tensors of `part` that differ from the built-in bundle's."""
    trained = load_file(run_directory / "bundle" / f"{part}.safetensors")
    builtin = load_file(BUILTIN_BUNDLE_DIRECTORY / f"{part}.safetensors")
    return {key for key in trained if not torch.equal(trained[key], builtin[key])}


def read_checkpoint(run_directory):
    return load_file(run_directory / "checkpoint.safetensors")


def are_checkpoints_equal(first_directory, second_directory):
    first = read_checkpoint(first_directory)
    second = read_checkpoint(second_directory)
    return first.keys() == second.keys() and all(torch.equal(first[key], second[key]) for key in first)


def test_generator_loss_decreases_and_is_logged_and_bundle_dubs(corpus, tmp_path):
    short_run = train_part("generator", corpus, tmp_path / "short", "generator.steps=1")
    assignments = ["generator.steps=40", "generator.learning_rate=0.01", FINAL_CHECKPOINT_ONLY]
    long_run = train_part("generator", corpus, tmp_path / "run", *assignments)
    assert get_final_loss(long_run) < 0.95 * get_final_loss(short_run)

    events = EventAccumulator(str(tmp_path / "run" / "tensorboard")).Reload()
    assert len(events.Scalars("training/flow")) == 40
    assert {"training/rate", "training_set/flow"} <= set(events.Tags()["scalars"])
    assert {"0/true", "0/made"} <= set(events.Tags()["audio"])

    plan = dub(LIPS_VIDEO, tmp_path / "out.wav", Options(model=tmp_path / "run" / "bundle"))
    assert get_text(plan) == LIPS_TEXT
    assert decode_audio(plan.output).any()


def test_distillation_is_learned_and_is_dropped_by_training_without_it(corpus, tmp_path):
    teacher_assignments = ["generator.steps=20", "generator.learning_rate=0.01", FINAL_CHECKPOINT_ONLY]
    train_part("generator", corpus, tmp_path / "teacher", *teacher_assignments)
    distillation_only = ["leap=1", "leap_steps=3", "flow=0", "mean=0", "semantic=0", "fresh=false"]
    assignments = [f"start={tmp_path / 'teacher' / 'bundle'}", *(f"generator.{item}" for item in distillation_only)]
    untrained_run = train_part("generator", corpus, tmp_path / "untrained", *assignments, "generator.learning_rate=0")
    schedule = ["generator.learning_rate=0.001", "generator.steps=30", FINAL_CHECKPOINT_ONLY]
    student_run = train_part("generator", corpus, tmp_path / "student", *assignments, *schedule)
    assert get_final_loss(student_run, "leap") < 0.95 * get_final_loss(untrained_run, "leap")

    teacher_sampling = read_bundle_config(tmp_path / "teacher" / "bundle").sampling
    assert not teacher_sampling.is_distilled
    assert teacher_sampling.step_count == 3
    student_sampling = read_bundle_config(tmp_path / "student" / "bundle").sampling
    assert student_sampling.is_distilled
    assert student_sampling.step_count == 1


def test_in_memory_setting_does_not_change_result(corpus, tmp_path):
    train_part("generator", corpus, tmp_path / "disk", "in_memory=false", FINAL_CHECKPOINT_ONLY)
    train_part("generator", corpus, tmp_path / "memory", "in_memory=true", FINAL_CHECKPOINT_ONLY)
    assert are_checkpoints_equal(tmp_path / "disk", tmp_path / "memory")


def test_lip_reader_grammar_comes_from_settings_and_corpus(corpus, tmp_path):
    train_part("reader", corpus, tmp_path, 'reader.sentences=[["place", "hello"], ["green"]]', FINAL_CHECKPOINT_ONLY)
    grammar = read_bundle_config(tmp_path / "bundle").lip_reader.grammar
    assert [{pronunciation.word for pronunciation in slot} for slot in grammar] == [{"place", "hello"}, {"green"}]
    assert find_changed_tensors(tmp_path, "reader")
    assert not find_changed_tensors(tmp_path, "generator")


@pytest.mark.parametrize(
    ("phase", "expected_prefixes"),
    [("adversarial", {"decoder"}), ("spectral", {"decoder", "encoder", "semantic", "unit"})],
)
def test_only_spectral_phase_changes_latent_space(corpus, phase, expected_prefixes, tmp_path):
    train_part("codec", corpus, tmp_path, f"codec.phase={phase}", "codec.warmup=0")
    assert {key.partition(".")[0] for key in find_changed_tensors(tmp_path, "codec")} == expected_prefixes


@pytest.mark.parametrize("part", ["timer", "lengths"])
def test_phone_classifier_and_duration_predictor_learn_and_resume_exactly(corpus, part, tmp_path):
    assignments = [f"{part}.{item}" for item in ("fresh=true", "batch=2", "warmup=0", "steps=24", "frames=24")]
    assignments.append(FINAL_CHECKPOINT_ONLY)
    uninterrupted_run = train_part(part, corpus, tmp_path / "uninterrupted", *assignments)
    interrupted_run = train_part(part, corpus, tmp_path / "resumed", *assignments, f"{part}.minutes=1e-6")
    assert get_steps(interrupted_run) == [1]
    assert get_final_loss(uninterrupted_run) < get_final_loss(interrupted_run) - 0.1

    train_part(part, corpus, tmp_path / "resumed", *assignments)
    expected_weights = (tmp_path / "uninterrupted" / "bundle" / f"{part}.safetensors").read_bytes()
    assert (tmp_path / "resumed" / "bundle" / f"{part}.safetensors").read_bytes() == expected_weights


def test_killed_run_resumes_exactly(corpus, tmp_path):
    def start_training(run_directory):
        arguments = ["train", "generator", corpus, "--config", TINY_CONFIG_PATH, "--steps", "10", "-o", run_directory]
        return subprocess.Popen([*CLI_COMMAND, *arguments], env=os.environ | {"OMP_NUM_THREADS": "1"})

    expected_directory = tmp_path / "uninterrupted"
    killed_directory = tmp_path / "killed"
    with start_training(expected_directory) as expected_process, start_training(killed_directory) as killed_process:
        wait_until(lambda: (killed_directory / "checkpoint.safetensors").exists() or killed_process.poll() is not None)
        killed_process.kill()
    assert expected_process.returncode == 0
    assert not are_checkpoints_equal(expected_directory, killed_directory)
    assert start_training(killed_directory).wait() == 0
    assert are_checkpoints_equal(expected_directory, killed_directory)


def train_with_torchrun(corpus, run_directory, *assignments):
    """Train the tiny generator with `assignments` in two processes on the loopback interface. Return their stderr."""
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    torchrun += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    arguments = ["-m", "l2s_dub", "train", "generator", corpus, "--config", TINY_CONFIG_PATH, "-o", run_directory]
    arguments += [f"--set={assignment}" for assignment in (FINAL_CHECKPOINT_ONLY, *assignments)]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    result = subprocess.run([*torchrun, *arguments], capture_output=True, text=True, env=environment)
    assert result.returncode == 0, result.stderr
    return result.stderr


def test_two_processes_average_gradients_and_resume_exactly(corpus, tmp_path):
    assert train_with_torchrun(corpus, tmp_path / "distributed").count("exported") == 1
    train_part("generator", corpus, tmp_path / "single", FINAL_CHECKPOINT_ONLY)
    distributed_moment = read_checkpoint(tmp_path / "distributed")["0/exp_avg"]
    single_moment = read_checkpoint(tmp_path / "single")["0/exp_avg"]
    assert not torch.allclose(single_moment, distributed_moment, rtol=0.01, atol=0)

    assert "step 1," in train_with_torchrun(corpus, tmp_path / "resumed", "generator.minutes=1e-6")
    train_with_torchrun(corpus, tmp_path / "resumed")
    assert are_checkpoints_equal(tmp_path / "distributed", tmp_path / "resumed")


def test_time_limit_applies_per_invocation_with_bf16_and_workers(corpus, tmp_path):
    assignments = ["generator.steps=9999", "generator.minutes=0.0001", "precision=bf16", "workers=1"]
    assert get_steps(train_part("generator", corpus, tmp_path, *assignments)) == [1]
    assert get_steps(train_part("generator", corpus, tmp_path, *assignments)) == [2]
    assert read_bundle_config(tmp_path / "bundle").generator.width == 16


def simulate_nan_loss(monkeypatch):
    monkeypatch.setattr(generator_task, "compute_flow_loss", lambda estimate, *_: estimate.sum() * torch.nan)


def simulate_full_disk(monkeypatch):
    original_write_bytes = Path.write_bytes

    def write_truncated_bytes(path, data):
        if original_write_bytes(path, data[:9000]) < len(data):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_bytes", write_truncated_bytes)


@pytest.mark.parametrize(
    ("simulate_failure", "expected_message"),
    [(simulate_nan_loss, "not finite at step 2"), (simulate_full_disk, "No space left")],
)
def test_failure_keeps_last_valid_checkpoint(corpus, simulate_failure, expected_message, tmp_path, monkeypatch):
    train_part("generator", corpus, tmp_path, "generator.steps=1")
    expected_checkpoint = (tmp_path / "checkpoint.safetensors").read_bytes()
    expected_paths = set(tmp_path.iterdir())
    simulate_failure(monkeypatch)
    with pytest.raises(DubError, match=expected_message):
        train_part("generator", corpus, tmp_path, "generator.steps=3")
    assert (tmp_path / "checkpoint.safetensors").read_bytes() == expected_checkpoint
    assert set(tmp_path.iterdir()) == expected_paths


@pytest.mark.usefixtures("forbid_model_loading")
def test_empty_corpus_is_rejected(corpus, tmp_path):
    empty_corpus = tmp_path / "empty"
    empty_corpus.mkdir()
    shutil.copy(corpus / "corpus.json", empty_corpus)
    result = run_cli("train", "generator", empty_corpus, "-o", tmp_path / "run")
    assert result.exit_code == 1
    assert "corpus is empty" in result.stderr
    assert not (tmp_path / "run").exists()


def test_setting_missing_from_stored_recipe_has_its_default(corpus, tmp_path):
    train_part("generator", corpus, tmp_path, "generator.steps=1")
    recipe_path = tmp_path / "recipe.json"
    recipe = json.loads(recipe_path.read_text())
    for key in ("generator.leap", "generator.leap_steps"):  # Version 0.2.0 did not write these.
        del recipe[key]
    recipe_path.write_text(json.dumps(recipe))
    with pytest.raises(DubError, match=r"other settings \(generator.leap\)"):
        train_part("generator", corpus, tmp_path, "generator.leap=1")
    assert get_steps(train_part("generator", corpus, tmp_path, "generator.steps=2")) == [2]


def test_directory_with_other_files_is_rejected(corpus, tmp_path):
    (tmp_path / "notes.txt").write_text("user data")
    with pytest.raises(DubError, match="contains other files"):
        train_part("generator", corpus, tmp_path)


def test_resuming_with_changed_setting_is_rejected(corpus, tmp_path):
    train_part("generator", corpus, tmp_path, "generator.steps=1")
    with pytest.raises(DubError, match=r"other settings \(generator.batch\)"):
        train_part("generator", corpus, tmp_path, "generator.batch=3")
    assert json.loads((tmp_path / "recipe.json").read_text())["generator.batch"] == 2


@pytest.mark.parametrize(
    ("assignment", "expected_key"),
    [
        ("generator.bach=3", "bach"),
        ("generator.batch=0", "batch"),
        ("batch", "batch"),
        ("model.generator.block=rnn", "block"),
        ("model.timer.width=8", "timer"),
    ],
)
def test_invalid_setting_is_named(corpus, assignment, expected_key, tmp_path):
    with pytest.raises(UsageError, match=expected_key):
        train_part("generator", corpus, tmp_path, assignment)
