"""Lip reading: decodes words from a lip reader's phone posteriors, within the bundle's grammar."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from l2s_dub.alignment.aligned_lines import (
    AlignedLine,
    UnvoicedCause,
    create_speech_spec,
    create_unvoiced_lines,
    get_interval_s,
    get_padded_frame_slice,
    group_segments,
    pad_latent_range,
)
from l2s_dub.alignment.boundary_refinement import refine_boundaries
from l2s_dub.alignment.confidence import apply_confidence_thresholds, compute_confidences
from l2s_dub.alignment.emission_cache import EmissionCache
from l2s_dub.alignment.viterbi import (
    AlignedSegment,
    Arc,
    SearchCosts,
    SkipTransitions,
    ViterbiSearch,
    WordGraph,
    search_in_windows,
)
from l2s_dub.constants import LATENTS_PER_VIDEO_FRAME, SPEECH_LIP_ACTIVITY, VIDEO_FRAME_RATE
from l2s_dub.models.config import LipReaderConfig, RecognitionConfig
from l2s_dub.phones import SILENCE, encode_pronunciation
from l2s_dub.results import Line, Word
from l2s_dub.utils.signal_processing import find_runs
from l2s_dub.vision.timeline import MIN_LIP_ACTIVITY

# Costs are in nats.
GRAMMAR_COSTS = SearchCosts(pause=3, filler=12, duration_weight=0.7, word=1)
SLOT_SKIP_COST = 25  # for ending a sentence early, or starting within one
FILLER_COST_PER_LATENT = 2.0
GUESS_FILLER_COST_PER_LATENT = 10
GUESS_SILENCE_COST_PER_LATENT = 2  # on moving lips
PRIOR_WEIGHT = 0.5
BOUNDARY_SCORE_SCALE = 0.2  # below 1, because the errors of adjacent latent frames are correlated
MIN_SILENCE_PROBABILITY = 0.6  # at which the lip reader overrides lip activity, on a face that it knows
MIN_SPEECH_DURATION_S = 0.3
UNREADABLE_REASON = "the lips cannot be read"


def build_grammar_graph(config: LipReaderConfig | RecognitionConfig) -> WordGraph:
    """Return a cyclic graph with one node for each slot of `config.grammar`. Node 0 lies between sentences."""
    slot_count = len(config.grammar)
    arcs = []
    for slot_index, slot in enumerate(config.grammar):
        next_index = (slot_index + 1) % slot_count
        for entry in slot:
            tokens = encode_pronunciation(entry.phones.split())
            arcs.append(Arc(entry.word, tokens, slot_index, next_index, np.array(entry.log_durations)))
    skips = SkipTransitions(np.arange(slot_count), -SLOT_SKIP_COST * (1 - np.eye(slot_count)))
    return WordGraph(arcs, GRAMMAR_COSTS, skips)


def create_unreadable_lines(is_unread: NDArray[np.bool_], face_id: int) -> list[AlignedLine]:
    """Return an unvoiced line of `face_id` for each run of `is_unread` video frames that is long enough for speech."""
    lines = create_unvoiced_lines(is_unread, MIN_SPEECH_DURATION_S, face_id, UNREADABLE_REASON)
    return [AlignedLine(line, unvoiced_cause=UnvoicedCause.UNREADABLE) for line in lines]


def get_best_speech_scores(scores: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return the highest of `scores` (latent frame, phone) in each latent frame, silence excluded."""
    return np.delete(scores, SILENCE, 1).max(1)


class GrammarDecoder:
    """Decodes the `emissions` of one face. With `guess`, words below the confidence thresholds are voiced too."""

    def __init__(self, emissions: EmissionCache, config: LipReaderConfig | RecognitionConfig, guess: bool) -> None:
        self._emissions = emissions
        self._timeline = emissions.timeline
        self._config = config
        self._guess = guess
        self._graph = build_grammar_graph(config)
        self._is_unread = self._timeline.lip_activity >= SPEECH_LIP_ACTIVITY  # cleared as lines account for it

    def decode_lines(self) -> list[AlignedLine]:
        """Return the decoded lines in time order, then unvoiced lines for the remaining speaking frames."""
        lines: list[AlignedLine] = []
        is_moving = self._timeline.lip_activity >= MIN_LIP_ACTIVITY
        for start_frame, end_frame in find_runs(is_moving, max_gap=VIDEO_FRAME_RATE):
            start_index, end_index = pad_latent_range(
                start_frame * LATENTS_PER_VIDEO_FRAME, end_frame * LATENTS_PER_VIDEO_FRAME
            )
            end_index = min(end_index, self._timeline.latent_count)
            path = search_in_windows(self._search_window, max(0, start_index), end_index)
            for segments in group_segments(path, self._is_sentence_break):
                lines.extend(self._create_lines(segments))
        return lines + create_unreadable_lines(self._is_unread, self._timeline.face_id)

    def _is_sentence_break(self, previous: AlignedSegment, _next: AlignedSegment) -> bool:
        """A grammar of one slot is a list of words in any order, so its lines end only at pauses."""
        return len(self._config.grammar) > 1 and previous.arc is not None and previous.arc.target == 0

    def _search_window(self, start_index: int, end_index: int) -> list[AlignedSegment]:
        log_probabilities = self._emissions.get_phone_scores(start_index, end_index)
        face_confidences = self._emissions.get_mean_max_posterior(start_index, end_index)
        is_silent = np.exp(log_probabilities[:, SILENCE]) >= MIN_SILENCE_PROBABILITY
        is_silent &= face_confidences >= self._config.confidence_thresholds.face
        self._is_unread[(start_index + np.flatnonzero(is_silent)) // LATENTS_PER_VIDEO_FRAME] = False

        scores = log_probabilities - PRIOR_WEIGHT * np.array(self._config.log_prior)
        filler_cost = GUESS_FILLER_COST_PER_LATENT if self._guess else FILLER_COST_PER_LATENT
        filler_scores = get_best_speech_scores(scores) - filler_cost
        if self._guess:
            is_speaking = self._timeline.get_latent_lip_activity(start_index, end_index) >= SPEECH_LIP_ACTIVITY
            scores[is_speaking & ~is_silent, SILENCE] -= GUESS_SILENCE_COST_PER_LATENT
        node_scores = np.zeros(self._graph.node_count)  # the path may start and end at any node
        segments = ViterbiSearch(self._graph, scores, filler_scores, node_scores).find_best_path(node_scores) or []

        boundary_filler_scores = get_best_speech_scores(log_probabilities) - FILLER_COST_PER_LATENT
        return refine_boundaries(
            segments, BOUNDARY_SCORE_SCALE * log_probabilities, BOUNDARY_SCORE_SCALE * boundary_filler_scores
        )

    def _create_lines(self, segments: Sequence[AlignedSegment]) -> Iterator[AlignedLine]:
        """Apply the lip activity, face, line and word thresholds to one sentence. A rejected word splits it."""
        start_index = segments[0].start
        end_index = segments[-1].end
        if self._timeline.get_latent_lip_activity(start_index, end_index).max() < SPEECH_LIP_ACTIVITY:
            return
        thresholds = self._config.confidence_thresholds
        phone_scores = self._emissions.get_phone_scores(start_index, end_index)
        line_confidence, word_confidences = compute_confidences(segments, phone_scores)
        is_known_face = bool(self._emissions.get_mean_max_posterior(start_index, end_index).mean() >= thresholds.face)
        is_confident = is_known_face and line_confidence >= thresholds.line
        frames = get_padded_frame_slice(start_index, end_index)
        if not is_confident and not self._guess:
            # One confident word shows that this is speech, which may be too short to be reported by lip activity.
            if is_known_face and max(word_confidences) >= thresholds.line:
                self._is_unread[frames] = False
                line = self._create_unvoiced_line(segments, line_confidence, UNREADABLE_REASON)
                yield AlignedLine(line, unvoiced_cause=UnvoicedCause.UNREADABLE)
            return

        self._is_unread[frames] = False
        word_results = apply_confidence_thresholds(segments, word_confidences, thresholds)
        is_accepted = [is_confident and has_passed for has_passed in word_results]
        is_voiced = [segment.arc is not None for segment in segments] if self._guess else is_accepted
        for is_run_voiced, run in groupby(range(len(segments)), is_voiced.__getitem__):
            indices = list(run)
            run_slice = slice(indices[0], indices[-1] + 1)
            run_segments = segments[run_slice]
            if not is_run_voiced:
                lowest_confidence = min(word_confidences[run_slice])
                yield AlignedLine(self._create_unvoiced_line(run_segments, lowest_confidence, "a word cannot be read"))
                continue
            line = self._create_voiced_line(run_segments, word_confidences[run_slice], line_confidence)
            speech = create_speech_spec(run_segments)
            if is_confident and self._emissions.has_lip_features:  # the generator knows only the reader's faces
                speech = replace(speech, lip_start_index=speech.start_index)
            yield AlignedLine(replace(line, guessed=not all(is_accepted[run_slice])), speech)

    def _create_unvoiced_line(self, segments: Sequence[AlignedSegment], confidence: float, reason: str) -> Line:
        return Line(*get_interval_s(segments), self._timeline.face_id, "none", confidence=confidence, reason=reason)

    def _create_voiced_line(
        self, segments: Sequence[AlignedSegment], word_confidences: Sequence[float], line_confidence: float
    ) -> Line:
        words = tuple(
            Word(segment.arc.text, *get_interval_s([segment]), confidence)
            for segment, confidence in zip(segments, word_confidences, strict=True)
            if segment.arc
        )
        return Line(
            *get_interval_s(segments),
            face=self._timeline.face_id,
            source="lips",
            text=" ".join(word.text for word in words),
            confidence=line_confidence,
            voiced=True,
            words=words,
            reader="builtin",
        )
