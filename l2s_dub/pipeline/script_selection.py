"""Aligns the candidate scripts of a video, and selects the first that may be voiced."""

from collections.abc import Iterator
from dataclasses import dataclass

from l2s_dub.alignment.forced_alignment import (
    EMPTY_ALIGNMENT,
    Alignment,
    align_script,
    align_script_in_range,
    fits_in_duration,
    force_script_alignment,
)
from l2s_dub.alignment.retiming import retime_alignment
from l2s_dub.alignment.script_search import EmissionSource
from l2s_dub.alignment.verification import GrammarModel, verify_script
from l2s_dub.constants import LATENT_FRAME_RATE, SPEECH_LIP_ACTIVITY
from l2s_dub.errors import DubError
from l2s_dub.pipeline.source import SourceVideo
from l2s_dub.text.script import Script
from l2s_dub.vision.active_speaker import ActiveSpeakerTrack

MAX_LISTED_WORDS = 20


@dataclass(frozen=True)
class AlignedScript:
    """A script with its alignment."""

    script: Script
    alignment: Alignment
    matches_lips: bool


def align_candidate(
    script: Script, source: SourceVideo, emission_source: EmissionSource, min_score: float
) -> Alignment:
    """Align `script` to `source`. Raises DubError if it is explicit and too long for the video."""
    duration_s = source.video.duration_s
    if not script.words[0].subtitle_cue and not fits_in_duration(script.words, duration_s):
        if not script.is_explicit:
            return EMPTY_ALIGNMENT
        cause = f"the script's {len(script.words)} words cannot be said in {duration_s:.1f} s"
        raise DubError(source.path, cause, "Give only the words that are spoken in this clip")
    if not source.processing_range.has_limits:
        return align_script(emission_source, script.words, min_score)
    start_s, end_s = source.processing_range.limits_s
    end_index = min(round(end_s * LATENT_FRAME_RATE), emission_source.latent_count)
    latent_range = range(round(start_s * LATENT_FRAME_RATE), end_index)
    return align_script_in_range(emission_source, script.words, min_score, latent_range)


def select_script(
    source: SourceVideo,
    speakers: ActiveSpeakerTrack,
    emission_source: EmissionSource,
    grammar: GrammarModel | None,
    min_score: float,
) -> tuple[AlignedScript | None, list[str]]:
    """Return the script of `source` to voice, if any, and a note for each one that was rejected before it.

    An explicit script is always voiced. One that was only found must reach `min_score`, and pass `verify_script`,
    which also tests it against `grammar`. The selected alignment is then retimed, unless it used the input's audio.
    """

    def accept_script(script: Script, alignment: Alignment, matches_lips: bool) -> AlignedScript:
        if source.processing_range.source_audio is None:
            alignment = retime_alignment(alignment, script.words, emission_source)
        return AlignedScript(script, alignment, matches_lips)

    has_speech = bool(speakers.lip_activity.max() >= SPEECH_LIP_ACTIVITY)
    rejection_notes: list[str] = []
    for script in source.scripts:
        alignment = align_candidate(script, source, emission_source, min_score) if has_speech else EMPTY_ALIGNMENT
        matches_lips = bool(alignment.score >= min_score)
        if script.is_explicit:
            if has_speech and not matches_lips:
                alignment = force_script_alignment(emission_source, script.words, alignment)
            return accept_script(script, alignment, matches_lips), rejection_notes
        if matches_lips and verify_script(alignment, emission_source, script.words, min_score, grammar):
            return accept_script(script, alignment, matches_lips), rejection_notes
        cause = (
            "the lips give too little evidence that it is what they say" if matches_lips else "it does not fit the lips"
        )
        rejection_notes.append(
            f"{script.name} was not used, since {cause}; --script auto takes each clip's sidecar as a named script"
        )
    return None, rejection_notes


def create_script_notes(aligned_script: AlignedScript) -> Iterator[str]:
    """Yield the report notes for the `aligned_script` that is voiced."""
    script = aligned_script.script
    alignment = aligned_script.alignment
    if not script.is_explicit:
        yield f"the words are from {script.name}, which came with the input; --no-find-script ignores it"
    yield from script.notes
    if alignment.segments and not aligned_script.matches_lips:
        yield f"{script.name} does not seem to fit the lips; it is voiced as asked, and its lines are marked doubtful"
    if alignment.segments and script.words[0].subtitle_cue and alignment.cue_shift_s is None:
        yield f"the times in {script.name} do not match the lips, so only the order of its cues was used"
    unknown_words = list(dict.fromkeys(word.text for word in script.words if word.is_out_of_vocabulary))
    if unknown_words:
        yield f"not in the dictionary, so the pronunciation is predicted: {' '.join(unknown_words[:MAX_LISTED_WORDS])}"
