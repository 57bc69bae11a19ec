"""Locating and reading third-party checkpoints."""

import argparse
import subprocess
import sys
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
from huggingface_hub.errors import RemoteEntryNotFoundError
from safetensors.torch import save_file

from l2s_dub.errors import DubError
from l2s_dub.models.pretrained.checkpoints import read_checkpoint

TENSORS = {"a.weight": torch.arange(3.0)}
EXPECTED_VALUES = {"a.weight": [0, 1, 2]}


class CreatesFile:
    """Unpickling an instance creates the file at `path`."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return open, (self.path, "w")


def read_values(source):
    return {key: tensor.tolist() for key, tensor in read_checkpoint(str(source), "an/example").items()}


@pytest.mark.parametrize("checkpoint", [TENSORS, {"state_dict": TENSORS}, {"model": TENSORS, "epoch": 3}])
def test_pickled_state_dict_is_read_from_a_file_or_directory(tmp_path, checkpoint):
    torch.save(checkpoint, tmp_path / "pytorch_model.bin")
    assert read_values(tmp_path / "pytorch_model.bin") == EXPECTED_VALUES
    assert read_values(tmp_path) == EXPECTED_VALUES


def test_other_pickled_objects_are_skipped_and_not_executed(tmp_path):
    marker_path = tmp_path / "executed"
    checkpoint = {"model": TENSORS, "task_state": [argparse.Namespace(lr=1), np.float64(2), CreatesFile(marker_path)]}
    torch.save(checkpoint, tmp_path / "current.pt")
    assert read_values(tmp_path / "current.pt") == EXPECTED_VALUES
    torch.save(checkpoint, tmp_path / "legacy.pt", _use_new_zipfile_serialization=False)
    with pytest.raises(DubError, match=r"without running it.*safetensors.*an/example"):
        read_values(tmp_path / "legacy.pt")
    assert not marker_path.exists()


@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        ("corrupt.pt", "is corrupt"),
        ("corrupt.safetensors", "cannot be read as safetensors"),
        ("list.pt", "no named weights"),
        (".", "contains neither"),
        ("absent", "no such file"),
        ("weights/absent.pt", "no such file"),  # matches the pattern of a hub id
    ],
)
def test_invalid_source_is_reported(tmp_path, monkeypatch, source, expected_message):
    monkeypatch.chdir(tmp_path)
    for filename in ("corrupt.pt", "corrupt.safetensors"):
        (tmp_path / filename).write_bytes(b"<html>")
    torch.save([1], "list.pt")
    with pytest.raises(DubError, match=expected_message):
        read_values(source)


def test_hub_id_is_downloaded_or_its_error_is_reported(tmp_path, monkeypatch):
    save_file(TENSORS, tmp_path / "model.safetensors")
    torch.save(TENSORS, tmp_path / "pytorch_model.bin")
    hub_files = {("owner/safetensors", "model.safetensors"), ("owner/pickle", "pytorch_model.bin")}

    def download_from_stub_hub(repository, filename):
        if (repository, filename) == ("owner/large", "pytorch_model.bin"):
            raise OSError("No space left on device")
        if (repository, filename) not in hub_files:
            raise RemoteEntryNotFoundError("404", response=MagicMock(headers={}))
        return tmp_path / filename

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download_from_stub_hub)
    assert read_values("owner/safetensors") == EXPECTED_VALUES
    assert read_values("owner/pickle") == EXPECTED_VALUES
    with pytest.raises(DubError, match="owner/empty: contains neither"):
        read_values("owner/empty")
    with pytest.raises(DubError, match=r"owner/large: .*cannot be downloaded.*No space left"):
        read_values("owner/large")


def test_builtin_bundle_imports_no_heavy_package():
    program = """
import sys, l2s_dub.models.pretrained.config, l2s_dub.vision.tracking
assert "torch" not in sys.modules
import l2s_dub.models.bundle
print({"transformers", "huggingface_hub", "pooch", "pyannote", "face_alignment"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
