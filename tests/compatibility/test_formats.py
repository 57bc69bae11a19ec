"""Voices, line files, reports and evaluations that releases wrote must keep working. See formats/README.md."""

import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest

from l2s_dub import Options, dub
from support.format_adapter import load_voice_samples
from support.format_fixtures import (
    FORMATS,
    SAMPLES,
    STORED_PROJECT_PATH,
    assert_contains,
    collect_key_paths,
    compute_band_levels_db,
    create_dropout_video,
    create_joined_video,
    load_expected_arrays,
    read_json,
    run_cli,
    run_ffmpeg,
)

DUB_TOLERANCE_DB = 0.3
LIPS_TEXT = "place green with q seven again"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("name", "sample_count"), [("voice-1.flac", 36160), ("voice-0.3.0.flac", 49600)])
def test_released_voice_loads_unchanged(name, sample_count):
    """A voice that was not recognized as saved would be trimmed and normalized again."""
    samples = load_voice_samples(FORMATS / name)
    assert len(samples) == sample_count
    np.testing.assert_array_equal(samples[::97], load_expected_arrays("voices")[name])


def test_line_file_from_0_2_0_loads_through_api():
    plan = dub(SAMPLES / "lips.mp4", "out.wav", Options(retake=FORMATS / "lines-1.toml"))
    (line,) = plan.lines
    assert line.text == LIPS_TEXT
    assert line.source == "lips"
    assert line.take.voice == "alto"
    assert line.take.seed == 3
    assert [word.start_s for word in line.words] == [0.62, 0.96, 1.36, 1.56, 1.84, 2.26]
    assert plan.gain_db == pytest.approx(0.271, abs=1e-3)
    assert compute_band_levels_db(Path("out.wav")).max() > 0


def resolve_path_fields(line_file):
    """Make the model and voice paths of a parsed `line_file` absolute, as the working directory holds the file."""
    for table in (line_file, *line_file["line"]):
        for key in table.keys() & {"model", "voice"}:
            if Path(table[key]).exists():
                table[key] = str(Path(table[key]).resolve())
    return line_file


@pytest.mark.parametrize(
    ("name", "create_video"),
    [
        ("range", None),
        ("partial-line", None),
        ("guessed", None),
        ("unvoiced", create_joined_video),
        ("repair", create_dropout_video),
    ],
)
def test_line_file_from_0_3_0_reproduces_its_dub(name, create_video, tmp_path):
    shutil.copytree(FORMATS / "bundle-3", "bundle-3")
    shutil.copy(FORMATS / "voice-0.3.0.flac", ".")
    video_path = SAMPLES / "script.mp4"
    if create_video:
        video_path = tmp_path / "input.mov"
        create_video(video_path)
    stored_text = (FORMATS / "lines" / f"{name}.toml").read_text().replace(STORED_PROJECT_PATH, tmp_path.as_posix())
    Path("old.toml").write_text(stored_text)

    result = run_cli(video_path, "-o", "out.wav", "--retake", "old.toml", "--lines", "new.toml", "--report", "out.json")

    assert result.exit_code in (0, 3), result.stderr
    expected_levels_db = load_expected_arrays(f"lines-{name}")["dub_levels_db"]
    np.testing.assert_allclose(compute_band_levels_db(Path("out.wav")), expected_levels_db, atol=DUB_TOLERANCE_DB)

    expected_report = read_json(FORMATS / "lines" / f"{name}-report.json")
    for line in expected_report["lines"]:
        if line["take"]:
            del line["take"]["voice"]  # A path depends on the directory; the line file below covers it.
    assert_contains(read_json(Path("out.json")), {key: expected_report[key] for key in ("duration", "lines")})

    expected_line_file = resolve_path_fields(tomllib.loads(stored_text))
    del expected_line_file["version"]
    for line in expected_line_file["line"]:
        del line["take"]  # It is opaque to users; the audio and the report above cover it.
    assert_contains(resolve_path_fields(tomllib.loads(Path("new.toml").read_text())), expected_line_file)


def test_line_file_rejects_video_of_other_duration():
    result = run_cli(SAMPLES / "lips.mp4", "-o", "out.wav", "--retake", FORMATS / "lines" / "guessed.toml")
    assert result.exit_code == 1
    assert not Path("out.wav").exists()


def test_report_from_0_1_0_is_replaced_by_one_with_its_keys_and_values():
    shutil.copy(SAMPLES / "lips.mp4", ".")
    shutil.copy(FORMATS / "report-0.1.0.json", "report.json")
    expected = read_json(Path("report.json"))

    result = run_cli("lips.mp4", "-o", "a.wav", "--voice", "alto", "--report", "report.json")

    assert result.exit_code == 0, result.stderr
    report = read_json(Path("report.json"))
    assert "gain_db" in report  # 0.1.0 did not write this key.
    assert collect_key_paths(expected) <= collect_key_paths(report)
    del expected["voice"]  # A message
    for line in expected["lines"]:
        for item in (line, *line["words"]):
            item["confidence"] = pytest.approx(item["confidence"], abs=0.05)
    assert_contains(report, expected)


def test_report_from_0_3_0_has_no_key_that_is_now_missing():
    arguments = ["--text", "Good morning, and welcome to the cutting room.", "--report", "report.json"]
    assert run_cli(SAMPLES / "script.mp4", "-o", "out.wav", *arguments).exit_code == 0
    expected_keys = collect_key_paths(read_json(FORMATS / "lines" / "range-report.json"))
    assert expected_keys <= collect_key_paths(read_json(Path("report.json")))


def test_released_evaluation_is_recognized_and_only_its_files_are_replaced():
    shutil.unpack_archive(FORMATS / "evaluation.zip", "scores")
    expected = read_json(Path("scores", "evaluation.json"))
    Path("scores", "dubs", "notes.txt").write_text("user data")
    Path("clips").mkdir()
    run_ffmpeg("-i", SAMPLES / "lips.mp4", "-i", "scores/dubs/0001-a.wav", "-c", "copy", "clips/other.mov")
    Path("clips", "other.txt").write_text(LIPS_TEXT)
    shutil.copy(FORMATS / "voice-1.flac", "clips")
    Path("clips", "undecodable.mp4").write_text("not a video")
    arguments = ["evaluate", "clips", "-o", "scores", "--recogniser", "grammar", "--metrics", "wer,pitch,timing"]

    assert run_cli(*arguments).exit_code == 1
    assert read_json(Path("scores", "evaluation.json")) == expected

    result = run_cli(*arguments, "--overwrite")
    assert result.exit_code == 0, result.stderr
    assert sorted(path.name for path in Path("scores", "dubs").iterdir()) == ["0001-other.wav", "notes.txt"]
    evaluation = read_json(Path("scores", "evaluation.json"))
    assert collect_key_paths(expected) <= collect_key_paths(evaluation)
    assert_contains(evaluation, {key: expected[key] for key in ("l2s_dub_evaluation", "counts")})
    assert_contains(evaluation["settings"], expected["settings"] | {"steps": 1})  # The default was 3 in 0.1.0.
    assert_contains(evaluation["clips"][0], {"text": LIPS_TEXT, "said": LIPS_TEXT, "dub": {"n_words": 6}})
