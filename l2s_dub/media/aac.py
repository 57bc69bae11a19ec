"""AAC encoding of the synthesized speech with PyAV.

The FFmpeg 5 command would resample and encode on a single core, and its AAC encoder is slower than PyAV's.
"""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO

import av
import numpy as np

from l2s_dub.media.audio_blocks import FLOAT32_PCM, split_into_blocks
from l2s_dub.media.audio_encoding import OUTPUT_SAMPLE_RATE
from l2s_dub.media.process import get_file_url
from l2s_dub.media.resampling import create_audio_frame, resample_speech
from l2s_dub.utils.concurrency import prefetch_items
from l2s_dub.utils.temporary_outputs import create_temporary_output

BIT_RATE = 128_000
BLOCK_SAMPLE_COUNT = 4 * OUTPUT_SAMPLE_RATE
FF_QP2LAMBDA = 118  # FFmpeg's scale factor for `global_quality`
ENCODER_OPTIONS = {
    "aac_coder": "fast",
    # Constant quality 2. With a target bit rate, the encoder quantizes most frames several times.
    "flags": "+qscale",
    "global_quality": str(2 * FF_QP2LAMBDA),
    # Noise substitution and temporal noise shaping mask artifacts at low bit rates. At this quality they add error.
    "aac_pns": "0",
    "aac_tns": "0",
    "cutoff": "9000",  # Hz; the speech has no content above 8 kHz
}


@contextmanager
def encode_speech_as_aac(speech_file: IO[bytes], sample_count: int, gain_db: float) -> Iterator[Path]:
    """Yield the path of a temporary MP4 file with the 16 kHz float32 samples of `speech_file`, scaled by `gain_db`.

    The audio is trimmed or zero-padded to `sample_count` samples at `OUTPUT_SAMPLE_RATE`.
    """
    gain = np.float32(10 ** (gain_db / 20))
    with create_temporary_output(Path(tempfile.gettempdir())) as encoded_file:
        with (
            closing(prefetch_items(resample_speech(speech_file, OUTPUT_SAMPLE_RATE), buffer_size=2)) as chunks,
            av.open(get_file_url(encoded_file.path), "w", format="mp4") as container,
        ):
            stream = container.add_stream("aac", OUTPUT_SAMPLE_RATE, ENCODER_OPTIONS, layout="mono", bit_rate=BIT_RATE)
            sample_index = 0
            for waveform in split_into_blocks(chunks, FLOAT32_PCM, BLOCK_SAMPLE_COUNT, sample_count):
                frame = create_audio_frame(waveform * gain, OUTPUT_SAMPLE_RATE)
                frame.pts = sample_index
                container.mux(stream.encode(frame))
                sample_index += len(waveform)
            container.mux(stream.encode(None))
        yield encoded_file.path
