"""`l2s-dub adapt`, with a dub of the sample as the speaker's audio. Fine-tuning is shortened to seconds."""

import json
import shutil
import sys
from contextlib import closing
from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from l2s_dub import DubError, Options, UnreadableError, UsageError, adapt, dub
from l2s_dub.adaptation import adapter, dataset, fine_tuning
from l2s_dub.adaptation.adapter import create_adapted_config
from l2s_dub.adaptation.alignment_validation import measure_alignment_errors
from l2s_dub.adaptation.results import AlignmentErrors, ClassifierResult, LipReadingResult
from l2s_dub.adaptation.validation_edits import create_edits
from l2s_dub.adaptation.video_analysis import analyze_video
from l2s_dub.adaptation.vocabulary import fit_recognition_config
from l2s_dub.cli import create_command_app
from l2s_dub.constants import LATENT_FRAME_RATE, SAMPLE_RATE, SAMPLES_PER_LATENT, SAMPLES_PER_VIDEO_FRAME
from l2s_dub.models.bundle import Bundle
from l2s_dub.models.config import BUILTIN_BUNDLE_DIRECTORY, read_bundle_config
from l2s_dub.pipeline.model_cache import ModelCache
from l2s_dub.pipeline.shared_inputs import load_shared_inputs
from support.media import LIPS_TEXT, LIPS_VIDEO, SCRIPT_TEXT, SCRIPT_VIDEO, create_media, get_text, run_program

SAMPLE_DURATION_S = 3.32
SENTENCE = f"{LIPS_TEXT}. "


def run_adapt_command(*arguments):
    return CliRunner().invoke(create_command_app("adapt"), list(map(str, arguments)))


def probe_recording(video_path, **option_values):
    inputs = load_shared_inputs(Options(**option_values).resolve(), None, ModelCache("builtin", "cpu"))
    (source,) = dataset.probe_recordings([video_path], inputs)
    return source


def list_utterances(video_path, text, bundle):
    recording = analyze_video(probe_recording(video_path, text=text), transcribe=None, face_id=None, bundle=bundle)
    recording.video.close()
    return recording.utterances


@pytest.fixture(scope="module")
def single_line_video(tmp_path_factory):
    """The sample with speech, and without the metadata tag that marks audio as a dub."""
    directory = tmp_path_factory.mktemp("speaker")
    speech_path = dub(LIPS_VIDEO, directory / "speech.wav", Options(voice="alto")).output
    return create_media(directory / "single.mov", "-i", LIPS_VIDEO, "-i", speech_path, "-c copy")


@pytest.fixture(scope="module")
def six_line_video(single_line_video):
    return create_media(single_line_video.with_name("looped.mov"), "-stream_loop 5 -i", single_line_video, "-c copy")


@pytest.fixture(scope="module")
def bundle():
    return Bundle.load(BUILTIN_BUNDLE_DIRECTORY)


@pytest.fixture(scope="module")
def utterances(six_line_video, bundle):
    text = SENTENCE * 2 + "Nobody said these extraordinary words. " + SENTENCE * 4
    return list_utterances(six_line_video, text, bundle)


def test_utterances_are_the_script_lines_that_match_the_audio(utterances, baseline_plan):
    assert [utterance.metadata.text for utterance in utterances] == [LIPS_TEXT] * 6
    line = baseline_plan.lines[0]
    for utterance in utterances:
        assert len(utterance.waveform) == SAMPLES_PER_LATENT * len(utterance.labels)
        assert len(utterance.waveform) == SAMPLES_PER_VIDEO_FRAME * len(utterance.mouth_frames)
        speech_duration_s = np.ptp(np.flatnonzero(utterance.labels["token"])) / LATENT_FRAME_RATE
        assert speech_duration_s == pytest.approx(line.end_s - line.start_s, abs=0.15)


def test_voice_over_with_a_motionless_face_has_no_utterances(six_line_video, bundle, tmp_path):
    freeze_options = "-vf trim=end_frame=1,tpad=stop_mode=clone:stop=82 -t 3.3"
    still_video = create_media(tmp_path / "in.mov", "-i", six_line_video, freeze_options)
    with pytest.raises(DubError, match="no line matches"):
        list_utterances(still_video, LIPS_TEXT, bundle)


def test_damaged_video_is_rejected(single_line_video, bundle, tmp_path):
    damaged_video = create_media(tmp_path / "in.mov", "-i", single_line_video, "-c copy")
    probe_output = run_program("ffprobe", "-select_streams v -show_packets -of json", damaged_video)
    packet = json.loads(probe_output)["packets"][40]
    with damaged_video.open("r+b") as file:
        file.seek(int(packet["pos"]))
        file.write(b"\xff" * int(packet["size"]))
    with pytest.raises(DubError, match="damaged"):
        list_utterances(damaged_video, LIPS_TEXT, bundle)


def test_adapt_needs_no_extra_and_disables_unvalidated_lip_reading(six_line_video, monkeypatch, tmp_path):
    for module_name in ("transformers", "pocketsphinx", "decord", "tensorboard", "accelerate"):
        monkeypatch.setitem(sys.modules, module_name, None)
    monkeypatch.setattr(fine_tuning, "CLASSIFIER_STEPS_PER_SECOND", 3)
    monkeypatch.setattr(fine_tuning, "GENERATOR_STEPS_PER_SECOND", 0.5)
    bundle_directory = tmp_path / "ann"
    result = run_adapt_command(six_line_video, "-o", bundle_directory, "--text", SENTENCE * 6)
    assert result.exit_code == 0, result.stderr or result.exception
    assert "12 words in edits" in result.stderr
    assert "36 words in whole input videos" in result.stderr
    assert "phone classifier is kept" in result.stderr
    assert "Spectral distance" in result.stderr
    assert "does not prove it reliable" in result.stderr  # six validation words cannot bound the error rate
    assert read_bundle_config(bundle_directory).phone_classifier.recognition is None

    plan = dub(SCRIPT_VIDEO, tmp_path / "out.wav", Options(model=bundle_directory, text=SCRIPT_TEXT, steps=1))
    assert get_text(plan) == SCRIPT_TEXT
    assert "voice.flac" in plan.voice
    assert "exists already" in run_adapt_command(six_line_video, "-o", bundle_directory, "--text", LIPS_TEXT).stderr


def test_fine_tuned_classifier_reads_only_its_training_vocabulary(utterances, monkeypatch, tmp_path):
    monkeypatch.setattr(fine_tuning, "CLASSIFIER_STEPS_PER_SECOND", 10)
    monkeypatch.setattr(fine_tuning, "GENERATOR_STEPS_PER_SECOND", 0.1)
    training_set = utterances[:5]
    validation_set = utterances[5:] * 4
    adapted_bundle = Bundle.load(BUILTIN_BUNDLE_DIRECTORY)
    fine_tuning.fine_tune_bundle(adapted_bundle, training_set, time_limit_s=600, seed=0, on_progress=lambda _: None)
    recognition_config, result = fit_recognition_config(adapted_bundle, training_set, validation_set)
    assert result.voiced_word_count == 24
    assert result.wrong_word_count == 0
    assert result.confidence_threshold == recognition_config.confidence_thresholds.line

    adapted_bundle.config = create_adapted_config(adapted_bundle.config, "ann", recognition_config)
    adapted_bundle.save(tmp_path / "ann")
    assert get_text(dub(LIPS_VIDEO, tmp_path / "out.wav", Options(model=tmp_path / "ann", steps=1))) == LIPS_TEXT
    with pytest.raises(UnreadableError):
        dub(SCRIPT_VIDEO, tmp_path / "other.wav", Options(model=tmp_path / "ann"))


def test_video_without_a_script_requires_the_adapt_extra(six_line_video, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert "'adapt' extra" in run_adapt_command(six_line_video, "-o", tmp_path / "ann").stderr


def test_video_without_a_script_is_transcribed(six_line_video, bundle, monkeypatch):
    class FakeRecognizer:
        def __init__(self, *_):
            pass

        def transcribe(self, waveform):
            return SENTENCE * round(len(waveform) / SAMPLE_RATE / SAMPLE_DURATION_S)

    monkeypatch.setattr(dataset, "WhisperRecognizer", FakeRecognizer)
    recordings = [probe_recording(six_line_video)]
    result = dataset.create_dataset(recordings, bundle, face_id=None, recognizer_name="", on_progress=lambda _: None)
    result.close()
    assert len(result.utterances) == 6


def test_invalid_inputs_and_outputs_are_rejected_without_modifying_files(
    single_line_video, six_line_video, baseline_plan, tmp_path
):
    user_directory = tmp_path / "user"
    user_directory.mkdir()
    shutil.copy(six_line_video, user_directory)
    new_directory = tmp_path / "new"
    cases = [
        ((LIPS_VIDEO, "-o", new_directory), "no original audio"),
        ((baseline_plan.output, "-o", new_directory), "no original audio"),
        ((single_line_video, "-o", new_directory, "--text", LIPS_TEXT), "1 lines (3 s)"),
        ((six_line_video, "-o", new_directory, "--script", "auto"), "found no sidecar file"),
        ((six_line_video, "-o", user_directory, "--overwrite"), "contains other files"),
        ((user_directory, "-o", user_directory, "--overwrite"), "never overwritten"),
        ((six_line_video, "-o", BUILTIN_BUNDLE_DIRECTORY, "--overwrite"), "never overwritten"),
    ]
    for arguments, expected_cause in cases:
        result = run_adapt_command(*arguments)
        assert result.exit_code == 1, result.stderr
        assert expected_cause in result.stderr
    assert [path.name for path in tmp_path.rglob("*")] == ["user", "looped.mov"]


def test_api_keeps_the_original_classifier_if_fine_tuning_harms_alignment(
    six_line_video, bundle, monkeypatch, tmp_path, capsys
):
    def corrupt_classifier(adapted_bundle, *_):
        for parameter in adapted_bundle.phone_classifier.temporal_encoder[-1].parameters():
            parameter.detach().mul_(-10)

    monkeypatch.setattr(adapter, "fine_tune_bundle", corrupt_classifier)
    video_path = shutil.copy(six_line_video, tmp_path / "ann.mov")
    (tmp_path / "ann.txt").write_text(SENTENCE * 6)
    fractions = []
    capsys.readouterr()
    result = adapt(
        str(video_path), str(tmp_path / "model"), script="auto", on_progress=lambda _, value: fractions.append(value)
    )
    assert capsys.readouterr() == ("", "")
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1
    original, *_, fine_tuned = result.classifiers
    assert result.kept_classifier == original
    assert (original.footage.word_count, original.footage.lost_word_count) == (36, 0)
    assert fine_tuned.footage.total_error_ms > 2 * original.footage.total_error_ms
    assert fine_tuned.footage.mismatched_script_count == 1
    assert (result.output / "voice.flac").is_file()
    saved_state = Bundle.load(result.output).phone_classifier.state_dict()
    torch.testing.assert_close(saved_state, bundle.phone_classifier.state_dict())
    with pytest.raises(FrozenInstanceError):
        result.notes = ()


@pytest.mark.parametrize(
    "arguments", [{"inputs": []}, {"minutes": -1}, {"minutes": float("nan")}, {"text": "a", "script": "a.txt"}]
)
def test_api_rejects_invalid_arguments(arguments, tmp_path):
    with pytest.raises(UsageError):
        adapt(**{"inputs": "in.mp4", "output": tmp_path / "ann", **arguments})


def test_edits_have_cuts_and_cutaways_and_expose_misplaced_words(six_line_video, utterances):
    model_cache = ModelCache("builtin", "cpu")
    cut_edit, cutaway_edit = create_edits(utterances[:3], probe_recording(six_line_video))
    with closing(cut_edit), closing(cutaway_edit):
        (timeline,) = cut_edit.face_tracks.timelines
        assert timeline.is_visible.all()
        assert len(timeline.cut_frames) == 2
        assert cutaway_edit.face_tracks.timelines[0].is_visible.mean() == pytest.approx(7 / 9, abs=0.05)
        errors = measure_alignment_errors([cut_edit], model_cache)
        assert (errors.word_count, errors.lost_word_count) == (18, 0)
        assert errors.mean_error_ms < 80
        shifted_starts = {index: start + 2 * LATENT_FRAME_RATE for index, start in cut_edit.expected_starts.items()}
        shifted_edit = replace(cut_edit, expected_starts=shifted_starts)
        assert measure_alignment_errors([shifted_edit], model_cache).misplaced_word_count == 18


def test_sidecar_that_matches_the_audio_is_used(single_line_video, bundle, tmp_path):
    video_path = shutil.copy(single_line_video, tmp_path / "ann.mov")
    (tmp_path / "ann.srt").write_text("1\n00:00:00,200 --> 00:00:03,000\nNobody said these extraordinary words.\n")
    (tmp_path / "ann.txt").write_text(SENTENCE)
    source = probe_recording(video_path)
    assert len(source.scripts) == 2
    recording = analyze_video(source, transcribe=None, face_id=None, bundle=bundle)
    recording.video.close()
    assert [utterance.metadata.text for utterance in recording.utterances] == [LIPS_TEXT]


@pytest.mark.parametrize(("second_config", "expected_weight"), [("reliable", 1), (None, 0.5)])
def test_classifier_that_reads_lips_is_preferred(second_config, expected_weight, bundle, monkeypatch):
    fit_results = iter([(None, LipReadingResult(24, 24, 9)), (second_config, LipReadingResult(24, 24, 0))])
    monkeypatch.setattr(adapter, "fit_recognition_config", lambda *_: next(fit_results))
    errors = [AlignmentErrors(24, 0, 0, mean_error_ms) for mean_error_ms in (40, 10, 20)]
    results = [ClassifierResult(weight, error, error) for weight, error in zip((0, 0.5, 1), errors, strict=True)]
    kept_result, config, _ = adapter.select_classifier(bundle, bundle, results, [], [])
    assert (kept_result.fine_tuned_weight, config) == (expected_weight, second_config)
