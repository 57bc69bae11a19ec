import pytest

import l2s_dub
from support.media import LIPS_VIDEO


@pytest.fixture(scope="session")
def speech_path(tmp_path_factory):
    """A dub of the sample as a WAV file, which serves as its ground truth."""
    path = tmp_path_factory.mktemp("speech") / "speech.wav"
    l2s_dub.dub(LIPS_VIDEO, path, l2s_dub.Options(voice="alto", steps=1))
    return path
