import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

import l2s_dub
from l2s_dub.training.data.prepare import prepare_corpus
from support.media import LIPS_TEXT, LIPS_VIDEO, create_media

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")

REAL_DATA_DIRECTORY = Path(os.environ.get("L2S_DUB_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session", autouse=True)
def empty_model_store(tmp_path_factory):
    """Hide any installed Auto-AVSR model, so that it changes no result."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("L2S_DUB_MODELS", str(tmp_path_factory.mktemp("store")))
        yield


@pytest.fixture(scope="session")
def real_data_directory():
    if not (REAL_DATA_DIRECTORY / "clips.tsv").exists():
        pytest.skip("real footage is not available: set L2S_DUB_TEST_DATA to a directory with clips.tsv")
    return REAL_DATA_DIRECTORY


@pytest.fixture(scope="session")
def dubber():
    return l2s_dub.Dubber(l2s_dub.Options(steps=1))


@pytest.fixture(scope="session")
def baseline_plan(dubber, tmp_path_factory):
    """The plan of the unmodified sample, the reference for its converted copies."""
    return dubber.dub(LIPS_VIDEO, tmp_path_factory.mktemp("baseline") / "out.mp4")


@pytest.fixture(scope="session")
def video_with_audio(tmp_path_factory):
    """The sample with a sine tone as its audio."""
    path = tmp_path_factory.mktemp("audio") / "in.mp4"
    return create_media(path, "-i", LIPS_VIDEO, "-f lavfi -i sine=440:d=3.32 -c:v copy")


@pytest.fixture
def forbid_model_loading(monkeypatch):
    """Fail the test if it loads the bundle."""
    monkeypatch.setattr("l2s_dub.models.bundle.Bundle.load", lambda *_: pytest.fail("a model was loaded"))


@pytest.fixture(scope="session")
def transcribed_clip_directory(baseline_plan, tmp_path_factory):
    """A directory with one video that has speech and a transcript: the dubbed sample."""
    directory = tmp_path_factory.mktemp("transcribed")
    shutil.copy(baseline_plan.output, directory / "clip.mp4")
    (directory / "clip.txt").write_text(LIPS_TEXT)
    return directory


@pytest.fixture(scope="session")
def corpus(transcribed_clip_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("corpora") / "tiny"
    prepare_corpus([transcribed_clip_directory], directory, "builtin", "mesh", 1, lambda *_: None)
    return directory
