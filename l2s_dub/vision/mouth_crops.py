"""Stabilized grayscale mouth crops and lip distances of one face track."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from l2s_dub.vision.crop_alignment import CropAlignment, compute_interocular_distances
from l2s_dub.vision.face_mesh import OUTER_LIP_LANDMARKS, FaceMesh, Landmark
from l2s_dub.vision.regions import Image, Points, Region, YuvFrame, crop_plane

BATCH_FRAME_COUNT = 64
SMOOTHING_CONTEXT_FRAMES = 16  # on each side of a batch: the radius of the widest filter in `crop_alignment`
LIMITED_RANGE_BLACK = np.float32(16)
LIMITED_TO_FULL_RANGE_GAIN = 255 / 219

# The landmark pairs whose distances are the "measures" field. Trained weights depend on their order.
LIP_DISTANCE_LANDMARKS = np.array(
    [
        (Landmark.INNER_LIP_TOP, Landmark.INNER_LIP_BOTTOM),  # lip aperture
        (Landmark.OUTER_LIP_TOP, Landmark.OUTER_LIP_BOTTOM),  # mouth height
        (Landmark.LEFT_MOUTH_CORNER, Landmark.RIGHT_MOUTH_CORNER),  # mouth width
        (Landmark.NOSE_BASE, Landmark.CHIN),  # jaw opening
        (Landmark.NOSE_BASE, Landmark.INNER_LIP_BOTTOM),  # lower lip position
        (Landmark.OUTER_LIP_TOP, Landmark.INNER_LIP_TOP),  # upper lip thickness
    ]
)


def create_mouth_dtype(crop_size: int) -> np.dtype[np.void]:
    """Return the structured dtype of one mouth frame.

    "crop" is a full-range grayscale image of `crop_size` x `crop_size` pixels. "measures" holds the distances between
    `LIP_DISTANCE_LANDMARKS`, divided by the interocular distance.
    """
    return np.dtype([("crop", np.uint8, (crop_size, crop_size)), ("measures", np.float32, len(LIP_DISTANCE_LANDMARKS))])


@dataclass(frozen=True)
class MouthCropBatch:
    """Consecutive mouth frames of one face, from the video frame index `start_frame`."""

    face_id: int
    start_frame: int
    frames: NDArray[np.void]  # see create_mouth_dtype

    @property
    def end_frame(self) -> int:
        """The index after the last video frame."""
        return self.start_frame + len(self.frames)


@dataclass(frozen=True)
class _MouthPatch:
    """The luma around a mouth, at the resolution of the video."""

    luma: Image
    top_left: Points  # in frame coordinates
    landmarks: Points | None  # None if they were not predicted for this frame


class MouthCropper:
    """Crops the mouth of a track that begins at `start_frame`, according to `alignment`.

    The geometry of a crop is smoothed over later frames, so a patch of each frame is buffered until those arrive.
    """

    def __init__(self, start_frame: int, alignment: CropAlignment) -> None:
        self.frames_since_landmarks = 0
        self._alignment = alignment
        self._next_start_frame = start_frame
        self._patches: list[_MouthPatch] = []
        self._context_count = 0  # leading patches that are already cropped, and are retained for smoothing
        self._patch_corners = np.zeros((2, 2), int)  # top left and bottom right, around the latest landmarks

    @property
    def has_full_batch(self) -> bool:
        """Whether enough frames are buffered for `crop_batch`."""
        return len(self._patches) >= self._context_count + BATCH_FRAME_COUNT + SMOOTHING_CONTEXT_FRAMES

    def add_frame(self, frame: YuvFrame, face: FaceMesh | None) -> None:
        """Buffer the next `frame`. If `face` is None, its landmarks are interpolated; the first frame needs one."""
        if face is None:
            self.frames_since_landmarks += 1
        else:
            self.frames_since_landmarks = 0
            center = face.landmarks[OUTER_LIP_LANDMARKS, :2].mean(axis=0)
            radius = self._alignment.patch_radius * face.interocular_distance
            last_pixel = np.array([frame.width, frame.height]) - 1
            self._patch_corners = np.clip([center - radius, center + radius], 0, last_pixel).astype(int)
        (left, top), (right, bottom) = self._patch_corners.tolist()
        luma = frame.luma[top : bottom + 1, left : right + 1].copy()
        self._patches.append(_MouthPatch(luma, self._patch_corners[0], face.landmarks if face else None))

    def crop_batch(self, face_id: int) -> MouthCropBatch:
        """Return the next `BATCH_FRAME_COUNT` frames, labeled with `face_id`. `has_full_batch` must be true."""
        end_index = self._context_count + BATCH_FRAME_COUNT
        batch = self._crop_patches(face_id, end_index)
        self._next_start_frame = batch.end_frame
        self._patches = self._patches[end_index - SMOOTHING_CONTEXT_FRAMES :]
        self._context_count = SMOOTHING_CONTEXT_FRAMES
        return batch

    def crop_remainder(self, face_id: int) -> MouthCropBatch:
        """Return all frames that are not cropped yet, labeled with `face_id`. Call it when the track ends."""
        return self._crop_patches(face_id, len(self._patches))

    def _crop_patches(self, face_id: int, end_index: int) -> MouthCropBatch:
        landmarks = _interpolate_landmarks(self._patches)
        geometry = self._alignment.compute_geometry(landmarks)
        crop_size = self._alignment.crop_size
        frames = np.empty(end_index - self._context_count, create_mouth_dtype(crop_size))
        frames["measures"] = _compute_lip_distances(landmarks)[self._context_count : end_index]
        for output_index, index in enumerate(range(self._context_count, end_index)):
            patch = self._patches[index]
            side_length = geometry.side_lengths[index]
            region = Region(geometry.centers[index] - patch.top_left, side_length, geometry.angles_rad[index])
            oversample = 2 if side_length < 4 * crop_size else 4
            frames["crop"][output_index] = crop_plane(patch.luma, region, crop_size, oversample)
        frames["crop"] = ((frames["crop"] - LIMITED_RANGE_BLACK) * LIMITED_TO_FULL_RANGE_GAIN).round().clip(0, 255)
        return MouthCropBatch(face_id, self._next_start_frame, frames)


def _interpolate_landmarks(patches: list[_MouthPatch]) -> Points:
    """Return landmarks (frame, Landmark, 3) for all `patches`, linearly interpolated where they are missing."""
    known_landmarks = {
        index: patch.landmarks.ravel() for index, patch in enumerate(patches) if patch.landmarks is not None
    }
    trajectories = [
        np.interp(np.arange(len(patches)), list(known_landmarks), coordinate_values)
        for coordinate_values in np.array(list(known_landmarks.values())).T
    ]
    return np.stack(trajectories, axis=1).reshape(len(patches), -1, 3)


def _compute_lip_distances(landmarks: Points) -> NDArray[np.floating]:
    """Return the normalized distances (frame, pair) between `LIP_DISTANCE_LANDMARKS`."""
    vectors = landmarks[:, LIP_DISTANCE_LANDMARKS[:, 0]] - landmarks[:, LIP_DISTANCE_LANDMARKS[:, 1]]
    return np.linalg.norm(vectors, axis=2) / compute_interocular_distances(landmarks).clip(min=1)[:, None]
