"""The supported output containers and their default codecs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from l2s_dub.errors import DubError


@dataclass(frozen=True)
class Container:
    """An output format: an FFmpeg muxer, with the encoders that are used when a stream cannot be copied into it."""

    muxer: str
    audio_codec: str
    subtitle_codec: str | None = None
    keeps_titles: bool = True  # whether the title tag of a stream is stored
    # Set for the muxers that accept any codec, but store most of them as data that cannot be played.
    supported_codecs: frozenset[str] | None = None
    muxer_options: Mapping[str, str] = field(default_factory=dict)


MPEG_CODECS = frozenset("mpeg1video mpeg2video mpeg4 h264 hevc mp2 mp3 ac3 dts".split())
MPEG_TS_CODECS = MPEG_CODECS | set("aac aac_latm eac3 opus s302m dvb_subtitle dvb_teletext".split())
MPEG_PS_CODECS = MPEG_CODECS | {"pcm_dvd", "dvd_subtitle"}

# Without `-strict unofficial`, FFmpeg omits the boxes that signal Dolby Vision, 3D and 360-degree video.
MP4 = Container("mp4", "aac", "mov_text", muxer_options={"strict": "unofficial"})
MPEG_TS = Container("mpegts", "aac", keeps_titles=False, supported_codecs=MPEG_TS_CODECS)
MPEG_PS = Container("vob", "mp2", keeps_titles=False, supported_codecs=MPEG_PS_CODECS)
WAV = Container("wav", "pcm_s24le", muxer_options={"rf64": "auto"})
CONTAINERS = {
    ".mp4": MP4,
    ".m4v": MP4,
    ".mov": Container("mov", "pcm_s24le", "mov_text"),
    ".mkv": Container("matroska", "flac", "srt"),
    ".webm": Container("webm", "libopus", "webvtt"),
    ".mxf": Container("mxf", "pcm_s24le", keeps_titles=False),
    ".avi": Container("avi", "pcm_s16le"),
    ".ts": MPEG_TS,
    ".mts": MPEG_TS,
    ".m2ts": MPEG_TS,
    ".mpg": MPEG_PS,
    ".mpeg": MPEG_PS,
    ".wav": WAV,
}
# These formats do not reliably support a second audio track, so a batch writes such inputs as Matroska.
READ_ONLY_SUFFIXES = {".3gp", ".dv", ".flv", ".ogv", ".vob", ".wmv"}
VIDEO_SUFFIXES = (CONTAINERS.keys() - {".wav"}) | READ_ONLY_SUFFIXES


def get_container(output_path: Path) -> Container:
    """Return the container for the suffix of `output_path`. Raises DubError if the suffix is not supported."""
    if container := CONTAINERS.get(output_path.suffix.lower()):
        return container
    cause = f"the extension '{output_path.suffix}' is not a supported output format"
    raise DubError(output_path, cause, f"Use one of {' '.join(CONTAINERS)}")
