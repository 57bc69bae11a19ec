"""Loading checkpoints that are in the format of torch 1.5 or earlier."""

from pickle import UnpicklingError

import pytest
import torch

from l2s_dub.utils.legacy_checkpoints import trust_checkpoint


def test_only_the_trusted_path_is_unpickled_and_only_in_the_block(tmp_path):
    trusted_path = tmp_path / "trusted.pt"
    other_path = tmp_path / "other.pt"
    for path in (trusted_path, other_path):
        torch.save(torch.ones(1), path, _use_new_zipfile_serialization=False)
    with trust_checkpoint(trusted_path):
        assert torch.load(str(trusted_path), weights_only=True).item() == 1
        with pytest.raises(UnpicklingError):
            torch.load(other_path, weights_only=True)
    with pytest.raises(UnpicklingError):
        torch.load(trusted_path, weights_only=True)
