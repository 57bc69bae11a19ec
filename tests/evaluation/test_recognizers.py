"""The Whisper recognizer, with the smallest published model."""

import pytest

import l2s_dub
from l2s_dub.evaluation.recognizers import WhisperRecognizer
from l2s_dub.evaluation.word_errors import count_word_errors
from l2s_dub.utils.download import cap_hub_timeout
from support.media import SCRIPT_TEXT, SCRIPT_VIDEO, decode_audio
from support.optional_modules import skip_unless_installed

WHISPER_MODEL_ID = "openai/whisper-tiny"


@pytest.fixture
def whisper_model_id():
    """Download the weights in advance, so that an error in WhisperRecognizer fails the test instead of skipping it."""
    skip_unless_installed("transformers")
    from huggingface_hub import hf_hub_download

    cap_hub_timeout()
    try:
        hf_hub_download(WHISPER_MODEL_ID, "model.safetensors")
    except OSError as error:  # the base class of the hub's HTTP and offline errors
        pytest.skip(f"{WHISPER_MODEL_ID} cannot be downloaded: {error}")
    return WHISPER_MODEL_ID


def test_whisper_transcribes_a_dub_of_the_sample(whisper_model_id, tmp_path):
    plan = l2s_dub.dub(SCRIPT_VIDEO, tmp_path / "speech.wav", l2s_dub.Options(text=SCRIPT_TEXT))
    recognizer = WhisperRecognizer(whisper_model_id, "cpu")
    hypothesis = recognizer.transcribe(decode_audio(plan.output))
    reference_words = recognizer.normalize_words(SCRIPT_TEXT)
    assert count_word_errors(reference_words, recognizer.normalize_words(hypothesis)) <= 0.2 * len(reference_words)


def test_directory_without_a_whisper_model_is_rejected(tmp_path):
    skip_unless_installed("transformers")
    with pytest.raises(l2s_dub.DubError, match="Whisper cannot be loaded"):
        WhisperRecognizer(str(tmp_path), "cpu")
