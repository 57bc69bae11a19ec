"""Loading, saving and validation of bundles. Config and tensor keys here are the stored ones."""

import copy
import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from l2s_dub import Dubber, DubError, Options
from l2s_dub.models.bundle import Bundle
from l2s_dub.models.config import BUILTIN_BUNDLE_DIRECTORY
from support.media import LIPS_TEXT, LIPS_VIDEO, get_text


@pytest.fixture
def bundle_directory(tmp_path):
    return shutil.copytree(BUILTIN_BUNDLE_DIRECTORY, tmp_path / "bundle")


def edit_config(directory, modify_config):
    config = json.loads((directory / "config.json").read_text())
    modify_config(config)
    (directory / "config.json").write_text(json.dumps(config))


def test_builtin_bundle_is_at_most_50_mb():
    assert sum(path.stat().st_size for path in BUILTIN_BUNDLE_DIRECTORY.iterdir()) <= 50e6


def test_saving_reproduces_the_stored_keys_and_values(tmp_path):
    bundle = Bundle.load(BUILTIN_BUNDLE_DIRECTORY)
    bundle.save(tmp_path)
    assert Bundle.load(tmp_path).config == bundle.config
    expected_config = json.loads((BUILTIN_BUNDLE_DIRECTORY / "config.json").read_text())
    assert json.loads((tmp_path / "config.json").read_text()) == expected_config
    for path in BUILTIN_BUNDLE_DIRECTORY.glob("*.safetensors"):
        torch.testing.assert_close(load_file(tmp_path / path.name), load_file(path), atol=0, rtol=0)


def test_copied_network_uses_stored_keys_inside_a_parent_module():
    lip_reader = Bundle.load(BUILTIN_BUNDLE_DIRECTORY).lip_reader
    parent = torch.nn.ModuleList([copy.deepcopy(lip_reader)])
    state_dict = parent.state_dict()
    assert state_dict.keys() == {f"0.{key}" for key in load_file(BUILTIN_BUNDLE_DIRECTORY / "reader.safetensors")}
    parent.load_state_dict(state_dict | {"0.name.bias": torch.zeros_like(lip_reader.classifier.bias)})
    assert not parent[0].classifier.bias.any()
    assert lip_reader.classifier.bias.any()


@pytest.mark.usefixtures("forbid_model_loading")
@pytest.mark.parametrize(
    ("modify_config", "expected_message"),
    [
        (lambda config: config.update(color="red"), "unknown field `color`"),
        (lambda config: config["generator"].update(depth=3), "unknown field `depth`"),
        (lambda config: config.update(version=99, color="red"), "format 99.*Upgrade"),
        (lambda config: config.pop("sampling"), "sampling"),
        (lambda config: config["generator"].update(width=7), "multiple of 4"),
        (lambda config: config["reader"]["grammar"][0][0].update(phones="B XX N"), "ARPAbet"),
    ],
)
def test_invalid_config_is_rejected_before_weights_are_loaded(bundle_directory, modify_config, expected_message):
    edit_config(bundle_directory, modify_config)
    with pytest.raises(DubError, match=expected_message):
        Dubber(Options(model=bundle_directory))


@pytest.mark.parametrize(
    ("modify_tensors", "expected_message"),
    [
        (lambda tensors: tensors.pop("name.bias"), "missing: name.bias"),
        (lambda tensors: tensors.update(extra=torch.zeros(1)), "unexpected: extra"),
        (lambda tensors: tensors.update({"name.bias": torch.zeros(3)}), "wrongly shaped: name.bias"),
        (lambda tensors: tensors["name.bias"].fill_(np.nan), "not finite: name.bias"),
    ],
)
def test_error_names_the_invalid_tensor(bundle_directory, modify_tensors, expected_message):
    tensors = load_file(BUILTIN_BUNDLE_DIRECTORY / "reader.safetensors")
    modify_tensors(tensors)
    save_file(tensors, bundle_directory / "reader.safetensors")
    with pytest.raises(DubError, match=expected_message):
        Bundle.load(bundle_directory)


def test_code_in_a_pickle_is_not_executed(bundle_directory, tmp_path):
    marker_path = tmp_path / "executed"

    class CreatesFile:
        def __reduce__(self):
            return open, (str(marker_path), "w")

    torch.save(CreatesFile(), bundle_directory / "reader.safetensors")
    with pytest.raises(DubError, match="cannot be read as safetensors"):
        Bundle.load(bundle_directory)
    with pytest.raises(DubError, match="not a model bundle"):
        Dubber(Options(model=bundle_directory / "reader.safetensors"))
    assert not marker_path.exists()


def test_recognized_words_come_from_the_bundle_grammar(bundle_directory, tmp_path):
    def uppercase_colors(config):
        for pronunciation in config["reader"]["grammar"][1]:
            pronunciation["word"] = pronunciation["word"].upper()

    edit_config(bundle_directory, uppercase_colors)
    plan = Dubber(Options(model=bundle_directory, steps=1)).dub(LIPS_VIDEO, tmp_path / "out.wav")
    assert get_text(plan) == LIPS_TEXT.replace("green", "GREEN")
