"""Extracting embedded subtitle tracks as text."""

import ffmpeg

from l2s_dub.errors import DubError
from l2s_dub.media.probe import MediaInfo, StreamInfo
from l2s_dub.media.process import create_file_input, run_ffmpeg

BITMAP_SUBTITLE_CODECS = {"dvd_subtitle", "dvb_subtitle", "dvb_teletext", "hdmv_pgs_subtitle", "xsub"}
SCRIPT_FILE_REMEDY = "Pass the text with --script"


def describe_subtitle_track(media: MediaInfo, stream: StreamInfo) -> str:
    """Return the name of the subtitle `stream` of `media` in messages. Tracks are numbered from 1, as in players."""
    track_number = media.get_streams("subtitle").index(stream) + 1
    return f"subtitle track {track_number} of {media.path}"


def read_subtitle_track(media: MediaInfo, stream: StreamInfo, max_bytes: int) -> bytes:
    """Return the first `max_bytes` of the subtitle `stream` of `media`, as an ASS or SRT file.

    Raises DubError if the stream contains bitmaps, or if any cue cannot be decoded.
    """
    if stream.codec in BITMAP_SUBTITLE_CODECS:
        raise DubError(describe_subtitle_track(media, stream), "it contains bitmaps, not text", SCRIPT_FILE_REMEDY)
    # Conversion to SRT would output the drawing commands of ASS as text.
    muxer = "ass" if stream.codec in ("ass", "ssa") else "srt"
    output_node = ffmpeg.output(create_file_input(media.path)[str(stream.index)], "pipe:", format=muxer)
    with run_ffmpeg(output_node) as process:
        data = process.stdout.read(max_bytes)
        is_at_end = len(data) < max_bytes
        # For a cue that it cannot decode, FFmpeg logs an error and continues, and exits with status 0.
        if is_at_end and (process.get_error_message() or process.has_failed()):
            cause = f"it cannot be read ({process.describe_failure()})"
            raise DubError(describe_subtitle_track(media, stream), cause, SCRIPT_FILE_REMEDY)
    return data
