"""Assigning face ids to tracks. A track is one face within one shot; an id is one person in the whole video."""

from dataclasses import dataclass, field

from l2s_dub.vision.appearance import AppearanceDescriptor, average_descriptors, compute_descriptor
from l2s_dub.vision.cut_detection import CutDetector
from l2s_dub.vision.face_mesh import FaceMesh
from l2s_dub.vision.identity_gallery import IdentityGallery
from l2s_dub.vision.mouth_crops import MouthCropper
from l2s_dub.vision.portraits import PortraitSelector
from l2s_dub.vision.regions import Region, YuvFrame

MAX_IDENTITY_COUNT = 100
AVERAGED_DESCRIPTOR_COUNT = 4  # for matching, and for each gallery entry
MAX_FRONTAL_YAW_RAD = 0.4
MISMATCH_DISTANCE = 5  # a descriptor distance that one person very rarely exceeds within a shot
POSE_CHANGE_TOLERANCE = 3 * MISMATCH_DISTANCE  # a head that turned away can reappear in a very different pose
UNCERTAIN_CHECK_INTERVAL_FRAMES = 6  # between descriptors, for a track without an id or after a mismatch
CHECK_INTERVAL_FRAMES = 25  # between descriptors otherwise
LOST_FACE_TIMEOUT_FRAMES = 25  # for which a lost face is expected to reappear at its last position
MAX_TRANSIENT_FRAMES = 3  # a track up to this length may match an id, but does not create one


class TooManyIdentitiesError(Exception):
    """The face that appears at `frame_index` would exceed `MAX_IDENTITY_COUNT`."""

    def __init__(self, frame_index: int) -> None:
        super().__init__(frame_index)
        self.frame_index = frame_index


@dataclass(eq=False)
class FaceTrack:
    """The state of one face that is being tracked."""

    face: FaceMesh  # the most recent mesh
    cropper: MouthCropper
    start_frame: int
    match_tolerances: dict[int, float]  # by the id of each face that was recently lost at this position
    last_verified_view: tuple[YuvFrame, FaceMesh]  # the latest frame before any unresolved mismatch
    pending_descriptors: list[AppearanceDescriptor]  # not in the gallery yet
    reference_descriptor: AppearanceDescriptor | None  # the latest accepted one, if the face was frontal
    next_check_frame: int
    face_id: int | None = None
    has_mismatch: bool = False  # whether the latest descriptor did not match
    has_local_cut: bool = False  # whether `cut_detector` reported a cut in the face's region, in the current frame
    cut_detector: CutDetector = field(default_factory=CutDetector)


@dataclass(frozen=True)
class _LostFace:
    region: Region
    match_tolerance: float


def is_frontal(face: FaceMesh) -> bool:
    """Return whether the yaw of `face` is small enough for its descriptors to be compared."""
    return abs(face.yaw_rad) < MAX_FRONTAL_YAW_RAD


class IdentityAssigner:
    """Holds the active `tracks`, and assigns them face ids from 1, in order of first appearance."""

    def __init__(self) -> None:
        self.tracks: list[FaceTrack] = []  # in order of appearance
        self.portrait_selector = PortraitSelector()
        self._gallery = IdentityGallery()
        self._first_track_frame: int | None = None
        self._end_frames: dict[int, int] = {}  # of the latest finished track, by face id
        self._lost_faces: dict[int, _LostFace] = {}  # in the current shot, by face id

    def start_shot(self) -> None:
        """Discard the positions of lost faces, which predict nothing after a cut."""
        self._lost_faces.clear()

    def start_track(self, frame: YuvFrame, frame_index: int, face: FaceMesh, cropper: MouthCropper) -> FaceTrack:
        """Append a track for `face` in `frame` to `tracks`, and return it. It gets its face id later."""
        match_tolerances = {
            face_id: lost_face.match_tolerance
            for face_id, lost_face in self._lost_faces.items()
            if frame_index - self._end_frames[face_id] <= LOST_FACE_TIMEOUT_FRAMES
            and lost_face.region.is_near(face.region)
        }
        descriptor = compute_descriptor(frame, face)
        track = FaceTrack(
            face=face,
            cropper=cropper,
            start_frame=frame_index,
            match_tolerances=match_tolerances,
            last_verified_view=(frame, face),
            pending_descriptors=[descriptor],
            reference_descriptor=descriptor if is_frontal(face) else None,
            next_check_frame=frame_index + UNCERTAIN_CHECK_INTERVAL_FRAMES,
        )
        self.tracks.append(track)
        if self._first_track_frame is None:
            self._first_track_frame = frame_index
        return track

    def verify_identity(self, track: FaceTrack, frame: YuvFrame, frame_index: int) -> bool:
        """Return whether `track` still shows the same person in `frame`.

        A dissolve, or a cut in a part of the frame, can replace the person without interrupting the mesh. The result
        is False after two consecutive mismatches, or after one at a local cut.
        """
        if frame_index < track.next_check_frame and not track.has_local_cut:
            if not track.has_mismatch:
                track.last_verified_view = (frame, track.face)
            return True
        descriptor = compute_descriptor(frame, track.face)
        if not self._is_mismatch(track, descriptor):
            self._accept_descriptor(track, frame, descriptor)
        elif track.has_local_cut or track.has_mismatch:
            return False
        else:
            track.has_mismatch = True
        is_uncertain = track.has_mismatch or track.face_id is None
        interval_frames = UNCERTAIN_CHECK_INTERVAL_FRAMES if is_uncertain else CHECK_INTERVAL_FRAMES
        track.next_check_frame = frame_index + interval_frames
        return True

    def end_track(self, track: FaceTrack, end_frame: int) -> None:
        """Remove `track`, whose last frame precedes `end_frame`. Only a transient track may remain without an id."""
        # The first tracks are never transient, so that even a very short video has a face.
        is_first = track.start_frame == self._first_track_frame
        if is_first or end_frame - track.start_frame > MAX_TRANSIENT_FRAMES:
            self._assign_ids_through(track)
        else:
            self._assign_id(track, allow_new_id=False)
        self.tracks.remove(track)
        if track.face_id is None:
            return
        self._store_pending_descriptors(track)
        if not track.has_mismatch:  # after a jump cut, the last pose is the most likely one
            self._gallery.add_descriptor(track.face_id, compute_descriptor(*track.last_verified_view))
        may_be_replaced = track.has_local_cut or track.has_mismatch
        match_tolerance = MISMATCH_DISTANCE if may_be_replaced else POSE_CHANGE_TOLERANCE
        self._lost_faces[track.face_id] = _LostFace(track.face.region, match_tolerance)
        self._end_frames[track.face_id] = end_frame

    def _is_mismatch(self, track: FaceTrack, descriptor: AppearanceDescriptor) -> bool:
        # A change of pose also increases the distance, so only frontal descriptors are compared.
        if track.reference_descriptor is None or not is_frontal(track.face):
            return False
        if descriptor.compute_distance(track.reference_descriptor) <= MISMATCH_DISTANCE:
            return False
        return track.face_id is None or self._gallery.compute_distance(track.face_id, descriptor) > MISMATCH_DISTANCE

    def _accept_descriptor(self, track: FaceTrack, frame: YuvFrame, descriptor: AppearanceDescriptor) -> None:
        track.has_mismatch = False
        track.pending_descriptors.append(descriptor)
        track.reference_descriptor = descriptor if is_frontal(track.face) else None
        track.last_verified_view = (frame, track.face)
        if len(track.pending_descriptors) >= AVERAGED_DESCRIPTOR_COUNT:
            self._assign_ids_through(track)
            self._store_pending_descriptors(track)
        if track.face_id is not None:
            self.portrait_selector.add_candidate(track.face_id, frame, track.face)

    def _store_pending_descriptors(self, track: FaceTrack) -> None:
        if track.face_id is not None and track.pending_descriptors:
            self._gallery.add_descriptor(track.face_id, average_descriptors(track.pending_descriptors))
            track.pending_descriptors = []

    def _assign_ids_through(self, last_track: FaceTrack) -> None:
        """Assign ids to `last_track` and all earlier tracks, so that new ids are in order of appearance."""
        for track in self.tracks[: self.tracks.index(last_track) + 1]:
            self._assign_id(track, allow_new_id=True)

    def _assign_id(self, track: FaceTrack, allow_new_id: bool) -> None:
        """If `track` has no id, match it against the gallery. Without a match, create an id if `allow_new_id`."""
        if track.face_id is not None:
            return
        # One person cannot be in two tracks that overlap in time.
        concurrent_ids = {face_id for face_id, end_frame in self._end_frames.items() if end_frame > track.start_frame}
        concurrent_ids.update(other.face_id for other in self.tracks if other.face_id is not None)
        descriptor = average_descriptors(track.pending_descriptors)
        face_id = self._gallery.find_match(descriptor, concurrent_ids, track.match_tolerances)
        if face_id is None:
            if not allow_new_id:
                return
            face_id = self._gallery.identity_count + 1
            if face_id > MAX_IDENTITY_COUNT:
                raise TooManyIdentitiesError(track.start_frame)
        track.face_id = face_id
        self.portrait_selector.add_candidate(face_id, *track.last_verified_view)
        self._store_pending_descriptors(track)
