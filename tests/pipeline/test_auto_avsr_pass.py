"""Auto-AVSR within a dub. The tests use a tiny random model, or a stub, in place of the published weights."""

import pytest

from l2s_dub import DubError, Options, UnreadableError, dub
from l2s_dub.constants import SAMPLE_RATE
from l2s_dub.models.pretrained.auto_avsr.recognizer import AutoAvsrRecognizer, RecognizedWord
from l2s_dub.pipeline import auto_avsr_pass
from support.media import (
    FAST_ENCODE_OPTIONS,
    LIPS_TEXT,
    LIPS_VIDEO,
    SCRIPT_TEXT,
    SCRIPT_VIDEO,
    create_media,
    decode_audio,
    get_text,
    get_words,
)
from support.tiny_auto_avsr import install_tiny_auto_avsr

TRANSCRIPT = "good morning and welcome to the cutting room"
PADDING_FRAMES = 12  # before the first recognized word and after the last


@pytest.fixture
def installed_auto_avsr(tmp_path, monkeypatch):
    monkeypatch.setenv("L2S_DUB_MODELS", str(tmp_path / "store"))
    install_tiny_auto_avsr(tmp_path / "store")


def stub_transcription(monkeypatch, low_confidence_word=None):
    """Make the recognizer return TRANSCRIPT, evenly spaced and confident except for `low_confidence_word`."""

    def transcribe(_, crops):
        assert crops.shape[1:] == (96, 96)
        assert crops.any((1, 2)).all()
        texts = TRANSCRIPT.split()
        frames_per_word = (len(crops) - 2 * PADDING_FRAMES) / len(texts)
        boundaries = [round(PADDING_FRAMES + index * frames_per_word) for index in range(len(texts) + 1)]
        return [
            RecognizedWord(text, boundaries[index], boundaries[index + 1], 0.05 if text == low_confidence_word else 0.9)
            for index, text in enumerate(texts)
        ]

    monkeypatch.setattr(AutoAvsrRecognizer, "transcribe", transcribe)


def test_missing_model_is_suggested_and_cannot_be_selected(tmp_path):
    with pytest.raises(UnreadableError, match=r"--script.*models pull"):
        dub(SCRIPT_VIDEO, tmp_path / "out.wav")
    with pytest.raises(DubError, match="has not been pulled"):
        dub(SCRIPT_VIDEO, tmp_path / "out.wav", Options(reader="auto-avsr"))


@pytest.mark.usefixtures("installed_auto_avsr")
def test_only_lines_that_the_builtin_lip_reader_rejects_are_transcribed(monkeypatch, tmp_path):
    stub_transcription(monkeypatch)
    video = create_media(
        tmp_path / "in.mp4", "-i", LIPS_VIDEO, "-i", SCRIPT_VIDEO, "-filter_complex concat", FAST_ENCODE_OPTIONS
    )
    plan = dub(video, tmp_path / "out.wav", Options(steps=1))
    assert get_text(plan) == f"{LIPS_TEXT} {TRANSCRIPT}"
    assert {(line.reader, line.guessed) for line in plan.lines if line.start_s <= 3.3} == {("builtin", False)}
    assert {(line.reader, line.guessed) for line in plan.lines if line.start_s > 3.3} == {("auto-avsr", True)}
    assert any("machine's guess" in note for note in plan.notes)
    assert decode_audio(plan.output)[int(3.4 * SAMPLE_RATE) :].std() > 0.01
    assert get_text(dub(video, tmp_path / "builtin.wav", Options(reader="builtin", steps=1))) == LIPS_TEXT


@pytest.mark.usefixtures("installed_auto_avsr")
def test_low_confidence_word_is_omitted(monkeypatch, tmp_path):
    stub_transcription(monkeypatch, low_confidence_word="welcome")
    assert get_text(dub(SCRIPT_VIDEO, tmp_path / "out.wav", Options(steps=1))) == "good morning and to the cutting room"


@pytest.mark.usefixtures("installed_auto_avsr")
def test_low_confidence_transcript_is_voiced_only_with_the_guess_option(tmp_path):
    with pytest.raises(UnreadableError) as exception_info:
        dub(SCRIPT_VIDEO, tmp_path / "out.wav")
    assert "models pull" not in str(exception_info.value)
    plan = dub(SCRIPT_VIDEO, tmp_path / "out.wav", Options(guess=True, steps=1))
    assert {(line.reader, line.guessed) for line in plan.lines if line.voiced} == {("auto-avsr", True)}


@pytest.mark.usefixtures("installed_auto_avsr")
def test_only_confident_word_times_constrain_the_script_alignment(monkeypatch, tmp_path):
    def get_word_starts_s(output_name, **options):
        plan = dub(SCRIPT_VIDEO, tmp_path / output_name, Options(text=SCRIPT_TEXT, steps=1, **options))
        return [word.start_s for word in get_words(plan)]

    baseline_starts_s = get_word_starts_s("baseline.wav", reader="builtin")
    assert get_word_starts_s("unconfident.wav") == pytest.approx(baseline_starts_s, abs=0.1)

    def align_words(_, crops, texts):
        return [RecognizedWord(text, len(crops) - 4, len(crops), 0.9 if text == "room" else 0) for text in texts]

    monkeypatch.setattr(AutoAvsrRecognizer, "align_words", align_words)
    # On a rendered face, the phone classifier's scores outweigh a constraint with the default tolerance.
    monkeypatch.setattr(auto_avsr_pass, "PEAK_TOLERANCE_LATENTS", 0.5)
    assert get_word_starts_s("confident.wav")[-1] > baseline_starts_s[-1] + 0.1
