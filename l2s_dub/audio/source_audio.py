"""The input's own audio, decoded once and shared by dropout detection, voice extraction, alignment and repair."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from l2s_dub.array_types import Waveform
from l2s_dub.audio.dropouts import SampleInterval, detect_dropouts, get_hop_length
from l2s_dub.media.audio_decoder import convert_to_mono, read_pcm_blocks
from l2s_dub.media.audio_track import AudioTrack, get_main_audio_track
from l2s_dub.media.probe import VideoInfo
from l2s_dub.utils.disk_array import DiskArray

DETECTION_BLOCK_HOPS = 250


@dataclass(frozen=True)
class SourceAudio:
    """A video's main audio track in its native sample format, from the first displayed frame to the video's end."""

    track: AudioTrack
    samples: DiskArray  # (sample, channel)
    sample_count: int
    dropouts: list[SampleInterval]

    @property
    def dropouts_s(self) -> list[tuple[float, float]]:
        """The start and end time of each dropout."""
        return [(start / self.track.sample_rate, end / self.track.sample_rate) for start, end in self.dropouts]

    def read_mono_blocks(self) -> Generator[Waveform]:
        """Yield the audio as 16 kHz mono, as `read_waveform_blocks` would decode it."""
        blocks = self.samples.read_blocks(self.track.block_sample_count, self.sample_count)
        yield from convert_to_mono(blocks, self.track)


@contextmanager
def open_source_audio(video: VideoInfo) -> Iterator[SourceAudio]:
    """Decode the main audio track of `video` to a temporary file, and detect its dropouts."""
    track = get_main_audio_track(video.media)
    sample_count = round(video.duration_s * track.sample_rate)
    with closing(DiskArray(track.dtype)) as samples:
        with closing(read_pcm_blocks(video, track, sample_count)) as pcm_blocks:
            samples.file.writelines(block.data for block in pcm_blocks)
        blocks = samples.read_blocks(DETECTION_BLOCK_HOPS * get_hop_length(track.sample_rate), sample_count)
        dropouts = detect_dropouts(map(track.convert_to_float, blocks), track.sample_rate)
        yield SourceAudio(track, samples, sample_count, dropouts)
