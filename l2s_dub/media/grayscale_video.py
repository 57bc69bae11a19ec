"""In-memory H.264 for the grayscale mouth crops of a training corpus.

decord decodes these quickly at random positions. It is not robust enough for arbitrary input videos.
"""

import io
import tempfile
from collections.abc import Sequence
from pathlib import Path

import ffmpeg
import numpy as np
from numpy.typing import NDArray

from l2s_dub.constants import VIDEO_FRAME_RATE
from l2s_dub.errors import DubError
from l2s_dub.media.process import get_file_url, run_ffmpeg
from l2s_dub.media.write_errors import FfmpegWriteError
from l2s_dub.utils.optional_imports import import_optional_module

ENCODER_OPTIONS = {
    "vcodec": "libx264",
    "pix_fmt": "yuv420p",
    "crf": 12,
    "preset": "veryfast",
    "threads": 1,
    # One key frame per second and no B frames, for fast random access.
    "g": VIDEO_FRAME_RATE,
    "bf": 0,
    # No extra key frames at scene cuts: if two key frames are adjacent, decord seeks one frame too early.
    "sc_threshold": 0,
}


def encode_grayscale_video(frames: NDArray[np.uint8]) -> bytes:
    """Return `frames`, of shape (frame, height, width), as the bytes of an MP4 file."""
    _, height, width = frames.shape
    raw_input = ffmpeg.input("pipe:", format="rawvideo", pix_fmt="gray", s=f"{width}x{height}", r=VIDEO_FRAME_RATE)
    with tempfile.TemporaryDirectory() as directory, tempfile.TemporaryFile() as raw_file:
        raw_file.write(frames.tobytes())
        raw_file.seek(0)
        path = Path(directory, "clip.mp4")
        try:
            with run_ffmpeg(raw_input.output(get_file_url(path), **ENCODER_OPTIONS), raw_file) as process:
                process.wait_until_written()
        except FfmpegWriteError as error:
            remedy = error.get_system_remedy(Path(directory).parent) or "Use an FFmpeg build with libx264"
            raise DubError("ffmpeg", f"cannot encode H.264 ({error})", remedy) from error
        return path.read_bytes()


def decode_grayscale_video(video_bytes: bytes, frame_indices: Sequence[int]) -> NDArray[np.uint8]:
    """Return the frames at `frame_indices` of the MP4 file `video_bytes`, with shape (frame, height, width)."""
    decord = import_optional_module("decord", "train")
    video_reader = decord.VideoReader(io.BytesIO(video_bytes), num_threads=1)
    rgb_frames = video_reader.get_batch(list(frame_indices)).asnumpy()
    return np.ascontiguousarray(rgb_frames[..., 1])
