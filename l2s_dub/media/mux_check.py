"""Testing whether a container supports a set of streams, by muxing a short excerpt of them."""

import os
import tempfile
from pathlib import Path

from l2s_dub.constants import SAMPLE_RATE
from l2s_dub.errors import DubError
from l2s_dub.media.audio_blocks import FLOAT32_PCM
from l2s_dub.media.probe import StreamInfo
from l2s_dub.media.remux import MuxPlan, run_mux
from l2s_dub.media.write_errors import FfmpegWriteError

TEST_DURATION_S = 0.2
# Stream metadata that differs among the clips of one camera or export, and does not affect container support.
PER_FILE_METADATA_KEYS = {"duration", "duration_ts", "nb_frames", "bit_rate", "max_bit_rate", "avg_frame_rate", "tags"}

_passed_cache_keys: set[int] = set()


def get_stream_format(stream: StreamInfo) -> dict[str, object]:
    """Return the metadata of `stream` that can affect whether a container supports it."""
    metadata = {key: value for key, value in stream.metadata.items() if key not in PER_FILE_METADATA_KEYS}
    return metadata | {"timecode": stream.tags.get("timecode")}


def compute_cache_key(mux_plan: MuxPlan) -> int:
    """Return a hash of `mux_plan` that is equal for inputs with the same container and stream formats."""
    media = mux_plan.video.media
    properties = (
        media.format_name,
        media.tags.get("timecode"),
        get_stream_format(mux_plan.video.stream),
        get_stream_format(mux_plan.repaired_track.stream) if mux_plan.repaired_track else None,
        [(get_stream_format(retained.stream), retained.codec) for retained in mux_plan.retained_streams],
        len(mux_plan.attached_cover_art),
        mux_plan.container,
        mux_plan.encoding,
    )
    return hash(repr(properties))


def check_supported_codecs(mux_plan: MuxPlan) -> None:
    """Raise FfmpegWriteError if the muxer of `mux_plan` would store a copied stream as unplayable data."""
    container = mux_plan.container
    if container.supported_codecs is None:
        return
    copied_codecs = {retained.stream.codec for retained in mux_plan.retained_streams if retained.codec == "copy"}
    copied_codecs.add(mux_plan.video.stream.codec)
    if unsupported_codecs := copied_codecs - container.supported_codecs:
        raise FfmpegWriteError(f"muxer {container.muxer} does not support codec {min(unsupported_codecs) or 'unknown'}")


def run_mux_test(mux_plan: MuxPlan) -> None:
    """Mux the first `TEST_DURATION_S` of `mux_plan` to the null device, unless an equivalent plan has passed.

    Raises:
        FfmpegWriteError: The streams cannot be muxed.
        DubError: A system error occurred. It says nothing about the container, so it must not cause a fallback.
    """
    check_supported_codecs(mux_plan)
    cache_key = compute_cache_key(mux_plan)
    if cache_key in _passed_cache_keys:
        return
    sample_dtype = mux_plan.repaired_track.dtype if mux_plan.repaired_track else FLOAT32_PCM
    try:
        with tempfile.TemporaryFile() as silence_file:
            silence_file.truncate(SAMPLE_RATE * sample_dtype.itemsize)
            run_mux(mux_plan, silence_file, Path(os.devnull), max_duration_s=TEST_DURATION_S)
    except FfmpegWriteError as error:
        if remedy := error.get_system_remedy(Path(tempfile.gettempdir())):
            raise DubError(mux_plan.video.media.path, f"FFmpeg failed to copy its streams ({error})", remedy) from error
        raise
    _passed_cache_keys.add(cache_key)


def passes_mux_test(mux_plan: MuxPlan) -> bool:
    """Return whether the streams of `mux_plan` can be muxed. Raises DubError on a system error."""
    try:
        run_mux_test(mux_plan)
    except FfmpegWriteError:
        return False
    return True
