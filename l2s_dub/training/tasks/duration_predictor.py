"""Duration predictor training, on the aligned phones of any transcribed clip."""

from functools import lru_cache
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from l2s_dub.models.bundle import Bundle
from l2s_dub.models.duration_predictor import FEATURE_CARDINALITIES, extract_duration_features
from l2s_dub.phones import SILENCE, WordContext
from l2s_dub.training.data.corpus import Clip, ClipMetadata
from l2s_dub.training.data.phone_labels import PHRASE_PAUSE_LATENTS, WORD_START_OFFSET
from l2s_dub.training.data.phone_statistics import run_length_encode
from l2s_dub.training.data.sampler import ClipSampler
from l2s_dub.training.settings import TaskSettings
from l2s_dub.training.tasks.base import Batch, Losses, Task

MAX_CACHED_CLIPS = 10_000


@lru_cache(MAX_CACHED_CLIPS)
def extract_duration_examples(clip: Clip) -> NDArray[np.int64]:
    """Return one row per phone of `clip`: its features, followed by its duration in latent frames."""
    segments = [
        (token, duration)
        for token, duration in run_length_encode(clip.load_labels()["token"])
        if token != SILENCE or duration >= PHRASE_PAUSE_LATENTS
    ]
    tokens, durations = zip((SILENCE, 0), *segments, (SILENCE, 0), strict=True)
    boundaries = [index for index, token in enumerate(tokens) if token == SILENCE or token >= WORD_START_OFFSET]
    rows = []
    for start, end in pairwise(boundaries):
        if tokens[start] == SILENCE:
            continue
        word_features = extract_duration_features(WordContext(tokens[start - 1], tokens[start:end], tokens[end]))
        rows += [(*features, duration) for features, duration in zip(word_features, durations[start:end], strict=True)]
    return np.array(rows, np.int64).reshape(-1, len(FEATURE_CARDINALITIES) + 1)


class DurationPredictorTask(Task):
    """Trains the duration predictor of `bundle` by the Gaussian likelihood of log durations.

    `settings.window_frame_count` is the maximum number of phones that are sampled from one clip.
    """

    clip_requirements = "clips with a transcript"

    def __init__(self, bundle: Bundle, settings: TaskSettings) -> None:
        super().__init__(bundle)
        assert bundle.duration_predictor
        self.settings = settings
        self.duration_predictor = bundle.duration_predictor

    def get_trainable_modules(self) -> list[nn.Module]:
        return [self.duration_predictor]

    def accepts_clip(self, metadata: ClipMetadata) -> bool:
        return metadata.text is not None

    def sample_batch(self, sampler: ClipSampler, rng: np.random.Generator) -> Batch:
        rows_per_clip = []
        for _ in range(self.settings.batch_size):
            clip_rows = extract_duration_examples(sampler.sample_clip(rng))
            rows_per_clip.append(rng.permutation(clip_rows)[: self.settings.window_frame_count])
        rows = torch.from_numpy(np.concatenate(rows_per_clip))
        return {"features": rows[:, :-1], "durations": rows[:, -1]}

    def forward(self, batch: Batch) -> Losses:
        mean, std = self.duration_predictor(batch["features"])
        error = batch["durations"].log() - mean
        negative_log_likelihood = (0.5 * (error / std).square() + std.log()).mean()
        return {"log_duration_rmse": error.square().mean().sqrt(), "total": negative_log_likelihood}
