"""Multi-face tracking: from video frames to the mouth crops of each face."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from l2s_dub.array_types import YuvPlanes
from l2s_dub.constants import VIDEO_FRAME_RATE
from l2s_dub.errors import DubError
from l2s_dub.vision.crop_alignment import CROP_ALIGNMENTS
from l2s_dub.vision.cut_detection import CutDetector
from l2s_dub.vision.face_mesh import FaceMesh, predict_mesh
from l2s_dub.vision.face_search import FaceSearcher
from l2s_dub.vision.identity_assignment import MAX_IDENTITY_COUNT, FaceTrack, IdentityAssigner, TooManyIdentitiesError
from l2s_dub.vision.mouth_crops import MouthCropBatch, MouthCropper
from l2s_dub.vision.regions import Image, Region, YuvFrame

MAX_TRACK_COUNT = 8  # simultaneous tracks; the largest faces have priority
EVICTION_SIZE_RATIO = 1.25  # by which a new face must exceed a tracked one to evict it, so that they do not alternate
SEARCH_INTERVAL_FRAMES = 25  # while at least one face is tracked
IDLE_SEARCH_INTERVAL_FRAMES = 3  # while none is
MAX_DISPLACEMENT = 0.7  # between consecutive meshes of one head, in interocular distances
MAX_LISTED_RANGES = 10  # damaged ranges in one message


class FaceTracker:
    """Tracks the faces of one video, assigns their ids and crops their mouths.

    The mesh is predicted every `stride` frames, and landmarks are interpolated in between. `crop` is a key of
    `CROP_ALIGNMENTS`. If `landmarks` is "fan", the crops use FAN's landmarks, computed on `device`; detection and
    tracking always use the mesh.
    """

    def __init__(self, stride: int, landmarks: str = "mesh", crop: str = "builtin", device: str = "cpu") -> None:
        self.stride = stride
        self.fan = None
        if landmarks == "fan":
            from l2s_dub.vision.fan import FanLandmarkRefiner  # its HTTP client is slow to import

            self.fan = FanLandmarkRefiner(device)
        self.damaged_ranges: list[range] = []  # of video frame indices, in order
        self.cut_frames: list[int] = []  # the first video frame of every shot but the first
        self._crop_alignment = CROP_ALIGNMENTS[crop]
        self._searcher = FaceSearcher()
        self._assigner = IdentityAssigner()
        self._first_overflow_s: float | None = None  # when there were first more than MAX_TRACK_COUNT faces

    @property
    def portraits(self) -> dict[int, Image]:
        """An RGB thumbnail for each face id."""
        return self._assigner.portrait_selector.images

    @property
    def notes(self) -> tuple[str, ...]:
        """Warnings for the user about damaged frames and untracked faces."""
        notes = []
        if self.damaged_ranges:
            notes.append(f"{self.describe_damage()}; those frames were not used")
        if self._first_overflow_s is not None:
            notes.append(
                f"more than {MAX_TRACK_COUNT} faces are visible, first at {self._first_overflow_s:.1f} s; "
                f"only the {MAX_TRACK_COUNT} largest are tracked, so crop the video to dub another"
            )
        return tuple(notes)

    def record_damage(self, frame_range: range) -> None:
        """Append `frame_range` to `damaged_ranges`, merging adjacent ranges."""
        if self.damaged_ranges and self.damaged_ranges[-1].stop == frame_range.start:
            frame_range = range(self.damaged_ranges.pop().start, frame_range.stop)
        self.damaged_ranges.append(frame_range)

    def describe_damage(self) -> str:
        """Return a clause with the times of `damaged_ranges`, which must not be empty."""
        times = ", ".join(
            f"{frame_range.start / VIDEO_FRAME_RATE:.2f}-{frame_range.stop / VIDEO_FRAME_RATE:.2f} s"
            for frame_range in self.damaged_ranges[:MAX_LISTED_RANGES]
        )
        omitted_count = len(self.damaged_ranges) - MAX_LISTED_RANGES
        if omitted_count > 0:
            times += f" and {omitted_count} more"
        return f"the video is damaged at {times}"

    def track_faces(
        self, frames: Iterable[YuvPlanes], start_frame: int = 0, video_path: str | Path = "the video"
    ) -> Iterator[MouthCropBatch]:
        """Yield the mouth crops in `frames`, whose first video frame index is `start_frame`.

        The batches of one face are in order, and are interleaved with those of other faces. Raises a DubError about
        `video_path` if there are more than `MAX_IDENTITY_COUNT` people.
        """
        cut_detector = CutDetector()
        previous_frame: YuvFrame | None = None
        frame_index = start_frame
        try:
            for frame in map(YuvFrame, frames):
                if previous_frame is None or cut_detector.detect_cut(previous_frame, frame):
                    if previous_frame is not None:
                        self.cut_frames.append(frame_index)
                    yield from self._start_shot(frame, frame_index)
                else:
                    yield from self._continue_shot(previous_frame, frame, frame_index)
                previous_frame = frame
                frame_index += 1
            yield from self._end_tracks(list(self._assigner.tracks), frame_index)
        except TooManyIdentitiesError as error:
            time_s = error.frame_index / VIDEO_FRAME_RATE
            cause = f"the video has more than {MAX_IDENTITY_COUNT} different faces by {time_s:.0f} s"
            raise DubError(video_path, cause, "Split it into shorter files") from error

    def _start_shot(self, frame: YuvFrame, frame_index: int) -> Iterator[MouthCropBatch]:
        """Process the first `frame` of a shot: end every track, and search the whole frame."""
        lost_tracks = list(self._assigner.tracks)
        yield from self._end_tracks(lost_tracks, frame_index)
        self._assigner.start_shot()
        yield from self._start_tracks(frame, frame_index, lost_tracks, is_new_shot=True)
        yield from self._update_croppers(frame, frame_index, landmark_tracks=[])

    def _continue_shot(self, previous_frame: YuvFrame, frame: YuvFrame, frame_index: int) -> Iterator[MouthCropBatch]:
        """Process a later `frame` of a shot: update the meshes that are due, and search if necessary."""
        lost_tracks = []
        landmark_tracks = []
        for track in self._assigner.tracks:
            track.has_local_cut = track.cut_detector.detect_cut(previous_frame, frame, track.face.region)
            is_due = track.cropper.frames_since_landmarks + 1 >= self.stride
            if not (is_due or track.has_local_cut):
                continue
            if not self._update_track(track, frame, frame_index):
                lost_tracks.append(track)
            elif is_due:
                landmark_tracks.append(track)
        yield from self._end_tracks(lost_tracks, frame_index)
        search_interval = SEARCH_INTERVAL_FRAMES if self._assigner.tracks else IDLE_SEARCH_INTERVAL_FRAMES
        if lost_tracks or frame_index % search_interval == 0:
            yield from self._start_tracks(frame, frame_index, lost_tracks, is_new_shot=False)
        yield from self._update_croppers(frame, frame_index, landmark_tracks)

    def _update_track(self, track: FaceTrack, frame: YuvFrame, frame_index: int) -> bool:
        """Predict the mesh of `track` in `frame`. Return False if the face is lost or is now another person's."""
        face = predict_mesh(frame, track.face.region)
        if face is None or _is_discontinuous(track.face, face):
            return False
        track.face = face
        return self._assigner.verify_identity(track, frame, frame_index)

    def _start_tracks(
        self, frame: YuvFrame, frame_index: int, lost_tracks: list[FaceTrack], is_new_shot: bool
    ) -> Iterator[MouthCropBatch]:
        """Search `frame` and start a track for each new face. Yield the last crops of any evicted tracks."""
        tracks = self._assigner.tracks
        faces = self._searcher.find_new_faces(frame, _get_regions(lost_tracks), _get_regions(tracks), is_new_shot)
        free_slot_count = MAX_TRACK_COUNT - len(tracks)
        if len(faces) > free_slot_count and self._first_overflow_s is None:
            self._first_overflow_s = frame_index / VIDEO_FRAME_RATE
        evicted_tracks = _select_evicted_tracks(tracks, faces[free_slot_count:])
        yield from self._end_tracks(evicted_tracks, frame_index)
        admitted_faces = faces[: free_slot_count + len(evicted_tracks)]
        for face in sorted(admitted_faces, key=lambda face: face.region.center[0]):  # new ids run from left to right
            self._assigner.start_track(frame, frame_index, face, MouthCropper(frame_index, self._crop_alignment))

    def _update_croppers(
        self, frame: YuvFrame, frame_index: int, landmark_tracks: list[FaceTrack]
    ) -> Iterator[MouthCropBatch]:
        """Pass `frame` to the cropper of every track, with landmarks for `landmark_tracks` and new tracks."""
        for track in self._assigner.tracks:
            face = None
            if track in landmark_tracks or track.start_frame == frame_index:
                face = self.fan(frame, track.face) if self.fan else track.face
            track.cropper.add_frame(frame, face)
            if track.face_id is not None and track.cropper.has_full_batch:
                yield track.cropper.crop_batch(track.face_id)

    def _end_tracks(self, tracks: list[FaceTrack], end_frame: int) -> Iterator[MouthCropBatch]:
        """End `tracks` before `end_frame`, and yield the remaining crops of those that have a face id."""
        for track in tracks:
            self._assigner.end_track(track, end_frame)
            if track.face_id is not None:
                yield track.cropper.crop_remainder(track.face_id)


def _get_regions(tracks: list[FaceTrack]) -> list[Region]:
    return [track.face.region for track in tracks]


def _select_evicted_tracks(tracks: list[FaceTrack], excess_faces: list[FaceMesh]) -> list[FaceTrack]:
    """Pair the smallest `tracks` with `excess_faces` (largest first), and return those that are clearly smaller."""
    smallest_first = sorted(tracks, key=lambda track: track.face.interocular_distance)
    return [
        track
        for track, face in zip(smallest_first, excess_faces, strict=False)
        if face.interocular_distance > EVICTION_SIZE_RATIO * track.face.interocular_distance
    ]


def _is_discontinuous(previous_face: FaceMesh, face: FaceMesh) -> bool:
    translation = np.linalg.norm(face.region.center - previous_face.region.center)
    size_change = abs(face.interocular_distance - previous_face.interocular_distance)
    return bool(translation + size_change > MAX_DISPLACEMENT * previous_face.interocular_distance)
