"""The flow of a dub.

probe_video -> extract_faces -> transcribe_lines -> select_voices -> synthesize_lines -> write_outputs

Each stage returns its complete result before the next starts, with two exceptions that speed depends on. While
`extract_faces` decodes the video, torch is imported in the background, and the visual network that `transcribe_lines`
needs runs on each chunk as it arrives.
"""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from l2s_dub.alignment.emission_cache import EmissionCache
from l2s_dub.media.probe import VideoInfo
from l2s_dub.media.process import require_ffmpeg
from l2s_dub.options import Options
from l2s_dub.pipeline.face_extraction import create_emission_prefetcher, extract_faces
from l2s_dub.pipeline.model_cache import ModelCache
from l2s_dub.pipeline.output_writer import check_outputs, write_outputs
from l2s_dub.pipeline.plan_builder import build_plan
from l2s_dub.pipeline.processing_range import ProcessingRange
from l2s_dub.pipeline.shared_inputs import load_shared_inputs
from l2s_dub.pipeline.source import open_source, probe_video
from l2s_dub.pipeline.speaker_names import check_sidecar_speaker_names
from l2s_dub.pipeline.synthesis import synthesize_lines
from l2s_dub.pipeline.transcription import TranscriptionResult, transcribe_lines
from l2s_dub.pipeline.validation import require_voiced_speech
from l2s_dub.pipeline.visual_inference import VisualInference
from l2s_dub.pipeline.voice_selection import SynthesisItem, select_voices
from l2s_dub.progress import Progress, ProgressCallback, ignore_progress
from l2s_dub.results import Plan
from l2s_dub.retake.edits import Retake
from l2s_dub.utils.atomic_write import create_temporary_storage_error
from l2s_dub.vision.regions import Image
from l2s_dub.vision.timeline import FaceTimeline


@dataclass(frozen=True)
class AnalysisResult:
    """What `Dubber.analysed` yields: the plan that a dub would follow, and the faces by id."""

    plan: Plan
    timelines: Mapping[int, FaceTimeline]
    portraits: Mapping[int, Image]


@dataclass(frozen=True)
class PreparedDub(AnalysisResult):
    """An analysis, with the values that the last two stages need."""

    processing_range: ProcessingRange
    transcription: TranscriptionResult
    items: list[SynthesisItem]
    inference: VisualInference

    def get_reader_emissions(self, face_id: int) -> EmissionCache:
        """Return the lip reader's output for `face_id`."""
        return self.inference.get_reader_emissions(self.timelines[face_id])


class Dubber:
    """Dubs any number of files with one set of `options`. Models are loaded once, on first use.

    `model_cache` may be that of another Dubber with the same model and device.
    """

    def __init__(self, options: Options | None = None, model_cache: ModelCache | None = None) -> None:
        require_ffmpeg()
        options = options or Options()
        retake = None if options.retake is None else Retake(Path(options.retake))
        self.options = retake.resolve_options(options) if retake else options.resolve()
        self.model_cache = model_cache or ModelCache(self.options.model, self.options.device)
        self._inputs = load_shared_inputs(self.options, retake, self.model_cache)

    def dub(
        self,
        video: str | Path,
        output: str | Path,
        on_progress: ProgressCallback = ignore_progress,
        stem: str | Path | None = None,
    ) -> Plan:
        """Dub `video` to `output`, and write the speech alone to `stem`. After a DubError, nothing is written."""
        inputs = self._inputs
        with self._guard_resources(Path(video)):
            on_progress(Progress("check"))
            video_info = probe_video(Path(video))
            targets = check_outputs(video_info, Path(output), None if stem is None else Path(stem), self.options)
            with self._prepare_dub(video_info, on_progress) as prepared:
                plan = prepared.plan
                require_voiced_speech(plan, prepared.transcription.lines, video_info.frame_rate, inputs.line_file_path)
                with synthesize_lines(
                    prepared.items,
                    prepared.get_reader_emissions,
                    self.model_cache,
                    inputs.step_count,
                    inputs.stored_gain_db,
                    on_line_done=lambda end_s: on_progress(Progress("speak", end_s, plan.duration_s)),
                ) as track:
                    on_progress(Progress("write", 0, plan.duration_s))
                    return write_outputs(targets, plan, track, prepared.processing_range, inputs.stored_gain_db)

    @contextmanager
    def _prepare_dub(self, video: VideoInfo, on_progress: ProgressCallback) -> Iterator[PreparedDub]:
        """Run the stages that `dub` and `analysed` share. Their temporary files are deleted on exit."""
        inputs = self._inputs
        with open_source(video, inputs) as source, closing(VisualInference(self.model_cache)) as inference:
            self.model_cache.start_warm_up(inputs.named_voices.get_default_voice())
            prefetch_emissions = create_emission_prefetcher(source, inputs, inference)
            with extract_faces(source, inputs, prefetch_emissions, on_progress) as faces:
                on_progress(Progress("speak", 0, video.duration_s))
                transcription = transcribe_lines(source, faces.selected_speakers, inputs, inference, self.model_cache)
                selection = select_voices(source, faces, transcription.lines, inputs)
                plan = build_plan(source, inputs, faces.notes, transcription, selection)
                yield PreparedDub(
                    plan,
                    faces.all_speakers.timelines,
                    faces.portraits,
                    source.processing_range,
                    transcription,
                    selection.items,
                    inference,
                )

    @contextmanager
    def analysed(self, video: str | Path, on_progress: ProgressCallback = ignore_progress) -> Iterator[AnalysisResult]:
        """Yield what a dub of `video` would say, without synthesizing or writing anything."""
        with self._guard_resources(Path(video)):
            on_progress(Progress("check"))
            with self._prepare_dub(probe_video(Path(video)), on_progress) as prepared:
                yield prepared

    @contextmanager
    def _guard_resources(self, video_path: Path) -> Iterator[None]:
        """Limit torch's threads, and report a failure of temporary storage as a DubError."""
        try:
            with self.model_cache.limit_torch_threads():
                yield
        except OSError as error:
            raise create_temporary_storage_error(video_path, error) from error


def dub(
    video: str | Path,
    output: str | Path,
    options: Options | None = None,
    on_progress: ProgressCallback = ignore_progress,
) -> Plan:
    """Dub `video` to `output` with `options`. For several files, one Dubber avoids loading the models again."""
    dubber = Dubber(options)
    check_sidecar_speaker_names(dubber.options, Path(video))
    return dubber.dub(video, output, on_progress)
