"""Runs the bundle's visual networks on each face, and caches their outputs on disk."""

from l2s_dub.alignment.emission_cache import EmissionCache, EmissionModel
from l2s_dub.alignment.script_search import EmissionSource
from l2s_dub.alignment.verification import GrammarModel
from l2s_dub.alignment.visual_emissions import create_visual_emission_source
from l2s_dub.array_types import FloatArray
from l2s_dub.models.config import RecognitionConfig
from l2s_dub.pipeline.model_cache import ModelCache
from l2s_dub.vision.active_speaker import ActiveSpeakerTrack
from l2s_dub.vision.timeline import FaceTimeline


class VisualInference:
    """Holds one emission cache for each network of `model_cache` and each face of one video."""

    def __init__(self, model_cache: ModelCache) -> None:
        self._model_cache = model_cache
        self._caches: dict[tuple[str, int], EmissionCache] = {}

    def get_classifier_emissions(self, timeline: FaceTimeline) -> EmissionCache:
        """Return the phone classifier's scores for `timeline`, with which a script is aligned."""
        return self._get_cache(
            "phone_classifier",
            timeline,
            lambda frames: self._model_cache.bundle.compute_visual_emissions(frames),
        )

    def get_reader_emissions(self, timeline: FaceTimeline) -> EmissionCache:
        """Return the lip reader's phone posteriors and lip features for `timeline`."""
        return self._get_cache(
            "lip_reader",
            timeline,
            lambda frames: self._model_cache.bundle.read_lips(frames["crop"]),
            feature_dim=self._model_cache.config.lip_reader.feature_dim,
        )

    def get_recognition_emissions(self, timeline: FaceTimeline) -> EmissionCache:
        """Return the posteriors from which words are read: an adapted phone classifier's, or else the lip reader's."""
        if not isinstance(self._model_cache.config.recognition_config, RecognitionConfig):
            return self.get_reader_emissions(timeline)
        return self._get_cache(
            "adapted_classifier",
            timeline,
            lambda frames: self._model_cache.bundle.compute_visual_log_probs(frames["crop"]),
        )

    def create_emission_source(self, speakers: ActiveSpeakerTrack) -> EmissionSource:
        """Return the phone classifier's scores for whichever face of `speakers` is active."""
        caches = {face_id: self.get_classifier_emissions(timeline) for face_id, timeline in speakers.timelines.items()}
        return create_visual_emission_source(
            speakers, caches, lambda words: self._model_cache.bundle.predict_log_durations(words)
        )

    def create_grammar_model(self, speakers: ActiveSpeakerTrack) -> GrammarModel | None:
        """Return the bundle's grammar with the posteriors of the active face of `speakers`, or None if it has none."""

        def get_log_probabilities(start_index: int, end_index: int) -> FloatArray:
            timeline = speakers.timelines[speakers.get_dominant_face_id(start_index, end_index)]
            return self.get_recognition_emissions(timeline).get_phone_scores(start_index, end_index)

        config = self._model_cache.config.recognition_config
        return GrammarModel(config, get_log_probabilities) if config else None

    def close(self) -> None:
        """Delete the cached outputs."""
        for cache in self._caches.values():
            cache.close()

    def _get_cache(
        self,
        network_name: str,
        timeline: FaceTimeline,
        model: EmissionModel,
        feature_dim: int = 0,
    ) -> EmissionCache:
        key = (network_name, timeline.face_id)
        if key not in self._caches:
            self._caches[key] = EmissionCache(timeline, model, feature_dim)
        return self._caches[key]
