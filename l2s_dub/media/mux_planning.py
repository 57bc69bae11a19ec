"""Deciding how the dub track is encoded, and whether each input stream is copied, converted or dropped."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from l2s_dub.errors import DubError
from l2s_dub.media.audio_encoding import AudioEncoding, list_repair_encodings
from l2s_dub.media.audio_track import get_main_audio_track
from l2s_dub.media.containers import CONTAINERS, WAV, Container, get_container
from l2s_dub.media.mux_check import passes_mux_test, run_mux_test
from l2s_dub.media.probe import MediaInfo, StreamInfo, VideoInfo, get_usable_audio_streams
from l2s_dub.media.remux import MuxPlan, RetainedStream, needs_quicktime_metadata
from l2s_dub.media.write_errors import CHECK_FFMPEG_REMEDY, FfmpegWriteError

FALLBACK_SUFFIXES = (".mov", ".mkv", ".avi")  # suggested in this order if the requested container fails
# The muxer recreates timecode and chapter tracks from the tags and the chapter list.
REGENERATED_DATA_CODEC_TAGS = {"tmcd", "text"}


def create_speech_plan(video: VideoInfo, container: Container) -> MuxPlan:
    """Return the plan that writes only `video` and the speech, with the default audio codec of `container`."""
    return MuxPlan(video, container, AudioEncoding(container.audio_codec))


def list_repair_plans(video: VideoInfo, container: Container) -> list[MuxPlan]:
    """Return the plans that write only `video` and its repaired audio to `container`, in order of preference."""
    track = get_main_audio_track(video.media)
    encodings = list_repair_encodings(track, container.audio_codec)
    return [MuxPlan(video, container, encoding, track) for encoding in encodings]


def add_note(mux_plan: MuxPlan, note: str) -> MuxPlan:
    """Return `mux_plan` with `note` appended to its notes."""
    return replace(mux_plan, notes=(*mux_plan.notes, note))


def add_retained_stream(mux_plan: MuxPlan, stream: StreamInfo, codec: str = "copy") -> MuxPlan:
    """Return `mux_plan` with `stream` appended to its retained streams, to be written with `codec`."""
    return replace(mux_plan, retained_streams=(*mux_plan.retained_streams, RetainedStream(stream, codec)))


def describe_stream(stream: StreamInfo) -> str:
    """Return the name of `stream` in notes, such as "stream 2 (subtitle, subrip)"."""
    stream_type = "cover art" if stream.is_cover_art else stream.codec_type
    return f"stream {stream.index} ({stream_type}, {stream.codec or 'unknown'})"


def find_fallback_suffix(video: VideoInfo) -> str | None:
    """Return the first of `FALLBACK_SUFFIXES` whose container supports `video`, or None."""
    for suffix in FALLBACK_SUFFIXES:
        if passes_mux_test(create_speech_plan(video, CONTAINERS[suffix])):
            return suffix
    return None


def diagnose_mux_failure(mux_plan: MuxPlan, mux_error: FfmpegWriteError, output_path: Path) -> DubError:
    """Return the error to report for `output_path`, whose `mux_plan` failed its mux test with `mux_error`.

    The container is the cause only if the same streams pass with the null muxer, which accepts any codec.
    """
    input_name = mux_plan.video.media.path.name
    fallback_suffix = find_fallback_suffix(mux_plan.video)
    try:
        run_mux_test(replace(mux_plan, container=Container("null", mux_plan.container.audio_codec)))
    except FfmpegWriteError as error:
        cause = f"FFmpeg failed to copy the video of {input_name} and encode {mux_plan.encoding.codec} ({error})"
        remedy = CHECK_FFMPEG_REMEDY
        if fallback_suffix:
            remedy += f"; or use the output extension {fallback_suffix}"
        return DubError(output_path, cause, remedy)
    cause = f"this container does not support the {mux_plan.video.stream.codec} video of {input_name} ({mux_error})"
    return DubError(output_path, cause, f"Use the output extension {fallback_suffix or '.wav'}")


def select_dub_encoding(candidate_plans: Sequence[MuxPlan], output_path: Path) -> MuxPlan:
    """Return the first of `candidate_plans` that passes the mux test, with a note unless it is the preferred one.

    Raises DubError for `output_path` if none passes.
    """
    errors = []
    for mux_plan in candidate_plans:
        try:
            run_mux_test(mux_plan)
        except FfmpegWriteError as error:
            errors.append(error)
            continue
        if mux_plan is candidate_plans[0]:
            return mux_plan
        encoding = mux_plan.encoding
        audio_format = f"{encoding.codec}, {encoding.sample_rate} Hz, {encoding.channel_count} channel(s)"
        reason = f"{output_path.suffix} does not support its original format"
        return add_note(mux_plan, f"the repaired track is converted to {audio_format}: {reason}")
    raise diagnose_mux_failure(candidate_plans[-1], errors[-1], output_path)


def should_retain_stream(stream: StreamInfo, media: MediaInfo, keep_audio: bool) -> bool:
    """Return whether `stream` of `media` belongs in the output. Cover art is left to `plan_cover_art`."""
    match stream.codec_type:
        case _ if stream.is_cover_art:
            return False
        case "audio":
            return keep_audio and stream in get_usable_audio_streams(media)
        case "data":
            return stream.metadata.get("codec_tag_string") not in REGENERATED_DATA_CODEC_TAGS
        case _:
            return True


def plan_stream(mux_plan: MuxPlan, stream: StreamInfo, output_suffix: str) -> MuxPlan:
    """Return `mux_plan` with `stream` copied if possible, else converted, else dropped. The last two add a note."""
    copy_plan = add_retained_stream(mux_plan, stream)
    if passes_mux_test(copy_plan):
        return copy_plan
    container = mux_plan.container
    codec = {"audio": container.audio_codec, "subtitle": container.subtitle_codec}.get(stream.codec_type)
    if codec:
        conversion_plan = add_retained_stream(mux_plan, stream, codec)
        if passes_mux_test(conversion_plan):
            reason = f"{output_suffix} does not support its original format"
            return add_note(conversion_plan, f"{describe_stream(stream)} is converted to {codec}: {reason}")
    return add_note(mux_plan, f"{describe_stream(stream)} is dropped: {output_suffix} does not support it")


def plan_cover_art(mux_plan: MuxPlan, stream: StreamInfo, output_suffix: str) -> MuxPlan:
    """Return `mux_plan` with the cover art `stream`, or with a note if `output_suffix` cannot store it as cover art."""
    muxer = mux_plan.container.muxer
    candidate_plan = None
    reason = f"{output_suffix} does not support it"
    if muxer == "matroska":
        candidate_plan = replace(mux_plan, attached_cover_art=(*mux_plan.attached_cover_art, stream))
    elif muxer == "mp4" and needs_quicktime_metadata(mux_plan.video.media, muxer):
        reason = f"FFmpeg cannot write both cover art and custom tags to {output_suffix}"
    elif muxer == "mp4":
        candidate_plan = add_retained_stream(mux_plan, stream)
    if candidate_plan and passes_mux_test(candidate_plan):
        return candidate_plan
    return add_note(mux_plan, f"{describe_stream(stream)} is dropped: {reason}")


def plan_mux(video: VideoInfo, output_path: Path, keep_audio: bool, is_repair: bool = False) -> MuxPlan:
    """Return a tested plan for writing `video`, the dub track and the input's other streams to `output_path`.

    Args:
        video: The input video.
        output_path: The output file, whose suffix selects the container. Nothing is written to it.
        keep_audio: Whether the input's audio streams are retained after the dub track.
        is_repair: Whether the dub track is a repair of the main audio track, instead of speech alone.

    Raises:
        DubError: The container does not support the video, or FFmpeg fails for another reason.
    """
    media = video.media
    container = get_container(output_path)
    candidate_plans = list_repair_plans(video, container) if is_repair else [create_speech_plan(video, container)]
    if container is WAV:
        return candidate_plans[0]

    other_streams = [
        stream
        for stream in media.streams
        if stream is not video.stream and should_retain_stream(stream, media, keep_audio)
    ]
    # Usually every stream can be copied, and one test is enough.
    mux_plan = replace(candidate_plans[0], retained_streams=tuple(RetainedStream(stream) for stream in other_streams))
    if not passes_mux_test(mux_plan):
        mux_plan = select_dub_encoding(candidate_plans, output_path)
        for stream in other_streams:
            mux_plan = plan_stream(mux_plan, stream, output_path.suffix)
    for stream in media.streams:
        if stream.is_cover_art:
            mux_plan = plan_cover_art(mux_plan, stream, output_path.suffix)
    return mux_plan
