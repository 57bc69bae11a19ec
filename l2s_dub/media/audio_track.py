"""The sample format of an input audio stream, and the selection of the main audio track."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from l2s_dub.array_types import Waveform
from l2s_dub.errors import DubError
from l2s_dub.media.audio_blocks import BLOCK_DURATION_S
from l2s_dub.media.probe import MediaInfo, StreamInfo, get_original_audio_streams, get_usable_audio_streams

DTYPE_BY_PCM_FORMAT = {"s16le": "<i2", "s32le": "<i4", "f32le": "<f4", "f64le": "<f8"}
PCM_FORMAT_BY_SAMPLE_FORMAT = {"u8": "s16le", "s16": "s16le", "s32": "s32le", "dbl": "f64le"}  # otherwise f32le
LOSSLESS_CODEC_PREFIXES = ("pcm_", "flac", "alac", "wavpack")


@dataclass(frozen=True)
class AudioTrack:
    """An input audio stream, with the format of its decoded samples."""

    stream: StreamInfo
    sample_rate: int
    channel_count: int
    channel_layout: str | None  # None if the stream declares none
    pcm_format: str  # the raw FFmpeg format that stores the decoder's output without loss

    @property
    def dtype(self) -> np.dtype[Any]:
        """The subarray dtype of one sample of all channels."""
        return np.dtype((DTYPE_BY_PCM_FORMAT[self.pcm_format], (self.channel_count,)))

    @property
    def block_sample_count(self) -> int:
        """The number of samples in one processing block."""
        return BLOCK_DURATION_S * self.sample_rate

    @property
    def pcm_codec(self) -> str:
        """The PCM encoder that preserves the stream's bit depth. A lossy stream has no bit depth, and gets 24 bits."""
        bit_depth = int(self.stream.metadata.get("bits_per_raw_sample", 32))
        exceeds_24_bits = bit_depth > 24 and self.stream.codec.startswith(LOSSLESS_CODEC_PREFIXES)
        if self.pcm_format == "s16le" or exceeds_24_bits:
            return f"pcm_{self.pcm_format}"
        return "pcm_s24le"

    def convert_to_float(self, samples: NDArray[Any]) -> Waveform:
        """Return the PCM `samples` as float32 with full scale at 1. NaN and infinite values become 0."""
        if np.issubdtype(samples.dtype, np.floating):
            return np.nan_to_num(samples.astype(np.float32), copy=False, posinf=0, neginf=0)
        full_scale = -np.iinfo(samples.dtype).min
        return samples.astype(np.float32) / np.float32(full_scale)

    def convert_from_float(self, waveform: NDArray[np.floating]) -> NDArray[Any]:
        """Return `waveform` in this track's PCM format. Integer samples are rounded and clipped."""
        dtype = self.dtype.base
        if np.issubdtype(dtype, np.floating):
            return waveform.astype(dtype)
        limits = np.iinfo(dtype)
        scaled = waveform.astype(np.float64) * -limits.min
        return scaled.round().clip(limits.min, limits.max).astype(dtype)


def create_audio_track(stream: StreamInfo) -> AudioTrack:
    """Return the `AudioTrack` that describes the audio `stream`."""
    metadata = stream.metadata
    sample_format = metadata.get("sample_fmt", "").removesuffix("p")  # planar formats end in "p"
    channel_layout = metadata.get("channel_layout")
    return AudioTrack(
        stream=stream,
        sample_rate=int(metadata["sample_rate"]),
        channel_count=metadata["channels"],
        channel_layout=None if channel_layout == "unknown" else channel_layout,
        pcm_format=PCM_FORMAT_BY_SAMPLE_FORMAT.get(sample_format, "f32le"),
    )


def get_main_audio_track(media: MediaInfo) -> AudioTrack:
    """Return the track of `media` that `--audio fill` repairs. Raises DubError if it has no original audio."""
    if original_streams := get_original_audio_streams(media):
        return create_audio_track(original_streams[0])
    if get_usable_audio_streams(media):
        cause = "its only audio track is an earlier dub"
    else:
        cause = "it has no audio track to repair"
    raise DubError(media.path, cause, "Remove --audio fill")
