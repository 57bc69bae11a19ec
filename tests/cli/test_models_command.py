"""`l2s-dub models`. Every download is from a server on the loopback address."""

import errno
import hashlib
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from typer.testing import CliRunner

from l2s_dub.cli import create_command_app
from l2s_dub.models.pretrained import install
from l2s_dub.models.pretrained.auto_avsr.config import AutoAvsrConfig
from l2s_dub.models.pretrained.auto_avsr.recognizer import AutoAvsrRecognizer, RecognizedWord
from l2s_dub.models.pretrained.store import (
    AUTO_AVSR_FORMAT_VERSION,
    CONFIG_FILENAME,
    TOKENS_FILENAME,
    WEIGHTS_FILENAME,
    find_auto_avsr_directory,
)
from l2s_dub.utils.download import HubFile, PinnedFile
from l2s_dub.utils.versioned_config import read_versioned_config
from l2s_dub.vision.chunking import MAX_UTTERANCE_FRAMES, split_into_utterances
from support.file_server import HUB_REVISION, serve_files
from support.media import LIPS_TEXT, LIPS_VIDEO
from support.tiny_auto_avsr import install_tiny_auto_avsr

TOKENS = b"A 1\nB 2\n"
WEIGHTS = np.random.default_rng(0).bytes(3_000_000)
FILE_CONTENTS = {TOKENS_FILENAME: TOKENS, WEIGHTS_FILENAME: WEIGHTS}
TIMEOUT_S = 10


@pytest.fixture(autouse=True)
def store_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("L2S_DUB_MODELS", str(tmp_path / "store"))
    return tmp_path / "store"


@pytest.fixture(autouse=True)
def server(monkeypatch):
    with serve_files(monkeypatch) as server:
        server.files.update(FILE_CONTENTS)
        sources = {
            TOKENS_FILENAME: f"{server.url}/{TOKENS_FILENAME}",
            WEIGHTS_FILENAME: HubFile("owner/model", HUB_REVISION, WEIGHTS_FILENAME),
        }
        pinned_files = [
            PinnedFile(name, sources[name], len(content), hashlib.sha256(content).hexdigest())
            for name, content in FILE_CONTENTS.items()
        ]
        monkeypatch.setattr(install, "AUTO_AVSR_FILES", pinned_files)
        yield server


def run_models_command(*arguments, stdin=None):
    return CliRunner().invoke(create_command_app("models"), list(map(str, arguments)), stdin, catch_exceptions=False)


def is_installed():
    directory = find_auto_avsr_directory()
    if directory is None:
        return False
    return all((directory / name).read_bytes() == content for name, content in FILE_CONTENTS.items())


def assert_pull_fails(expected_message):
    result = run_models_command("pull", "--yes")
    assert result.exit_code == 1
    assert expected_message in result.stderr
    assert find_auto_avsr_directory() is None


def list_store(store_directory):
    return sorted(path.name for path in store_directory.iterdir() if path.suffix != ".lock")


def test_pull_list_and_remove(store_directory):
    assert "not pulled" in run_models_command().stdout
    assert "baritone" in run_models_command("list").stdout
    assert "nothing to remove" in run_models_command("remove").stderr
    assert not store_directory.exists()

    assert run_models_command("pull", "--yes").exit_code == 0
    assert is_installed()
    assert list_store(store_directory) == ["auto-avsr"]
    config_path = find_auto_avsr_directory() / CONFIG_FILENAME
    assert read_versioned_config(config_path, AutoAvsrConfig, AUTO_AVSR_FORMAT_VERSION, "config") == AutoAvsrConfig()
    assert f"3 MB in {store_directory / 'auto-avsr'}" in run_models_command().stdout

    (store_directory / "notes.txt").touch()
    assert run_models_command("remove").exit_code == 0
    assert list_store(store_directory) == ["notes.txt"]


@pytest.mark.parametrize(("stdin", "is_accepted"), [("y\n", True), ("n\n", False), ("\n", False), ("", False)])
def test_pull_shows_the_license_and_requires_acceptance(server, monkeypatch, stdin, is_accepted):
    monkeypatch.setattr("l2s_dub.cli.commands.models.has_terminal", lambda: True)
    result = run_models_command("pull", stdin=stdin)
    for expected_text in ("NON-COMMERCIAL", "third party", install.HUB_PAGE_URL, "3 MB"):
        assert expected_text in result.stderr
    assert result.exit_code == (0 if is_accepted else 1)
    assert bool(server.downloads) == is_accepted
    assert is_installed() == is_accepted


def test_pull_without_a_terminal_requires_the_yes_option(server, store_directory):
    result = run_models_command("pull", stdin="y\n")
    assert result.exit_code == 2
    assert "pass --yes" in result.stderr
    assert server.downloads == []
    assert not store_directory.exists()


@pytest.mark.parametrize("content", [WEIGHTS[::-1], b"<html>", WEIGHTS + b"!"], ids=["modified", "shorter", "longer"])
def test_pull_discards_a_file_with_the_wrong_hash(server, store_directory, content):
    server.files[WEIGHTS_FILENAME] = content
    assert_pull_fails("sha256 is not")
    assert list_store(store_directory) == []


def test_pull_reports_an_http_error(server):
    del server.files[WEIGHTS_FILENAME]
    assert_pull_fails("HTTP 403")


def test_pull_reports_a_connection_error(server):
    server.shutdown()
    server.server_close()
    assert_pull_fails("Check the network")


def test_pull_succeeds_after_an_interrupted_download(server):
    server.disconnect_after_bytes = 4
    assert_pull_fails("cannot be downloaded")
    assert run_models_command("pull", "--yes").exit_code == 0
    assert is_installed()


def test_pull_deletes_the_partial_download_of_a_killed_process(store_directory):
    staging_directory = store_directory / install.STAGING_DIRECTORY_NAME
    staging_directory.mkdir(parents=True)
    (staging_directory / WEIGHTS_FILENAME).write_bytes(WEIGHTS[:1000])
    assert run_models_command("pull", "--yes").exit_code == 0
    assert is_installed()
    assert not staging_directory.exists()


def test_pull_checks_disk_space_before_downloading(server, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=1_000_000))
    assert_pull_fails("3 MB are needed, and 1 MB are free")
    assert server.downloads == []


def test_pull_reports_a_full_disk_as_a_storage_error(monkeypatch):
    original_open = Path.open

    def open_or_fail(path, *args, **kwargs):
        if path.suffix == ".incomplete":  # the hub client's temporary file
            raise OSError(errno.ENOSPC, "No space left on device")
        return original_open(path, *args, **kwargs)

    monkeypatch.setattr(Path, "open", open_or_fail)
    assert_pull_fails("No space left on device). Free disk space")


def test_reinstallation_downloads_only_corrupt_files(server):
    fractions = []
    model_directory = install.install_auto_avsr(lambda _, fraction: fractions.append(fraction))
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1
    install.install_auto_avsr()
    (model_directory / TOKENS_FILENAME).write_bytes(TOKENS[::-1])
    install.install_auto_avsr()
    assert is_installed()
    assert [name for name, _ in server.downloads] == [TOKENS_FILENAME, WEIGHTS_FILENAME, TOKENS_FILENAME]


def test_concurrent_installation_waits_for_the_lock(server):
    first_has_lock = threading.Event()
    second_is_waiting = threading.Event()

    def wait_for_second_installation(*_):
        first_has_lock.set()
        assert second_is_waiting.wait(TIMEOUT_S)

    with ThreadPoolExecutor() as executor:
        first_installation = executor.submit(install.install_auto_avsr, wait_for_second_installation)
        assert first_has_lock.wait(TIMEOUT_S)
        assert install.install_auto_avsr(lambda *_: second_is_waiting.set()) == first_installation.result()
    assert is_installed()
    assert len(server.downloads) == len(FILE_CONTENTS)


def test_check_compares_the_transcription_with_the_text(store_directory):
    install_tiny_auto_avsr(store_directory)
    result = run_models_command("check", LIPS_VIDEO, "--text", LIPS_TEXT, "--device", "cpu")
    assert result.exit_code == 0
    assert [line.partition(":")[0] for line in result.stdout.splitlines()] == ["given", "read", "word error rate"]
    assert "error rate is high" in result.stderr


def test_check_transcribes_the_audio_if_there_is_no_text(store_directory, video_with_audio, monkeypatch):
    install_tiny_auto_avsr(store_directory)
    whisper = SimpleNamespace(transcribe=lambda _: "We go home, 2!")
    recognized_words = [RecognizedWord(text, 0, 1, 1.0) for text in ("we", "go", "2")]
    monkeypatch.setattr("l2s_dub.evaluation.recognizers.WhisperRecognizer", lambda *_: whisper)
    monkeypatch.setattr(AutoAvsrRecognizer, "transcribe", lambda *_: recognized_words)
    assert run_models_command("check", video_with_audio).stdout.splitlines() == [
        "heard: we go home two",
        "read:  we go two",
        "word error rate: 25% (1 in 4 words)",
    ]


def test_check_reports_missing_inputs(store_directory):
    assert "l2s-dub models pull" in run_models_command("check", LIPS_VIDEO).stderr
    install_tiny_auto_avsr(store_directory)
    assert "no original audio" in run_models_command("check", LIPS_VIDEO).stderr
    assert run_models_command("check", LIPS_VIDEO, "--text", "...").exit_code == 2
    assert run_models_command("check", store_directory / "absent.mp4").exit_code == 1


def test_long_clip_is_split_into_contiguous_utterances():
    frame_count = 2 * MAX_UTTERANCE_FRAMES + 1
    utterances = list(split_into_utterances(np.zeros(frame_count)))
    starts = [utterance.start for utterance in utterances]
    stops = [utterance.stop for utterance in utterances]
    assert [0, *stops] == [*starts, frame_count]
    assert all(0 < utterance.stop - utterance.start <= MAX_UTTERANCE_FRAMES for utterance in utterances)


def test_command_module_imports_no_heavy_package():
    program = """
import sys, l2s_dub.cli.commands.models, l2s_dub.models.pretrained.install
print({"torch", "numpy", "http.client", "huggingface_hub", "pooch"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
