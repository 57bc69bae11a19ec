"""Decodes a video and tracks its faces, which yields one timeline of mouth crops for each face."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from l2s_dub.array_types import YuvPlanes
from l2s_dub.constants import SPEECH_LIP_ACTIVITY, VIDEO_FRAME_RATE
from l2s_dub.errors import DubError
from l2s_dub.media.frames import count_frames, read_frames
from l2s_dub.media.probe import VideoInfo
from l2s_dub.models.config import BundleConfig, LandmarkPhoneClassifierConfig
from l2s_dub.progress import Progress, ProgressCallback
from l2s_dub.utils.concurrency import prefetch_items
from l2s_dub.vision.chunking import split_into_chunks
from l2s_dub.vision.lip_activity import compute_lip_activity
from l2s_dub.vision.mouth_crops import MouthCropBatch
from l2s_dub.vision.timeline import FaceTimeline
from l2s_dub.vision.tracking import FaceTracker

LANDMARK_STRIDE = 4  # video frames between runs of the face mesh, which is enough for stable crops
# The decoder runs ahead of the tracker, so that a search for new faces does not stall it.
DECODE_BUFFER_PIXELS = 16 * 1280 * 720
MIN_DECODE_BUFFER_FRAMES = 4
MAX_DECODE_BUFFER_FRAMES = 16
CROP_BUFFER_BATCHES = 16


@dataclass(frozen=True)
class FaceTracks:
    """The timeline of each face, in order of face id. As a context manager, it deletes their temporary files."""

    timelines: list[FaceTimeline]

    def close(self) -> None:
        """Delete the mouth crops."""
        for timeline in self.timelines:
            timeline.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def get_landmark_stride(config: BundleConfig, uses_phone_classifier: bool) -> int:
    """Return 1 if the phone classifier of `config` is used and needs every frame's landmarks, else LANDMARK_STRIDE."""
    if uses_phone_classifier and isinstance(config.phone_classifier, LandmarkPhoneClassifierConfig):
        return 1
    return LANDMARK_STRIDE


def stream_mouth_crops(
    video: VideoInfo, tracker: FaceTracker, on_progress: ProgressCallback, frame_range: range | None = None
) -> Generator[MouthCropBatch]:
    """Yield the mouth crops that `tracker` finds in `frame_range` of `video`. Decoding runs on a separate thread."""
    start_frame = frame_range.start if frame_range else 0

    def report_progress(frames: Iterator[YuvPlanes]) -> Iterator[YuvPlanes]:
        for frame_index, planes in enumerate(frames, start_frame):
            if frame_index % VIDEO_FRAME_RATE == 0:
                on_progress(Progress("watch", frame_index / VIDEO_FRAME_RATE, video.duration_s))
            yield planes

    buffer_size = DECODE_BUFFER_PIXELS // (video.width * video.height)
    buffer_size = min(max(MIN_DECODE_BUFFER_FRAMES, buffer_size), MAX_DECODE_BUFFER_FRAMES)
    with closing(prefetch_items(read_frames(video, frame_range, tracker.record_damage), buffer_size)) as frames:
        yield from tracker.track_faces(report_progress(frames), start_frame, video.media.path)


def extract_faces(
    video: VideoInfo,
    tracker: FaceTracker,
    on_progress: ProgressCallback,
    frame_range: range | None = None,
    on_chunk: Callable[[FaceTimeline], None] | None = None,
) -> FaceTracks:
    """Track the faces in `frame_range` of `video`, or in all of it. Raises DubError if there is none.

    Decoding and tracking each run on a separate thread. `on_chunk` is called on the calling thread with each timeline
    that has gained a chunk, so its work overlaps with them.
    """
    timelines: dict[int, FaceTimeline] = {}
    mouth_crops = stream_mouth_crops(video, tracker, on_progress, frame_range)
    with ExitStack() as close_on_error:
        with closing(prefetch_items(mouth_crops, CROP_BUFFER_BATCHES)) as batches:
            for chunk in split_into_chunks(batches):
                if chunk.face_id not in timelines:
                    timelines[chunk.face_id] = FaceTimeline(chunk.face_id, count_frames(video), chunk.frames.dtype)
                    close_on_error.callback(timelines[chunk.face_id].close)
                timelines[chunk.face_id].add_chunk(chunk)
                if on_chunk:
                    on_chunk(timelines[chunk.face_id])
        close_on_error.pop_all()
    if not timelines and tracker.damaged_ranges:
        raise create_damage_error(video.media.path, tracker)
    if not timelines:
        raise create_no_face_error(video.media.path)
    for timeline in timelines.values():
        timeline.damaged_ranges = tracker.damaged_ranges
        timeline.cut_frames = tracker.cut_frames
    return FaceTracks([timelines[face_id] for face_id in sorted(timelines)])


def extract_main_speaker_crops(
    video: VideoInfo, tracker: FaceTracker, on_progress: ProgressCallback
) -> list[MouthCropBatch]:
    """Return the crops of the face in `video` that speaks longest. All crops stay in memory, so use a short clip."""
    batches_by_face: dict[int, list[MouthCropBatch]] = defaultdict(list)
    for batch in stream_mouth_crops(video, tracker, on_progress):
        batches_by_face[batch.face_id].append(batch)
    if tracker.damaged_ranges:
        raise create_damage_error(video.media.path, tracker)
    if not batches_by_face:
        raise create_no_face_error(video.media.path)
    if len(batches_by_face) == 1:
        return batches_by_face.popitem()[1]

    def count_speaking_and_visible_frames(batches: list[MouthCropBatch]) -> tuple[int, int]:
        frames = np.concatenate([batch.frames for batch in batches])
        return int((compute_lip_activity(frames) >= SPEECH_LIP_ACTIVITY).sum()), len(frames)

    return max(batches_by_face.values(), key=count_speaking_and_visible_frames)


def create_damage_error(video_path: Path, tracker: FaceTracker) -> DubError:
    """Return the error that lists the damaged frames that `tracker` recorded for `video_path`."""
    return DubError(video_path, tracker.describe_damage(), "Copy or export it again from an intact source")


def create_no_face_error(video_path: Path) -> DubError:
    """Return the error for a `video_path` without any face."""
    return DubError(video_path, "no face was found", "Give footage in which the speaker faces the camera")


def select_timelines(video_path: Path, timelines: Sequence[FaceTimeline], face_id: int | None) -> list[FaceTimeline]:
    """Return the one of `timelines` with `face_id`, or all if it is None. A DubError names `video_path`."""
    selected_timelines = [timeline for timeline in timelines if face_id in (None, timeline.face_id)]
    if not selected_timelines:
        raise DubError(video_path, f"the video has no face {face_id}", f"Choose from 1 to {len(timelines)}")
    return selected_timelines
