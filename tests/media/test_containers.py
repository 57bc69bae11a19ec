"""In every container, the input's streams are preserved and the speech is synchronized with the video."""

import pytest

from l2s_dub import DubError, Options, dub
from support.media import (
    FAST_ENCODE_OPTIONS,
    FRAME_TOLERANCE_S,
    LIPS_VIDEO,
    assert_same_speech,
    create_media,
    decode_audio,
    get_first_frame_s,
    get_speech_onset_s,
    hash_packets,
    probe_metadata,
    probe_streams,
    run_program,
)

TS_PACKET_BYTES = 188
# By suffix: the options that encode the input, and the expected codec of the dub track.
CONTAINER_CASES = {
    ".mkv": ("-c copy", "flac"),
    ".ts": ("-c copy", "aac"),
    ".mov": ("-c:v prores_ks -profile:v 0 -c:a pcm_s24le", "pcm_s24le"),
    ".mxf": ("-c:v dnxhd -profile:v dnxhr_lb -pix_fmt yuv422p -ar 48000 -c:a pcm_s24le", "pcm_s24le"),
    ".webm": ("-c:v libvpx -deadline realtime -b:v 1M", "opus"),
    ".avi": ("-c:v mpeg4 -q:v 2 -c:a pcm_s16le", "pcm_s16le"),
    ".mpg": ("-q:v 2", "mp2"),
}


def assert_same_onset(plan, expected_plan, delay_s=0.0, tolerance_s=FRAME_TOLERANCE_S):
    """Assert that the audio of `plan` starts `delay_s` after that of `expected_plan`, within `tolerance_s`."""
    expected_onset_s = get_speech_onset_s(expected_plan.output) + delay_s
    assert get_speech_onset_s(plan.output) == pytest.approx(expected_onset_s, abs=tolerance_s)


def probe_audio_codecs(path):
    return [stream["codec_name"] for stream in probe_streams(path, "audio")]


@pytest.mark.parametrize("suffix", CONTAINER_CASES)
def test_video_is_copied_and_speech_is_synchronized(dubber, baseline_plan, video_with_audio, suffix, tmp_path):
    input_options, expected_codec = CONTAINER_CASES[suffix]
    video_path = create_media(tmp_path / f"in{suffix}", "-i", video_with_audio, input_options)
    plan = dubber.dub(video_path, tmp_path / f"out{suffix}")
    assert_same_speech(plan, baseline_plan)
    assert_same_onset(plan, baseline_plan, tolerance_s=1.5 * FRAME_TOLERANCE_S)
    assert probe_audio_codecs(plan.output) == [expected_codec, *probe_audio_codecs(video_path)]
    assert hash_packets(plan.output) == hash_packets(video_path)


@pytest.fixture
def multitrack_video(video_with_audio, tmp_path):
    """The sample with mono and 5.1 audio, subtitles, a chapter and custom tags."""
    subtitle_path = tmp_path / "subtitles.srt"
    subtitle_path.write_text("1\n00:00:01,000 --> 00:00:02,000\nHello\n")
    metadata_path = tmp_path / "metadata.txt"
    metadata_path.write_text(";FFMETADATA1\ntitle=Reel\nscene=12\n[CHAPTER]\nTIMEBASE=1/1\nSTART=0\nEND=2\ntitle=One\n")
    inputs = ["-i", video_with_audio, "-i", subtitle_path, "-i", metadata_path]
    options = "-map 0:v -map 0:a -map 0:a -map 1 -map_metadata 2 -c:v copy -c:a aac -ac:a:1 6 -c:s srt"
    tags = "-metadata:s:a:1 title=Surround -metadata:s:a:1 language=fra"
    return create_media(tmp_path / "in.mkv", *inputs, options, tags)


@pytest.mark.parametrize("suffix", [".mkv", ".mp4", ".mov"])
def test_audio_subtitles_chapters_and_tags_are_preserved(dubber, multitrack_video, suffix, tmp_path):
    output_path = dubber.dub(multitrack_video, tmp_path / f"out{suffix}").output
    audio_streams = probe_streams(output_path, "audio")
    assert [stream["channels"] for stream in audio_streams] == [1, 1, 6]
    assert [stream["disposition"]["default"] for stream in audio_streams] == [1, 0, 0]
    assert "Synthetic speech (l2s-dub)" in audio_streams[0]["tags"].values()
    assert {"Surround", "fra"} <= set(audio_streams[2]["tags"].values())
    assert hash_packets(output_path, "a:2") == hash_packets(multitrack_video, "a:1")
    assert b"Hello" in run_program("ffmpeg", "-i", output_path, "-map 0:s -f srt -")
    metadata = probe_metadata(output_path)
    assert [chapter["tags"]["title"] for chapter in metadata["chapters"]] == ["One"]
    assert {"Reel", "12"} <= set(metadata["format"]["tags"].values())


def test_dropped_stream_is_reported(dubber, multitrack_video, tmp_path):
    plan = dubber.dub(multitrack_video, tmp_path / "out.mpg")
    assert any("subtitle" in note and "dropped" in note for note in plan.notes)


def test_replace_mode_drops_original_audio(video_with_audio, tmp_path):
    plan = dub(video_with_audio, tmp_path / "out.mp4", Options(audio="replace", steps=1))
    assert len(probe_streams(plan.output, "audio")) == 1


@pytest.mark.parametrize("suffix", [".ts", ".mp4", ".mkv"])
def test_video_start_offset_is_preserved(dubber, baseline_plan, video_with_audio, suffix, tmp_path):
    inputs = ["-itsoffset 0.5 -i", video_with_audio, "-i", video_with_audio]
    video_path = create_media(tmp_path / "in.ts", *inputs, "-map 0:v -map 1:a -c copy -output_ts_offset 10")
    input_offset_s = get_first_frame_s(video_path, "v:0") - get_first_frame_s(video_path, "a:0")
    assert input_offset_s > 0.45

    plan = dubber.dub(video_path, tmp_path / f"out{suffix}")
    assert_same_speech(plan, baseline_plan)
    assert_same_onset(plan, baseline_plan)
    output_offset_s = get_first_frame_s(plan.output, "v:0") - get_first_frame_s(plan.output, "a:1")
    assert output_offset_s == pytest.approx(input_offset_s, abs=0.03)

    replace_plan = dub(video_path, tmp_path / f"replaced{suffix}", Options(audio="replace", steps=1))
    assert_same_onset(replace_plan, baseline_plan)


# Matroska has no edit list, so it displays the trimmed frames again.
@pytest.mark.parametrize(("suffix", "output_delay_s"), [(".mp4", -0.32), (".mkv", 0)])
def test_speech_is_synchronized_after_edit_list_trim(dubber, baseline_plan, suffix, output_delay_s, tmp_path):
    video_path = create_media(tmp_path / "in.mp4", "-ss 0.32 -i", LIPS_VIDEO, "-c copy")
    assert len(hash_packets(video_path)) == len(hash_packets(LIPS_VIDEO))
    plan = dubber.dub(video_path, tmp_path / f"out{suffix}")
    assert_same_speech(plan, baseline_plan, delay_s=-0.32)
    assert_same_onset(plan, baseline_plan, delay_s=output_delay_s)


def test_speech_is_synchronized_if_stream_starts_between_keyframes(dubber, baseline_plan, tmp_path):
    options = "-vf tpad=start=25:start_mode=clone -c:v libx264 -g 25 -sc_threshold 0 -muxrate 2M"
    complete_path = create_media(tmp_path / "complete.ts", "-i", LIPS_VIDEO, "-f lavfi -i sine=d=4.3", options)
    video_path = tmp_path / "in.ts"
    video_path.write_bytes(complete_path.read_bytes()[600 * TS_PACKET_BYTES :])
    plan = dubber.dub(video_path, tmp_path / "out.mkv")
    assert_same_speech(plan, baseline_plan)
    assert_same_onset(plan, baseline_plan)


def test_drop_frame_timecode_is_preserved(dubber, tmp_path):
    options = f"-r 30000/1001 -timecode 01:00:00;00 {FAST_ENCODE_OPTIONS}"
    video_path = create_media(tmp_path / "in.mov", "-i", LIPS_VIDEO, options)
    plan = dubber.dub(video_path, tmp_path / "out.mov")
    assert [stream["tags"]["timecode"] for stream in probe_streams(plan.output, "data")] == ["01:00:00;00"]
    assert not plan.notes


@pytest.mark.parametrize("frame_count", [1, 7, 81])
def test_audio_duration_equals_video_duration(dubber, frame_count, tmp_path):
    video_path = create_media(tmp_path / "in.mp4", "-i", LIPS_VIDEO, f"-frames:v {frame_count} {FAST_ENCODE_OPTIONS}")
    plan = dubber.dub(video_path, tmp_path / "out.wav")
    assert len(decode_audio(plan.output, 48000)) == frame_count * 48000 // 25


def test_file_without_header_duration_is_dubbed(dubber, baseline_plan, tmp_path):
    video_path = tmp_path / "in.mkv"
    video_path.write_bytes(run_program("ffmpeg", "-i", LIPS_VIDEO, "-c copy -f matroska -live 1 -"))
    assert "duration" not in probe_metadata(video_path)["format"]
    assert_same_speech(dubber.dub(video_path, tmp_path / "out.mkv"), baseline_plan)


def test_unsupported_video_codec_is_rejected_before_model_loading(tmp_path, forbid_model_loading):
    video_path = create_media(tmp_path / "in.mov", "-i", LIPS_VIDEO, "-frames:v 5 -c:v prores_ks")
    with pytest.raises(DubError, match=r"prores.*Use the output extension \.mov"):
        dub(video_path, tmp_path / "out.mp4")
