"""Converts a retake's edits to aligned lines. A line that was not edited keeps its phones exactly."""

from collections.abc import Callable
from dataclasses import replace

from l2s_dub.alignment.aligned_lines import AlignedLine, SpeechSpec, create_speech_spec, get_interval_s
from l2s_dub.alignment.forced_alignment import align_to_interval
from l2s_dub.alignment.script_lines import MAX_ON_SCREEN_HIDDEN_FRACTION
from l2s_dub.alignment.script_search import EmissionSource
from l2s_dub.constants import LATENT_FRAME_RATE, LATENTS_PER_VIDEO_FRAME
from l2s_dub.options import ResolvedOptions
from l2s_dub.results import Line, Take, Word
from l2s_dub.retake.edits import LineEdit
from l2s_dub.retake.takes import parse_phone_sequence
from l2s_dub.vision.active_speaker import ActiveSpeakerTrack
from l2s_dub.vision.timeline import get_frame_slice


def restore_line(line: Line, take: Take, latent_shift: int) -> AlignedLine:
    """Return `line` with the phones of `take`, moved by `latent_shift` latent frames.

    A moved line no longer matches the lips, so it keeps its lip features only if it has no words.
    """
    uses_lip_features = (
        take.has_lip_features
        and take.start_index % LATENTS_PER_VIDEO_FRAME == 0
        and (latent_shift == 0 or not line.words)
    )
    speech = SpeechSpec(
        start_index=take.start_index + latent_shift,
        phones=parse_phone_sequence(take.phones),
        audible_range=take.audible_range,
        lip_start_index=take.start_index if uses_lip_features else None,
    )
    shift_s = latent_shift / LATENT_FRAME_RATE
    words = tuple(replace(word, start_s=word.start_s + shift_s, end_s=word.end_s + shift_s) for word in line.words)
    return AlignedLine(replace(line, start_s=line.start_s + shift_s, end_s=line.end_s + shift_s, words=words), speech)


def realign_line(edit: LineEdit, face_id: int, emission_source: EmissionSource) -> AlignedLine:
    """Align the words of `edit` to its interval, with the `emission_source` of `face_id`.

    A line keeps its source and its guessed and doubtful flags until its text changes.
    """
    end_index = min(edit.latent_range.stop, emission_source.latent_count)
    segments = align_to_interval(emission_source, edit.words, range(edit.latent_range.start, end_index))
    words = tuple(
        Word(word.text, *get_interval_s([segment])) for word, segment in zip(edit.words, segments, strict=True)
    )
    text = " ".join(word.text for word in words)
    start_s, end_s = get_interval_s(segments)
    previous_line = edit.previous_line
    if previous_line and previous_line.voiced and previous_line.text == text:
        line = replace(previous_line, start_s=start_s, end_s=end_s, face=face_id, words=words)
    else:
        line = Line(start_s, end_s, face_id, "script", text, voiced=True, words=words)
    return AlignedLine(line, create_speech_spec(segments, [word.boundary_tone for word in edit.words]))


def apply_edits(
    edits: list[LineEdit],
    speakers: ActiveSpeakerTrack,
    create_emission_source: Callable[[int], EmissionSource],
    options: ResolvedOptions,
) -> list[AlignedLine]:
    """Return the line of each of `edits` that is not silence. `options.voice` and `.seed` override the entry's.

    `speakers` supplies the face of an entry that names none. `create_emission_source` takes a face id.
    """
    aligned_lines = []
    for edit in edits:
        previous_line = edit.previous_line
        if edit.words:
            face_id = edit.entry.face or speakers.get_dominant_face_id(edit.latent_range.start, edit.latent_range.stop)
            aligned_line = realign_line(edit, face_id, create_emission_source(face_id))
        elif previous_line and previous_line.take:
            latent_shift = edit.latent_range.start - previous_line.latent_range[0]
            aligned_line = restore_line(previous_line, previous_line.take, latent_shift)
        elif previous_line:
            aligned_line = AlignedLine(previous_line)
        else:
            continue
        voice_name = edit.entry.voice if options.voice is None else None
        seed = options.seed if "seed" in options.line_file_overrides else edit.entry.seed
        line = replace(aligned_line.line, speaker=edit.speaker)
        if previous_line is None or edit.words or line.latent_range != previous_line.latent_range:
            is_hidden = speakers.is_hidden[get_frame_slice(*line.latent_range)]
            line = replace(line, off_screen=bool(is_hidden.sum() > MAX_ON_SCREEN_HIDDEN_FRACTION * len(is_hidden)))
        aligned_lines.append(replace(aligned_line, line=line, voice_name=voice_name, seed=seed))
    return aligned_lines
