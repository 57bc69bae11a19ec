"""Weighted sampling of clips from several corpora, and the split into training and validation sets."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from l2s_dub.array_types import Waveform
from l2s_dub.errors import DubError, UsageError
from l2s_dub.training.data.corpus import Clip, ClipMetadata, Labels, read_clips
from l2s_dub.training.settings import CorpusSettings, Settings
from l2s_dub.utils.concurrency import count_cores, map_in_threads


class InMemoryClip:
    """A decoded copy of `clip`. An hour takes 230 MB for audio, and 370 MB for crops of the built-in style."""

    def __init__(self, clip: Clip) -> None:
        metadata = clip.metadata
        self.metadata = metadata
        self._labels = clip.load_labels()
        self._waveform = clip.load_waveform() if metadata.has_audio else np.zeros(0, np.float32)
        self._crops = np.zeros((0, 0, 0), np.uint8)
        if metadata.has_video:
            self._crops = clip.load_mouth_crops(range(metadata.frame_count))

    def load_waveform(self) -> Waveform:
        return self._waveform

    def load_labels(self) -> Labels:
        return self._labels

    def load_mouth_crops(self, frame_indices: Sequence[int]) -> NDArray[np.uint8]:
        return self._crops[list(frame_indices)]


@dataclass(frozen=True)
class ClipGroup:
    """Clips from one corpus, with the settings of that corpus."""

    clips: Sequence[Clip]
    settings: CorpusSettings


class ClipSampler:
    """Samples one of `groups` by its weight, and a clip within that group in proportion to its duration."""

    def __init__(self, groups: Sequence[ClipGroup]) -> None:
        groups = [group for group in groups if group.clips]
        self.clips = [clip for group in groups for clip in group.clips]
        self.out_of_domain_clips = {clip for group in groups if not group.settings.is_in_domain for clip in group.clips}
        self._clips_by_speaker: dict[str, list[Clip]] = defaultdict(list)
        for clip in self.clips:
            self._clips_by_speaker[clip.metadata.speaker].append(clip)

        total_latent_count = sum(clip.metadata.latent_count for clip in self.clips)
        weights = []
        for group in groups:
            latent_counts = np.array([clip.metadata.latent_count for clip in group.clips])
            if group.settings.sampling_weight is None:
                weights.append(latent_counts / total_latent_count)
            else:
                weights.append(latent_counts / latent_counts.sum() * group.settings.sampling_weight)
        self._cumulative_weights = np.concatenate(weights).cumsum()

    def sample_clip(self, rng: np.random.Generator) -> Clip:
        """Return a random clip."""
        quantile = rng.random() * self._cumulative_weights[-1]
        return self.clips[int(self._cumulative_weights.searchsorted(quantile))]

    def sample_same_speaker_clip(self, clip: Clip, rng: np.random.Generator) -> Clip:
        """Return another clip of the speaker of `clip`, or `clip` itself if there is no other."""
        candidates = [other for other in self._clips_by_speaker[clip.metadata.speaker] if other is not clip] or [clip]
        return candidates[rng.integers(len(candidates))]


def is_validation_clip(metadata: ClipMetadata, validation_fraction: float) -> bool:
    """Select `validation_fraction` of all clips by a hash of the file name, which is stable as a corpus grows."""
    return zlib.crc32(Path(metadata.source).name.encode()) < validation_fraction * 2**32


def create_samplers(
    corpus_directories: Sequence[Path],
    settings: Settings,
    accepts_clip: Callable[[ClipMetadata], bool],
    clip_requirements: str,
) -> tuple[ClipSampler, ClipSampler | None]:
    """Split the clips in `corpus_directories` that pass `accepts_clip` into a training and a validation set.

    The validation set is None if it is empty, and no source is in both. A corpus whose clips would all be held out is
    used for training only. `clip_requirements` describes the accepted clips, for error messages.
    """
    unknown_names = settings.corpora.keys() - {directory.resolve().name for directory in corpus_directories}
    if unknown_names:
        cause = "no corpus directory of that name was given"
        raise UsageError(f"corpora.{min(unknown_names)}", cause, "Pass that corpus, or remove the key")

    training_groups = []
    candidate_groups = []
    for directory in corpus_directories:
        corpus_settings = settings.corpora.get(directory.resolve().name, CorpusSettings())
        if corpus_settings.sampling_weight == 0:
            continue
        clips: list[Clip] = [
            clip for clip in read_clips(directory) if not clip.metadata.skip_reason and accepts_clip(clip.metadata)
        ]
        if not clips:
            remedy = "Add such clips with l2s-dub prepare, or omit this corpus"
            raise DubError(directory, f"the corpus has no {clip_requirements}", remedy)
        if settings.in_memory:
            clips = list(map_in_threads(InMemoryClip, clips, count_cores(), buffer_size=len(clips)))
        training_clips = []
        validation_clips = []
        for clip in clips:
            if is_validation_clip(clip.metadata, settings.validation_fraction):
                validation_clips.append(clip)
            else:
                training_clips.append(clip)
        training_groups.append(ClipGroup(training_clips or clips, corpus_settings))
        candidate_groups.append(ClipGroup(validation_clips, corpus_settings))
    if not training_groups:
        raise UsageError("corpora", "corpora.NAME.share is 0 for every corpus", "Set at least one to a positive value")

    training_sources = {clip.metadata.source for group in training_groups for clip in group.clips}
    validation_groups = [
        ClipGroup([clip for clip in group.clips if clip.metadata.source not in training_sources], group.settings)
        for group in candidate_groups
    ]
    has_validation_clips = any(group.clips for group in validation_groups)
    return ClipSampler(training_groups), ClipSampler(validation_groups) if has_validation_clips else None
