"""Bundles that releases wrote must load, and compute what they did under 0.3.0. See formats/README.md."""

import functools
import operator
from importlib.util import find_spec

import numpy as np
import pytest

from support.format_adapter import compute_network_outputs, describe_bundle_config, resave_bundle
from support.format_fixtures import (
    FORMATS,
    SAMPLES,
    assert_arrays_match,
    assert_contains,
    compute_band_levels_db,
    load_expected_arrays,
    read_json,
    run_cli,
)

NETWORK_TOLERANCE = 1e-3
DUB_TOLERANCE_DB = 0.3
REQUIRES_PYANNOTE = pytest.mark.skipif(not find_spec("pyannote"), reason="the 'paper' extra is not installed")
SCRIPT_BUNDLES = ["bundle-1", "bundle-2", "bundle-3", "bundle-adapted"]
BUNDLES = [*SCRIPT_BUNDLES, "bundle-paper", pytest.param("bundle-speaker", marks=REQUIRES_PYANNOTE)]


def assert_bundle_matches_fixture(bundle_directory, name):
    expected_outputs = load_expected_arrays(name)
    del expected_outputs["dub_levels_db"]
    assert_arrays_match(compute_network_outputs(bundle_directory), expected_outputs, NETWORK_TOLERANCE)

    stored_config = read_json(FORMATS / name / "config.json")
    if name == "bundle-1":
        stored_config["timer"]["least_fit"] = 0.0  # Format 1 has no such key, and this is its default.
    config_values = describe_bundle_config(bundle_directory)
    assert ("timer.reads" in config_values) == (name == "bundle-adapted")
    for key_path, value in config_values.items():
        assert_contains(value, functools.reduce(operator.getitem, key_path.split("."), stored_config), key_path)


@pytest.mark.parametrize("name", BUNDLES)
def test_released_bundle_computes_recorded_outputs(name):
    assert_bundle_matches_fixture(FORMATS / name, name)


@pytest.mark.parametrize("name", BUNDLES)
def test_released_bundle_loses_nothing_when_saved_in_current_format(name, tmp_path):
    resave_bundle(FORMATS / name, tmp_path)
    assert_bundle_matches_fixture(tmp_path, name)


@pytest.mark.parametrize("name", BUNDLES)
def test_released_bundle_dubs_recorded_audio(name, tmp_path):
    """A line file fixes the phones, since an alignment by random weights could differ between CPUs."""
    retake_arguments = ["--voice", "baritone"] if name == "bundle-paper" else ["--retake", FORMATS / "lines-1.toml"]
    result = run_cli(SAMPLES / "lips.mp4", "-o", tmp_path / "out.wav", "--model", FORMATS / name, *retake_arguments)
    assert result.exit_code in (0, 3), result.stderr
    expected_levels_db = load_expected_arrays(name)["dub_levels_db"]
    np.testing.assert_allclose(compute_band_levels_db(tmp_path / "out.wav"), expected_levels_db, atol=DUB_TOLERANCE_DB)


@pytest.mark.parametrize("name", SCRIPT_BUNDLES)
def test_released_bundle_aligns_script(name, tmp_path):
    text = "Good morning, and welcome to the cutting room."
    arguments = ["--model", FORMATS / name, "--text", text, "--report", tmp_path / "report.json"]
    result = run_cli(SAMPLES / "script.mp4", "-o", tmp_path / "out.wav", *arguments)
    assert result.exit_code in (0, 3), result.stderr
    lines = read_json(tmp_path / "report.json")["lines"]
    assert " ".join(line["text"] for line in lines if line["voiced"]) == text


def test_adapted_bundle_uses_its_voice_and_vocabulary(tmp_path):
    arguments = ["--model", FORMATS / "bundle-adapted", "--guess", "--report", tmp_path / "report.json"]
    result = run_cli(SAMPLES / "lips.mp4", "-o", tmp_path / "out.wav", *arguments)
    assert result.exit_code in (0, 3), result.stderr
    report = read_json(tmp_path / "report.json")
    words = {word["text"] for line in report["lines"] for word in line["words"]}
    assert words
    assert words <= {"hello", "morning", "welcome"}
    assert "voice.flac" in report["voice"]
