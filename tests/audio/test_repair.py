"""Dropout detection and repair."""

from contextlib import closing
from unittest.mock import Mock

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from l2s_dub import DubError, Options, dub
from l2s_dub.audio.dropouts import detect_dropouts
from l2s_dub.audio.loudness import compute_normalization_gain
from l2s_dub.audio.repair import CROSSFADE_S, repair_dropouts
from l2s_dub.audio.source_audio import open_source_audio
from l2s_dub.audio.speech_track import SpeechTrack
from l2s_dub.audio.voice import load_stock_voice
from l2s_dub.media import audio_decoder
from l2s_dub.media.mux_planning import plan_mux
from l2s_dub.media.probe import get_video_info, probe_media
from l2s_dub.media.remux import remux_video
from support.media import LIPS_TEXT, LIPS_VIDEO, create_media, get_first_frame_s, probe_streams, run_program

SAMPLE_RATE = 16_000
HOP_LENGTH = 160
SAMPLE_COUNT = 53_120  # the duration of LIPS_VIDEO
ROOM_TONE_RMS = 0.002
LEADING_PAUSE = slice(0, 9600)
DROPOUT = slice(24_000, 40_000)  # 1.5 s to 2.5 s
SPEECH = np.resize(load_stock_voice("alto").waveform, SAMPLE_COUNT)


def create_noise(rms, sample_count=SAMPLE_COUNT, seed=0):
    return rms * np.random.default_rng(seed).standard_normal(sample_count)


def create_intact_audio(room_tone_rms=ROOM_TONE_RMS):
    """Return LEADING_PAUSE followed by speech, over room tone."""
    speech = SPEECH.astype(float) / 2
    speech[LEADING_PAUSE] = 0
    return speech + create_noise(room_tone_rms)


def insert_dropout(audio):
    damaged_audio = audio.copy()
    damaged_audio[DROPOUT] = 0
    return damaged_audio


def create_video(directory, audio, output_options="-c:a pcm_s16le", name="in.mov"):
    """Return LIPS_VIDEO with `audio` as its audio stream."""
    soundfile.write(directory / "in.wav", audio, SAMPLE_RATE, "DOUBLE")
    return create_media(directory / name, "-i", LIPS_VIDEO, "-i", directory / "in.wav", "-c:v copy", output_options)


def delay_stream(video, output, delayed_stream, output_options=""):
    """Copy `video` to `output` with its "video" or "audio" stream delayed by 0.5 s."""
    mapping = "-map 0:v -map 1:a" if delayed_stream == "video" else "-map 1:v -map 0:a"
    return create_media(output, "-itsoffset 0.5 -i", video, "-i", video, mapping, "-c copy", output_options)


def repair_video(path, output, speech=SPEECH / 7, intervals_s=((1.5, 2.5),)):
    """Write the video at `path` to `output` with `speech` in `intervals_s`, and return the mux plan."""
    video = get_video_info(probe_media(path))
    mux_plan = plan_mux(video, output, True, is_repair=True)
    with closing(SpeechTrack()) as speech_track, open_source_audio(video) as source_audio:
        speech_track.write(0, speech.astype("<f4"))
        repair_dropouts(source_audio, speech_track, intervals_s)
        remux_video(mux_plan, source_audio.samples.file, output, output)
    return mux_plan


def detect_waveform_dropouts(waveform):
    return detect_dropouts([waveform[:, None].astype(np.float32)], SAMPLE_RATE)


def detect_video_dropouts_s(path):
    with open_source_audio(get_video_info(probe_media(path))) as source_audio:
        return source_audio.dropouts_s


def decode_channels(path, channel_count=1):
    pcm = run_program("ffmpeg", "-i", path, "-map 0:a:0 -f f64le -")
    return np.frombuffer(pcm, "<f8").reshape(-1, channel_count)


def compute_level_db(audio):
    return 10 * np.log10(np.square(audio).mean(0))


@settings(max_examples=25)
@given(st.integers(10_000, 35_000), st.integers(900, 16_000), st.sampled_from([0, 1.5e-5, 1e-4]))
def test_dropout_is_detected_within_two_hops_despite_residual_noise(start, sample_count, noise_rms):
    waveform = create_intact_audio()
    end = start + sample_count
    waveform[start:end] = create_noise(noise_rms, sample_count)
    ((detected_start, detected_end),) = detect_waveform_dropouts(waveform)
    assert 0 <= start - detected_start <= 2 * HOP_LENGTH
    assert 0 <= detected_end - end <= 2 * HOP_LENGTH


@pytest.mark.parametrize(("room_tone_rms", "gain"), [(0.02, 1), (ROOM_TONE_RMS, 1), (1e-4, 1), (ROOM_TONE_RMS, 0.01)])
def test_pause_with_room_tone_is_not_a_dropout(room_tone_rms, gain):
    assert detect_waveform_dropouts(gain * create_intact_audio(room_tone_rms)) == []


def test_long_dropout_with_residual_noise_is_one_interval():
    intact_audio = np.tile(create_intact_audio(), 3)
    waveform = np.concatenate([intact_audio, create_noise(1e-4, 50 * SAMPLE_RATE), intact_audio])
    ((start, end),) = detect_waveform_dropouts(waveform)
    assert (end - start) / SAMPLE_RATE == pytest.approx(50, abs=0.03)


def test_missing_packets_and_the_time_after_the_stream_are_dropouts(tmp_path):
    output_options = "-af asetnsamples=160,aselect='not(between(t,0.995,1.495))' -c:a pcm_s16le"
    video = create_video(tmp_path, create_intact_audio()[:48_000], output_options, "in.mkv")
    assert len(decode_channels(video)) == 40_000
    assert np.ravel(detect_video_dropouts_s(video)) == pytest.approx([1, 1.5, 3, 3.32], abs=0.021)


@pytest.mark.parametrize(("delayed_stream", "expected_s"), [("video", [1, 2, 2.82, 3.32]), ("audio", [0, 0.5, 2, 3])])
def test_dropout_times_follow_presentation_timestamps(delayed_stream, expected_s, tmp_path):
    source = create_video(tmp_path, insert_dropout(create_intact_audio()), "-c:a mp2 -ar 48000", "in.mkv")
    video = delay_stream(source, tmp_path / "delayed.ts", delayed_stream, "-output_ts_offset 10")
    assert abs(get_first_frame_s(video, "a:0") - get_first_frame_s(video, "v:0")) > 0.45
    assert np.ravel(detect_video_dropouts_s(video)) == pytest.approx(expected_s, abs=0.035)


def test_midstream_channel_count_change_does_not_shift_dropouts(tmp_path):
    soundfile.write(tmp_path / "in.wav", insert_dropout(create_intact_audio()), SAMPLE_RATE)
    stereo_part = run_program("ffmpeg", "-i", tmp_path / "in.wav", "-af atrim=end=0.96 -ac 2 -ar 48000 -f mp2 -")
    mono_part = run_program("ffmpeg", "-i", tmp_path / "in.wav", "-af atrim=start=0.96 -ac 1 -ar 48000 -f mp2 -")
    (tmp_path / "in.mp2").write_bytes(stereo_part + mono_part)
    video = create_media(tmp_path / "in.ts", "-i", LIPS_VIDEO, "-i", tmp_path / "in.mp2", "-c copy")
    assert detect_video_dropouts_s(video)[0] == pytest.approx((1.51, 2.51), abs=0.035)


@pytest.mark.parametrize(
    ("codec", "sample_rate", "output_name", "expected_codec"),
    [
        ("pcm_s16le", 44100, "out.mkv", "flac"),
        ("pcm_s24le", 96000, "out.mov", "pcm_s24le"),
        ("pcm_s32le", 22050, "out.mkv", "pcm_s32le"),
        ("pcm_f32le", 48000, "out.wav", "pcm_f32le"),
    ],
)
def test_repair_changes_only_the_interval_and_matches_level_and_polarity(
    codec, sample_rate, output_name, expected_codec, tmp_path
):
    intact_audio = create_intact_audio()[:, None] * [1, -0.5]
    video = create_video(tmp_path, insert_dropout(intact_audio), f"-ar {sample_rate} -c:a {codec}")
    output = tmp_path / output_name
    assert not repair_video(video, output).notes

    stream = probe_streams(output, "audio")[0]
    assert (stream["codec_name"], int(stream["sample_rate"]), stream["channels"]) == (expected_codec, sample_rate, 2)
    original = decode_channels(video, 2)
    repaired = decode_channels(output, 2)
    changed_s = np.flatnonzero((original != repaired).any(1)) / sample_rate
    assert [changed_s[0], changed_s[-1]] == pytest.approx([1.5, 2.5], abs=CROSSFADE_S + 1 / sample_rate)
    replacement = repaired[round(1.5 * sample_rate) : round(2.5 * sample_rate)]
    assert compute_level_db(replacement) == pytest.approx(compute_level_db(intact_audio[DROPOUT]), abs=1.5)
    assert np.corrcoef(replacement.T)[0, 1] < -0.99


def test_room_tone_level_is_constant_throughout_the_interval(tmp_path):
    video = create_video(tmp_path, insert_dropout(create_intact_audio()))
    repair_video(video, tmp_path / "out.wav", speech=np.zeros(1))
    blocks = decode_channels(tmp_path / "out.wav")[DROPOUT].reshape(10, -1).T
    assert compute_level_db(blocks) == pytest.approx(np.full(10, 20 * np.log10(ROOM_TONE_RMS)), abs=1.5)


def test_room_tone_with_rumble_is_detected_and_reproduced(tmp_path):
    rumble = np.convolve(create_noise(0.0006, seed=1), np.hanning(200), "same")
    waveform = create_intact_audio() + rumble
    waveform[DROPOUT] = create_noise(1e-4, DROPOUT.stop - DROPOUT.start)
    assert detect_waveform_dropouts(waveform) == [(DROPOUT.start - HOP_LENGTH, DROPOUT.stop + HOP_LENGTH)]
    repair_video(create_video(tmp_path, waveform), tmp_path / "out.wav", speech=np.zeros(1))
    replacement = decode_channels(tmp_path / "out.wav")[DROPOUT]
    assert compute_level_db(replacement) == pytest.approx(compute_level_db(waveform[LEADING_PAUSE]), abs=3)


def test_without_nearby_speech_the_repair_is_centered_at_the_default_loudness(tmp_path):
    waveform = create_noise(ROOM_TONE_RMS)
    waveform[8000:12000] *= 10  # a breath
    video = create_video(tmp_path, insert_dropout(waveform)[:, None] * np.ones(6))
    speech_in_dropout = SPEECH - insert_dropout(SPEECH)
    repair_video(video, tmp_path / "out.wav", speech=speech_in_dropout)
    replacement = decode_channels(tmp_path / "out.wav", 6)[DROPOUT]
    assert list(compute_level_db(replacement) > -50) == [False, False, True, False, False, False]
    with closing(SpeechTrack()) as center_channel:
        center_channel.write(DROPOUT.start, replacement[:, 2].astype("<f4"))
        gain_db, _ = compute_normalization_gain(center_channel, -23)
    assert gain_db == pytest.approx(0, abs=0.5)


def test_repair_next_to_clipped_audio_does_not_clip(tmp_path):
    clipped_audio = insert_dropout(create_intact_audio() * 30).clip(-1, 1)
    repair_video(create_video(tmp_path, clipped_audio), tmp_path / "out.wav")
    assert 0.5 < np.abs(decode_channels(tmp_path / "out.wav")[DROPOUT]).max() < 0.9


def test_repaired_stream_is_first_and_is_not_the_source_of_another_repair(tmp_path):
    output_options = "-map 0:v -map 1:a -map 1:a -c:a ac3 -ar 48000 -ac:a:1 6"
    dispositions = "-disposition:a:0 0 -disposition:a:1 default"
    video = create_video(tmp_path, insert_dropout(create_intact_audio()), f"{output_options} {dispositions}", "in.mkv")
    repair_video(video, tmp_path / "out.mp4")
    stream_properties = [
        (stream.metadata["channels"], stream.is_synthetic, "default" in stream.dispositions)
        for stream in probe_media(tmp_path / "out.mp4").get_streams("audio")
    ]
    assert stream_properties == [(6, True, True), (1, False, False), (6, False, False)]
    assert len(detect_video_dropouts_s(tmp_path / "out.mp4")) == 1


def test_format_conversion_of_the_repaired_stream_is_reported(tmp_path):
    arguments = "-f lavfi -i color=s=16x16:d=0.2 -f lavfi -i sine=d=0.2 -c:v mpeg2video -c:a ac3 -ac 6"
    mux_plan = repair_video(create_media(tmp_path / "in.mkv", arguments), tmp_path / "out.mpg", intervals_s=[(0, 9)])
    assert "repaired track is converted to mp2, 48000 Hz, 2 channel" in mux_plan.notes[0]


def test_video_without_audio_is_rejected_with_a_remedy():
    with pytest.raises(DubError, match="Remove --audio fill"):
        detect_video_dropouts_s(LIPS_VIDEO)


@pytest.mark.parametrize(("delayed_stream", "expected_index"), [("video", 16_000), ("audio", 32_000)])
def test_mono_audio_is_aligned_with_the_first_video_frame(delayed_stream, expected_index, tmp_path):
    impulse = np.zeros(SAMPLE_COUNT)
    impulse[24_000] = 0.5
    source = create_video(tmp_path, impulse, "-ar 44100 -c:a flac", "source.mkv")
    video = get_video_info(probe_media(delay_stream(source, tmp_path / "in.mkv", delayed_stream)))
    waveform = audio_decoder.read_waveform(video, video.media.streams[1])
    assert len(waveform) == pytest.approx(SAMPLE_COUNT, abs=1)
    assert waveform.argmax() == pytest.approx(expected_index, abs=1)
    with open_source_audio(video) as source_audio:
        assert np.concatenate(list(source_audio.read_mono_blocks())) == pytest.approx(waveform, abs=1e-6)


def test_repair_with_a_script_decodes_the_audio_once(tmp_path, monkeypatch):
    decode_spy = Mock(wraps=audio_decoder.decode_pcm)
    monkeypatch.setattr(audio_decoder, "decode_pcm", decode_spy)
    video = create_video(tmp_path, insert_dropout(create_intact_audio()))
    plan = dub(video, tmp_path / "out.mov", Options(audio="fill", text=LIPS_TEXT, steps=1))
    assert plan.voice == "the input's own speech"
    assert decode_spy.call_count == 1


def test_fill_on_intact_audio_reports_no_dropout(tmp_path):
    video = create_video(tmp_path, create_intact_audio()[:-800])
    plan = dub(video, tmp_path / "out.wav", Options(audio="fill"))
    assert plan.notes == ("the audio has no dropout, so it is unchanged",)
    assert not plan.needs_review


def test_dropout_without_voiced_words_needs_review(tmp_path):
    waveform = insert_dropout(create_intact_audio())
    waveform[3200:6400] = 0  # before the first word
    plan = dub(create_video(tmp_path, waveform), tmp_path / "out.wav", Options(audio="fill"))
    assert plan.voiced_line_count
    assert np.ravel(plan.unrepaired_dropouts) == pytest.approx([0.2, 0.4], abs=0.021)
    assert plan.needs_review
    assert "1 dropout(s) left unrepaired" in plan.notes[0]
