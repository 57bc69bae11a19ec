"""A disk-backed cache of one visual model's outputs for one face. Each chunk is computed once, on first access."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from l2s_dub.array_types import FloatArray
from l2s_dub.constants import LATENTS_PER_VIDEO_FRAME
from l2s_dub.phones import PHONES, SILENCE
from l2s_dub.utils.concurrency import count_cores, map_in_threads
from l2s_dub.utils.disk_array import DiskArray
from l2s_dub.utils.signal_processing import get_sliding_windows
from l2s_dub.vision.timeline import ChunkSpan, FaceTimeline

# Phone scores (latent frame, phone), or a pair of lip features (video frame, channel) and those scores.
type EmissionModelOutput = FloatArray | tuple[FloatArray, FloatArray]
# Takes the mouth frames of one chunk.
type EmissionModel = Callable[[NDArray[np.void]], EmissionModelOutput]

POSTERIOR_SMOOTHING_RADIUS = 50  # latent frames
# Log probabilities (phone,) for frames that the model has not scored or cannot score.
SILENCE_SCORES = np.where(np.arange(len(PHONES)) == SILENCE, 0, -10).astype(np.float32)


class EmissionCache:
    """The outputs of `model` for the chunks of `timeline`. Every `start` and `end` is a latent frame index.

    `feature_dim` is the width of the model's lip features, or 0 if it has none.
    """

    def __init__(
        self,
        timeline: FaceTimeline,
        model: EmissionModel,
        feature_dim: int = 0,
    ) -> None:
        self.timeline = timeline
        self.has_lip_features = feature_dim > 0
        self._model = model
        self._processed_chunks: set[ChunkSpan] = set()
        self._scores = DiskArray([("is_scored", np.bool_), ("phones", np.float16, len(PHONES))])  # by latent frame
        self._features = DiskArray([("lips", np.float16, (feature_dim,))])  # by video frame

    def _process_chunk(self, span: ChunkSpan) -> ChunkSpan:
        """Run the model on the context range of `span`, store the outputs for its core range, and return `span`."""
        output = self._model(self.timeline.read_mouth_frames(span.context_range))
        context_start = span.context_range.start
        core_slice = slice(span.core_range.start - context_start, span.core_range.stop - context_start)
        if isinstance(output, tuple):
            features, scores = output
            self._features.write(span.core_range.start, features[core_slice].astype(np.float16))
        else:
            scores = output
        rows = np.empty((len(span.context_range), LATENTS_PER_VIDEO_FRAME), self._scores.dtype)
        rows["is_scored"] = True
        rows["phones"] = scores.reshape(*rows.shape, -1)
        self._scores.write(span.core_range.start * LATENTS_PER_VIDEO_FRAME, rows[core_slice].ravel())
        return span

    def _process_range(self, start: int, end: int) -> None:
        """Process, in parallel, the unprocessed chunks that overlap the range from `start` to `end`."""
        spans = self.timeline.chunk_spans
        start_index = bisect_right(spans, start, key=lambda span: span.core_range.stop * LATENTS_PER_VIDEO_FRAME)
        end_index = bisect_left(spans, end, key=lambda span: span.core_range.start * LATENTS_PER_VIDEO_FRAME)
        pending_spans = [span for span in spans[start_index:end_index] if span not in self._processed_chunks]
        if pending_spans:
            self._processed_chunks.update(
                map_in_threads(self._process_chunk, pending_spans, count_cores(), buffer_size=len(pending_spans))
            )

    def process_new_chunks(self) -> None:
        """Process the chunks that were appended to the timeline since the last call, ahead of any access."""
        new_spans = self.timeline.chunk_spans[len(self._processed_chunks) :]
        self._processed_chunks.update(map(self._process_chunk, new_spans))

    def get_phone_scores(self, start: int, end: int) -> FloatArray:
        """Return the log probabilities (latent frame, phone) from `start` to `end`.

        Damaged frames, and those outside every chunk, where the face is inactive or not visible, get SILENCE_SCORES.
        """
        self._process_range(start, end)
        rows = self._scores.read(start, end)
        scores = np.where(rows["is_scored"][:, None], rows["phones"], SILENCE_SCORES)
        start_frame = start // LATENTS_PER_VIDEO_FRAME
        is_damaged = self.timeline.get_damage_mask(start_frame, end // LATENTS_PER_VIDEO_FRAME + 1)
        scores[is_damaged[np.arange(start, end) // LATENTS_PER_VIDEO_FRAME - start_frame]] = SILENCE_SCORES
        return scores

    def get_mean_max_posterior(self, start: int, end: int) -> FloatArray:
        """Return, for each latent frame from `start` to `end`, the mean top phone posterior of nearby scored frames.

        The value is low for a face that is outside the model's training distribution.
        """
        context_start = max(0, start - POSTERIOR_SMOOTHING_RADIUS)
        context_end = end + POSTERIOR_SMOOTHING_RADIUS
        self._process_range(context_start, context_end)
        rows = self._scores.read(context_start, context_end)
        max_posteriors = np.exp(rows["phones"].astype(np.float32).max(1)) * rows["is_scored"]
        windows = get_sliding_windows(np.column_stack([max_posteriors, rows["is_scored"]]), POSTERIOR_SMOOTHING_RADIUS)
        posterior_sums, scored_counts = windows.sum(-1)[start - context_start : end - context_start].T
        return posterior_sums / scored_counts.clip(1)

    def get_lip_features(self, start: int, end: int) -> FloatArray:
        """Return the lip features (video frame, channel) from `start` to `end`, both on video frame boundaries."""
        self._process_range(start, end)
        rows = self._features.read(start // LATENTS_PER_VIDEO_FRAME, end // LATENTS_PER_VIDEO_FRAME)
        return rows["lips"].astype(np.float32)

    def close(self) -> None:
        """Delete the temporary files."""
        self._scores.close()
        self._features.close()
