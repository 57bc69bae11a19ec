"""Decoding audio streams to PCM that is aligned to their timestamps, and in-memory FLAC.

The `source` parameter sets the time origin. With a `VideoInfo`, sample 0 is at the first displayed frame. With a
`MediaInfo`, it is at the start of the file.
"""

import io
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from itertools import islice
from typing import IO, Any

import av
import ffmpeg
import numpy as np
import soundfile
from numpy.typing import NDArray

from l2s_dub.array_types import Waveform
from l2s_dub.constants import SAMPLE_RATE, SAMPLES_PER_VIDEO_FRAME
from l2s_dub.errors import DubError
from l2s_dub.media.audio_blocks import BLOCK_DURATION_S, FLOAT32_PCM, split_into_blocks
from l2s_dub.media.audio_track import AudioTrack, create_audio_track
from l2s_dub.media.frames import count_frames
from l2s_dub.media.probe import MediaInfo, StreamInfo, VideoInfo
from l2s_dub.media.process import create_file_input, run_ffmpeg
from l2s_dub.media.resampling import resample_blocks
from l2s_dub.utils.concurrency import prefetch_items

MIN_TIMESTAMP_GAP_S = 0.015  # a smaller gap or overlap between packets is treated as jitter
MIN_START_OFFSET_S = 0.001  # the resolution of Matroska timestamps
CHUNK_BYTE_COUNT = 1 << 18


class SequentialReader:
    """Exposes only `read` of `pipe`. On Windows a pipe reports that it is seekable, and the demuxer would seek."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self._pipe = pipe

    def read(self, byte_count: int, /) -> bytes:
        """Read up to `byte_count` bytes."""
        return self._pipe.read(byte_count)


def generate_silence(sample_count: int, track: AudioTrack) -> Iterator[bytes]:
    """Yield `sample_count` zero samples in the format of `track`, at most one second at a time."""
    for sample_index in range(0, sample_count, track.sample_rate):
        yield bytes(min(track.sample_rate, sample_count - sample_index) * track.dtype.itemsize)


def align_pcm_to_timestamps(nut_pipe: IO[bytes], track: AudioTrack) -> Iterator[bytes]:
    """Yield the PCM of `track` from the NUT stream `nut_pipe`, with timestamp gaps zero-filled and overlaps trimmed.

    FFmpeg's `aresample=async` does the same, but it restarts when a broadcast changes format, and it buffers a whole
    gap in memory.
    """
    bytes_per_sample = track.dtype.itemsize
    sample_index = 0
    with suppress(av.FFmpegError), av.open(SequentialReader(nut_pipe), "r", format="nut") as container:
        samples_per_time_unit = float((container.streams[0].time_base or 0) * track.sample_rate)
        for packet in container.demux():
            data = bytes(packet)
            # Positive for a gap before this packet, and negative for an overlap with the previous one.
            sample_offset = 0 if packet.pts is None else round(packet.pts * samples_per_time_unit) - sample_index
            tolerance_s = MIN_TIMESTAMP_GAP_S if sample_index else MIN_START_OFFSET_S
            if sample_offset > tolerance_s * track.sample_rate:
                yield from generate_silence(sample_offset, track)
                sample_index += sample_offset
            elif -sample_offset > tolerance_s * track.sample_rate:
                data = data[-sample_offset * bytes_per_sample :]
            yield data
            sample_index += len(data) // bytes_per_sample


def get_media_info(source: VideoInfo | MediaInfo) -> MediaInfo:
    """Return the file that `source` describes."""
    return source.media if isinstance(source, VideoInfo) else source


def create_decode_node(source: VideoInfo | MediaInfo, track: AudioTrack) -> Any:
    """Return the ffmpeg-python node that writes `track` of `source` to stdout, as timestamped PCM in a NUT stream."""
    origin_s = source.get_origin_s([track.stream]) if isinstance(source, VideoInfo) else 0
    file_input = create_file_input(get_media_info(source).path, fflags="+genpts")
    audio = file_input[str(track.stream.index)]
    audio = audio.filter("asetpts", f"PTS-round(({origin_s:.6f})/TB)").filter("atrim", start=0)
    options = {"c": f"pcm_{track.pcm_format}", "ar": track.sample_rate}
    if track.channel_layout:
        audio = audio.filter("aformat", channel_layouts=track.channel_layout)
    else:
        options["ac"] = track.channel_count
    audio_output = audio.output("pipe:", format="nut", flush_packets=0, map_metadata=-1, **options)
    if isinstance(source, MediaInfo):
        return audio_output
    # In MPEG formats, FFmpeg derives the start time and corrects discontinuities from the mapped streams. The video is
    # mapped too, so that the timestamps match those of the output.
    video_output = file_input[str(source.stream.index)].output("-", format="null", c="copy")
    return ffmpeg.merge_outputs(video_output, audio_output)


def decode_pcm(source: VideoInfo | MediaInfo, track: AudioTrack) -> Generator[bytes]:
    """Yield the samples of `track` of `source` as chunks of interleaved PCM. Raises DubError if decoding fails."""
    with run_ffmpeg(create_decode_node(source, track)) as process:
        packets = align_pcm_to_timestamps(process.stdout, track)
        chunks = (block.tobytes() for block in split_into_blocks(packets, np.dtype(np.uint8), CHUNK_BYTE_COUNT))
        # PyAV discards a KeyboardInterrupt that is raised in its read callback, so it must not read on the main thread.
        yield from prefetch_items(chunks, buffer_size=1)
        process.stdout.close()  # otherwise FFmpeg blocks on a full pipe if demuxing stopped early
        if process.has_failed():
            cause = f"its audio cannot be decoded ({process.describe_failure()})"
            raise DubError(get_media_info(source).path, cause, "Export it again")


def read_pcm_blocks(
    source: VideoInfo | MediaInfo, track: AudioTrack, sample_count: int | None = None
) -> Generator[NDArray[Any]]:
    """Yield `track` of `source` in its own sample format and rate, as blocks of shape (sample, channel).

    If `sample_count` is given, the audio is trimmed or zero-padded to that length.
    """
    with closing(decode_pcm(source, track)) as chunks:
        yield from split_into_blocks(chunks, track.dtype, track.block_sample_count, sample_count)


def select_loudest_channel(waveform: Waveform) -> Waveform:
    """Return the channel of `waveform`, of shape (sample, channel), that has the most energy."""
    channel_energies = np.einsum("sc,sc->c", waveform, waveform)
    return np.ascontiguousarray(waveform[:, channel_energies.argmax()])


def convert_to_mono(
    blocks: Iterable[NDArray[Any]], track: AudioTrack, sample_count: int | None = None
) -> Iterator[Waveform]:
    """Convert the PCM `blocks` of `track` to 16 kHz mono, trimmed or zero-padded to `sample_count` if that is given.

    The loudest channel of each block is selected, because a downmix would cancel channels with opposite polarity.
    """
    waveforms = (select_loudest_channel(track.convert_to_float(block)) for block in blocks)
    chunks = resample_blocks(waveforms, track.sample_rate, SAMPLE_RATE)
    return split_into_blocks(chunks, FLOAT32_PCM, BLOCK_DURATION_S * SAMPLE_RATE, sample_count)


def read_waveform_blocks(source: VideoInfo | MediaInfo, stream: StreamInfo) -> Generator[Waveform]:
    """Yield the audio `stream` of `source` as blocks of 16 kHz mono. For a video, they span exactly its frames."""
    sample_count = count_frames(source) * SAMPLES_PER_VIDEO_FRAME if isinstance(source, VideoInfo) else None
    track = create_audio_track(stream)
    with closing(read_pcm_blocks(source, track)) as blocks:
        yield from convert_to_mono(blocks, track, sample_count)


def read_waveform(source: VideoInfo | MediaInfo, stream: StreamInfo, stop_after_s: int | None = None) -> Waveform:
    """Return the audio `stream` of `source` as one 16 kHz mono waveform.

    If `stop_after_s` is given, decoding stops at the first block boundary after that time.
    """
    max_block_count = None if stop_after_s is None else stop_after_s // BLOCK_DURATION_S + 1
    with closing(read_waveform_blocks(source, stream)) as blocks:
        return np.concatenate([np.zeros(0, np.float32), *islice(blocks, max_block_count)])


def encode_flac(waveform: Waveform) -> bytes:
    """Return the 16 kHz mono `waveform` as the bytes of a FLAC file."""
    buffer = io.BytesIO()
    soundfile.write(buffer, waveform, SAMPLE_RATE, format="FLAC")
    return buffer.getvalue()


def decode_flac(flac_bytes: bytes) -> Waveform:
    """Return the waveform in `flac_bytes`, which must be 16 kHz mono, as `encode_flac` writes it."""
    waveform, _ = soundfile.read(io.BytesIO(flac_bytes), dtype="float32")
    return waveform
