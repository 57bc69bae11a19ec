"""Stage 3: decides what is said and when, from a line file, a script or the lips."""

import heapq
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

from l2s_dub.alignment.acoustic_emissions import add_acoustic_emissions
from l2s_dub.alignment.aligned_lines import AlignedLine, UnvoicedCause
from l2s_dub.alignment.damaged_lines import flag_damaged_lines
from l2s_dub.alignment.grammar_decoding import GrammarDecoder, create_unreadable_lines
from l2s_dub.alignment.lip_features import create_wordless_lines
from l2s_dub.alignment.phone_posteriors import compute_phone_posteriors
from l2s_dub.alignment.range_filter import restrict_to_intervals
from l2s_dub.alignment.script_lines import create_script_lines
from l2s_dub.alignment.script_search import EmissionSource
from l2s_dub.constants import SPEECH_LIP_ACTIVITY, VIDEO_FRAME_RATE
from l2s_dub.errors import DubError
from l2s_dub.pipeline.auto_avsr_pass import open_auto_avsr_pass
from l2s_dub.pipeline.model_cache import ModelCache
from l2s_dub.pipeline.script_selection import create_script_notes, select_script
from l2s_dub.pipeline.shared_inputs import SharedInputs
from l2s_dub.pipeline.source import SourceVideo
from l2s_dub.pipeline.visual_inference import VisualInference
from l2s_dub.results import ScriptResult
from l2s_dub.retake.edits import Retake
from l2s_dub.retake.realignment import apply_edits
from l2s_dub.vision.active_speaker import ActiveSpeakerTrack
from l2s_dub.vision.extraction import select_timelines
from l2s_dub.vision.timeline import FaceTimeline


@dataclass(frozen=True)
class TranscriptionResult:
    """The lines of one video, approximately in time order."""

    lines: list[AlignedLine]
    script: ScriptResult | None = None
    notes: tuple[str, ...] = ()


def transcribe_lines(
    source: SourceVideo,
    speakers: ActiveSpeakerTrack,
    inputs: SharedInputs,
    inference: VisualInference,
    model_cache: ModelCache,
) -> TranscriptionResult:
    """Return the lines of `speakers` in the processing range of `source`, from the best source of words in `inputs`."""
    transcriber = LineTranscriber(source, speakers, inputs, inference, model_cache)
    processing_range = source.processing_range
    if inputs.retake:
        lines = transcriber.apply_retake(inputs.retake)
        if {"start", "end"} & set(inputs.options.line_file_overrides):
            lines = restrict_to_intervals(lines, [processing_range.limits_s], processing_range.is_repair)
        return TranscriptionResult(lines, notes=inputs.retake.notes)
    result = transcriber.transcribe()
    lines = flag_damaged_lines(result.lines, speakers)
    if not processing_range.is_whole_video:
        lines = restrict_to_intervals(lines, processing_range.target_intervals, processing_range.is_repair)
    return replace(result, lines=lines)


@dataclass(frozen=True)
class LineTranscriber:
    """The three sources of words for the `speakers` of one video."""

    source: SourceVideo
    speakers: ActiveSpeakerTrack
    inputs: SharedInputs
    inference: VisualInference
    model_cache: ModelCache

    def apply_retake(self, retake: Retake) -> list[AlignedLine]:
        """Return the lines of `retake`. An edited line is aligned to the lips of its own face."""

        def create_emission_source(face_id: int) -> EmissionSource:
            if not self.inputs.bundle_config.supports_script:
                raise DubError(retake.path, "this model cannot speak new words", "Use --model builtin")
            timelines = select_timelines(self.source.path, list(self.speakers.timelines.values()), face_id)
            return self.inference.create_emission_source(ActiveSpeakerTrack(timelines))

        lines = apply_edits(retake.edits, self.speakers, create_emission_source, self.inputs.options)
        for aligned_line in lines:
            if aligned_line.speech and aligned_line.speech.lip_start_index is not None:
                select_timelines(self.source.path, list(self.speakers.timelines.values()), aligned_line.line.face)
        return lines

    def transcribe(self) -> TranscriptionResult:
        """Return the lines of the first usable script, or else those read from the lips."""
        result = self._align_scripts() if self.source.scripts else TranscriptionResult([])
        if result.script:
            return result
        error_notes = [
            f"{error.subject} was not used: {error.cause}. {error.remedy}." for error in self.source.script_errors
        ]
        return TranscriptionResult(self._read_lips(), notes=(*error_notes, *result.notes))

    @contextmanager
    def _open_emission_source(self) -> Iterator[EmissionSource]:
        """In a repair, the intact audio replaces the lips, since it locates a dropout in the script far better."""
        visual_source = self.inference.create_emission_source(self.speakers)
        processing_range = self.source.processing_range
        audio = processing_range.source_audio
        if audio is None:
            yield visual_source
            return
        has_audio = ~processing_range.create_frame_mask(audio.dropouts_s, radius_s=1 / VIDEO_FRAME_RATE)
        with closing(compute_phone_posteriors(audio, self.model_cache.bundle)) as posteriors:
            yield add_acoustic_emissions(visual_source, posteriors, has_audio)

    def _align_scripts(self) -> TranscriptionResult:
        """If every script is rejected, the result has only notes."""
        classifier_config = self.inputs.bundle_config.phone_classifier
        assert classifier_config, "a bundle without a phone classifier is given no script"
        grammar = self.inference.create_grammar_model(self.speakers)
        with self._open_emission_source() as emission_source:
            selected, rejection_notes = select_script(
                self.source, self.speakers, emission_source, grammar, classifier_config.min_alignment_score
            )
            if selected is None:
                return TranscriptionResult([], notes=tuple(rejection_notes))
            script = selected.script
            alignment = selected.alignment
            auto_avsr_directory = self.inputs.find_auto_avsr()
            can_refine = selected.matches_lips and alignment.segments and not self.source.processing_range.is_repair
            if auto_avsr_directory and can_refine:
                with open_auto_avsr_pass(
                    self.source, self.speakers, emission_source, self.model_cache, auto_avsr_directory
                ) as auto_avsr:
                    alignment = auto_avsr.refine_alignment(alignment, script.words)
        return TranscriptionResult(
            create_script_lines(alignment, script.words, self.speakers, selected.matches_lips),
            ScriptResult(script.name, script.is_explicit, alignment.score, selected.matches_lips),
            (*rejection_notes, *create_script_notes(selected)),
        )

    def _read_lips(self) -> list[AlignedLine]:
        """Read each face with the bundle's lip reader, and then what remains with Auto-AVSR, if that is used."""
        auto_avsr_directory = self.inputs.find_auto_avsr()
        lines_by_face = {
            face_id: self._read_face(timeline, has_second_pass=auto_avsr_directory is not None)
            for face_id, timeline in self.speakers.timelines.items()
        }
        has_unread_line = any(
            line.unvoiced_cause is UnvoicedCause.UNREADABLE for lines in lines_by_face.values() for line in lines
        )
        if auto_avsr_directory and has_unread_line:
            with (
                self._open_emission_source() as emission_source,
                open_auto_avsr_pass(
                    self.source, self.speakers, emission_source, self.model_cache, auto_avsr_directory
                ) as auto_avsr,
            ):
                for face_id, lines in lines_by_face.items():
                    lines_by_face[face_id] = auto_avsr.read_unread_lines(lines, face_id, self.inputs.options.guess)
        return list(heapq.merge(*lines_by_face.values(), key=lambda aligned_line: aligned_line.line.start_s))

    def _read_face(self, timeline: FaceTimeline, has_second_pass: bool) -> list[AlignedLine]:
        config = self.inputs.bundle_config.recognition_config
        if config and self.inputs.uses_builtin_reader:
            guess = self.inputs.options.guess and not has_second_pass
            return GrammarDecoder(self.inference.get_recognition_emissions(timeline), config, guess).decode_lines()
        if has_second_pass:
            return create_unreadable_lines(timeline.lip_activity >= SPEECH_LIP_ACTIVITY, timeline.face_id)
        return create_wordless_lines(timeline)
