"""Videos with unusual frame rates, pixel formats and defects are dubbed with the same words at the same times."""

import os

import numpy as np
import pytest

from l2s_dub import DubError, UnreadableError
from l2s_dub.media.frames import read_frames
from l2s_dub.media.probe import probe_media
from support.media import (
    FAST_ENCODE_OPTIONS,
    FRAME_TOLERANCE_S,
    LIPS_VIDEO,
    VARIABLE_RATE_OPTION,
    assert_same_speech,
    create_filtered_video,
    create_media,
    hash_packets,
    probe_streams,
    run_program,
)
from support.muxing import probe_video

# Each case is a filter graph, and a key and value of the stream metadata that the result must have.
FORMAT_CASES = {
    "29.97-fps": ("fps=30000/1001", "r_frame_rate", "30000/1001"),
    "24-fps": ("fps=24", "r_frame_rate", "24/1"),
    "12-fps": ("fps=12", "r_frame_rate", "12/1"),
    "50-fps": ("fps=50", "r_frame_rate", "50/1"),
    "60-fps": ("fps=60", "r_frame_rate", "60/1"),
    "10-bit": ("format=yuv420p10le", "pix_fmt", "yuv420p10le"),
    "full-range": ("format=yuvj422p", "pix_fmt", "yuvj422p"),
    "anamorphic": ("setsar=1,scale=iw*3/4:ih", "sample_aspect_ratio", "4:3"),
    "odd-size": ("format=yuv444p,scale=481:361", "width", 481),
    "interlaced": ("fps=50,interlace -flags +ildct+ilme", "field_order", "tt"),
    "dark-grayscale": ("hue=s=0,eq=brightness=-0.15", "width", 480),
    "small-face-in-4k": ("scale=480:-2,pad=3840:2160:2800:300", "width", 3840),
    "close-up": ("crop=180:200:150:90,scale=540:600", "width", 540),
    "one-black-frame": (r"drawbox=c=black:t=fill:enable=eq(n\,40)", "width", 480),
}
ROTATION_FILTERS = {90: "transpose=1", 180: "hflip,vflip", 270: "transpose=2"}  # by clockwise degrees


def decode_thumbnails(video_path):
    """Return the frames of `video_path` in grayscale at 240x180, with shape (frame, height, width)."""
    data = run_program("ffmpeg", "-i", video_path, "-vf scale=240:180 -pix_fmt gray -f rawvideo -")
    return np.frombuffer(data, np.uint8).reshape(-1, 180, 240).astype(np.float32)


def create_video_with_rotation_metadata(directory, degrees):
    """Write the sample to `directory`, rotated by `degrees`, with a display matrix that makes it upright again."""
    rotated_path = create_filtered_video(directory, ROTATION_FILTERS[degrees])
    output_path = directory / "with-matrix.mp4"
    if b"display_rotation" in run_program("ffmpeg", "-h full"):
        return create_media(output_path, f"-display_rotation {degrees} -i", rotated_path, "-c copy")
    return create_media(output_path, "-i", rotated_path, f"-c copy -metadata:s:v rotate={degrees}")


def probe_rotation_degrees(video_path):
    return probe_streams(video_path, "video")[0]["side_data_list"][0]["rotation"] % 360


def create_hdr_video(directory, transfer):
    """Write the sample to `directory` as 10-bit BT.2020 HEVC with the `transfer` function."""
    filters = f"zscale=tin=bt709:pin=bt709:min=bt709:t={transfer}:p=bt2020:m=bt2020nc:npl=203,format=yuv420p10le"
    options = f"-an -vf {filters} -c:v libx265 {FAST_ENCODE_OPTIONS}"
    tags = f"-tag:v hvc1 -color_primaries bt2020 -color_trc {transfer} -colorspace bt2020nc"
    return create_media(directory / "in.mp4", "-i", LIPS_VIDEO, options, tags)


def create_browser_recording(directory):
    """Write the sample to `directory` as a browser's MediaRecorder would.

    That is VP8 with irregular millisecond timestamps, no duration or index, and a change of resolution.
    """
    options = f"{VARIABLE_RATE_OPTION} -enc_time_base 1/1000 -c:v libvpx -deadline realtime -b:v 1M"
    jitter_filters = r"settb=1/1000,setpts=PTS+4*mod(N\,3)"
    filters_by_segment = {
        "first.webm": f"trim=end_frame=40,{jitter_filters}",
        "second.webm": f"trim=start_frame=40,{jitter_filters},scale=iw*2/3:-2",
    }
    for name, filters in filters_by_segment.items():
        create_media(directory / name, "-i", LIPS_VIDEO, f"-an -vf {filters},setpts=PTS-STARTPTS {options}")
    playlist_path = directory / "segments.txt"
    playlist_path.write_text("".join(f"file {name}\n" for name in filters_by_segment))
    video_path = directory / "in.webm"
    video_path.write_bytes(run_program("ffmpeg", "-f concat -i", playlist_path, "-c copy -f webm -live 1 -"))
    return video_path


@pytest.mark.parametrize(("filters", "metadata_key", "expected_value"), FORMAT_CASES.values(), ids=FORMAT_CASES)
def test_video_format_does_not_change_speech(dubber, baseline_plan, filters, metadata_key, expected_value, tmp_path):
    video_path = create_filtered_video(tmp_path, filters)
    assert probe_streams(video_path, "video")[0][metadata_key] == expected_value
    plan = dubber.dub(video_path, tmp_path / "out.mp4")
    assert_same_speech(plan, baseline_plan)
    assert hash_packets(plan.output) == hash_packets(video_path)


def test_variable_frame_rate_stays_synchronized(dubber, baseline_plan, tmp_path):
    filters = rf"tpad=start=50:start_mode=clone,select=gt(t\,2.2)+not(mod(n\,5)) {VARIABLE_RATE_OPTION}"
    video_path = create_filtered_video(tmp_path, filters)
    assert int(probe_streams(video_path, "video")[0]["nb_frames"]) < 95
    assert_same_speech(dubber.dub(video_path, tmp_path / "out.mp4"), baseline_plan, delay_s=2)


@pytest.mark.parametrize("degrees", ROTATION_FILTERS)
def test_rotation_metadata_is_applied_and_preserved(dubber, baseline_plan, degrees, tmp_path):
    video_path = create_video_with_rotation_metadata(tmp_path, degrees)
    assert probe_rotation_degrees(video_path) == degrees
    plan = dubber.dub(video_path, tmp_path / "out.mp4")
    assert_same_speech(plan, baseline_plan)
    assert probe_rotation_degrees(plan.output) == degrees


@pytest.mark.parametrize("filters", [*ROTATION_FILTERS.values(), "vflip"])
def test_rotation_without_metadata_does_not_change_speech(dubber, baseline_plan, filters, tmp_path):
    with dubber.analysed(create_filtered_video(tmp_path, filters)) as analysis:
        assert_same_speech(analysis.plan, baseline_plan)


@pytest.mark.parametrize("transfer", ["smpte2084", "arib-std-b67"])
def test_hdr_video_is_dubbed_and_its_color_tags_are_preserved(dubber, baseline_plan, transfer, tmp_path):
    if b"zscale" not in run_program("ffmpeg", "-filters") or b"libx265" not in run_program("ffmpeg", "-encoders"):
        pytest.skip("creating HDR video requires an FFmpeg with zscale and libx265")
    expected_metadata = {"codec_tag_string": "hvc1", "color_transfer": transfer, "color_primaries": "bt2020"}
    video_path = create_hdr_video(tmp_path, transfer)
    assert expected_metadata.items() <= probe_streams(video_path, "video")[0].items()
    plan = dubber.dub(video_path, tmp_path / "out.mov")
    assert_same_speech(plan, baseline_plan)
    assert expected_metadata.items() <= probe_streams(plan.output, "video")[0].items()


def test_blur_does_not_change_speech(dubber, baseline_plan, tmp_path):
    def measure_sharpness(path):
        return np.square(np.diff(decode_thumbnails(path))).mean()

    video_path = create_filtered_video(tmp_path, "gblur=sigma=2")
    assert measure_sharpness(video_path) < 0.7 * measure_sharpness(LIPS_VIDEO)
    assert_same_speech(dubber.dub(video_path, tmp_path / "out.wav"), baseline_plan)


def test_flash_frames_do_not_split_the_line(dubber, baseline_plan, tmp_path):
    filters = r"eq=brightness=0.35:enable=eq(n\,28),drawbox=c=white:t=fill:enable=eq(n\,50)"
    video_path = create_filtered_video(tmp_path, filters)
    brightness_changes = np.diff(decode_thumbnails(video_path).mean(axis=(1, 2)))
    assert np.flatnonzero(brightness_changes > 50).tolist() == [27, 49]
    plan = dubber.dub(video_path, tmp_path / "out.wav")
    assert_same_speech(plan, baseline_plan)
    assert [line.face for line in plan.lines] == [1]


def test_occluded_mouth_is_not_voiced(dubber, tmp_path):
    def measure_mouth_motion(path):
        return decode_thumbnails(path)[:, 110:145, 95:145].std(axis=0).max()

    video_path = create_filtered_video(tmp_path, "drawbox=180:215:120:80:0x90b0c0:t=fill")
    assert measure_mouth_motion(video_path) < 2 < measure_mouth_motion(LIPS_VIDEO)
    assert dubber.dub(video_path, tmp_path / "out.wav").lines == ()


def test_speaker_in_profile_is_unreadable(dubber, real_data_directory, tmp_path):
    video_path = create_media(tmp_path / "in.mp4", "-i", real_data_directory / "wild/chem_nd6.mp4", "-t 2 -c copy")
    with pytest.raises(UnreadableError):
        dubber.dub(video_path, tmp_path / "out.wav")


def test_timestamp_gap_stays_synchronized(dubber, baseline_plan, tmp_path):
    options = rf"-vf setpts=PTS+gt(N\,3)*2/TB {VARIABLE_RATE_OPTION} {FAST_ENCODE_OPTIONS}"
    video_path = create_media(tmp_path / "in.mkv", "-i", LIPS_VIDEO, options)
    assert len(hash_packets(video_path)) == len(hash_packets(LIPS_VIDEO))
    assert_same_speech(dubber.dub(video_path, tmp_path / "out.mkv"), baseline_plan, delay_s=2)


def test_browser_recording_is_dubbed(dubber, baseline_plan, tmp_path):
    video_path = create_browser_recording(tmp_path)
    frame_widths = run_program("ffprobe", "-show_entries frame=width -of csv=p=0", video_path).split()
    assert set(frame_widths) == {b"480", b"320"}
    assert probe_media(video_path).header_duration_s is None
    assert_same_speech(dubber.dub(video_path, tmp_path / "out.webm"), baseline_plan)


def test_interlaced_video_can_change_resolution(tmp_path):
    def encode_segment(color, size, start_s):
        options = f"-vf setfield=tff -flags +ildct+ilme -output_ts_offset {start_s} -f mpegts -"
        return run_program("ffmpeg", f"-f lavfi -i color={color}:s={size}:d=1", options)

    video_path = tmp_path / "in.ts"
    video_path.write_bytes(encode_segment("black", "128x96", 1) + encode_segment("white", "64x48", 2))
    assert probe_streams(video_path, "video")[0]["field_order"] == "tt"
    is_white = [luma[0, 0] > 128 for luma, _, _ in read_frames(probe_video(video_path))]
    assert is_white == [False] * 25 + [True] * 25


def test_cut_to_another_camera_angle_does_not_split_the_line(dubber, baseline_plan, tmp_path):
    filters = r"split[a][b];[b]hflip,scale=600:450,crop=480:360[c];[a][c]overlay=enable=between(t\,1.3\,2)"
    plan = dubber.dub(create_filtered_video(tmp_path, filters), tmp_path / "out.wav")
    assert_same_speech(plan, baseline_plan, tolerance_s=2 * FRAME_TOLERANCE_S)
    assert len(plan.lines) == 1


def test_face_keeps_its_id_after_one_second_of_black(dubber, baseline_plan, tmp_path):
    options = rf"-vf drawbox=c=black:t=fill:enable=between(t\,2.8\,3.8) {FAST_ENCODE_OPTIONS}"
    video_path = create_media(tmp_path / "in.mp4", "-stream_loop 1 -i", LIPS_VIDEO, options)
    plan = dubber.dub(video_path, tmp_path / "out.wav")
    assert [line.text for line in plan.lines] == [baseline_plan.lines[0].text] * 2
    assert [line.face for line in plan.lines] == [1, 1]


def test_low_frame_rate_is_rejected(dubber, tmp_path):
    with pytest.raises(DubError, match=r"\b5 (frames|fps).*\b12\b"):
        dubber.dub(create_filtered_video(tmp_path, "fps=5"), tmp_path / "out.wav")


@pytest.mark.skipif(os.name == "nt", reason="command-line arguments cannot contain invalid UTF-8 on Windows")
def test_tags_with_invalid_utf8_are_accepted(dubber, baseline_plan, video_with_audio, tmp_path):
    tag = os.fsdecode(b"title=caf\xe9")
    options = f"-c copy -metadata {tag} -metadata:s {tag}"
    video_path = create_media(tmp_path / "in.mkv", "-i", video_with_audio, options)
    assert dubber.dub(video_path, tmp_path / "out.mkv").lines[0].text == baseline_plan.lines[0].text
