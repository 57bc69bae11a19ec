"""Editing workflows from end to end: time ranges, dropout repair, stems and per-face voices."""

import re
import subprocess

import numpy as np
import pytest

from l2s_dub import DubError, Options, UnreadableError, UsageError, dub, save_lines
from support.media import (
    FAST_ENCODE_OPTIONS,
    FRAME_TOLERANCE_S,
    LIPS_TEXT,
    LIPS_VIDEO,
    SCRIPT_TEXT,
    SCRIPT_VIDEO,
    create_media,
    decode_audio,
    get_text,
    get_words,
)

OUTPUT_SAMPLE_RATE = 48_000


def decode_output(path):
    return decode_audio(path, OUTPUT_SAMPLE_RATE)


def compute_rms(waveform, start_s, end_s):
    return waveform[round(start_s * OUTPUT_SAMPLE_RATE) : round(end_s * OUTPUT_SAMPLE_RATE)].std()


def measure_loudness_lufs(path):
    command = ["ffmpeg", "-nostdin", "-i", path, "-vn", "-af", "ebur128", "-f", "null", "-"]
    log = subprocess.run(command, capture_output=True, check=True).stderr
    return float(re.findall(rb"I: +(\S+) LUFS", log)[-1])


def create_video_with_dropout(directory, video, text, start_s, end_s):
    """Return `video` with a dub of `text` over room tone, muted from `start_s` to `end_s`, and the intact dub."""
    speech_path = dub(video, directory / "speech.wav", Options(text=text, voice="soprano", loudness=-30)).output
    room_tone_input = "-f lavfi -i anoisesrc=a=0.002:c=pink:seed=1:r=48000"
    graph = rf"[1][2]amix=duration=first:normalize=0,aeval=val(0)*not(between(t\,{start_s}\,{end_s}))"
    output_options = f"-filter_complex {graph} -c:v copy -c:a pcm_s24le"
    damaged_video = create_media(directory / "in.mov", "-i", video, "-i", speech_path, room_tone_input, output_options)
    return damaged_video, speech_path


@pytest.mark.parametrize("text", [None, "green with q", LIPS_TEXT], ids=["lip reading", "range script", "full script"])
def test_range_voices_only_the_words_inside_it(baseline_plan, text, tmp_path):
    words = get_words(baseline_plan)[1:4]
    start_s = words[0].start_s
    end_s = words[-1].end_s
    plan = dub(LIPS_VIDEO, tmp_path / "out.wav", Options(start=start_s, end=f"0:{end_s:05.2f}", text=text, steps=1))
    assert get_text(plan) == "green with q"
    assert plan.unvoiced == ()
    waveform = decode_output(plan.output)
    assert compute_rms(waveform, 0, start_s - 0.15) == 0
    assert compute_rms(waveform, 1, 2) > 0
    assert compute_rms(waveform, end_s + 0.2, 3.3) == 0


def test_late_range_is_located_by_timecode(baseline_plan, tmp_path):
    video = create_media(tmp_path / "in.mov", "-stream_loop 11 -i", LIPS_VIDEO, "-c copy -timecode 01:00:00:00")
    plan = dub(video, tmp_path / "out.wav", Options(start="01:00:36:13", steps=1))
    assert get_text(plan) == LIPS_TEXT
    expected_start_s = 11 * 3.32 + baseline_plan.lines[0].start_s
    assert plan.lines[0].start_s == pytest.approx(expected_start_s, abs=FRAME_TOLERANCE_S)


def test_early_range_does_not_track_the_end_of_the_video(tmp_path):
    video = create_media(tmp_path / "in.mov", "-stream_loop 11 -i", LIPS_VIDEO, "-c copy")
    updates = []
    plan = dub(video, tmp_path / "out.wav", Options(end=3.32, steps=1), updates.append)
    assert get_text(plan) == LIPS_TEXT
    assert max(progress.done_s for progress in updates if progress.stage == "watch") < plan.duration_s - 15


@pytest.mark.usefixtures("forbid_model_loading")
@pytest.mark.parametrize("range_options", [{"start": 2, "end": 1}, {"start": "soon"}, {"start": 99}])
def test_invalid_range_is_rejected_before_model_loading(range_options, tmp_path):
    with pytest.raises(UsageError, match="--from"):
        dub(LIPS_VIDEO, tmp_path / "out.wav", Options(**range_options))


@pytest.mark.parametrize(
    ("video", "spoken_text", "script_text"),
    [
        (LIPS_VIDEO, LIPS_TEXT, None),
        (SCRIPT_VIDEO, SCRIPT_TEXT, SCRIPT_TEXT),
        (SCRIPT_VIDEO, SCRIPT_TEXT, "welcome to"),
    ],
    ids=["lip reading", "full script", "missing words"],
)
def test_dropout_is_repaired_and_all_other_samples_are_unchanged(video, spoken_text, script_text, tmp_path):
    missing_words = get_words(dub(video, tmp_path / "times.wav", Options(text=spoken_text, steps=1)))[3:5]
    start_s = missing_words[0].start_s
    end_s = missing_words[-1].end_s
    damaged_video, speech_path = create_video_with_dropout(tmp_path, video, spoken_text, start_s, end_s)

    plan = dub(damaged_video, tmp_path / "out.mov", Options(audio="fill", text=script_text))
    assert " ".join(word.text for word in missing_words) in get_text(plan)
    assert len(get_words(plan)) <= 4
    assert plan.unvoiced == ()
    assert plan.voice == "the input's own speech"

    damaged = decode_output(damaged_video)
    repaired = decode_output(plan.output)
    changed_s = np.flatnonzero(damaged != repaired[: len(damaged)])[[0, -1]] / OUTPUT_SAMPLE_RATE
    assert changed_s == pytest.approx([start_s, end_s], abs=0.05)
    expected_rms = compute_rms(decode_output(speech_path), start_s, end_s)
    assert 0.5 < compute_rms(repaired, start_s, end_s) / expected_rms < 2

    save_lines(plan, tmp_path / "lines.toml")
    retake_plan = dub(damaged_video, tmp_path / "retake.mov", Options(retake=tmp_path / "lines.toml"))
    assert np.array_equal(decode_output(retake_plan.output), repaired)


def test_repair_requires_readable_lips_only_inside_dropouts(tmp_path):
    video, _ = create_video_with_dropout(tmp_path, SCRIPT_VIDEO, SCRIPT_TEXT, 0, 0.1)  # before the speech
    plan = dub(video, tmp_path / "out.mov", Options(audio="fill"))
    assert plan.lines == ()
    assert "unchanged" in plan.notes[0]
    assert np.array_equal(decode_output(plan.output), decode_output(video))

    mute_options = r"-c:v copy -c:a pcm_s24le -af volume=0:enable=between(t\,2\,3)"
    damaged_video = create_media(tmp_path / "damaged.mov", "-i", video, mute_options)
    with pytest.raises(UnreadableError) as exception_info:
        dub(damaged_video, tmp_path / "rejected.mov", Options(audio="fill"))
    (line,) = exception_info.value.plan.lines
    assert (line.start_s, line.end_s) == pytest.approx((2, 3), abs=0.1)


def test_repair_of_a_video_without_audio_is_rejected(tmp_path):
    with pytest.raises(DubError, match="--audio fill"):
        dub(LIPS_VIDEO, tmp_path / "out.mov", Options(audio="fill"))


def test_stem_equals_the_output_audio_at_the_default_loudness(dubber, tmp_path):
    stem_path = tmp_path / "stem.wav"
    plan = dubber.dub(LIPS_VIDEO, tmp_path / "out.mov", stem=stem_path)
    assert np.array_equal(decode_output(stem_path), decode_output(plan.output))
    assert measure_loudness_lufs(plan.output) == pytest.approx(-23, abs=0.3)
    with pytest.raises(DubError, match="exists already"):
        dubber.dub(LIPS_VIDEO, tmp_path / "other.mov", stem=stem_path)
    assert not (tmp_path / "other.mov").exists()


def test_loudness_option_sets_the_output_loudness(tmp_path):
    plan = dub(LIPS_VIDEO, tmp_path / "out.wav", Options(loudness=-31, steps=1))
    assert measure_loudness_lufs(plan.output) == pytest.approx(-31, abs=0.3)


def test_each_face_gets_the_voice_that_is_specified_for_it(tmp_path):
    graph = "[0]tpad=stop_mode=clone:stop=83[a];[0]hflip,tpad=start_mode=clone:start=83[b];[a][b]hstack"
    video = create_media(tmp_path / "in.mp4", "-i", LIPS_VIDEO, "-filter_complex", graph, FAST_ENCODE_OPTIONS)
    plan = dub(video, tmp_path / "out.wav", Options(voice="bass", voices={2: "soprano"}, steps=1))
    assert [(line.face, line.take.voice, line.text) for line in plan.lines] == [
        (1, "bass", LIPS_TEXT),
        (2, "soprano", LIPS_TEXT),
    ]
    with pytest.raises(DubError, match="no face 3"):
        dub(video, tmp_path / "rejected.wav", Options(voices={3: "alto"}))
