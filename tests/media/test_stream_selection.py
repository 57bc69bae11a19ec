"""The main video stream is selected among thumbnail tracks, and cover art stays cover art."""

import pytest

from l2s_dub.media.mux_planning import plan_mux
from support.media import (
    LIPS_VIDEO,
    assert_same_speech,
    create_media,
    hash_packets,
    probe_metadata,
    probe_streams,
    run_program,
)
from support.muxing import probe_video, remux_speech


def create_video_with_leading_track(path, source_filter):
    """Write `path` with a default video track from lavfi's `source_filter`, followed by the sample's video."""
    options = "-map 0 -map 1:v -c:v:0 mjpeg -c:v:1 copy -disposition:v:0 default -disposition:v:1 0"
    return create_media(path, f"-f lavfi -i {source_filter} -i", LIPS_VIDEO, options)


def create_video_with_cover_art(path, extra_options=""):
    """Write the sample to `path` with a JPEG as its cover art, and return the path and the JPEG's bytes."""
    image_path = create_media(path.with_name("front.jpg"), "-f lavfi -i testsrc=s=64x64 -frames:v 1")
    if path.suffix == ".mkv":
        font_path = path.with_name("font.ttf")
        font_path.write_bytes(b"font")
        tags = "-metadata:s:1 mimetype=image/jpeg -metadata:s:2 mimetype=font/ttf"
        create_media(path, "-i", LIPS_VIDEO, "-c copy -attach", image_path, "-attach", font_path, tags, extra_options)
    else:
        options = "-map 0 -map 1 -c copy -disposition:1 attached_pic"
        create_media(path, "-i", LIPS_VIDEO, "-i", image_path, options, extra_options)
    return path, image_path.read_bytes()


@pytest.mark.parametrize("suffix", [".mov", ".mkv"])
@pytest.mark.parametrize("source_filter", ["color=s=1280x720:r=25:d=0.04", "color=s=64x64:r=1:d=4"])
def test_thumbnail_track_is_not_selected(source_filter, suffix, tmp_path):
    video = probe_video(create_video_with_leading_track(tmp_path / f"in{suffix}", source_filter))
    assert video.stream.index == 1
    assert video.duration_s == pytest.approx(3.32)


def test_default_track_is_selected_among_full_length_tracks(tmp_path):
    video_path = create_video_with_leading_track(tmp_path / "in.mkv", "color=s=64x64:r=25:d=3")
    assert probe_video(video_path).stream.index == 0


def test_video_with_leading_thumbnail_is_dubbed(dubber, baseline_plan, tmp_path):
    video_path = create_video_with_leading_track(tmp_path / "in.mov", "color=s=64x64:r=25:d=0.04")
    plan = dubber.dub(video_path, tmp_path / "out.mov")
    assert_same_speech(plan, baseline_plan)
    assert hash_packets(plan.output, "v:0") == hash_packets(LIPS_VIDEO)
    assert [stream["disposition"]["default"] for stream in probe_streams(plan.output, "video")] == [1, 0]


@pytest.mark.parametrize(
    ("input_suffix", "output_suffix", "expected_filenames"),
    [
        (".mkv", ".mkv", {"front.jpg", "font.ttf"}),
        (".mp4", ".mkv", {"cover.jpg"}),
        (".mp4", ".mp4", set()),
        (".mkv", ".mp4", set()),
    ],
)
def test_cover_art_stays_cover_art(input_suffix, output_suffix, expected_filenames, tmp_path):
    video_path, image_bytes = create_video_with_cover_art(tmp_path / f"in{input_suffix}")
    output_path = remux_speech(video_path, tmp_path / f"out{output_suffix}")
    assert [stream["disposition"]["attached_pic"] for stream in probe_streams(output_path, "video")] == [0, 1]
    assert run_program("ffmpeg", "-i", output_path, "-map 0:v:1 -c copy -f image2pipe -") == image_bytes
    filenames = {stream.get("tags", {}).get("filename") for stream in probe_metadata(output_path)["streams"]}
    assert filenames - {None} == expected_filenames


@pytest.mark.parametrize(("suffix", "input_options"), [(".mov", ""), (".ts", ""), (".mp4", "-metadata scene=12")])
def test_cover_art_that_cannot_be_stored_is_dropped_with_a_note(suffix, input_options, tmp_path):
    video_path, _ = create_video_with_cover_art(tmp_path / "in.mkv", input_options)
    output_path = tmp_path / f"out{suffix}"
    mux_plan = plan_mux(probe_video(video_path), output_path, keep_audio=True)
    assert any("(cover art, mjpeg) is dropped" in note for note in mux_plan.notes)
    assert len(probe_streams(remux_speech(video_path, output_path), "video")) == 1
