"""Assembles the plan of a dub, with the notes that tell the user what to check."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from l2s_dub.models.pretrained.store import AUTO_AVSR_NAME
from l2s_dub.pipeline.processing_range import ProcessingRange
from l2s_dub.pipeline.shared_inputs import SharedInputs
from l2s_dub.pipeline.source import SourceVideo
from l2s_dub.pipeline.speaker_names import create_unused_name_notes
from l2s_dub.pipeline.transcription import TranscriptionResult
from l2s_dub.pipeline.voice_selection import VoiceSelection
from l2s_dub.results import DubSettings, Line, Plan

MIN_FRAME_RATE = 11.5  # admits a nominal 12 frames a second
MAX_LISTED_DROPOUTS = 10


def describe_low_frame_rate(frame_rate: float) -> str | None:
    """Return a note if `frame_rate` is too low for lip tracking."""
    if frame_rate >= MIN_FRAME_RATE:
        return None
    return f"{frame_rate:.3g} frames a second is too few to follow lips well; they need 12"


def describe_empty_result(processing_range: ProcessingRange, line_file_path: Path | None) -> str | None:
    """Return why a dub of `processing_range` has no line, or None if the note on unrepaired dropouts says it."""
    location = " in that range" if processing_range.has_limits else ""
    if processing_range.is_repair:
        has_dropout = bool(processing_range.find_unrepaired_dropouts(lines=()))
        return None if has_dropout else f"the audio has no dropout{location}, so it is unchanged"
    if line_file_path:
        return f"no line of {line_file_path.name} has text{location}, so the new track is silent"
    return f"nobody is seen speaking{location}, so the new track is silent"


def create_review_notes(lines: Sequence[Line], unrepaired_dropouts: Sequence[tuple[float, float]]) -> Iterator[str]:
    """Yield notes for `unrepaired_dropouts` and for the guessed ones of `lines`."""
    if unrepaired_dropouts:
        times = [f"{start_s:.2f} to {end_s:.2f} s" for start_s, end_s in unrepaired_dropouts[:MAX_LISTED_DROPOUTS]]
        if len(unrepaired_dropouts) > MAX_LISTED_DROPOUTS:
            times.append("...")
        dropout_count = len(unrepaired_dropouts)
        yield f"{dropout_count} dropout(s) left unrepaired, as no voiced word falls in them: {', '.join(times)}"
    auto_avsr_count = sum(line.reader == AUTO_AVSR_NAME for line in lines)
    if auto_avsr_count:
        yield f"{auto_avsr_count} of {len(lines)} lines were read by Auto-AVSR: its words are a machine's guess"
    other_guess_count = sum(line.guessed for line in lines) - auto_avsr_count
    if other_guess_count:
        yield f"{other_guess_count} of {len(lines)} lines are guesses, and may not be what was said"


def build_plan(
    source: SourceVideo,
    inputs: SharedInputs,
    face_notes: Sequence[str],
    transcription: TranscriptionResult,
    selection: VoiceSelection,
) -> Plan:
    """Combine the results of the first four stages. The plan has no output path or gain yet."""
    processing_range = source.processing_range
    lines = selection.lines
    unrepaired_dropouts = processing_range.find_unrepaired_dropouts(lines)
    notes = [*face_notes, *transcription.notes, *selection.notes, describe_low_frame_rate(source.video.frame_rate)]
    if not lines:
        notes.append(describe_empty_result(processing_range, inputs.line_file_path))
    notes.extend(create_unused_name_notes(inputs.options, lines))
    notes.extend(create_review_notes(lines, unrepaired_dropouts))
    model = inputs.options.model
    settings = DubSettings(
        model="builtin" if model == "builtin" else str(Path(model).absolute()),
        steps=inputs.step_count,
        audio=inputs.options.audio,
        start_s=processing_range.start_s,
        end_s=processing_range.end_s,
        tracked_frame_range=(source.tracked_frame_range.start, source.tracked_frame_range.stop),
        speaker_faces=selection.speaker_faces,
        excluded_frame_ranges=selection.excluded_frame_ranges,
    )
    return Plan(
        input=source.path,
        output=None,
        duration_s=source.video.duration_s,
        voice=selection.description,
        lines=lines,
        notes=tuple(note for note in notes if note),
        script=transcription.script,
        settings=settings,
        unrepaired_dropouts=unrepaired_dropouts,
    )
