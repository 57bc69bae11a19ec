"""Creating and inspecting test media with the FFmpeg commands only, independently of the code under test."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

SAMPLES_DIRECTORY = Path(__file__).parents[2] / "samples"
LIPS_VIDEO = SAMPLES_DIRECTORY / "lips.mp4"
LIPS_TEXT = "place green with q seven again"
SCRIPT_VIDEO = SAMPLES_DIRECTORY / "script.mp4"
SCRIPT_TEXT = "Good morning, and welcome to the cutting room."
FAST_ENCODE_OPTIONS = "-preset ultrafast -crf 18"
FRAME_TOLERANCE_S = 0.041  # one video frame, plus rounding
ONSET_AMPLITUDE_RATIO = 0.2  # of the peak


def run_program(program, *arguments):
    """Run ffmpeg or ffprobe and return its stdout. In `arguments`, a string is split at spaces, and a path is not."""
    command_line = [program, "-v", "error"]
    for argument in arguments:
        command_line += argument.split() if isinstance(argument, str) else [f"file:{argument}"]
    return subprocess.run(command_line, check=True, capture_output=True, input=b"").stdout


VARIABLE_RATE_OPTION = "-fps_mode vfr" if b"-fps_mode" in run_program("ffmpeg", "-h long") else "-vsync vfr"


def create_media(output_path, *arguments):
    """Run ffmpeg with `arguments` to write `output_path`, and return that path."""
    run_program("ffmpeg", *arguments, output_path)
    return output_path


def create_filtered_video(directory, filters, source=LIPS_VIDEO):
    """Write `source` through the video `filters` to in.mp4 in `directory`, without audio, and return that path."""
    return create_media(directory / "in.mp4", "-i", source, f"-an -vf {filters} {FAST_ENCODE_OPTIONS}")


def probe_metadata(path):
    """Return ffprobe's description of the streams, format and chapters of `path`."""
    return json.loads(run_program("ffprobe", "-show_streams -show_format -show_chapters -of json", path))


def probe_streams(path, codec_type):
    """Return ffprobe's description of each stream of `codec_type` in `path`."""
    return [stream for stream in probe_metadata(path)["streams"] if stream["codec_type"] == codec_type]


def hash_packets(path, stream_specifier="v:0"):
    """Return the MD5 of each packet in the stream `stream_specifier` of `path`."""
    table = run_program("ffmpeg", "-i", path, f"-map 0:{stream_specifier} -c copy -f framemd5 -").decode()
    return [row.split(",")[5] for row in table.splitlines() if not row.startswith("#")]


def decode_audio(path, sample_rate=16000):
    """Return the first audio stream of `path` as a mono float32 waveform at `sample_rate`."""
    return np.frombuffer(run_program("ffmpeg", "-i", path, f"-map 0:a:0 -ac 1 -ar {sample_rate} -f f32le -"), "<f4")


def get_first_frame_s(path, stream_specifier):
    """Return the presentation time of the first decoded frame in the stream `stream_specifier` of `path`."""
    options = f"-select_streams {stream_specifier} -show_frames -read_intervals %+#80 -of json"
    frames = json.loads(run_program("ffprobe", options, path))["frames"]
    return float(frames[0]["best_effort_timestamp_time"])


def get_speech_onset_s(path):
    """Return the onset of the first audio stream of `path`, in seconds from its first video frame."""
    sample_rate = 16000
    amplitude = np.abs(decode_audio(path, sample_rate))
    onset_index = np.argmax(amplitude > ONSET_AMPLITUDE_RATIO * amplitude.max())
    return onset_index / sample_rate + get_first_frame_s(path, "a:0") - get_first_frame_s(path, "v:0")


def get_words(plan):
    """Return the words of all lines of `plan`."""
    return [word for line in plan.lines for word in line.words]


def get_text(plan):
    """Return the words of `plan` as one string."""
    return " ".join(word.text for word in get_words(plan))


def assert_same_speech(plan, expected_plan, delay_s=0.0, tolerance_s=FRAME_TOLERANCE_S):
    """Assert that `plan` voices the words of `expected_plan`, each starting `delay_s` later, within `tolerance_s`."""
    assert get_text(plan) == get_text(expected_plan)
    assert not plan.unvoiced
    start_times_s = [word.start_s - delay_s for word in get_words(plan)]
    expected_times_s = [word.start_s for word in get_words(expected_plan)]
    assert start_times_s == pytest.approx(expected_times_s, abs=tolerance_s)


def unpack_i420(image):
    """Return the Y, U and V planes of `image`, which has OpenCV's I420 layout."""
    height = len(image) * 2 // 3
    chroma_u, chroma_v = image[height:].reshape(2, height // 2, -1)
    return image[:height], chroma_u, chroma_v


def pack_i420(planes):
    """Return the Y, U and V `planes` as one image in OpenCV's I420 layout."""
    width = planes[0].shape[1]
    return np.concatenate([plane.ravel() for plane in planes]).reshape(-1, width)
