"""`l2s-dub evaluate`, on a sample whose ground truth is its own dub."""

import json
import shutil
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest
from typer.testing import CliRunner

from l2s_dub import DubError
from l2s_dub.audio.voice import STOCK_VOICE_DIRECTORY
from l2s_dub.cli import create_command_app
from l2s_dub.evaluation import learned_metrics
from l2s_dub.evaluation.evaluator import sample_evenly
from l2s_dub.evaluation.learned_metrics import INSTALL_COMMAND
from l2s_dub.models.bundle import Bundle
from support.browser import assert_scripts_are_blocked, get_texts, launch_chromium, open_static_page
from support.media import (
    FAST_ENCODE_OPTIONS,
    LIPS_TEXT,
    LIPS_VIDEO,
    SCRIPT_TEXT,
    SCRIPT_VIDEO,
    create_media,
    decode_audio,
)
from support.optional_modules import skip_unless_installed

MARKUP_FILE_NAME = '<img src=x alt=".mov'
MARKUP_TRANSCRIPT = f"{LIPS_TEXT} <!--"  # adds no word, and would hide the rest of the page if it were not escaped


def run_evaluate_command(*arguments):
    all_arguments = [*map(str, arguments), "--steps", "1"]
    return CliRunner().invoke(create_command_app("evaluate"), all_arguments, catch_exceptions=False)


def read_scores(output_directory):
    return json.loads((output_directory / "evaluation.json").read_text())


@pytest.fixture(scope="module")
def evaluation_run(speech_path, tmp_path_factory):
    """The output directory and the CLI result for four clips: normal, motionless, without a face, without audio."""
    skip_unless_installed("pocketsphinx", "pystoi")
    directory = tmp_path_factory.mktemp("evaluation")
    input_arguments = ("-i", LIPS_VIDEO, "-i", speech_path, "-map 0:v -map 1:a")
    normal_video = create_media(directory / MARKUP_FILE_NAME, *input_arguments, "-c copy")
    freeze_options = f"-vf trim=end_frame=1,tpad=stop_mode=clone:stop=24 -t 1 {FAST_ENCODE_OPTIONS}"
    still_video = create_media(directory / "still.mp4", *input_arguments, freeze_options)
    blank_video = create_media(
        directory / "blank.mp4", "-f lavfi -i color=s=64x64:d=1 -i", speech_path, f"-t 1 {FAST_ENCODE_OPTIONS}"
    )
    rows = [
        ("path", "speaker", "text"),
        (normal_video, "ann", MARKUP_TRANSCRIPT),
        (STOCK_VOICE_DIRECTORY / "alto.flac", "ann", ""),
        (still_video, "bob", "place green"),
        (blank_video, "cy", "place"),
        (LIPS_VIDEO, "di", LIPS_TEXT),
    ]
    list_path = directory / "clips.tsv"
    list_path.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))

    load_calls = []
    original_load = Bundle.load

    def record_load(*arguments):
        load_calls.append(arguments)
        return original_load(*arguments)

    output_directory = directory / "out"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Bundle, "load", record_load)
        result = run_evaluate_command(
            list_path, "-o", output_directory, "--recogniser=grammar", "--metrics=wer,estoi,pitch,timing"
        )
    assert result.exit_code == 0, result.stderr
    assert len(load_calls) == 1
    return output_directory, result


def test_limit_samples_the_whole_list_evenly():
    assert sample_evenly(range(9), 3) == [0, 3, 6]
    assert sample_evenly(range(2), 5) == [0, 1]
    assert sample_evenly(range(2), None) == [0, 1]


def test_dub_that_matches_the_ground_truth_scores_well(evaluation_run):
    output_directory, _ = evaluation_run
    clip = read_scores(output_directory)["clips"][0]
    assert (clip["status"], clip["said"], clip["voice_origin"]) == ("dubbed", LIPS_TEXT, "speaker")
    assert clip["dub"]["n_wrong"] <= 2  # with one sampling step, a letter may be misrecognized
    assert clip["dub"]["estoi"] > 0.7
    assert clip["dub"]["pitch_median_st"] < 1
    assert clip["dub"]["timing_ms"] < 30
    assert clip["dub"]["mos"] is None
    assert decode_audio(output_directory / clip["output"]).any()


def test_clips_without_a_dub_count_every_word_as_an_error_and_are_listed(evaluation_run):
    output_directory, result = evaluation_run
    scores = read_scores(output_directory)
    normal_clip, still_clip, blank_clip = scores["clips"]
    assert scores["l2s_dub_evaluation"] == 1
    assert (still_clip["status"], still_clip["dub"]["n_wrong"], still_clip["output"]) == ("refused", 2, None)
    assert (blank_clip["status"], blank_clip["dub"]["n_wrong"], blank_clip["output"]) == ("failed", 1, None)
    expected_wer = 100 * (normal_clip["dub"]["n_wrong"] + 3) / 9
    assert scores["summary"]["dub"]["wer"] == {"value": pytest.approx(expected_wer), "n_clips": 3}
    assert scores["summary"]["dub"]["estoi"]["n_clips"] == 1
    assert scores["summary"]["true"]["wer"]["n_clips"] == 3
    assert scores["skipped"] == [{"input": str(LIPS_VIDEO), "reason": "it has no audio"}]
    assert scores["counts"]["stock_voice"] == 2
    assert f"{expected_wer:.1f}" in result.stdout
    assert "blank.mp4: failed, since no face was found" in result.stderr
    assert "2 of 3 clips had no other clip of their speaker" in result.stderr


def test_html_report_is_self_contained_and_escapes_markup(evaluation_run):
    output_directory, _ = evaluation_run
    urls = []
    texts = []
    parser = HTMLParser()
    parser.handle_starttag = lambda _, attributes: urls.extend(
        url for name, url in attributes if name in ("src", "href")
    )
    parser.handle_data = texts.append
    parser.feed((output_directory / "evaluation.html").read_text("utf-8"))
    assert len(urls) == 4
    assert all(url.startswith("data:image/jpeg;base64,") for url in urls)
    assert any(text.endswith(MARKUP_FILE_NAME) for text in texts)
    assert f"Transcript: {MARKUP_TRANSCRIPT}" in texts


def test_html_report_renders_within_its_security_policy(evaluation_run):
    output_directory, _ = evaluation_run
    with launch_chromium() as browser:
        page = open_static_page(browser, output_directory / "evaluation.html")
        assert get_texts(page, "section:first-of-type .spectrogram span") == LIPS_TEXT.split() * 2
        assert_scripts_are_blocked(page)


def test_overwrite_replaces_only_a_previous_evaluation(evaluation_run, speech_path, tmp_path):
    previous_directory, _ = evaluation_run
    output_directory = Path(shutil.copytree(previous_directory, tmp_path / "out"))
    (output_directory / "dubs" / "0009-user.wav").write_text("user data")
    video = create_media(tmp_path / "a.mov", "-i", SCRIPT_VIDEO, "-i", speech_path, "-map 0:v -map 1:a -c copy")
    (tmp_path / "a.txt").write_text(SCRIPT_TEXT)
    assert "pass --overwrite" in run_evaluate_command(tmp_path, "-o", output_directory).stderr

    result = run_evaluate_command(tmp_path, "-o", output_directory, "--overwrite", "--words=script", "--metrics=pitch")
    assert result.exit_code == 0
    (clip,) = read_scores(output_directory)["clips"]
    assert (clip["input"], clip["said"]) == (str(video), SCRIPT_TEXT)
    assert sorted(path.name for path in (output_directory / "dubs").iterdir()) == ["0001-a.wav", "0009-user.wav"]


@pytest.mark.parametrize("name", ["evaluation.json", "evaluation.html", "dubs/0001-lips.wav"])
def test_unrelated_file_is_never_replaced(name, tmp_path, forbid_model_loading):
    (tmp_path / "dubs").mkdir()
    (tmp_path / name).write_text("{}")
    result = run_evaluate_command(LIPS_VIDEO, "-o", tmp_path, "--overwrite")
    assert result.exit_code == 1
    assert "no evaluation wrote it" in result.stderr
    assert (tmp_path / name).read_text() == "{}"


def test_all_missing_packages_are_reported_before_dubbing(monkeypatch, tmp_path, forbid_model_loading):
    for module_name in ("distillmos", "pystoi"):
        monkeypatch.setitem(sys.modules, module_name, None)
    result = run_evaluate_command(LIPS_VIDEO, "-o", tmp_path / "out", "--metrics", "mos,estoi,pitch")
    assert result.exit_code == 1
    for expected_fragment in ("distillmos cannot", "pystoi cannot", INSTALL_COMMAND, "--metrics pitch"):
        assert expected_fragment in result.stderr
    assert not (tmp_path / "out").exists()


def test_default_metrics_omit_an_uninstalled_learned_metric(monkeypatch, tmp_path):
    requested_metrics = []

    def record_metrics_and_abort(metrics, _recognizer_name):
        requested_metrics.append(metrics)
        raise DubError("the test", "the metrics were recorded", "Stop")

    monkeypatch.setattr(learned_metrics, "find_spec", lambda package: package != "distillmos")
    monkeypatch.setattr("l2s_dub.evaluation.evaluator.check_metrics", record_metrics_and_abort)
    result = run_evaluate_command(LIPS_VIDEO, "-o", tmp_path)
    assert f"mos will be omitted until you run: {INSTALL_COMMAND}" in result.stderr
    assert requested_metrics == [("wer", "similarity", "estoi", "pitch", "timing")]


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("--metrics=pesq", "--metrics pesq"),
        ("--metrics=", "invalid list of metrics"),
        ("--reader=none --words=script", "--words script would be ignored"),
        ("--limit=0", "Invalid value for '--limit'"),
    ],
)
def test_invalid_usage_is_rejected_before_loading_a_model(options, expected_message, tmp_path, forbid_model_loading):
    result = run_evaluate_command(LIPS_VIDEO, "-o", tmp_path / "out", *options.split())
    assert result.exit_code == 2
    assert expected_message in " ".join(result.stderr.split())
    assert not (tmp_path / "out").exists()
