"""A specified option always applies, even if it equals the default and a line file has another value."""

import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from l2s_dub import Dubber, DubError, Options, UnreadableError, dub, save_lines
from support.commands import run_dub_command
from support.media import LIPS_VIDEO, SCRIPT_TEXT, SCRIPT_VIDEO, decode_audio


@pytest.fixture(scope="module")
def original_dub(tmp_path_factory):
    """The plan and the line file of a dub with non-default settings."""
    directory = tmp_path_factory.mktemp("original_dub")
    plan = dub(LIPS_VIDEO, directory / "original.wav", Options(seed=3, loudness=-35, audio="replace"))
    save_lines(plan, directory / "lines.toml")
    return plan, directory / "lines.toml"


def write_line_file(directory, body):
    path = directory / "lines.toml"
    path.write_text(f"version = 1\n{body}")
    return path


@given(st.sampled_from([None, 0, 7]), st.sampled_from([None, "add", "fill"]), st.sampled_from([None, "builtin", "b"]))
def test_specified_fields_override_line_file_settings(seed, audio, model):
    options = Options(retake="lines.toml", seed=seed, audio=audio, model=model).resolve(audio="replace", model="a")
    assert (options.audio, options.model) == (audio or "replace", model or "a")
    assert ("seed" in options.line_file_overrides) == (seed is not None)


def test_unspecified_fields_resolve_to_the_documented_defaults():
    options = Options().resolve()
    assert (options.seed, options.audio, options.model, options.loudness) == (0, "add", "builtin", -23)
    assert Options(loudness=None).resolve().loudness is None


def test_default_valued_flags_override_a_retake(original_dub, baseline_plan, tmp_path):
    _, line_file = original_dub
    line_file_copy = tmp_path / "lines.toml"
    line_file_copy.write_text(line_file.read_text().replace('model = "builtin"', 'model = "missing"'))
    flags = ["--seed", 0, "--audio", "add", "--model", "builtin", "--loudness", -23, "--lines", tmp_path / "new.toml"]
    exit_code, report, _ = run_dub_command(
        LIPS_VIDEO, "-o", tmp_path / "out.wav", "--retake", line_file_copy, "--report", "-", *flags
    )
    record = json.loads(report)
    assert exit_code == 0
    assert record["lines"][0]["take"]["seed"] == 0
    assert record["gain_db"] == pytest.approx(baseline_plan.gain_db, abs=0.01)
    assert 'audio = "add"' in (tmp_path / "new.toml").read_text()


def test_without_flags_a_retake_keeps_its_settings(original_dub, tmp_path):
    plan, line_file = original_dub
    assert run_dub_command(LIPS_VIDEO, "-o", tmp_path / "out.wav", "--retake", line_file).exit_code == 0
    assert np.array_equal(decode_audio(tmp_path / "out.wav"), decode_audio(plan.output))


def test_range_applies_to_a_retake(original_dub, tmp_path):
    _, line_file = original_dub
    plan = dub(LIPS_VIDEO, tmp_path / "out.wav", Options(retake=line_file, start=1.85))
    assert [line.text for line in plan.lines] == ["seven again"]
    assert not decode_audio(plan.output)[:24000].any()


def test_overridden_voice_need_not_exist(tmp_path):
    line_file = write_line_file(tmp_path, '[[line]]\nstart = 0.6\nend = 2\ntext = "Hello"\nvoice = "missing.flac"')
    assert dub(LIPS_VIDEO, tmp_path / "out.wav", Options(retake=line_file, voice="bass")).lines[0].take.voice == "bass"


def test_gain_of_a_repair_is_not_reused_for_a_new_track(tmp_path):
    body = 'audio = "fill"\ngain_db = 0.0\n[[line]]\nstart = 0.6\nend = 2\ntext = "Hello"'
    plan = dub(LIPS_VIDEO, tmp_path / "out.wav", Options(retake=write_line_file(tmp_path, body), audio="add"))
    assert plan.gain_db != 0


def test_line_without_a_text_key_is_unvoiced_with_that_reason(tmp_path):
    line_file = write_line_file(tmp_path, "[[line]]\nstart = 1\nend = 2")
    plan = dub(LIPS_VIDEO, tmp_path / "out.wav", Options(retake=line_file))
    assert plan.needs_review
    assert [line.reason for line in plan.lines] == ["[[line]] 1 of lines.toml has no `text` key"]
    assert not any("nobody" in note for note in plan.notes)


def test_line_file_with_only_empty_texts_adds_a_note(tmp_path):
    line_file = write_line_file(tmp_path, '[[line]]\nstart = 1\nend = 2\ntext = ""')
    plan = dub(LIPS_VIDEO, tmp_path / "out.wav", Options(retake=line_file))
    assert plan.notes == ("no line of lines.toml has text, so the new track is silent",)


def test_unedited_line_file_of_unreadable_lips_is_rejected_for_missing_text(dubber, tmp_path):
    with pytest.raises(UnreadableError, match="--script auto") as exception_info:
        dubber.dub(SCRIPT_VIDEO, tmp_path / "out.wav")
    save_lines(exception_info.value.plan, tmp_path / "lines.toml")
    with pytest.raises(UnreadableError, match=r"no line of .*lines\.toml has text"):
        dub(SCRIPT_VIDEO, tmp_path / "out.wav", Options(retake=tmp_path / "lines.toml"))


def test_unknown_top_level_key_error_lists_the_allowed_keys(tmp_path):
    with pytest.raises(DubError, match=r"`gain`.*allowed keys are version, duration, .*gain_db, .*line"):
        Dubber(Options(retake=write_line_file(tmp_path, "gain = 3")))


def test_script_auto_treats_each_sidecar_as_an_explicit_script(tmp_path):
    input_directory = tmp_path / "in"
    input_directory.mkdir()
    for name, script in (("true", SCRIPT_TEXT), ("wrong", "Pump both big black bombs by Bob."), ("without", None)):
        shutil.copy(SCRIPT_VIDEO, input_directory / f"{name}.mp4")
        if script:
            (input_directory / f"{name}.txt").write_text(script)
    _, report, _ = run_dub_command(input_directory, "-o", tmp_path / "out", "--script", "auto", "--report", "-")
    matching_record, missing_record, wrong_record = json.loads(report)
    assert (matching_record["script"]["named"], matching_record["status"]) == (True, "done")
    assert (wrong_record["script"]["named"], wrong_record["lines"][0]["doubtful"]) == (True, True)
    assert "--script auto found no sidecar" in missing_record["error"]
