"""Writing an output: the input's packets are copied, and the speech or repaired audio is its first audio track."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any, NamedTuple

import ffmpeg

from l2s_dub.constants import SAMPLE_RATE
from l2s_dub.errors import DubError
from l2s_dub.media.aac import encode_speech_as_aac
from l2s_dub.media.audio_decoder import MIN_TIMESTAMP_GAP_S
from l2s_dub.media.audio_encoding import LOSSY_CODECS, AudioEncoding
from l2s_dub.media.audio_track import AudioTrack
from l2s_dub.media.containers import WAV, Container
from l2s_dub.media.cover_art import extract_cover_art, get_attachment_tags
from l2s_dub.media.probe import SYNTHETIC_TITLE, MediaInfo, StreamInfo, VideoInfo
from l2s_dub.media.process import MetadataTag, create_file_input, create_stdin_input, get_file_url, run_ffmpeg
from l2s_dub.media.resampling import SPEECH_RESAMPLER_OPTIONS
from l2s_dub.media.timecode import get_timecode_clock
from l2s_dub.media.write_errors import CHECK_FFMPEG_REMEDY, FfmpegWriteError
from l2s_dub.utils.atomic_write import create_temporary_storage_error

# The order of the streams in every output except WAV.
VIDEO_INDEX = 0
DUB_INDEX = 1
FIRST_RETAINED_INDEX = 2

QUICKTIME_MUXERS = {"mp4", "mov"}
SAMPLE_COUNTING_MUXERS = {"mov", "mp4", "mxf", "avi"}  # these ignore the timestamps of PCM packets
# MP4 and MOV store any other tag only as QuickTime metadata, which fewer players read.
ITUNES_TAGS = set(
    "major_brand minor_version compatible_brands creation_time encoder timecode title artist album_artist album "
    "composer date comment genre copyright grouping lyrics description synopsis show network track".split()
)


class RetainedStream(NamedTuple):
    """An input stream, other than the main video, that is written to the output."""

    stream: StreamInfo
    codec: str = "copy"  # or the name of an encoder


@dataclass(frozen=True)
class MuxPlan:
    """The streams and codecs of one output. Its *dub track* is the synthesized speech or the repaired audio."""

    video: VideoInfo
    container: Container
    encoding: AudioEncoding  # of the dub track
    repaired_track: AudioTrack | None = None  # the input track that the dub track is a repair of
    retained_streams: tuple[RetainedStream, ...] = ()
    attached_cover_art: tuple[StreamInfo, ...] = ()  # written as Matroska attachments, after the retained streams
    notes: tuple[str, ...] = ()  # messages for the user about dropped or converted streams

    @property
    def origin_s(self) -> float:
        """The time of the first displayed frame in this plan's ffmpeg command, at which the dub track starts."""
        return self.video.get_origin_s(retained.stream for retained in self.retained_streams)


def create_speech_input(sample_rate: int, gain_db: float) -> Any:
    """Return a node that reads 16 kHz float32 speech from stdin, applies `gain_db` and resamples to `sample_rate`."""
    speech = create_stdin_input(format="f32le", ar=SAMPLE_RATE, ac=1)
    if gain_db:
        speech = speech.filter("volume", f"{gain_db:.6f}dB")
    return speech.filter("aresample", sample_rate, **SPEECH_RESAMPLER_OPTIONS)


def create_repair_input(track: AudioTrack, encoding: AudioEncoding) -> Any:
    """Return a node that reads PCM in the format of `track` from stdin, and adapts its channels to `encoding`."""
    channel_options: dict[str, Any]
    if not track.channel_layout:
        channel_options = {"ac": track.channel_count}
    elif encoding.codec in LOSSY_CODECS:  # the standard layouts of AAC and Opus have no side variant
        channel_options = {"channel_layout": track.channel_layout.removesuffix("(side)")}
    else:
        channel_options = {"channel_layout": track.channel_layout}
    audio = create_stdin_input(format=track.pcm_format, ar=track.sample_rate, **channel_options)
    if encoding.channel_count < track.channel_count:
        return audio.filter("aformat", channel_layouts="stereo")
    return audio


def create_pcm_input(mux_plan: MuxPlan, gain_db: float) -> Any:
    """Return a node that reads the dub track of `mux_plan` from stdin, padded or trimmed to the video's duration."""
    if mux_plan.repaired_track:
        sample_rate = mux_plan.repaired_track.sample_rate
        audio = create_repair_input(mux_plan.repaired_track, mux_plan.encoding)
    else:
        sample_rate = mux_plan.encoding.sample_rate
        audio = create_speech_input(sample_rate, gain_db)
    sample_count = round(mux_plan.video.duration_s * sample_rate)
    return audio.filter("apad", whole_len=sample_count).filter("atrim", end_sample=sample_count)


def needs_quicktime_metadata(media: MediaInfo, muxer: str) -> bool:
    """Return whether `muxer` can store the tags of `media` only as QuickTime metadata, which has no cover art."""
    return muxer in QUICKTIME_MUXERS and any(key.lower() not in ITUNES_TAGS for key in media.tags)


def format_non_default_disposition(stream: StreamInfo) -> str:
    """Return the value of `-disposition` that keeps every flag of `stream` except `default`."""
    return "+".join(flag for flag in stream.dispositions if flag != "default") or "0"


def get_retained_audio_options(retained: RetainedStream, output_index: int, muxer: str) -> dict[str, Any]:
    """Return the codec options that write the audio stream `retained` as stream `output_index` of `muxer`.

    Gaps in its timestamps are filled with silence wherever the encoder or the muxer would otherwise remove them.
    """
    stream = retained.stream
    gap_filter = {f"filter:{output_index}": f"aresample=async=1:min_hard_comp={MIN_TIMESTAMP_GAP_S}"}
    if retained.codec != "copy":
        encoding = AudioEncoding(retained.codec, channel_count=stream.metadata["channels"])
        return encoding.get_ffmpeg_options(output_index) | gap_filter
    may_have_gaps = stream.metadata.get("time_base") != f"1/{stream.metadata.get('sample_rate')}"
    is_linear_pcm = stream.codec.startswith(("pcm_s", "pcm_f"))
    if may_have_gaps and is_linear_pcm and muxer in SAMPLE_COUNTING_MUXERS:
        return {f"c:{output_index}": stream.codec} | gap_filter  # re-encoding PCM is lossless
    return {}


def get_retained_stream_options(mux_plan: MuxPlan) -> dict[str, Any]:
    """Return the codec and disposition options for the retained streams of `mux_plan`. None of them is a default."""
    options: dict[str, Any] = {}
    for output_index, retained in enumerate(mux_plan.retained_streams, FIRST_RETAINED_INDEX):
        stream = retained.stream
        options[f"c:{output_index}"] = retained.codec
        if stream.codec_type == "audio":
            options[f"disposition:{output_index}"] = format_non_default_disposition(stream)
            options |= get_retained_audio_options(retained, output_index, mux_plan.container.muxer)
        elif stream.codec_type == "video" and not stream.is_cover_art:
            main_dispositions = dict.fromkeys(["default", *mux_plan.video.stream.dispositions])
            options[f"disposition:{VIDEO_INDEX}"] = "+".join(main_dispositions)
            options[f"disposition:{output_index}"] = format_non_default_disposition(stream)
    return options


def create_output_node(
    mux_plan: MuxPlan, path: Path, gain_db: float, aac_path: Path | None, max_duration_s: float | None
) -> Any:
    """Return the ffmpeg-python node that writes `mux_plan` to `path`, up to `max_duration_s` of video if that is given.

    The dub track is copied from `aac_path` if that is given, and otherwise read from stdin and scaled by `gain_db`.
    """
    video = mux_plan.video
    container = mux_plan.container
    encoding = mux_plan.encoding
    options: dict[str, Any] = {"format": container.muxer, **container.muxer_options}
    if max_duration_s:
        options["t"] = f"{max(0, mux_plan.origin_s) + max_duration_s:.3f}"
    if container is WAV:
        options |= encoding.get_ffmpeg_options(0)
        return create_pcm_input(mux_plan, gain_db).output(get_file_url(path), write_bext=1, **options)

    if aac_path:
        dub_track = create_file_input(aac_path, itsoffset=f"{mux_plan.origin_s:.6f}")
        options[f"c:{DUB_INDEX}"] = "copy"
    else:
        # Newer FFmpeg versions ignore -itsoffset on raw PCM.
        dub_track = create_pcm_input(mux_plan, gain_db).filter("asetpts", f"PTS+round(({mux_plan.origin_s:.6f})/TB)")
        options |= encoding.get_ffmpeg_options(DUB_INDEX)
    if encoding.codec == "mp2":  # without this, FFmpeg downmixes more than two channels silently instead of failing
        options[f"ac:{DUB_INDEX}"] = encoding.channel_count
    options[f"c:{VIDEO_INDEX}"] = "copy"
    options[f"disposition:{DUB_INDEX}"] = "default+dub"
    options |= get_retained_stream_options(mux_plan)
    if needs_quicktime_metadata(video.media, container.muxer):
        options["movflags"] = "use_metadata_tags"

    source = create_file_input(video.media.path, fflags="+genpts")
    retained_tracks = [source[str(retained.stream.index)] for retained in mux_plan.retained_streams]
    # Listing the video first makes its file input 0, from which FFmpeg copies tags and chapters.
    return ffmpeg.output(source[str(video.stream.index)], dub_track, *retained_tracks, get_file_url(path), **options)


def get_origination_time(media: MediaInfo) -> datetime:
    """Return the `creation_time` tag of `media`, else its modification time, in UTC. Reruns get the same value."""
    with suppress(KeyError, ValueError, OverflowError):
        creation_time = datetime.fromisoformat(media.tags["creation_time"])
        return creation_time.astimezone(UTC) if creation_time.tzinfo else creation_time.replace(tzinfo=UTC)
    return datetime.fromtimestamp(media.path.stat().st_mtime, UTC)


def get_broadcast_wave_tags(video: VideoInfo, sample_rate: int) -> list[MetadataTag]:
    """Return the tags of a Broadcast Wave stem at `sample_rate` that starts at the timecode of `video`."""
    origination_time = get_origination_time(video.media)
    samples_since_midnight = round(get_timecode_clock(video).start_s * sample_rate)
    return [
        MetadataTag("g", "title", SYNTHETIC_TITLE),
        MetadataTag("g", "description", SYNTHETIC_TITLE),
        MetadataTag("g", "originator", "l2s-dub"),
        MetadataTag("g", "origination_date", origination_time.date().isoformat()),
        MetadataTag("g", "origination_time", origination_time.time().isoformat("seconds")),
        MetadataTag("g", "time_reference", str(samples_since_midnight)),
    ]


def generate_output_tags(mux_plan: MuxPlan) -> Iterator[MetadataTag]:
    """Yield the tags that mark the dub track of `mux_plan` as synthetic, and those that FFmpeg does not copy."""
    if mux_plan.container is WAV:
        yield from get_broadcast_wave_tags(mux_plan.video, mux_plan.encoding.sample_rate)
        return

    language = mux_plan.repaired_track.stream.tags.get("language", "eng") if mux_plan.repaired_track else "eng"
    dub_specifier = f"s:{DUB_INDEX}"
    yield MetadataTag(dub_specifier, "title", SYNTHETIC_TITLE)
    # In MP4 and MOV, a track's handler name can be read back, but its title cannot.
    yield MetadataTag(dub_specifier, "handler_name", SYNTHETIC_TITLE)
    yield MetadataTag(dub_specifier, "synthetic_speech", "true")
    yield MetadataTag(dub_specifier, "language", language)
    if mux_plan.container.muxer in QUICKTIME_MUXERS:
        for output_index, retained in enumerate(mux_plan.retained_streams, FIRST_RETAINED_INDEX):
            if title := retained.stream.tags.get("title"):
                yield MetadataTag(f"s:{output_index}", "handler_name", title)

    first_attachment_index = FIRST_RETAINED_INDEX + len(mux_plan.retained_streams)
    for output_index, stream in enumerate(mux_plan.attached_cover_art, first_attachment_index):
        for key, value in get_attachment_tags(stream).items():
            yield MetadataTag(f"s:{output_index}", key, value)
    if creation_time := mux_plan.video.media.tags.get("creation_time"):
        yield MetadataTag("g", "creation_time", creation_time)


def run_mux(
    mux_plan: MuxPlan, audio_file: IO[bytes], path: Path, gain_db: float = 0.0, max_duration_s: float | None = None
) -> None:
    """Write the output of `mux_plan` to `path`, or only its first `max_duration_s`.

    `audio_file` and `gain_db` are as in `remux_video`.

    Raises:
        FfmpegWriteError: FFmpeg did not write a complete output.
        DubError: A temporary file could not be written.
    """
    input_path = mux_plan.video.media.path
    with ExitStack() as temporary_files:
        try:
            audio_file.flush()  # otherwise, a seek within Python's buffer does not move the file descriptor
            aac_path = None
            if mux_plan.encoding.codec == "aac" and not mux_plan.repaired_track:
                sample_count = round((max_duration_s or mux_plan.video.duration_s) * mux_plan.encoding.sample_rate)
                aac_path = temporary_files.enter_context(encode_speech_as_aac(audio_file, sample_count, gain_db))
            attachments = [
                temporary_files.enter_context(extract_cover_art(input_path, stream.index))
                for stream in mux_plan.attached_cover_art
            ]
        except OSError as error:
            raise create_temporary_storage_error(input_path, error) from error
        audio_file.seek(0)
        output_node = create_output_node(mux_plan, path, gain_db, aac_path, max_duration_s)
        with run_ffmpeg(output_node, audio_file, generate_output_tags(mux_plan), attachments) as process:
            process.wait_until_written()


def remux_video(
    mux_plan: MuxPlan, audio_file: IO[bytes], temporary_path: Path, output_path: Path, gain_db: float = 0.0
) -> None:
    """Write the output that `mux_plan` describes. Raises DubError if it cannot be written.

    Args:
        mux_plan: The result of `plan_mux`.
        audio_file: The dub track: 16 kHz float32 speech or, for a repair, PCM in the format of the repaired track.
        temporary_path: The file to write.
        output_path: The path that the caller renames `temporary_path` to, and that error messages name.
        gain_db: The gain of the speech. It is not applied to a repair.
    """
    try:
        run_mux(mux_plan, audio_file, temporary_path, gain_db)
    except FfmpegWriteError as error:
        if mux_plan.container is WAV or mux_plan.container.muxer == "matroska":
            default_remedy = CHECK_FFMPEG_REMEDY
        else:
            default_remedy = "Use the extension .mkv, whose container supports more codecs"
        remedy = error.get_system_remedy(output_path.absolute().parent) or default_remedy
        raise DubError(output_path, f"could not be written ({error})", remedy) from error
