"""The adaptation dataset: the input videos, their utterances, and the validation split."""

import math
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

from l2s_dub.adaptation.alignment_validation import ValidationVideo
from l2s_dub.adaptation.utterances import Utterance
from l2s_dub.adaptation.video_analysis import AnalyzedVideo, analyze_video, require_original_audio
from l2s_dub.array_types import Waveform
from l2s_dub.batch.job_planning import find_videos
from l2s_dub.errors import DubError, UsageError
from l2s_dub.evaluation.recognizers import WhisperRecognizer
from l2s_dub.models.bundle import Bundle
from l2s_dub.pipeline.shared_inputs import SharedInputs
from l2s_dub.pipeline.source import SourceVideo, open_source, probe_video
from l2s_dub.utils.concurrency import count_cores, map_in_threads

MAX_TOTAL_DURATION_MINUTES = 30
PROBE_BUFFER_SIZE = 8
MIN_VALIDATION_STRIDE = 5
MAX_VALIDATION_UTTERANCE_COUNT = 60
MAX_VALIDATION_VIDEO_COUNT = 20  # each one holds temporary files open


@dataclass(frozen=True)
class AdaptationDataset:
    """The utterances of some recordings. Close it to delete the mouth crops of `videos`."""

    utterances: list[Utterance] = field(default_factory=list)
    videos: list[ValidationVideo] = field(default_factory=list)  # the longest recordings that have utterances
    skip_reasons: list[str] = field(default_factory=list)  # one for each recording without an utterance

    def add_recording(self, recording: AnalyzedVideo) -> None:
        """Add the utterances and the video of `recording`. Only MAX_VALIDATION_VIDEO_COUNT videos are retained."""
        self.utterances.extend(recording.utterances)
        self.videos.append(recording.video)
        self.videos.sort(key=lambda video: video.source.video.duration_s, reverse=True)
        if len(self.videos) > MAX_VALIDATION_VIDEO_COUNT:
            self.videos.pop().close()

    def close(self) -> None:
        """Delete the mouth crops of `videos`."""
        for video in self.videos:
            video.close()


def list_video_paths(input_paths: Sequence[Path], output_directory: Path) -> list[Path]:
    """Return `input_paths` with each directory replaced by its videos, except those in `output_directory`."""
    video_paths: list[Path] = []
    for path in input_paths:
        video_paths += find_videos(path, output_directory) if path.is_dir() else [path]
    if not video_paths:
        raise DubError(input_paths[0], "no video files were found", "Pass videos of the person speaking, with audio")
    return video_paths


def probe_recordings(video_paths: Sequence[Path], inputs: SharedInputs) -> list[SourceVideo]:
    """Probe `video_paths`, and give each video the scripts that a dub with `inputs` would try.

    Raises DubError if a video has no original audio, or the total duration exceeds MAX_TOTAL_DURATION_MINUTES, and
    UsageError if one script is given for several videos.
    """
    if inputs.script and len(video_paths) > 1:
        cause = f"one script cannot apply to {len(video_paths)} videos"
        raise UsageError("the script", cause, "Put a .txt or .srt file next to each video")
    recordings = []
    total_duration_s = 0.0
    with closing(map_in_threads(probe_video, video_paths, count_cores(), buffer_size=PROBE_BUFFER_SIZE)) as videos:
        for video in videos:
            require_original_audio(video.media)
            total_duration_s += video.duration_s
            if total_duration_s > 60 * MAX_TOTAL_DURATION_MINUTES:
                cause = f"the total duration of the inputs exceeds {MAX_TOTAL_DURATION_MINUTES} minutes"
                raise DubError(video.media.path, cause, "Pass less video; a few minutes are enough")
            with open_source(video, inputs) as source:
                recordings.append(source)
    return recordings


def create_dataset(
    recordings: Sequence[SourceVideo],
    bundle: Bundle,
    face_id: int | None,
    recognizer_name: str,
    on_progress: Callable[[float], None],
) -> AdaptationDataset:
    """Extract the utterances of `face_id` from `recordings` in parallel, aligned with `bundle`.

    The Whisper model `recognizer_name` is loaded only if a recording has no script. `on_progress` receives the
    completed fraction.
    """
    needs_recognizer = any(not recording.scripts for recording in recordings)
    recognizer = WhisperRecognizer(recognizer_name, str(bundle.device), "adapt") if needs_recognizer else None
    recognizer_lock = threading.Lock()

    def transcribe(waveform: Waveform) -> str:
        assert recognizer is not None
        with recognizer_lock:
            return recognizer.transcribe(waveform)

    def process_recording(recording: SourceVideo) -> AnalyzedVideo | DubError:
        try:
            return analyze_video(recording, transcribe, face_id, bundle)
        except DubError as error:
            return error

    dataset = AdaptationDataset()
    results = map_in_threads(process_recording, recordings, count_cores(), buffer_size=count_cores())
    with closing(results), ExitStack() as close_on_error:
        close_on_error.callback(dataset.close)
        for completed_count, result in enumerate(results, 1):
            if isinstance(result, DubError):
                dataset.skip_reasons.append(f"{result.subject}: {result.cause}")
            else:
                dataset.add_recording(result)
            on_progress(completed_count / len(recordings))
        close_on_error.pop_all()
    return dataset


def split_dataset(utterances: list[Utterance]) -> tuple[list[Utterance], list[Utterance]]:
    """Split `utterances` into a training set and an evenly spaced validation set."""
    stride = max(MIN_VALIDATION_STRIDE, math.ceil(len(utterances) / MAX_VALIDATION_UTTERANCE_COUNT))
    validation_set = utterances[MIN_VALIDATION_STRIDE // 2 :: stride]
    training_set = [utterance for utterance in utterances if utterance not in validation_set]
    return training_set, validation_set
