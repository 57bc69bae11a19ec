"""Compares a line file's entries with their stored takes, and validates the edits."""

from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from l2s_dub.alignment.aligned_lines import MAX_LINE_LATENTS
from l2s_dub.alignment.forced_alignment import fits_in_duration
from l2s_dub.audio.voice import OWN_VOICE, Voice, list_stock_voices, load_voice
from l2s_dub.constants import LATENT_FRAME_RATE
from l2s_dub.errors import DubError
from l2s_dub.options import Options, ResolvedOptions
from l2s_dub.phones import SILENCE, BoundaryTone
from l2s_dub.results import Line, Take, Word
from l2s_dub.retake.line_file import LineEntry, decode_take, read_line_file
from l2s_dub.retake.takes import parse_phone_sequence
from l2s_dub.text.cleanup import RemovedText, clean_transcript
from l2s_dub.text.script import ScriptWord, parse_script
from l2s_dub.text.speaker_labels import normalize_speaker_name

DURATION_TOLERANCE_S = 0.05
MAX_LINE_DURATION_S = MAX_LINE_LATENTS // LATENT_FRAME_RATE


@dataclass(frozen=True)
class LineEdit:
    """One entry of a line file. With neither `previous_line` nor `words`, it is silence."""

    entry: LineEntry
    previous_line: Line | None = None  # the line before the edit
    words: tuple[ScriptWord, ...] = ()  # not empty if the line must be aligned again

    @property
    def speaker(self) -> str | None:
        """The entry's speaker, or None if it is missing or blank."""
        return (self.entry.speaker or "").strip() or None

    @property
    def latent_range(self) -> range:
        """The latent frames from the entry's start to its end."""
        return range(round(self.entry.start_s * LATENT_FRAME_RATE), round(self.entry.end_s * LATENT_FRAME_RATE))


def recover_script_words(words: tuple[Word, ...], take: Take) -> tuple[ScriptWord, ...]:
    """Return `words` with the pronunciations that they have in `take`, so that a respelling survives new times."""
    phones = parse_phone_sequence(take.phones)
    script_words = []
    for word in words:
        start_index = round(word.start_s * LATENT_FRAME_RATE) - take.start_index
        end_index = round(word.end_s * LATENT_FRAME_RATE) - take.start_index
        frame_tokens = phones.tokens[start_index:end_index].tolist()
        pronunciation = tuple(token for token, _ in groupby(frame_tokens) if token != SILENCE)
        if pronunciation:
            tone = BoundaryTone(phones.boundary_tones[start_index:end_index][-1])
            script_words.append(ScriptWord(word.text, (pronunciation,), False, False, boundary_tone=tone))
    return tuple(script_words)


def can_reuse_line(entry: LineEntry, previous_line: Line) -> bool:
    """Return True if `entry` leaves `previous_line` unchanged, or only shifts a voiced line in time."""
    if (entry.text or "").split() != previous_line.text.split() or entry.face != previous_line.face:
        return False
    start_shift = round((entry.start_s - previous_line.start_s) * LATENT_FRAME_RATE)
    end_shift = round((entry.end_s - previous_line.end_s) * LATENT_FRAME_RATE)
    return start_shift == end_shift and (previous_line.voiced or start_shift == 0)


class Retake:
    """The line file at `path` with its edits. All that does not depend on the video is validated on construction."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.line_file = read_line_file(path)
        self._removed_text = RemovedText()
        self.edits = [self._parse_entry(entry, number) for number, entry in enumerate(self.line_file.entries, 1)]

    @property
    def notes(self) -> tuple[str, ...]:
        """Report notes that list the speaker labels and sound notes removed from the lines' text."""
        return self._removed_text.format_notes(self.path.name)

    def resolve_options(self, options: Options) -> ResolvedOptions:
        """Return `options` with each unspecified field taken from the line file."""
        stored = self.line_file
        model = stored.model if stored.model == "builtin" else self.path.parent / stored.model
        return options.resolve(
            model=model, steps=stored.steps, audio=stored.audio, start=stored.start_s, end=stored.end_s
        )

    def load_voices(self, options: Options) -> dict[str, Voice]:
        """Load the voices that the entries name and that `options` does not override, keyed by name."""
        if options.voice is not None:
            return {}
        overridden_speakers = {normalize_speaker_name(name) for name in options.speaker_voices}
        overridden_faces = set(options.face_voices)
        for speaker, face_ids in self.line_file.speaker_faces.items():
            if overridden_faces.intersection(face_ids):
                overridden_speakers.add(normalize_speaker_name(speaker))

        def is_overridden(edit: LineEdit) -> bool:
            if edit.speaker:
                return normalize_speaker_name(edit.speaker) in overridden_speakers
            return edit.entry.face in overridden_faces

        names = {edit.entry.voice for edit in self.edits if not is_overridden(edit)}
        return {
            name: load_voice(name if name in list_stock_voices() else self.path.parent / name)
            for name in names
            if name and name != OWN_VOICE
        }

    def get_gain_db(self, options: ResolvedOptions) -> float | None:
        """Return the stored gain, or None if `options` require a new measurement, which changes every line."""
        is_repair_gain = self.line_file.audio == "fill" and options.audio != "fill"  # a repair measures no gain
        if "loudness" in options.line_file_overrides or is_repair_gain:
            return None
        return self.line_file.gain_db

    def check_duration(self, video_path: Path, duration_s: float) -> None:
        """Raise DubError if the line file is for a video of another `duration_s`, or a voiced line lies outside it."""
        expected_s = self.line_file.duration_s
        if expected_s is not None and abs(expected_s - duration_s) > DURATION_TOLERANCE_S:
            cause = f"the line file is for a video of {expected_s:g} s, and {video_path} lasts {duration_s:g} s"
            raise DubError(self.path, cause, "Give the input that it was made from")
        for edit in self.edits:
            entry = edit.entry
            is_voiced = edit.words or (edit.previous_line and edit.previous_line.voiced)
            is_in_range = 0 <= entry.start_s <= entry.end_s <= duration_s + DURATION_TOLERANCE_S
            if is_voiced and not (is_in_range and fits_in_duration(edit.words, duration_s - entry.start_s)):
                raise self._create_error(entry, "lies outside the video", f"Use times from 0 to {duration_s:g}")

    def get_tracked_frame_range(self, frame_count: int) -> range:
        """Return those of `frame_count` frames that the original dub tracked, so that face ids and crops are equal."""
        all_frames = range(frame_count)
        if self.line_file.tracked_frame_range is None:
            return all_frames
        return all_frames[slice(*self.line_file.tracked_frame_range)] or all_frames

    def _create_error(self, entry: LineEntry, cause: str, remedy: str) -> DubError:
        return DubError(self.path, f"the line at {entry.start_s:g} s {cause}", remedy)

    def _parse_entry(self, entry: LineEntry, number: int) -> LineEdit:
        try:
            previous_line = decode_take(entry.take) if entry.take else None
        except ValueError as error:
            remedy = "Delete its take, and the line is aligned again"
            raise self._create_error(entry, "has a damaged take", remedy) from error
        is_wordless = previous_line is not None and not previous_line.text
        if entry.text is None and not is_wordless:
            reason = f"[[line]] {number} of {self.path.name} has no `text` key"
            return LineEdit(entry, Line(entry.start_s, entry.end_s, entry.face, "script", reason=reason))
        if previous_line and can_reuse_line(entry, previous_line):
            return LineEdit(entry, previous_line)

        text = entry.text or ""
        if not text.strip():
            if is_wordless and previous_line and previous_line.voiced:
                cause = "has no words, so it can only be moved whole"
                raise self._create_error(entry, cause, "Give it a text, or delete it")
            return LineEdit(entry)
        duration_s = entry.end_s - entry.start_s
        if not 0 < duration_s <= MAX_LINE_DURATION_S:
            remedy = f"End it after it starts, and within {MAX_LINE_DURATION_S} s"
            raise self._create_error(entry, f"ends at {entry.end_s:g} s", remedy)
        if previous_line and previous_line.take and previous_line.text.split() == text.split():
            words = recover_script_words(previous_line.words, previous_line.take)
        else:
            words = parse_script(clean_transcript(text, self._removed_text), f"{self.path}, [[line]] {number}")
        if not fits_in_duration(words, duration_s):
            raise self._create_error(entry, "has too many words for its duration", "Move its end, or delete words")
        return LineEdit(entry, previous_line, words)
