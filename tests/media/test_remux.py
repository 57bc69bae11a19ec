"""Stems, and the timing and metadata that remuxing preserves."""

import struct

import numpy as np
import pytest
import soundfile

from l2s_dub import DubError
from l2s_dub.audio.voice import load_stock_voice
from l2s_dub.media import mux_check
from l2s_dub.media.mux_planning import plan_mux
from l2s_dub.media.remux import run_mux
from support.media import (
    LIPS_VIDEO,
    create_media,
    decode_audio,
    get_speech_onset_s,
    probe_streams,
    run_program,
)
from support.muxing import clear_mux_test_cache, install_mock_ffmpeg, probe_video, remux_speech

LIPS_DURATION_S = 3.32
CHUNK_HEADER_BYTES = 8
BEXT_TIME_REFERENCE_OFFSET = 338  # EBU Tech 3285


@pytest.mark.parametrize(
    ("frame_rate", "timecode_option", "expected_sample_count", "expected_time_reference"),
    [
        ("25", "", 13440, 0),
        ("25", "-timecode 10:00:00:01", 13440, 1_728_001_920),
        ("30000/1001", "-timecode 01:00:00;00", 11211, 172_799_827),
        ("24000/1001", "-timecode 01:00:00:00", 14014, 172_972_800),
    ],
)
def test_stem_has_duration_and_timecode_of_video(
    frame_rate, timecode_option, expected_sample_count, expected_time_reference, tmp_path
):
    source = f"-f lavfi -i color=s=16x16:r={frame_rate}"
    video_path = create_media(tmp_path / "in.mov", source, "-frames:v 7", timecode_option)
    stem_path = remux_speech(video_path, tmp_path / "stem.wav")
    info = soundfile.info(stem_path)
    assert (info.samplerate, info.subtype, info.channels, info.frames) == (48000, "PCM_24", 1, expected_sample_count)
    data = stem_path.read_bytes()
    offset = data.index(b"bext") + CHUNK_HEADER_BYTES + BEXT_TIME_REFERENCE_OFFSET
    assert struct.unpack_from("<Q", data, offset) == (expected_time_reference,)


def test_edit_changes_only_nearby_stem_samples(tmp_path):
    def render_stem(name, waveform):
        stem_path = remux_speech(LIPS_VIDEO, tmp_path / name, waveform, gain_db=-3.21)
        samples, _ = soundfile.read(stem_path, dtype="int32")
        return samples[:119_000]  # excludes the end of the speech, which also differs

    speech = load_stock_voice("alto").waveform[:40_000]
    edited_speech = np.concatenate([speech, speech[:999]])
    edited_speech[16000:24000] = 0
    changed_indices = np.flatnonzero(render_stem("original.wav", speech) != render_stem("edited.wav", edited_speech))
    resampler_radius = 200
    assert 48000 - resampler_radius < changed_indices[0] < changed_indices[-1] < 72000 + resampler_radius


def test_color_tags_and_hvc1_tag_are_preserved(tmp_path):
    expected_metadata = {
        "color_primaries": "bt2020",
        "color_transfer": "smpte2084",
        "color_space": "bt2020nc",
        "codec_tag_string": "hvc1",
    }
    color_filter = "setparams=color_primaries=bt2020:color_trc=smpte2084:colorspace=bt2020nc"
    options = f"-vf {color_filter} -frames:v 2 -pix_fmt yuv420p10le -c:v libx265 -tag:v hvc1"
    video_path = create_media(tmp_path / "in.mp4", "-f lavfi -i color=s=64x64", options)
    output_paths = [remux_speech(video_path, tmp_path / name) for name in ("out.mp4", "out.mov")]
    for path in (video_path, *output_paths):
        assert expected_metadata.items() <= probe_streams(path, "video")[0].items()


@pytest.mark.parametrize("codec", ["pcm_s16le", "flac"])
def test_timestamp_gap_in_retained_audio_is_filled(codec, tmp_path):
    def measure_duration_ms(path, stream_specifier):
        return len(run_program("ffmpeg", "-i", path, f"-map 0:{stream_specifier} -ar 1000 -f u8 -"))

    options = f"-f lavfi -i sine=d=3 -af aselect='not(between(t,1,1.5))' -c:v copy -c:a {codec}"
    video_path = create_media(tmp_path / "in.mkv", "-i", LIPS_VIDEO, options)
    assert measure_duration_ms(video_path, "a:0") < 2600
    output_path = remux_speech(video_path, tmp_path / "out.mov")
    assert probe_streams(output_path, "audio")[1]["codec_name"].startswith("pcm_")
    assert measure_duration_ms(output_path, "a:1") == pytest.approx(3000, abs=5)


def test_empty_speech_is_padded_to_video_duration(tmp_path):
    waveform = decode_audio(remux_speech(LIPS_VIDEO, tmp_path / "out.mp4", np.zeros(0)))
    assert len(waveform) >= round(LIPS_DURATION_S * 16000)
    assert not waveform.any()


def test_stereo_3d_box_is_written_to_mp4(tmp_path):
    video_path = create_media(tmp_path / "in.mkv", "-i", LIPS_VIDEO, "-c copy -metadata:s:v stereo_mode=left_right")
    assert b"st3d" in remux_speech(video_path, tmp_path / "out.mp4").read_bytes()


@pytest.mark.parametrize("keep_audio", [True, False])
@pytest.mark.parametrize("suffix", [".mov", ".mp4"])
def test_audio_stream_that_starts_before_video_does_not_shift_speech(suffix, keep_audio, tmp_path):
    options = "-f lavfi -i sine=d=4 -map 0 -map 1 -c:v copy -c:a mp2"
    video_path = create_media(tmp_path / "in.ts", "-itsoffset 0.5 -i", LIPS_VIDEO, options)
    pulse_at_one_second = np.concatenate([np.zeros(16000), np.hanning(80) / 2])
    output_path = remux_speech(video_path, tmp_path / f"out{suffix}", pulse_at_one_second, keep_audio=keep_audio)
    assert get_speech_onset_s(output_path) == pytest.approx(1, abs=0.003)


def test_failure_to_write_trailer_is_an_error(tmp_path, monkeypatch):
    """The MP4 index is written last, and FFmpeg 5 exits with status 0 if only that fails."""
    complete_byte_count = remux_speech(LIPS_VIDEO, tmp_path / "complete.mp4").stat().st_size
    max_block_count = (complete_byte_count - 1) // 512
    install_mock_ffmpeg(tmp_path, monkeypatch, f'trap "" XFSZ; ulimit -f {max_block_count}')
    with pytest.raises(DubError, match=r"could not be written.*File too large"):
        remux_speech(LIPS_VIDEO, tmp_path / "out.mp4")


def test_only_passed_mux_tests_of_the_same_format_are_cached(tmp_path, monkeypatch):
    tested_names = []

    def record_and_run_mux(mux_plan, *arguments, **options):
        tested_names.append(mux_plan.video.media.path.name)
        run_mux(mux_plan, *arguments, **options)

    def plan_new_video(name, options):
        video_path = create_media(tmp_path / name, "-f lavfi -i color=s=32x32", options)
        plan_mux(probe_video(video_path), tmp_path / "out.mp4", keep_audio=True)

    clear_mux_test_cache(monkeypatch)
    monkeypatch.setattr(mux_check, "run_mux", record_and_run_mux)
    plan_new_video("a.mov", "-t 1")
    plan_new_video("b.mov", "-t 2")
    assert tested_names == ["a.mov"]
    for name in ("c.mov", "d.mov"):
        with pytest.raises(DubError, match="does not support the prores"):
            plan_new_video(name, "-t 1 -c:v prores_ks")


def test_duration_with_timestamp_discontinuities_matches_output(tmp_path):
    segments = [
        create_media(tmp_path / f"{offset_s}.ts", "-i", LIPS_VIDEO, f"-output_ts_offset {offset_s}").read_bytes()
        for offset_s in (0, 45000, 9)
    ]
    video_path = tmp_path / "in.ts"
    video_path.write_bytes(b"".join(segments))
    expected_duration_s = len(segments) * LIPS_DURATION_S
    assert probe_video(video_path).duration_s == pytest.approx(expected_duration_s, abs=0.001)
    output_stream = probe_streams(remux_speech(video_path, tmp_path / "out.mp4"), "video")[0]
    assert float(output_stream["duration"]) == pytest.approx(expected_duration_s, abs=0.05)
