"""Reading a frame range yields the same frames as a full read, with or without a seek."""

import zlib
from functools import partial

import pytest

from l2s_dub.media.frames import read_frames
from l2s_dub.media.seeking import find_seek_point
from support.media import VARIABLE_RATE_OPTION, create_media, pack_i420, run_program
from support.muxing import probe_video

TEST_PATTERN = "-f lavfi -i testsrc2=s=64x48:d=16"
H264_OPTIONS = "-c:v libx264 -preset veryfast -g 40"


def compute_frame_checksums(video, frame_range=None):
    return [zlib.crc32(pack_i420(planes)) for planes in read_frames(video, frame_range)]


def create_h264_video(path, options="", frame_rate="25"):
    return create_media(path, f"{TEST_PATTERN}:r={frame_rate}", options, H264_OPTIONS)


def create_video_with_edit_list(path):
    create_media(path, "-ss 1.3 -i", create_h264_video(path.with_stem("untrimmed")), "-c copy")


def create_video_without_index(path):
    path.write_bytes(run_program("ffmpeg", TEST_PATTERN, H264_OPTIONS, "-f matroska -live 1 -"))


def create_video_with_discontinuity(path):
    segments = [
        run_program("ffmpeg", TEST_PATTERN, H264_OPTIONS, options, "-f mpegts -")
        for options in ("-t 8", "-ss 8 -output_ts_offset 99")
    ]
    path.write_bytes(b"".join(segments))


DELAYED_VIDEO_OPTIONS = f"-f lavfi -i sine=d=16 -vf setpts=PTS+0.5/TB {VARIABLE_RATE_OPTION} -output_ts_offset 10"
VARIABLE_RATE_OPTIONS = rf"-vf select=lt(t\,2)+not(mod(n\,3)) {VARIABLE_RATE_OPTION}"
# By file name: the function that creates the video, and whether a seek is expected (None if either is correct).
SEEK_CASES = {
    "ntsc.mp4": (partial(create_h264_video, frame_rate="30000/1001"), True),
    "edit-list.mp4": (create_video_with_edit_list, True),
    "delayed-video.ts": (partial(create_h264_video, options=DELAYED_VIDEO_OPTIONS), True),
    "variable-rate.mkv": (partial(create_h264_video, options=VARIABLE_RATE_OPTIONS, frame_rate="60"), True),
    "interlaced.mov": (partial(create_h264_video, options="-vf interlace -flags +ildct+ilme", frame_rate="50"), True),
    "no-index.mkv": (create_video_without_index, None),
    "open-gop.mp4": (partial(create_h264_video, options="-x264-params open-gop=1"), None),
    "intra-refresh.mp4": (partial(create_h264_video, options="-intra-refresh 1"), None),
    "discontinuity.ts": (create_video_with_discontinuity, False),
    "inferred-pts.avi": (lambda path: create_media(path, TEST_PATTERN, "-c:v mpeg4 -bf 2"), False),
}


@pytest.mark.parametrize("name", SEEK_CASES)
def test_frame_range_equals_slice_of_full_read(name, tmp_path):
    create_video, is_seek_expected = SEEK_CASES[name]
    create_video(tmp_path / name)
    video = probe_video(tmp_path / name)
    all_checksums = compute_frame_checksums(video)
    assert len(set(all_checksums)) > 250
    start_index = 333
    assert compute_frame_checksums(video, range(start_index, 999)) == all_checksums[start_index:]
    if is_seek_expected is not None:
        seek_point = find_seek_point(video.media, video.stream, start_index / 25)
        assert (seek_point is not None) == is_seek_expected


@pytest.mark.parametrize("name", ["in.avi", "in.mkv"])
def test_coarse_time_base_does_not_shift_frames(name, tmp_path):
    video_path = create_media(tmp_path / name, TEST_PATTERN, "-t 1 -c:v ffv1")
    data = b"".join(pack_i420(planes) for planes in read_frames(probe_video(video_path)))
    assert data == run_program("ffmpeg", "-i", video_path, "-f rawvideo -")


def test_short_and_empty_frame_ranges(tmp_path):
    video = probe_video(create_h264_video(tmp_path / "in.mp4", "-t 2"))
    all_checksums = compute_frame_checksums(video)
    for start, stop in [(0, 1), (7, 20), (49, 50), (9, 9), (50, 60)]:
        assert compute_frame_checksums(video, range(start, stop)) == all_checksums[start:stop]
