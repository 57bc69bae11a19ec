"""End-to-end dubs of the sample videos."""

from dataclasses import replace

import numpy as np
import pytest

import l2s_dub
from l2s_dub import DubError, Options, UnreadableError, dub
from l2s_dub.constants import SAMPLE_RATE
from support.media import (
    FAST_ENCODE_OPTIONS,
    LIPS_TEXT,
    LIPS_VIDEO,
    SCRIPT_TEXT,
    SCRIPT_VIDEO,
    assert_same_speech,
    create_filtered_video,
    create_media,
    decode_audio,
    get_text,
    get_words,
    hash_packets,
    probe_streams,
)

FREEZE_FILTER = r"select=eq(n\,30),setpts=0,tpad=stop_mode=clone:stop=60,noise=alls=10:allf=t"
SAMPLE_PADDING_S = 0.6  # before and after the speech in both sample videos
LIPS_DURATION_S = 3.32


@pytest.fixture(scope="module")
def concatenated_video(tmp_path_factory):
    """LIPS_VIDEO followed by SCRIPT_VIDEO."""
    path = tmp_path_factory.mktemp("concatenated") / "in.mp4"
    return create_media(path, "-i", LIPS_VIDEO, "-i", SCRIPT_VIDEO, "-filter_complex concat", FAST_ENCODE_OPTIONS)


def test_public_api_names():
    expected_names = "AdaptationResult DubError Dubber Line Options Plan Progress UnreadableError UsageError".split()
    expected_names += "Word adapt dub save_lines save_markers save_subtitles save_voice".split()
    assert l2s_dub.__all__ == expected_names
    assert all(callable(getattr(l2s_dub, name)) for name in expected_names)


def test_sample_is_lip_read(baseline_plan):
    (line,) = baseline_plan.lines
    assert (line.text, line.source, line.face) == (LIPS_TEXT, "lips", 1)
    assert line.voiced
    assert not line.guessed
    assert line.start_s == pytest.approx(SAMPLE_PADDING_S, abs=0.06)
    assert "stock voice" in baseline_plan.voice


def test_output_is_silent_outside_the_line(baseline_plan):
    waveform = decode_audio(baseline_plan.output)
    (line,) = baseline_plan.lines
    start = int(line.start_s * SAMPLE_RATE)
    end = int(line.end_s * SAMPLE_RATE)
    tolerance = SAMPLE_RATE // 4
    assert waveform[start:end].std() > 0.02
    assert np.abs(waveform[: start - tolerance]).max() < 1e-3
    assert np.abs(waveform[end + tolerance :]).max() < 1e-3
    assert np.abs(waveform).max() < 1


def test_video_packets_are_copied_and_the_audio_stream_is_tagged(baseline_plan):
    assert hash_packets(baseline_plan.output) == hash_packets(LIPS_VIDEO)
    (stream,) = probe_streams(baseline_plan.output, "audio")
    assert "Synthetic speech" in stream["tags"]["handler_name"]
    assert float(stream["duration"]) == pytest.approx(baseline_plan.duration_s, abs=0.001)


def test_script_is_aligned_to_the_lips(tmp_path):
    plan = dub(SCRIPT_VIDEO, tmp_path / "out.mp4", Options(text=SCRIPT_TEXT, steps=1))
    assert get_text(plan) == SCRIPT_TEXT
    assert all(line.source == "script" and line.voiced for line in plan.lines)
    assert plan.lines[0].start_s == pytest.approx(SAMPLE_PADDING_S, abs=0.2)
    assert plan.lines[-1].end_s == pytest.approx(plan.duration_s - SAMPLE_PADDING_S, abs=0.2)


def test_out_of_grammar_sentence_is_not_voiced(dubber, tmp_path):
    with pytest.raises(UnreadableError, match="--text") as exception_info:
        dubber.dub(SCRIPT_VIDEO, tmp_path / "out.mp4")
    lines = exception_info.value.plan.lines
    assert lines
    assert all(not line.voiced and not line.text and line.reason for line in lines)
    assert not list(tmp_path.iterdir())


def test_guess_option_voices_an_out_of_grammar_sentence_and_reports_it(tmp_path):
    plan = dub(SCRIPT_VIDEO, tmp_path / "out.wav", Options(guess=True, steps=1))
    assert any(line.voiced and line.guessed for line in plan.lines)
    assert any("guesses" in note for note in plan.notes)


def test_readable_lines_are_voiced_when_others_are_unreadable(dubber, concatenated_video, tmp_path):
    plan = dubber.dub(concatenated_video, tmp_path / "out.wav")
    assert get_text(plan) == LIPS_TEXT
    assert plan.unvoiced
    assert not decode_audio(plan.output)[int(3.4 * SAMPLE_RATE) :].any()


def test_motionless_face_gives_silence_with_or_without_a_script(dubber, tmp_path):
    video = create_filtered_video(tmp_path, FREEZE_FILTER)
    lips_plan = dubber.dub(video, tmp_path / "lips.wav")
    assert lips_plan.lines == ()
    assert not decode_audio(lips_plan.output).any()
    script_plan = dub(video, tmp_path / "script.wav", Options(text="hello you"))
    assert [line.voiced for line in script_plan.lines] == [False]
    assert not decode_audio(script_plan.output).any()


@pytest.mark.parametrize(("start_index", "end_index"), [(0, 3), (2, 6), (1, 5)])
def test_truncated_sentence_is_not_completed_from_the_grammar(dubber, baseline_plan, start_index, end_index, tmp_path):
    words = get_words(baseline_plan)[start_index:end_index]
    video = create_filtered_video(tmp_path, f"trim={words[0].start_s}:{words[-1].end_s},setpts=PTS-STARTPTS")
    assert get_text(dubber.dub(video, tmp_path / "out.wav")) == " ".join(word.text for word in words)


def test_consecutive_sentences_without_pauses_are_all_read(dubber, baseline_plan, tmp_path):
    (baseline_line,) = baseline_plan.lines
    filters = f"trim={baseline_line.start_s}:{baseline_line.end_s},loop=4:999,setpts=N/25/TB"
    plan = dubber.dub(create_filtered_video(tmp_path, filters), tmp_path / "out.wav")
    assert [line.text for line in plan.lines] == [LIPS_TEXT] * 5


def test_alignment_of_a_long_script_does_not_drift(tmp_path):
    repeat_count = 16
    video = create_media(tmp_path / "in.mp4", f"-stream_loop {repeat_count - 1} -i", SCRIPT_VIDEO, "-c copy")
    plan = dub(video, tmp_path / "out.wav", Options(text=" ".join([SCRIPT_TEXT] * repeat_count), steps=1))
    sentence_starts_s = [word.start_s for word in get_words(plan) if word.text == "Good"]
    expected_starts_s = SAMPLE_PADDING_S + np.arange(repeat_count) * plan.duration_s / repeat_count
    assert sentence_starts_s == pytest.approx(expected_starts_s, abs=0.25)


def test_unspoken_sentence_is_reported_and_does_not_shift_the_others(tmp_path):
    unspoken_sentence = "Nobody ever said these extraordinary words in front of the camera."
    script = tmp_path / "script.txt"
    script.write_text(f"{unspoken_sentence} {SCRIPT_TEXT}")
    plan = dub(SCRIPT_VIDEO, tmp_path / "out.wav", Options(script=script, steps=1))
    expected_plan = dub(SCRIPT_VIDEO, tmp_path / "expected.wav", Options(text=SCRIPT_TEXT, steps=1))
    assert [line.text for line in plan.unvoiced] == [unspoken_sentence]
    assert_same_speech(replace(plan, lines=plan.lines[1:]), expected_plan)


def test_unscripted_speech_is_reported(concatenated_video, tmp_path):
    plan = dub(concatenated_video, tmp_path / "out.wav", Options(text=SCRIPT_TEXT, steps=1))
    (unscripted_line,) = plan.unvoiced
    assert unscripted_line.source == "none"
    assert unscripted_line.end_s < 3.3
    assert get_words(plan)[0].start_s == pytest.approx(LIPS_DURATION_S + SAMPLE_PADDING_S, abs=0.2)


def test_script_that_is_too_long_for_the_video_is_rejected(tmp_path):
    with pytest.raises(DubError, match="cannot be said in"):
        dub(SCRIPT_VIDEO, tmp_path / "out.wav", Options(text=" ".join([SCRIPT_TEXT] * 9)))


def test_seed_determines_the_audio(tmp_path):
    def dub_with_seed(seed, output_name):
        return decode_audio(dub(LIPS_VIDEO, tmp_path / output_name, Options(seed=seed, steps=2)).output)

    waveform = dub_with_seed(1, "first.wav")
    assert np.array_equal(waveform, dub_with_seed(1, "same_seed.wav"))
    assert not np.array_equal(waveform, dub_with_seed(2, "other_seed.wav"))


def test_synthesis_from_lip_features_alone_has_audio_and_no_text(baseline_plan, tmp_path):
    plan = dub(LIPS_VIDEO, tmp_path / "out.wav", Options(reader="none", steps=1))
    assert [(line.text, line.voiced) for line in plan.lines] == [("", True)]
    assert decode_audio(plan.output).std() > 0.3 * decode_audio(baseline_plan.output).std()


def test_active_speaker_is_voiced(dubber, baseline_plan, tmp_path):
    graph = f"[0]{FREEZE_FILTER}[frozen];[frozen][1]hstack"
    video = create_media(
        tmp_path / "in.mp4", "-i", SCRIPT_VIDEO, "-i", LIPS_VIDEO, "-filter_complex", graph, FAST_ENCODE_OPTIONS
    )
    plan = dubber.dub(video, tmp_path / "out.wav")
    assert_same_speech(plan, baseline_plan)
    assert plan.lines[0].face == 2
    assert dub(video, tmp_path / "first.wav", Options(face=1)).lines == ()
    with pytest.raises(DubError, match=r"no face 3.*1 to 2"):
        dub(video, tmp_path / "third.wav", Options(face=3))


def test_progress_reports_the_stages_in_order_and_nothing_is_printed(dubber, tmp_path, capfd):
    updates = []
    dubber.dub(LIPS_VIDEO, tmp_path / "out.wav", updates.append)
    assert list(dict.fromkeys(progress.stage for progress in updates)) == ["check", "watch", "speak", "write"]
    assert capfd.readouterr() == ("", "")
