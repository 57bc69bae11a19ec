"""`--voice NAME=REF`, from the command line to a retake."""

import shutil

import numpy as np
import pytest

from l2s_dub import Dubber, Options, dub, save_lines
from l2s_dub.cli.commands.dub import parse_voices
from l2s_dub.errors import UsageError
from support.commands import run_dub_command
from support.media import FAST_ENCODE_OPTIONS, LIPS_TEXT, LIPS_VIDEO, create_media, decode_audio

LABELLED_TEXT = f"ANN: {LIPS_TEXT}.\nDr. Ben Ray: {LIPS_TEXT}."


@pytest.fixture(scope="module")
def original_plan(tmp_path_factory):
    """The dub of LIPS_VIDEO played twice, with a different speaker each time. It is saved as lines.toml."""
    directory = tmp_path_factory.mktemp("named")
    video = create_media(directory / "in.mp4", "-stream_loop 1 -i", LIPS_VIDEO, FAST_ENCODE_OPTIONS)
    options = Options(text=LABELLED_TEXT, voices={"ann": "soprano", "DR. BEN RAY": "bass", 1: "alto"}, steps=1)
    plan = dub(video, directory / "out.wav", options)
    save_lines(plan, directory / "lines.toml")
    return plan


def get_voices(plan):
    return [(line.speaker.casefold(), line.take.voice) for line in plan.lines]


def test_names_select_voices_and_take_precedence_over_a_face_number(original_plan):
    assert get_voices(original_plan) == [("ann", "soprano"), ("dr. ben ray", "bass")]


def test_unedited_retake_reproduces_the_samples_and_the_speakers(original_plan, tmp_path):
    plan = dub(original_plan.input, tmp_path / "out.wav", Options(retake=original_plan.input.with_name("lines.toml")))
    assert plan.lines == original_plan.lines
    assert plan.settings == original_plan.settings
    assert np.array_equal(decode_audio(plan.output), decode_audio(original_plan.output))


def test_retake_accepts_an_edited_speaker_and_a_voice_for_that_name(original_plan, tmp_path):
    text = original_plan.input.with_name("lines.toml").read_text()
    text = text.replace(f'speaker = "{original_plan.lines[1].speaker}"', 'speaker = "Cy"')
    (tmp_path / "lines.toml").write_text(text.replace('voice = "bass"', 'voice = "missing.flac"'))
    with Dubber(Options(retake=tmp_path / "lines.toml", voices={"CY": "alto"})).analysed(original_plan.input) as result:
        assert get_voices(result.plan) == [("ann", "soprano"), ("cy", "alto")]


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"text": LABELLED_TEXT, "voices": {"Anne": "alto"}}, "(?i)no speaker Anne.*Ann, Dr. Ben Ray"),
        ({"text": LIPS_TEXT, "voices": {"Ann": "alto"}}, "names no speakers"),
        ({"find_script": False, "voices": {"Ann": "alto"}}, "names no speakers"),
        ({"text": LABELLED_TEXT, "voices": {"Ann": "alto", "ANN": "bass"}}, "already set"),
        ({"voices": {" ": "alto"}}, "name is empty"),
    ],
)
def test_invalid_name_is_rejected_before_a_video_is_opened(options, expected_message):
    with pytest.raises(UsageError, match=expected_message):
        Dubber(Options(**options))


def test_name_that_a_sidecar_lacks_fails_a_single_input_and_is_a_note_in_a_batch(tmp_path):
    video = shutil.copy(LIPS_VIDEO, tmp_path / "in.mp4")
    (tmp_path / "in.txt").write_text(f"ANN: {LIPS_TEXT}")
    result = run_dub_command(video, "-o", tmp_path / "out.wav", "--script", "auto", "--voice", "BEN=bass")
    assert result.exit_code == 2
    assert "has no speaker BEN" in result.stderr
    with Dubber(Options(script="auto", voices={"BEN": "bass"})).analysed(video) as analysis:
        assert any(note.startswith("no voiced line has the speaker") for note in analysis.plan.notes)


def test_voice_argument_is_split_at_a_name_unless_it_is_a_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert parse_voices(["ANN=a=b.flac", "Speaker 2=bass", "2=alto"]) == (
        None,
        {"ANN": "a=b.flac", "Speaker 2": "bass", 2: "alto"},
    )
    (tmp_path / "take=1.flac").touch()
    assert parse_voices(["take=1.flac"]) == ("take=1.flac", {})
    assert parse_voices(["./missing=1.flac"]) == ("./missing=1.flac", {})
