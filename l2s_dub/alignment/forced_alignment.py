"""Forced alignment of a script to the active speaker's lips, and a score for how well the two match.

`script_search` finds the best path through the script; `viterbi` describes the model. This module
chooses between searches with and without subtitle times, and scores the result.

The score compares the path with the filler model, whose score in each frame is the expected score of a speech phone
under the classifier's own posterior. The true script tends to score above the filler model, and a wrong one below it.
The log likelihood ratio sums that difference, in nats, over the aligned latent frames. The alignment score is its mean
per frame, and is compared with the bundle's `least_fit`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from l2s_dub.alignment.aligned_lines import group_segments
from l2s_dub.alignment.cue_constraints import create_cue_constraints, find_cue_shift_s
from l2s_dub.alignment.off_screen import spread_off_screen_sentences
from l2s_dub.alignment.script_search import (
    EmissionScores,
    EmissionSource,
    ScriptSearch,
    TimeConstraints,
    count_phones,
)
from l2s_dub.alignment.viterbi import AlignedSegment, expand_to_frame_tokens
from l2s_dub.constants import LATENT_FRAME_RATE, LATENTS_PER_VIDEO_FRAME
from l2s_dub.phones import SILENCE, TOKEN_TO_PHONE
from l2s_dub.text.script import ScriptWord

# In nats per latent frame.
SKIP_PENALTY = 1.0
CONSTRAINED_SKIP_PENALTY = 0.3  # applies with time constraints
PROHIBITIVE_COST = 150.0
WRONG_SCRIPT_SCORE = -0.06  # the typical alignment score of a wrong script
SINGLE_FRAME_UNCERTAINTY = 0.9  # of the alignment score

MEAN_PHONE_LATENTS = 4

MAX_PHONES_PER_SECOND = 25  # fast speech has about 15
USER_TIMES_BONUS = 10.0  # nats by which another alignment must beat the one that follows the user's times
MAX_SKIPPED_PHONE_FRACTION = 0.1  # above this, subtitle times are compared with an unconstrained alignment


@dataclass(frozen=True)
class Alignment:
    """The aligned words of a script. Words that the search skipped have no segment."""

    segments: Sequence[AlignedSegment]  # `arc.source` is the word's index in the script
    log_likelihood_ratio: float  # of the aligned phones to the filler model, in nats
    score: float  # the ratio per latent frame, including a penalty for skipped words
    latent_range: range | None = None  # the searched range, or None for the whole video
    cue_shift_s: float | None = None  # from subtitle time to video time; None unless the subtitle times were used
    observed_latent_count: int = 0  # aligned latent frames that are not hidden, and so support the score


EMPTY_ALIGNMENT = Alignment((), 0, WRONG_SCRIPT_SCORE)


def add_skip_penalty(source: EmissionSource, penalty: float = SKIP_PENALTY) -> EmissionSource:
    """Return `source` with its filler scores lowered by `penalty` nats per frame.

    The search is then less likely to skip a sentence because the filler model scores higher on its frames.
    """

    def get_scores(start: int, end: int) -> EmissionScores:
        emission_scores, filler_scores = source.get_scores(start, end)
        return emission_scores, filler_scores - penalty

    return replace(source, get_scores=get_scores)


def fits_in_duration(script: Sequence[ScriptWord], duration_s: float) -> bool:
    """Return whether `script` can be spoken in `duration_s` at MAX_PHONES_PER_SECOND."""
    return count_phones(script) <= MAX_PHONES_PER_SECOND * duration_s


def count_aligned_latents(segments: Sequence[AlignedSegment]) -> int:
    """Return the number of latent frames that `segments` cover."""
    return sum(segment.latent_count for segment in segments)


def count_skipped_phones(segments: Sequence[AlignedSegment], script: Sequence[ScriptWord]) -> int:
    """Return the number of phones in the words of `script` that are not in `segments`."""
    aligned_indices = {segment.arc.source for segment in segments if segment.arc}
    return count_phones([word for index, word in enumerate(script) if index not in aligned_indices])


def compute_log_likelihood_ratio(segments: Sequence[AlignedSegment], source: EmissionSource) -> float:
    """Return the total score under `source` of the phones of `segments`, minus that of the filler model."""
    log_ratio = 0.0
    # Scoring one line at a time bounds the memory.
    for line_segments in group_segments(segments, lambda *_: False):
        start = line_segments[0].start
        end = line_segments[-1].end
        emission_scores, filler_scores = source.get_scores(start, end)
        phones = TOKEN_TO_PHONE[expand_to_frame_tokens(line_segments, start, end)]
        frame_log_ratios = emission_scores[np.arange(end - start), phones] - filler_scores
        log_ratio += float(frame_log_ratios[phones != SILENCE].sum())
    return log_ratio


def compute_score_uncertainty(alignment: Alignment) -> float:
    """Return the amount by which the score of `alignment` can be too high by chance, which falls with its length."""
    return SINGLE_FRAME_UNCERTAINTY / np.sqrt(1 + alignment.observed_latent_count)


def align_words(
    source: EmissionSource,
    script: Sequence[ScriptWord],
    constraints: TimeConstraints | None = None,
    latent_range: range | None = None,
) -> Alignment:
    """Align `script` to `source` and score the result. `constraints` and `latent_range` are as in `ScriptSearch`."""
    search_source = add_skip_penalty(source, CONSTRAINED_SKIP_PENALTY) if constraints else source
    search = ScriptSearch(search_source, script, constraints, latent_range)
    segments = list(search)
    observed_count = sum(source.count_observed_latents(segment.start, segment.end) for segment in segments)
    if observed_count == 0:
        return Alignment(segments, 0.0, WRONG_SCRIPT_SCORE, latent_range)
    # Fillers within sentences let a wrong script avoid the frames that contradict it, so their cost counts.
    log_ratio = compute_log_likelihood_ratio(segments, source) - search.mid_sentence_filler_cost

    # One sentence of a wrong script can match by chance. Skipped words therefore score WRONG_SCRIPT_SCORE, for as many
    # frames as there is unaligned lip activity in which they could have been spoken.
    aligned_count = count_aligned_latents(segments)
    unaligned_count = max(0, source.count_active_frames(latent_range) * LATENTS_PER_VIDEO_FRAME - aligned_count)
    penalized_count = min(MEAN_PHONE_LATENTS * count_skipped_phones(segments, script), unaligned_count)
    score = (log_ratio + WRONG_SCRIPT_SCORE * penalized_count) / (observed_count + penalized_count)
    if source.is_hidden is not None and constraints is None and latent_range is None:
        segments = spread_off_screen_sentences(segments, script, source.is_hidden)
    return Alignment(segments, log_ratio, score, latent_range, observed_latent_count=observed_count)


def force_script_alignment(source: EmissionSource, script: Sequence[ScriptWord], alignment: Alignment) -> Alignment:
    """Realign a `script` whose `alignment` scored too low, with as many words as `source` has lip activity for.

    The result keeps the original scores. An alignment that follows subtitle times is returned unchanged.
    """
    if alignment.cue_shift_s is not None:
        return alignment
    search = ScriptSearch(add_skip_penalty(source), script, latent_range=alignment.latent_range)
    return replace(alignment, segments=list(search))


def align_to_interval(source: EmissionSource, words: Sequence[ScriptWord], latent_range: range) -> list[AlignedSegment]:
    """Align all `words` to `source` so that they span `latent_range` exactly, even where the lips are inactive."""

    def get_scores(start: int, end: int) -> EmissionScores:
        emission_scores, _ = source.get_scores(start, end)
        is_active = source.is_active[np.arange(start, end) // LATENTS_PER_VIDEO_FRAME]
        emission_scores = emission_scores * is_active[:, None]  # inactive frames favor no phone
        emission_scores[[0, -1], SILENCE] = -PROHIBITIVE_COST
        return emission_scores, np.full(end - start, -PROHIBITIVE_COST)

    # Without sentence boundaries, the search cannot skip a part of the words.
    sentence = [replace(word, is_sentence_end=False, subtitle_cue=None) for word in words]
    return list(ScriptSearch(replace(source, get_scores=get_scores), sentence, latent_range=latent_range))


def align_with_subtitle_times(source: EmissionSource, script: Sequence[ScriptWord]) -> Alignment | None:
    """Align `script` to `source` with each word constrained to its subtitle cue.

    Return None if a word has no cue, or if all cues start after the end of the video.
    """
    shift_s = find_cue_shift_s(script, source.latent_count / LATENT_FRAME_RATE)
    if shift_s is None:
        return None
    constraints = create_cue_constraints(script, shift_s)
    return replace(align_words(source, script, constraints), cue_shift_s=shift_s)


def align_script(source: EmissionSource, script: Sequence[ScriptWord], min_alignment_score: float) -> Alignment:
    """Align `script` to the whole of `source`, constrained by its subtitle times if it has any.

    If the constrained alignment scores below `min_alignment_score` or skips many words, the subtitles may be for a
    different edit. An unconstrained alignment then replaces it if that is clearly better.
    """
    constrained = align_with_subtitle_times(source, script)
    if constrained is None:
        return align_words(source, script)
    is_complete = count_skipped_phones(constrained.segments, script) <= MAX_SKIPPED_PHONE_FRACTION * count_phones(
        script
    )
    if is_complete and constrained.score >= min_alignment_score:
        return constrained
    if not fits_in_duration(script, source.latent_count / LATENT_FRAME_RATE):
        return constrained
    unconstrained = align_words(source, script)
    min_log_ratio = unconstrained.log_likelihood_ratio - USER_TIMES_BONUS
    if constrained.segments and constrained.log_likelihood_ratio >= min_log_ratio:
        return constrained
    return unconstrained


def align_script_in_range(
    source: EmissionSource, script: Sequence[ScriptWord], min_alignment_score: float, latent_range: range
) -> Alignment:
    """Align a `script` that covers either `latent_range` or the whole of `source`, and return the better alignment.

    The alignment within the range gets USER_TIMES_BONUS if it reaches `min_alignment_score`.
    """
    full_alignment = align_script(source, script, min_alignment_score)
    if full_alignment.cue_shift_s is not None or not fits_in_duration(script, len(latent_range) / LATENT_FRAME_RATE):
        return full_alignment
    range_alignment = align_words(source, script, latent_range=latent_range)
    bonus = USER_TIMES_BONUS if range_alignment.score >= min_alignment_score else 0.0
    if range_alignment.log_likelihood_ratio >= full_alignment.log_likelihood_ratio - bonus:
        return range_alignment
    return full_alignment
