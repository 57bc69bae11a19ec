"""The codec, sample rate and channel count with which an output audio track is encoded."""

from dataclasses import dataclass
from typing import Any

from l2s_dub.media.audio_track import AudioTrack

OUTPUT_SAMPLE_RATE = 48_000
LOSSY_CODECS = {"aac", "libopus", "mp2"}
LOSSY_KBPS_PER_CHANNEL = 128
MAX_LOSSY_KBPS = 384
FLAC_COMPATIBLE_PCM_CODECS = {"pcm_s16le", "pcm_s24le"}
MAX_FLAC_CHANNEL_COUNT = 8


@dataclass(frozen=True)
class AudioEncoding:
    """The format of one output audio track. `codec` is the name of an FFmpeg encoder."""

    codec: str
    sample_rate: int = OUTPUT_SAMPLE_RATE
    channel_count: int = 1

    def get_ffmpeg_options(self, stream_index: int) -> dict[str, Any]:
        """Return the output options that apply this encoding to output stream `stream_index`."""
        options: dict[str, Any] = {f"c:{stream_index}": self.codec, f"ar:{stream_index}": self.sample_rate}
        if self.codec in LOSSY_CODECS:
            bit_rate_kbps = min(LOSSY_KBPS_PER_CHANNEL * self.channel_count, MAX_LOSSY_KBPS)
            options[f"b:{stream_index}"] = f"{bit_rate_kbps}k"
        if self.codec == "aac":
            options[f"aac_coder:{stream_index}"] = "fast"
        return options


def list_repair_encodings(track: AudioTrack, default_codec: str) -> list[AudioEncoding]:
    """Return the candidate encodings for a repair of `track`, from the highest fidelity to the most compatible.

    `default_codec` is the audio encoder of the output container.
    """
    is_flac_lossless = track.pcm_codec in FLAC_COMPATIBLE_PCM_CODECS and track.channel_count <= MAX_FLAC_CHANNEL_COUNT
    if default_codec in LOSSY_CODECS or (default_codec == "flac" and is_flac_lossless):
        preferred_codec = default_codec
    else:
        preferred_codec = track.pcm_codec
    encodings = [
        AudioEncoding(codec, sample_rate, track.channel_count)
        for sample_rate in (track.sample_rate, OUTPUT_SAMPLE_RATE)
        for codec in (preferred_codec, default_codec)
    ]
    downmix = AudioEncoding(default_codec, OUTPUT_SAMPLE_RATE, min(2, track.channel_count))
    return list(dict.fromkeys([*encodings, downmix]))
