"""Stage 2: tracks the faces, and runs the visual network that the next stage needs while the video is decoded."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import geometric_mean

from l2s_dub.pipeline.shared_inputs import SharedInputs
from l2s_dub.pipeline.source import SourceVideo
from l2s_dub.pipeline.visual_inference import VisualInference
from l2s_dub.progress import ProgressCallback
from l2s_dub.vision import extraction
from l2s_dub.vision.active_speaker import ActiveSpeakerTrack
from l2s_dub.vision.pitch_prediction import predict_pitch_hz
from l2s_dub.vision.regions import Image
from l2s_dub.vision.timeline import FaceTimeline
from l2s_dub.vision.tracking import FaceTracker

MAX_PITCH_PORTRAITS = 3  # of one person: those of the faces that are visible for longest

type ChunkCallback = Callable[[FaceTimeline], None]


@dataclass(frozen=True)
class Faces:
    """The faces of one video."""

    all_speakers: ActiveSpeakerTrack
    selected_speakers: ActiveSpeakerTrack  # only the face of --face, if that is given
    portraits: Mapping[int, Image]  # by face id
    notes: tuple[str, ...]

    def estimate_pitch_hz(self, face_ids: Sequence[int]) -> float | None:
        """Return the median pitch that `face_ids`, the faces of one person, suggest, or None without a portrait."""
        timelines = self.all_speakers.timelines
        frame_counts = Counter(
            {face_id: int(timelines[face_id].is_visible.sum()) for face_id in face_ids if face_id in timelines}
        )
        portraits = [self.portraits[face_id] for face_id, _ in frame_counts.most_common(MAX_PITCH_PORTRAITS)]
        return geometric_mean(map(predict_pitch_hz, portraits)) if portraits else None


def create_emission_prefetcher(
    source: SourceVideo, inputs: SharedInputs, inference: VisualInference
) -> ChunkCallback | None:
    """Return a callback that runs `inference` on a timeline's new chunks, or None if few chunks will be needed."""
    if inputs.retake or not source.processing_range.is_whole_video:
        return None
    if source.scripts:
        get_emissions = inference.get_classifier_emissions
    elif inputs.uses_builtin_reader:
        get_emissions = inference.get_recognition_emissions
    else:
        get_emissions = inference.get_reader_emissions

    def prefetch_emissions(timeline: FaceTimeline) -> None:
        if inputs.options.face in (None, timeline.face_id):
            get_emissions(timeline).process_new_chunks()

    return prefetch_emissions


@contextmanager
def extract_faces(
    source: SourceVideo, inputs: SharedInputs, on_chunk: ChunkCallback | None, on_progress: ProgressCallback
) -> Iterator[Faces]:
    """Track the faces of `source`. Their mouth crops are deleted on exit.

    `on_chunk` runs concurrently with decoding and tracking. Raises DubError if a face that `inputs` names is missing.
    """
    options = inputs.options
    uses_phone_classifier = bool(source.scripts or inputs.retake or inputs.find_auto_avsr())
    stride = extraction.get_landmark_stride(inputs.bundle_config, uses_phone_classifier)
    tracker = FaceTracker(stride, options.tracker, inputs.bundle_config.crop_style, options.device)
    with extraction.extract_faces(source.video, tracker, on_progress, source.tracked_frame_range, on_chunk) as tracks:
        for face_id in options.face_voices:
            extraction.select_timelines(source.path, tracks.timelines, face_id)
        all_speakers = selected_speakers = ActiveSpeakerTrack(tracks.timelines)
        if options.face is not None:
            selected_speakers = ActiveSpeakerTrack(
                extraction.select_timelines(source.path, tracks.timelines, options.face), tracks.timelines
            )
        yield Faces(all_speakers, selected_speakers, tracker.portraits, tuple(tracker.notes))
