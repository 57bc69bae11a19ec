"""No spelling of an output path lets adapt, prepare, train or evaluate replace an input or an unrelated file."""

import json
import shutil
from pathlib import Path

import pytest

from l2s_dub import DubError
from l2s_dub.models.config import BUILTIN_BUNDLE_DIRECTORY
from l2s_dub.training.bundle_export import check_export_directory, export_bundle
from l2s_dub.training.data.corpus import ClipMetadata, CorpusManifest, EncodedClip, write_shard
from l2s_dub.training.data.prepare import initialize_corpus
from support.format_fixtures import run_cli
from support.media import LIPS_VIDEO

pytestmark = pytest.mark.usefixtures("forbid_model_loading")
PATH_SPELLINGS = ["existing", "missing/../existing", "link", "missing/../link/."]


def read_tree(directory):
    return {path: path.read_bytes() if path.is_file() else None for path in directory.rglob("*")}


def assert_refused(command, arguments, expected_message):
    """Run `command`, and assert that it fails with `expected_message` and leaves the working directory unchanged."""
    expected_tree = read_tree(Path.cwd())
    result = run_cli(command, *arguments)
    assert result.exit_code == 1
    assert expected_message in " ".join(result.stderr.split())
    assert read_tree(Path.cwd()) == expected_tree


@pytest.fixture
def existing_directory(tmp_path, monkeypatch):
    """An empty directory, `existing`, in a working directory that also has a link to it and a corpus."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "existing").mkdir()
    (tmp_path / "link").symlink_to("existing")
    initialize_corpus(tmp_path / "corpus", CorpusManifest(version=1, crop="builtin", tracker="mesh"))
    write_shard(tmp_path / "corpus", [EncodedClip(ClipMetadata(source="clip"), {})])
    return tmp_path / "existing"


@pytest.mark.parametrize("spelling", PATH_SPELLINGS)
@pytest.mark.parametrize(
    ("command", "arguments", "filename", "expected_message"),
    [
        ("adapt", [LIPS_VIDEO, "--overwrite"], "notes.txt", "contains other files"),
        ("adapt", [LIPS_VIDEO, "--overwrite"], "config.json", "contains other files"),
        ("prepare", [LIPS_VIDEO], "notes.txt", "contains other files"),
        ("prepare", [LIPS_VIDEO], "corpus.json", "not a valid corpus"),
        ("train", ["lengths", "corpus"], "notes.txt", "contains other files"),
        ("train", ["lengths", "corpus"], "recipe.json", "contains other files"),
        ("evaluate", [LIPS_VIDEO, "--overwrite"], "evaluation.json", "no evaluation wrote it"),
    ],
)
def test_unrelated_file_is_not_replaced(command, arguments, filename, expected_message, spelling, existing_directory):
    (existing_directory / filename).write_text("{}")
    assert_refused(command, [*arguments, "-o", spelling], expected_message)


@pytest.mark.parametrize("spelling", PATH_SPELLINGS)
def test_train_does_not_replace_its_starting_bundle(spelling, existing_directory):
    (existing_directory / "recipe.json").write_text(json.dumps({"part": "lengths", "shards": {}}))
    (existing_directory / "bundle").mkdir()
    shutil.copy(BUILTIN_BUNDLE_DIRECTORY / "config.json", existing_directory / "bundle")
    arguments = ["lengths", "corpus", "--set", "start=existing/bundle", "-o", spelling]
    assert_refused("train", arguments, "inputs are never overwritten")


@pytest.mark.parametrize("spelling", PATH_SPELLINGS)
@pytest.mark.parametrize("arguments", [["--voice", "existing/dubs/0007-a.wav"], ["existing/dubs/0007-a.wav"]])
def test_evaluate_does_not_delete_an_earlier_dub_that_is_an_input(arguments, spelling, existing_directory):
    evaluation = {"l2s_dub_evaluation": 1, "clips": [{"output": "dubs/0007-a.wav"}]}
    (existing_directory / "evaluation.json").write_text(json.dumps(evaluation))
    (existing_directory / "dubs").mkdir()
    (existing_directory / "dubs" / "0007-a.wav").write_bytes(b"audio")
    assert_refused("evaluate", [LIPS_VIDEO, *arguments, "--overwrite", "-o", spelling], "inputs are never overwritten")


def test_only_a_bundle_with_no_other_file_is_replaced(existing_directory):
    shutil.copy(BUILTIN_BUNDLE_DIRECTORY / "config.json", existing_directory)
    for filename in ("generator.safetensors", "speaker.safetensors", "voice.flac", ".DS_Store"):
        (existing_directory / filename).touch()
    check_export_directory(existing_directory, (), overwrite=True)
    (existing_directory / "backup.safetensors").touch()
    with pytest.raises(DubError, match="contains other files"):
        export_bundle(None, existing_directory)
