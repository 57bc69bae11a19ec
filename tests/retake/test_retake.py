"""Retakes: line files that are saved, edited and passed back to the dubber."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from l2s_dub import Dubber, DubError, Line, Options, UnreadableError, dub, save_lines
from l2s_dub.alignment.aligned_lines import SpeechSpec
from l2s_dub.audio.features import estimate_pitch
from l2s_dub.constants import LATENTS_PER_VIDEO_FRAME, SAMPLE_RATE
from l2s_dub.phones import UNKNOWN_TOKEN, PhoneSequence
from l2s_dub.retake.line_file import decode_take, encode_take
from l2s_dub.retake.takes import attach_take, parse_phone_sequence
from support.media import (
    FAST_ENCODE_OPTIONS,
    LIPS_TEXT,
    LIPS_VIDEO,
    SCRIPT_TEXT,
    SCRIPT_VIDEO,
    create_media,
    decode_audio,
    get_text,
)

OUTPUT_SAMPLE_RATE = 48_000
SECOND_CLIP_START_S = 3.32


@pytest.fixture(scope="module")
def original_plan(tmp_path_factory):
    """The dub of LIPS_VIDEO played twice, which has two lines."""
    directory = tmp_path_factory.mktemp("original")
    video = create_media(directory / "in.mp4", "-stream_loop 1 -i", LIPS_VIDEO, FAST_ENCODE_OPTIONS)
    return dub(video, directory / "out.wav", Options(steps=2, seed=3, voice="alto"))


@pytest.fixture(scope="module")
def line_file_text(original_plan):
    path = original_plan.output.with_name("lines.toml")
    save_lines(original_plan, path)
    return path.read_text()


@pytest.fixture
def run_retake(original_plan, line_file_text, tmp_path):
    """A function that replaces TOML values of the second line, saves the file with CRLF, and dubs to retake.wav."""

    def run_edited_retake(encoding="utf-8", **toml_values):
        *preceding_tables, last_table = line_file_text.split("[[line]]")
        for key, value in toml_values.items():
            (assignment,) = re.findall(rf"(?m)^{key} = .*$", last_table)
            last_table = last_table.replace(f"\n{assignment}", f"\n{key} = {value}")
        path = tmp_path / "edited.toml"
        path.write_text("[[line]]".join([*preceding_tables, last_table]), encoding, newline="\r\n")
        return dub(original_plan.input, tmp_path / "retake.wav", Options(retake=path, overwrite=True))

    return run_edited_retake


def decode_line_audio(plan):
    """Return the output samples of the first clip and of the second."""
    waveform = decode_audio(plan.output, OUTPUT_SAMPLE_RATE)
    return np.split(waveform, [round(SECOND_CLIP_START_S * OUTPUT_SAMPLE_RATE)])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_unedited_line_file_reproduces_the_samples_and_lines(original_plan, run_retake, encoding):
    plan = run_retake(encoding)
    assert plan.lines == original_plan.lines
    expected_waveform = decode_audio(original_plan.output, OUTPUT_SAMPLE_RATE)
    assert np.array_equal(decode_audio(plan.output, OUTPUT_SAMPLE_RATE), expected_waveform)


@pytest.mark.parametrize("edit", [{"seed": 9}, {"voice": '"bass"'}, {"text": '"Pay $5 now?"'}, {"end": 5.5}], ids=str)
def test_only_the_edited_line_changes(original_plan, run_retake, edit):
    plan = run_retake(**edit)
    first_audio, second_audio = decode_line_audio(plan)
    original_first_audio, original_second_audio = decode_line_audio(original_plan)
    assert np.array_equal(first_audio, original_first_audio)
    assert not np.allclose(second_audio, original_second_audio, atol=1e-3)

    line = plan.lines[1]
    original_line = original_plan.lines[1]
    assert line.start_s == pytest.approx(original_line.start_s, abs=0.021)
    assert line.end_s == pytest.approx(edit.get("end", original_line.end_s), abs=0.021)
    assert (line.text, line.source) == (("Pay $5 now?", "script") if "text" in edit else (LIPS_TEXT, "lips"))
    if "voice" in edit:
        log_hz, is_voiced = estimate_pitch(decode_audio(plan.output)[round(SECOND_CLIP_START_S * SAMPLE_RATE) :])
        assert np.exp(np.median(log_hz[is_voiced])) < 125


def test_shifting_a_line_shifts_its_words(original_plan, run_retake):
    original_line = original_plan.lines[1]
    line = run_retake(start=original_line.start_s + 0.2, end=original_line.end_s + 0.2).lines[1]
    assert [word.start_s for word in line.words] == pytest.approx([word.start_s + 0.2 for word in original_line.words])


def test_empty_text_mutes_a_line(run_retake):
    first_audio, second_audio = decode_line_audio(run_retake(text='""'))
    assert first_audio.any()
    assert not second_audio.any()


def test_text_can_be_added_to_an_unreadable_line(dubber, tmp_path):
    with pytest.raises(UnreadableError) as exception_info:
        dubber.dub(SCRIPT_VIDEO, tmp_path / "out.wav")
    line_file = tmp_path / "lines.toml"
    save_lines(exception_info.value.plan, line_file)
    assert "# Not voiced: the lips cannot be read" in line_file.read_text()
    line_file.write_text(line_file.read_text().replace('text = ""', 'text = "Good morning,"', 1))
    assert get_text(dub(SCRIPT_VIDEO, tmp_path / "out.wav", Options(retake=line_file))) == "Good morning,"


def test_minimal_line_file_needs_only_times_and_text(tmp_path):
    line_file = tmp_path / "lines.toml"
    line_file.write_text(f'version = 1\n[[line]]\nstart = 0.6\nend = 3.6\ntext = "ANN: [smiles] {SCRIPT_TEXT}"')
    assert get_text(dub(SCRIPT_VIDEO, tmp_path / "out.wav", Options(retake=line_file, steps=1))) == SCRIPT_TEXT


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"text": "\u201chello\u201d"}, r"at line \d+.*straight"),
        ({"start": '"0:04"'}, r"\[\[line\]\] 2: .*start"),
        ({"start": "4,5"}, r"'start = 4,5'.*0\.5"),
        ({"voice": r'"C:\Users\ann.wav"'}, "forward slashes"),
        ({"end": "\xa05"}, "no-break space"),
        ({"end": 1}, "ends at 1 s"),
        ({"end": 3.98, "start": 3.9}, "too many words"),
        ({"start": 50, "end": 52}, "outside the video"),
        ({"take": '"abc"'}, "damaged take"),
        ({"voice": '"missing.wav"'}, r"missing\.wav"),
        ({"face": 4}, "no face 4"),
        (
            {"seed": "1\nsed = 2"},
            "unknown field `sed`.*allowed keys are start, end, text, speaker, face, voice, seed, take",
        ),
    ],
    ids=str,
)
def test_invalid_edit_is_reported_and_nothing_is_written(run_retake, edit, cause, tmp_path):
    with pytest.raises(DubError, match=cause):
        run_retake(**edit)
    assert not (tmp_path / "retake.wav").exists()


def test_voice_file_that_only_the_line_file_references_is_never_overwritten(original_plan, run_retake, tmp_path):
    voice_path = create_media(tmp_path / "retake.wav", "-i", original_plan.output)
    original_contents = voice_path.read_bytes()
    with pytest.raises(DubError, match="never overwritten"):
        run_retake(voice='"retake.wav"')
    assert voice_path.read_bytes() == original_contents


@pytest.mark.usefixtures("forbid_model_loading")
def test_line_file_of_another_video_is_rejected(line_file_text, tmp_path):
    line_file = tmp_path / "lines.toml"
    line_file.write_text(line_file_text)
    with pytest.raises(DubError, match=r"for a video of 6\.64 s"):
        dub(LIPS_VIDEO, tmp_path / "out.wav", Options(retake=line_file))


@pytest.mark.usefixtures("forbid_model_loading")
def test_line_file_of_a_newer_format_is_rejected(line_file_text, tmp_path):
    line_file = tmp_path / "lines.toml"
    line_file.write_text(line_file_text.replace("version = 1", "version = 2\nmood = 3"))
    with pytest.raises(DubError, match=r"format 2.*Upgrade"):
        Dubber(Options(retake=line_file))


@given(st.lists(st.tuples(st.integers(1, UNKNOWN_TOKEN), st.integers(0, 3)), min_size=1, max_size=40), st.text())
def test_take_encoding_round_trips(token_tone_pairs, text):
    tokens, boundary_tones = np.array(token_tone_pairs * LATENTS_PER_VIDEO_FRAME).T
    speech = SpeechSpec(start_index=-4, phones=PhoneSequence(tokens, boundary_tones))
    line = attach_take(Line(0.1, 2 / 3, 1, "script", text, 0.25, voiced=True), speech, voice_reference="", seed=0)
    assert decode_take(encode_take(line)) == line
    parsed_phones = parse_phone_sequence(line.take.phones)
    assert parsed_phones.tokens.tolist() == tokens.tolist()
    assert parsed_phones.boundary_tones.tolist() == boundary_tones.tolist()
