"""The visibility, lip activity and mouth frames of one face over a whole video."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from l2s_dub.array_types import FloatArray
from l2s_dub.constants import LATENTS_PER_VIDEO_FRAME
from l2s_dub.utils.disk_array import DiskArray
from l2s_dub.vision.chunking import Chunk
from l2s_dub.vision.occlusion import OcclusionDetector

MIN_LIP_ACTIVITY = 0.5  # below this, speech is ruled out


def get_frame_slice(start_index: int, end_index: int) -> slice:
    """Return the video frames that overlap the latent frames from `start_index` to `end_index`."""
    return slice(start_index // LATENTS_PER_VIDEO_FRAME, (end_index + 1) // LATENTS_PER_VIDEO_FRAME)


@dataclass(frozen=True)
class ChunkSpan:
    """The video frame indices of a stored chunk. A model's input is `context_range`, which includes `core_range`."""

    core_range: range
    context_range: range


class FaceTimeline:
    """The observations of `face_id` in a video of `frame_count` frames. Close it to release its temporary file.

    Memory use is four bytes per video frame. Mouth frames, of `mouth_dtype`, are stored on disk, and only for chunks
    that reach `MIN_LIP_ACTIVITY`.
    """

    def __init__(self, face_id: int, frame_count: int, mouth_dtype: np.dtype[np.void]) -> None:
        self.face_id = face_id
        self.latent_count = frame_count * LATENTS_PER_VIDEO_FRAME
        self.lip_activity = np.zeros(frame_count, np.float16)  # 0 outside the stored chunks
        self.is_visible = np.zeros(frame_count, bool)
        self.is_mouth_covered = np.zeros(frame_count, bool)
        self._occlusion_detector = OcclusionDetector()
        self.mouth_frames = DiskArray(mouth_dtype)  # indexed by video frame
        self.chunk_spans: list[ChunkSpan] = []
        self.damaged_ranges: Sequence[range] = ()  # of video frame indices; the same for every face
        self.cut_frames: Sequence[int] = ()  # the first video frame of each later shot; the same for every face

    def add_chunk(self, chunk: Chunk) -> None:
        """Mark the face as visible during `chunk`, and store the chunk if it may contain speech."""
        core_slice = slice(chunk.core_range.start, chunk.core_range.stop)
        self.is_visible[core_slice] = True
        core_offset = chunk.core_range.start - chunk.context_range.start
        crops = chunk.frames["crop"][core_offset : core_offset + len(chunk.core_range)]
        self.is_mouth_covered[core_slice] = self._occlusion_detector.find_covered_frames(crops, chunk.lip_activity)
        if chunk.lip_activity.max() >= MIN_LIP_ACTIVITY:
            self.lip_activity[core_slice] = chunk.lip_activity
            self.mouth_frames.write(chunk.context_range.start, chunk.frames)
            self.chunk_spans.append(ChunkSpan(chunk.core_range, chunk.context_range))

    def get_damage_mask(self, start_frame: int, end_frame: int) -> NDArray[np.bool_]:
        """Return whether each video frame from `start_frame` up to `end_frame` is damaged."""
        is_damaged = np.zeros(end_frame - start_frame, bool)
        for frame_range in self.damaged_ranges:
            is_damaged[max(0, frame_range.start - start_frame) : max(0, frame_range.stop - start_frame)] = True
        return is_damaged

    def get_latent_lip_activity(self, start_latent: int, end_latent: int) -> FloatArray:
        """Return the lip activity at each latent frame from `start_latent` up to `end_latent`."""
        frame_indices = np.arange(start_latent, end_latent) // LATENTS_PER_VIDEO_FRAME
        return self.lip_activity[frame_indices].astype(np.float32)

    def read_mouth_frames(self, frame_range: range) -> NDArray[np.void]:
        """Return the mouth frames at the video frame indices `frame_range`. Frames that were not stored are zero."""
        return self.mouth_frames.read(frame_range.start, frame_range.stop)

    def close(self) -> None:
        """Delete the stored mouth frames."""
        self.mouth_frames.close()
