"""Sample rate conversion with FFmpeg's `aresample` filter, in this process."""

from collections.abc import Generator, Iterable, Iterator, Mapping
from typing import IO

import av
import numpy as np

from l2s_dub.array_types import Waveform
from l2s_dub.constants import SAMPLE_RATE
from l2s_dub.media.audio_blocks import FLOAT32_PCM
from l2s_dub.media.filters import apply_filter

RESAMPLER_TAP_COUNT = 128  # FFmpeg's default attenuates 7 to 8 kHz
# The `aresample` options for synthesized speech, both here and on the ffmpeg command line. An output sample depends
# only on the input within 4 ms of it, so a retake leaves the samples of other lines unchanged.
SPEECH_RESAMPLER_OPTIONS = {"filter_size": str(RESAMPLER_TAP_COUNT), "cutoff": "0.99"}
READ_BYTE_COUNT = 1 << 18


def create_audio_frame(waveform: Waveform, sample_rate: int) -> av.AudioFrame:
    """Return the mono `waveform` as a PyAV frame with `sample_rate`."""
    frame = av.AudioFrame.from_ndarray(waveform[None], "fltp", "mono")
    frame.sample_rate = sample_rate
    return frame


def resample_blocks(
    blocks: Iterable[Waveform], input_rate: int, output_rate: int, options: Mapping[str, str] = {}
) -> Iterator[bytes]:
    """Yield the mono `blocks` as float32 bytes, resampled from `input_rate` to `output_rate`.

    `options` are passed to `aresample`.
    """
    frames = (create_audio_frame(block, input_rate) for block in blocks)
    frame_format = f"sample_rate={input_rate}:sample_fmt=fltp:channel_layout=mono:time_base=1/{input_rate}"
    arguments = ":".join([str(output_rate), *(f"{name}={value}" for name, value in options.items())])
    for frame in apply_filter(frames, "abuffer", frame_format, "aresample", arguments):
        yield frame.to_ndarray().tobytes()


def resample_speech(speech_file: IO[bytes], sample_rate: int) -> Generator[bytes]:
    """Yield all of the 16 kHz float32 samples in `speech_file` as float32 bytes at `sample_rate`."""
    speech_file.seek(0)
    chunks = iter(lambda: speech_file.read(READ_BYTE_COUNT), b"")
    blocks = (np.frombuffer(chunk, FLOAT32_PCM) for chunk in chunks)
    yield from resample_blocks(blocks, SAMPLE_RATE, sample_rate, SPEECH_RESAMPLER_OPTIONS)
