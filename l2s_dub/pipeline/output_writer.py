"""Stage 6: sets the loudness or repairs the source audio, and muxes the output and the stem."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from l2s_dub.audio.loudness import compute_normalization_gain
from l2s_dub.audio.repair import repair_dropouts
from l2s_dub.audio.speech_track import SpeechTrack
from l2s_dub.errors import UsageError
from l2s_dub.media.mux_planning import plan_mux
from l2s_dub.media.probe import VideoInfo
from l2s_dub.media.remux import MuxPlan, remux_video
from l2s_dub.options import ResolvedOptions
from l2s_dub.pipeline.input_files import list_input_files
from l2s_dub.pipeline.processing_range import ProcessingRange
from l2s_dub.results import Plan
from l2s_dub.utils.atomic_write import check_output_path, write_atomically
from l2s_dub.utils.paths import is_same_path


@dataclass(frozen=True)
class OutputFile:
    """A path to write, with the streams and codecs that it gets."""

    path: Path
    mux_plan: MuxPlan


@dataclass(frozen=True)
class OutputTargets:
    """The validated outputs of one dub."""

    output: OutputFile
    stem: OutputFile | None
    loudness_lufs: float | None
    overwrite: bool


def check_outputs(video: VideoInfo, output: Path, stem: Path | None, options: ResolvedOptions) -> OutputTargets:
    """Check that `output` and `stem` can be written for `video`, with a test mux. Raises DubError; writes nothing."""
    if stem and (stem.suffix.lower() != ".wav" or is_same_path(stem, output)):
        raise UsageError(stem, "a stem must be a separate WAV file", "Give it another name, ending in .wav")
    input_paths = list_input_files(video.media.path, options)
    check_output_path(output, input_paths, options.overwrite)
    if stem:
        check_output_path(stem, input_paths, options.overwrite)
    keeps_audio = options.audio != "replace"
    is_repair = options.audio == "fill"
    output_file = OutputFile(output, plan_mux(video, output, keeps_audio, is_repair))
    stem_file = OutputFile(stem, plan_mux(video, stem, False)) if stem else None
    return OutputTargets(output_file, stem_file, options.loudness, options.overwrite)


def write_outputs(
    targets: OutputTargets, plan: Plan, track: SpeechTrack, processing_range: ProcessingRange, gain_db: float | None
) -> Plan:
    """Write `track` to `targets`, and return `plan` with the output path and the gain. All files appear, or none.

    If `gain_db` is None, the loudness is measured. A repair fills the dropouts of `processing_range` that hold a
    voiced line, at the level of the surrounding speech, so there the gain applies only to the stem.
    """
    output = targets.output
    notes = [*plan.notes, *output.mux_plan.notes]
    source_audio = processing_range.source_audio
    if gain_db is None and targets.loudness_lufs is not None and (targets.stem or not source_audio):
        gain_db, loudness_note = compute_normalization_gain(track, targets.loudness_lufs)
        if loudness_note:
            notes.append(loudness_note)
    gain_db = gain_db or 0.0
    if source_audio:
        repair_dropouts(source_audio, track, processing_range.find_voiced_intervals(plan.lines))
    with ExitStack() as pending_files:
        temporary_path = pending_files.enter_context(write_atomically(output.path, targets.overwrite))
        if source_audio:
            remux_video(output.mux_plan, source_audio.samples.file, temporary_path, output.path)
        else:
            remux_video(output.mux_plan, track.file, temporary_path, output.path, gain_db)
        if stem := targets.stem:
            temporary_path = pending_files.enter_context(write_atomically(stem.path, targets.overwrite))
            remux_video(stem.mux_plan, track.file, temporary_path, stem.path, gain_db)
    return replace(plan, output=output.path, notes=tuple(notes), gain_db=gain_db)
