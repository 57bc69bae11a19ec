"""`read_frames` yields the same frames as the ffmpeg command, for many pixel formats and orientations."""

import struct

import numpy as np
import pytest

from l2s_dub import DubError
from l2s_dub.media.frames import read_frames
from support.media import create_media, pack_i420, run_program
from support.muxing import probe_video

TEST_PATTERN = "-f lavfi -i testsrc2=s=96x64:d=1.2"
ENCODINGS = {
    "rgb.mov": "-c:v qtrle",
    "palette.gif": "",
    "gray.mkv": "-c:v ffv1 -pix_fmt gray",
    "full-range.avi": "-c:v mjpeg -pix_fmt yuvj420p",
    "full-range.webm": "-vf scale=out_range=pc -color_range pc -c:v libvpx-vp9 -deadline realtime",
    "ten-bit.mov": "-c:v prores_ks",
    "reserved-tags.mp4": "-pix_fmt yuv422p -bsf:v h264_metadata=colour_primaries=3:transfer_characteristics=3",
    "b-frames.avi": "-c:v libx264 -bf 3",
    "b-frames.mpg": "-c:v mpeg2video -bf 2",
    "default.wmv": "",
}
# The coefficients (a, b, c, d) of all eight combinations of flips and right-angle rotations.
DISPLAY_MATRICES = [
    *((a, 0, 0, d) for a in (1, -1) for d in (1, -1)),
    *((0, b, c, 0) for b in (1, -1) for c in (1, -1)),
]


def read_luma(video_path):
    """Return the luma planes of `video_path`, with shape (frame, height, width)."""
    return np.array([luma for luma, _, _ in read_frames(probe_video(video_path))], float)


def read_luma_with_ffmpeg(video_path, height, width):
    """Return the luma planes that the ffmpeg command decodes from `video_path`, each `height` by `width`."""
    options = "-vf setpts=N/25/TB,scale=out_range=tv,format=yuv420p -f rawvideo -"
    data = run_program("ffmpeg", "-i", video_path, options)
    return np.frombuffer(data, np.uint8).reshape(-1, height * 3 // 2, width)[:, :height]


def read_i420_frames(video_path):
    return [pack_i420(planes) for planes in read_frames(probe_video(video_path))]


def pack_display_matrix(a, b, c, d):
    """Return the fixed-point matrix of an MP4 track header (ISO/IEC 14496-12) with coefficients `a` to `d`."""
    return struct.pack(">9i", *(round(value * 2**16) for value in (a, b, 0, c, d, 0, 0, 0)), 1 << 30)


def set_display_matrix(video_path, coefficients):
    """Replace the identity matrix in the track header of the MP4 file `video_path` with `coefficients`."""
    prefix, _, suffix = video_path.read_bytes().rpartition(pack_display_matrix(1, 0, 0, 1))
    video_path.write_bytes(prefix + pack_display_matrix(*coefficients) + suffix)


@pytest.mark.parametrize("name", ENCODINGS)
def test_luma_matches_ffmpeg(name, tmp_path):
    video_path = create_media(tmp_path / name, TEST_PATTERN, ENCODINGS[name])
    luma = read_luma(video_path)
    frame_count, height, width = luma.shape
    assert frame_count == 30
    frame_errors = np.abs(luma - read_luma_with_ffmpeg(video_path, height, width)).mean(axis=(1, 2))
    assert frame_errors.max() < 0.6


def test_stream_copy_of_avi_with_b_frames_is_read_in_display_order(tmp_path):
    avi_path = create_media(tmp_path / "in.avi", TEST_PATTERN, ENCODINGS["b-frames.avi"])
    mp4_path = create_media(tmp_path / "in.mp4", "-i", avi_path, "-c copy")
    assert np.array_equal(read_luma(mp4_path)[5:27], read_luma(avi_path)[5:27])


@pytest.mark.parametrize(("a", "b", "c", "d"), DISPLAY_MATRICES)
def test_display_matrix_is_applied(a, b, c, d, tmp_path):
    video_path = create_media(tmp_path / "in.mp4", TEST_PATTERN, "-t 0.2")
    coded_luma = read_luma(video_path)
    set_display_matrix(video_path, (a, b, c, d))
    y, x = np.indices(coded_luma.shape[1:])
    rows = b * x + d * y
    columns = a * x + c * y
    assert np.array_equal(read_luma(video_path)[:, rows - rows.min(), columns - columns.min()], coded_luma)


@pytest.mark.parametrize("degrees", [30, 60, 300])
def test_oblique_rotation_does_not_distort_frames(degrees, tmp_path):
    video_path = create_media(tmp_path / "in.mp4", TEST_PATTERN, "-t 0.2")
    expected_luma = read_luma(video_path)
    cos = np.cos(np.radians(degrees))
    sin = np.sin(np.radians(degrees))
    set_display_matrix(video_path, (cos, sin, -sin, cos))
    assert np.array_equal(read_luma(video_path), expected_luma)


@pytest.mark.parametrize("degrees", [89.7, 90.7])
def test_probed_size_matches_frame_size_near_a_right_angle(degrees, tmp_path):
    video_path = create_media(tmp_path / "in.mp4", TEST_PATTERN, "-t 0.2")
    coded_luma = read_luma(video_path)
    cos = np.cos(np.radians(degrees))
    sin = np.sin(np.radians(degrees))
    set_display_matrix(video_path, (cos, sin, -sin, cos))
    video = probe_video(video_path)
    luma = read_luma(video_path)
    assert luma.shape[1:] == (video.height, video.width)
    # A disagreement about the transposition would rescale the frame, which changes its pixel values.
    assert np.array_equal(np.sort(luma, axis=None), np.sort(coded_luma, axis=None))


def test_rotated_video_can_change_resolution(tmp_path):
    segments = [
        run_program("ffmpeg", f"-f lavfi -i color={color}:s={size}:d=0.4 -bf 0 -f h264 -")
        for color, size in (("black", "96x64"), ("white", "48x32"))
    ]
    bitstream_path = tmp_path / "in.h264"
    bitstream_path.write_bytes(b"".join(segments))
    video_path = create_media(tmp_path / "in.mp4", "-i", bitstream_path, "-c copy")
    set_display_matrix(video_path, (0, 1, -1, 0))
    luma = read_luma(video_path)
    assert luma.shape == (20, 96, 64)
    is_white = luma.mean(axis=(1, 2)) > 128
    assert is_white.tolist() == [False] * 10 + [True] * 10


def test_decoding_resumes_after_corrupt_packets(tmp_path):
    video_path = create_media(tmp_path / "in.mov", TEST_PATTERN, "-c:v mjpeg")
    intact_frames = read_i420_frames(video_path)
    data = bytearray(video_path.read_bytes())
    start = len(data) // 3
    stop = len(data) // 2
    data[start:stop] = bytes(stop - start)
    video_path.write_bytes(data)
    frames = read_i420_frames(video_path)
    assert np.array_equal(frames[20:], intact_frames[20:])
    assert not np.array_equal(frames[12], intact_frames[12])


def test_unknown_codec_error_names_the_file(tmp_path):
    video_path = create_media(tmp_path / "in.mov", TEST_PATTERN, "-c:v mjpeg")
    video_path.write_bytes(video_path.read_bytes().replace(b"jpeg", b"zzzz"))
    with pytest.raises(DubError, match=r"in\.mov"):
        read_luma(video_path)
