"""Splitting each face's mouth frames into chunks of a few seconds, at pauses in lip activity.

A chunk is the input of one forward pass. Its boundaries do not constrain the alignment: words may span chunks.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from l2s_dub.constants import SPEECH_LIP_ACTIVITY
from l2s_dub.utils.signal_processing import find_runs, smooth_gaussian
from l2s_dub.vision.lip_activity import compute_lip_activity
from l2s_dub.vision.mouth_crops import MouthCropBatch

MAX_TRACKING_GAP_FRAMES = 5  # a gap up to this length is filled by repeating the previous frame
MIN_CHUNK_FRAMES = 40
MAX_CHUNK_FRAMES = 130
MAX_BUFFERED_FRAMES = 400  # for each face; bounds the memory
MIN_PAUSE_FRAMES = 8
CONTEXT_FRAMES = 8  # added on each side of a boundary that falls within speech
ACTIVITY_SIGMA_FRAMES = 2  # smoothing before the minimum of lip activity is selected as a boundary
MAX_UTTERANCE_FRAMES = 500  # the longest input for Auto-AVSR
MIN_UTTERANCE_FRAMES = MAX_UTTERANCE_FRAMES // 4


@dataclass(frozen=True)
class Chunk:
    """Consecutive mouth frames of one face: a core, and context that overlaps the neighboring chunks."""

    face_id: int
    core_range: range  # of video frame indices
    context_range: range  # includes core_range
    frames: NDArray[np.void]  # one for each index in context_range
    lip_activity: NDArray[np.floating]  # one value for each index in core_range


class _ChunkBuffer:
    """The contiguous mouth frames of one face that are not in the core of a chunk yet."""

    def __init__(self, batch: MouthCropBatch) -> None:
        self._face_id = batch.face_id
        self._start_frame = batch.start_frame
        self._frames = batch.frames
        self._context_count = 0  # leading frames that are already in a chunk, and are retained as context

    @property
    def end_frame(self) -> int:
        """The index after the last buffered video frame."""
        return self._start_frame + len(self._frames)

    @property
    def is_full(self) -> bool:
        """Whether at least `MAX_BUFFERED_FRAMES` are buffered."""
        return len(self._frames) >= MAX_BUFFERED_FRAMES

    def append_batch(self, batch: MouthCropBatch) -> None:
        """Append `batch`, filling any gap before it with copies of the last frame."""
        padding = self._frames[-1:].repeat(batch.start_frame - self.end_frame)
        self._frames = np.concatenate([self._frames, padding, batch.frames])

    def pop_chunks(self, is_final: bool) -> Iterator[Chunk]:
        """Yield chunks from the buffer. Unless `is_final`, retain the frames whose boundary depends on later ones."""
        lip_activity = compute_lip_activity(self._frames)
        frame_count = len(self._frames)
        max_retained_count = 0 if is_final else MAX_CHUNK_FRAMES + MIN_CHUNK_FRAMES
        start_index = self._context_count
        while frame_count - start_index > max_retained_count:
            end_index = start_index + _find_chunk_length(lip_activity[start_index:])
            yield self._create_chunk(lip_activity, start_index, end_index)
            start_index = end_index
        # The extra context keeps the edge effects of the lip activity filters out of the next chunk.
        dropped_count = max(0, start_index - 2 * CONTEXT_FRAMES)
        self._start_frame += dropped_count
        self._frames = self._frames[dropped_count:]
        self._context_count = start_index - dropped_count

    def _create_chunk(self, lip_activity: NDArray[np.floating], start_index: int, end_index: int) -> Chunk:
        context_start = start_index
        if lip_activity[start_index] >= SPEECH_LIP_ACTIVITY:
            context_start = max(0, start_index - CONTEXT_FRAMES)
        context_end = end_index
        if lip_activity[end_index - 1] >= SPEECH_LIP_ACTIVITY:
            context_end = min(len(self._frames), end_index + CONTEXT_FRAMES)
        return Chunk(
            face_id=self._face_id,
            core_range=range(self._start_frame + start_index, self._start_frame + end_index),
            context_range=range(self._start_frame + context_start, self._start_frame + context_end),
            frames=self._frames[context_start:context_end],
            lip_activity=lip_activity[start_index:end_index],
        )


def split_into_chunks(batches: Iterable[MouthCropBatch]) -> Iterator[Chunk]:
    """Regroup `batches`, in which several faces may be interleaved, into chunks. Each face's chunks are in order."""
    buffers: dict[int, _ChunkBuffer] = {}
    for batch in batches:
        buffer = buffers.get(batch.face_id)
        if buffer and batch.start_frame - buffer.end_frame <= MAX_TRACKING_GAP_FRAMES:
            buffer.append_batch(batch)
            if buffer.is_full:
                yield from buffer.pop_chunks(is_final=False)
        else:
            if buffer:
                yield from buffer.pop_chunks(is_final=True)
            buffers[batch.face_id] = _ChunkBuffer(batch)
    for buffer in buffers.values():
        yield from buffer.pop_chunks(is_final=True)


def split_into_utterances(lip_activity: NDArray[np.floating]) -> Iterator[slice]:
    """Partition the frames of `lip_activity` into slices of at most `MAX_UTTERANCE_FRAMES`, at its minima."""
    frame_count = len(lip_activity)
    start_index = 0
    while frame_count - start_index > MAX_UTTERANCE_FRAMES:
        min_end_index = start_index + MIN_UTTERANCE_FRAMES
        max_end_index = min(start_index + MAX_UTTERANCE_FRAMES, frame_count - MIN_UTTERANCE_FRAMES)
        smoothed_activity = smooth_gaussian(lip_activity[min_end_index:max_end_index], ACTIVITY_SIGMA_FRAMES)
        end_index = min_end_index + int(smoothed_activity.argmin())
        yield slice(start_index, end_index)
        start_index = end_index
    yield slice(start_index, frame_count)


def _find_chunk_length(lip_activity: NDArray[np.floating]) -> int:
    """Return the length of the first chunk: up to the middle of a pause after speech, or else to the minimum."""
    if len(lip_activity) <= MAX_CHUNK_FRAMES:
        return len(lip_activity)
    for pause_start, pause_end in find_runs(lip_activity[:MAX_CHUNK_FRAMES] < SPEECH_LIP_ACTIVITY):
        pause_center = (pause_start + pause_end) // 2
        if pause_start > 0 and pause_end - pause_start >= MIN_PAUSE_FRAMES and pause_center >= MIN_CHUNK_FRAMES:
            return pause_center
    max_length = min(MAX_CHUNK_FRAMES, len(lip_activity) - MIN_CHUNK_FRAMES)
    smoothed_activity = smooth_gaussian(lip_activity, ACTIVITY_SIGMA_FRAMES)
    return MIN_CHUNK_FRAMES + int(smoothed_activity[MIN_CHUNK_FRAMES:max_length].argmin())
