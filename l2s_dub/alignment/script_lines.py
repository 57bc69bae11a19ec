"""Converts a script's alignment to lines: voiced ones, words without speaking lips, and speaking lips without words."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from statistics import fmean

from l2s_dub.alignment.aligned_lines import (
    AlignedLine,
    create_speech_spec,
    create_unvoiced_lines,
    get_interval_s,
    get_padded_frame_slice,
    group_segments,
)
from l2s_dub.alignment.face_attribution import attribute_words_to_faces
from l2s_dub.alignment.forced_alignment import Alignment
from l2s_dub.alignment.viterbi import AlignedSegment
from l2s_dub.constants import SPEECH_LIP_ACTIVITY
from l2s_dub.results import Line, Word
from l2s_dub.text.script import ScriptWord
from l2s_dub.vision.active_speaker import ActiveSpeakerTrack
from l2s_dub.vision.timeline import get_frame_slice

# A line is doubtful if the mean of its words' confidences, or the lowest, is below these.
MIN_LINE_CONFIDENCE = 0.85
MIN_WORD_CONFIDENCE = 0.55
MAX_ON_SCREEN_HIDDEN_FRACTION = 0.5
MIN_UNSCRIPTED_DURATION_S = 1.0
UNSCRIPTED_REASON = "the script has no words for these lips"


def create_voiced_lines(
    segments: Sequence[AlignedSegment], script_words: Sequence[ScriptWord], speakers: ActiveSpeakerTrack
) -> Iterator[tuple[AlignedLine, range]]:
    """Group `segments` into lines. Yield each with the indices of its words in `script_words`.

    A line ends at the end of a sentence, at skipped words, and where the speaking face of `speakers` changes.
    """
    face_by_word = attribute_words_to_faces(segments, script_words, speakers)

    def is_line_break(previous: AlignedSegment, segment: AlignedSegment) -> bool:
        if not previous.arc or not segment.arc or previous.arc.target != segment.arc.source:
            return True
        is_face_change = face_by_word[previous.arc.source] != face_by_word[segment.arc.source]
        return is_face_change or script_words[previous.arc.source].is_sentence_end

    for line_segments in group_segments(segments, is_line_break):
        arcs = [segment.arc for segment in line_segments if segment.arc]
        words = tuple(
            Word(arc.text, *get_interval_s([segment]), segment.confidence)
            for arc, segment in zip(arcs, line_segments, strict=True)
        )
        confidences = [word.confidence for word in words if word.confidence is not None]
        frames = get_frame_slice(line_segments[0].start, line_segments[-1].end)
        line = Line(
            *get_interval_s(line_segments),
            face=face_by_word[arcs[0].source],
            source="script",
            text=" ".join(word.text for word in words),
            confidence=fmean(confidences) if confidences else None,
            voiced=True,
            words=words,
            speaker=script_words[arcs[0].source].speaker,
            off_screen=bool(speakers.is_hidden[frames].mean() > MAX_ON_SCREEN_HIDDEN_FRACTION),
        )
        speech = create_speech_spec(line_segments, [script_words[arc.source].boundary_tone for arc in arcs])
        yield AlignedLine(line, speech), range(arcs[0].source, arcs[-1].target)


def flag_doubtful_line(line: Line, matches_lips: bool) -> Line:
    """Mark the voiced `line` as doubtful if it may be misplaced, or if not `matches_lips`."""
    if not matches_lips:
        return replace(line, doubtful=True, reason="the script does not seem to fit the lips")
    has_low_confidence_word = any(
        word.confidence is not None and word.confidence < MIN_WORD_CONFIDENCE for word in line.words
    )
    if has_low_confidence_word or (line.confidence is not None and line.confidence < MIN_LINE_CONFIDENCE):
        return replace(line, doubtful=True, reason="the line may be misplaced")
    return line


def create_skipped_lines(
    skipped_words: Sequence[ScriptWord], previous_end_s: float, cue_shift_s: float | None
) -> Iterator[AlignedLine]:
    """Yield an unvoiced line for each subtitle cue and speaker among `skipped_words`.

    It has the cue's times plus `cue_shift_s`. If that is None, the line has no duration and lies at `previous_end_s`.
    """
    for (subtitle_cue, speaker), words in groupby(skipped_words, lambda word: (word.subtitle_cue, word.speaker)):
        start_s = end_s = previous_end_s
        if subtitle_cue and cue_shift_s is not None:
            start_s = subtitle_cue.start_s + cue_shift_s
            end_s = subtitle_cue.end_s + cue_shift_s if math.isfinite(subtitle_cue.end_s) else start_s
        text = " ".join(word.text for word in words)
        subject = f"cue {subtitle_cue.number}" if subtitle_cue else "these words"
        yield AlignedLine(
            Line(
                start_s,
                end_s,
                None,
                "script",
                text,
                reason=f"no speaking lips were found for {subject}",
                speaker=speaker,
            )
        )


def create_script_lines(
    alignment: Alignment, script_words: Sequence[ScriptWord], speakers: ActiveSpeakerTrack, matches_lips: bool
) -> list[AlignedLine]:
    """Return every line from the `alignment` of `script_words`. They are doubtful unless `matches_lips`."""
    lines: list[AlignedLine] = []
    is_unscripted = (speakers.lip_activity >= SPEECH_LIP_ACTIVITY) & ~speakers.is_hidden
    next_word_index = 0
    previous_end_s = 0.0
    for aligned_line, word_indices in create_voiced_lines(alignment.segments, script_words, speakers):
        skipped_words = script_words[next_word_index : word_indices.start]
        lines.extend(create_skipped_lines(skipped_words, previous_end_s, alignment.cue_shift_s))
        line = flag_doubtful_line(aligned_line.line, matches_lips)
        lines.append(replace(aligned_line, line=line))
        is_unscripted[get_padded_frame_slice(*line.latent_range)] = False
        next_word_index = word_indices.stop
        previous_end_s = line.end_s
    lines.extend(create_skipped_lines(script_words[next_word_index:], previous_end_s, alignment.cue_shift_s))
    for face_id in speakers.timelines:
        is_speaking = is_unscripted & (speakers.face_ids == face_id)
        unscripted_lines = create_unvoiced_lines(is_speaking, MIN_UNSCRIPTED_DURATION_S, face_id, UNSCRIPTED_REASON)
        lines.extend(map(AlignedLine, unscripted_lines))
    return lines
