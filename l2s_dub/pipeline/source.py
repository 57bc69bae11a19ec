"""Stage 1: probes the input, and gathers its range, its scripts and, for a repair, its audio. No model is loaded."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from l2s_dub.audio.source_audio import open_source_audio
from l2s_dub.errors import DubError
from l2s_dub.media.frames import count_frames
from l2s_dub.media.probe import MediaInfo, VideoInfo, get_video_info, probe_media
from l2s_dub.options import AUTO_SCRIPT
from l2s_dub.pipeline.processing_range import ProcessingRange, parse_limits
from l2s_dub.pipeline.shared_inputs import SharedInputs
from l2s_dub.text.script import Script
from l2s_dub.text.script_sources import find_scripts

MAX_SCRIPT_CANDIDATES = 4


@dataclass(frozen=True)
class SourceVideo:
    """One input, with what is known of it before any frame is decoded."""

    video: VideoInfo
    processing_range: ProcessingRange
    tracked_frame_range: range
    scripts: list[Script]  # to try, best first
    script_errors: list[DubError]  # of the sidecars and subtitle tracks that cannot be used

    @property
    def path(self) -> Path:
        """The path of the input."""
        return self.video.media.path


def probe_video(path: Path) -> VideoInfo:
    """Return the streams, size and duration of the video at `path`. Raises DubError if it cannot be dubbed."""
    return get_video_info(probe_media(path))


def select_auto_script(media: MediaInfo) -> Script:
    """Return the best usable sidecar or subtitle track of `media` as an explicit script. Raises DubError if none is."""
    errors: list[DubError] = []
    for candidate in find_scripts(media):
        if candidate.script:
            return replace(candidate.script, is_explicit=True)
        if candidate.error:
            errors.append(candidate.error)
    if errors:
        raise errors[0]
    remedy = f"Save its words next to it as {media.path.stem}.srt or {media.path.stem}.txt"
    raise DubError(media.path, "--script auto found no sidecar file or subtitle track", remedy)


def collect_scripts(media: MediaInfo, inputs: SharedInputs) -> tuple[list[Script], list[DubError]]:
    """Return the scripts to try for `media`, and the errors of the unusable ones that came with it."""
    if inputs.script:
        return [inputs.script], []
    if inputs.options.script == AUTO_SCRIPT:
        return [select_auto_script(media)], []
    if not inputs.should_find_scripts:
        return [], []
    candidates = list(islice(find_scripts(media), MAX_SCRIPT_CANDIDATES))
    scripts = [candidate.script for candidate in candidates if candidate.script]
    errors = [candidate.error for candidate in candidates if candidate.error]
    return scripts, errors


@contextmanager
def open_source(video: VideoInfo, inputs: SharedInputs) -> Iterator[SourceVideo]:
    """Apply `inputs` to `video`. A repair's audio is decoded to a temporary file, which is deleted on exit."""
    options = inputs.options
    start_s, end_s = parse_limits(video, options.start, options.end)
    scripts, script_errors = collect_scripts(video.media, inputs)
    if inputs.retake:
        inputs.retake.check_duration(video.media.path, video.duration_s)
    with open_source_audio(video) if options.audio == "fill" else nullcontext() as source_audio:
        processing_range = ProcessingRange(count_frames(video), start_s, end_s, source_audio)
        if inputs.retake:
            frame_range = inputs.retake.get_tracked_frame_range(processing_range.frame_count)
        else:
            frame_range = processing_range.get_tracked_frame_range(scripts)
        yield SourceVideo(video, processing_range, frame_range, scripts, script_errors)
