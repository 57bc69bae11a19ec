"""A second pass over the video with Auto-AVSR: it reads the lines that remain unread, and refines a script's timing."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from l2s_dub.alignment.aligned_lines import AlignedLine, UnvoicedCause, get_padded_frame_slice
from l2s_dub.alignment.forced_alignment import Alignment, add_skip_penalty, align_words
from l2s_dub.alignment.grammar_decoding import create_unreadable_lines
from l2s_dub.alignment.script_lines import create_voiced_lines
from l2s_dub.alignment.script_search import EmissionSource, TimeConstraints
from l2s_dub.constants import LATENTS_PER_VIDEO_FRAME, SPEECH_LIP_ACTIVITY
from l2s_dub.errors import DubError
from l2s_dub.models.pretrained.store import AUTO_AVSR_NAME
from l2s_dub.pipeline.model_cache import ModelCache
from l2s_dub.pipeline.source import SourceVideo
from l2s_dub.progress import ignore_progress
from l2s_dub.results import Line
from l2s_dub.text.script import ScriptWord, normalize_text, parse_script
from l2s_dub.utils.disk_array import DiskArray
from l2s_dub.utils.signal_processing import find_runs, smooth_gaussian
from l2s_dub.vision.active_speaker import ActiveSpeakerTrack
from l2s_dub.vision.chunking import split_into_utterances
from l2s_dub.vision.extraction import get_landmark_stride, stream_mouth_crops
from l2s_dub.vision.tracking import FaceTracker

if TYPE_CHECKING:
    from l2s_dub.models.pretrained.auto_avsr.recognizer import AutoAvsrRecognizer

# Auto-AVSR's confidence is uncalibrated, so these are conservative round numbers.
MIN_LINE_CONFIDENCE = 0.5
MIN_WORD_CONFIDENCE = 0.2
# A word starts before its CTC peak. These bound the start, relative to the peak.
PEAK_LEAD_LATENTS = 6
PEAK_LAG_LATENTS = 2
PEAK_TOLERANCE_LATENTS = 3
UNCONSTRAINED_RADIUS_LATENTS = 50  # by which a word without a confident peak may move
UTTERANCE_RADIUS_FRAMES = 10  # of context on each side of speaking lips


def parse_recognized_word(text: str) -> tuple[ScriptWord, ...]:
    """Return the pronounceable words of `text`, or none if it cannot be pronounced."""
    try:
        return parse_script(text, AUTO_AVSR_NAME)
    except DubError:
        return ()


def normalize_for_recognizer(text: str) -> list[str]:
    """Return the spoken words of `text` that Auto-AVSR's alphabet can spell."""
    return [word for word in normalize_text(text, "") if re.fullmatch("[a-z']+", word)]


@dataclass(frozen=True)
class AutoAvsrPass:
    """Auto-AVSR, with the mouth crops of one video. `emission_source` places the phones within its words."""

    recognizer: AutoAvsrRecognizer
    crops_by_face: Mapping[int, DiskArray]
    speakers: ActiveSpeakerTrack
    emission_source: EmissionSource

    def refine_alignment(self, alignment: Alignment, script_words: Sequence[ScriptWord]) -> Alignment:
        """Align `script_words` again, constrained to the recognizer's confident CTC peaks.

        Returns `alignment` itself if the constraints would change the number of voiced words.
        """
        start_by_word = {segment.arc.source: segment.start for segment in alignment.segments if segment.arc}
        start_indices = np.interp(np.arange(len(script_words)), list(start_by_word), list(start_by_word.values()))
        earliest_starts = start_indices - UNCONSTRAINED_RADIUS_LATENTS
        latest_starts = start_indices + UNCONSTRAINED_RADIUS_LATENTS
        for aligned_line, word_indices in create_voiced_lines(alignment.segments, script_words, self.speakers):
            spoken_forms = [normalize_for_recognizer(script_words[index].text) for index in word_indices]
            for offset, peak_index in self._find_word_peaks(aligned_line.line, spoken_forms).items():
                earliest_starts[word_indices[offset]] = peak_index - PEAK_LEAD_LATENTS
                latest_starts[word_indices[offset]] = peak_index + PEAK_LAG_LATENTS
        constraints = TimeConstraints(earliest_starts, latest_starts, PEAK_TOLERANCE_LATENTS)
        segments = align_words(self.emission_source, script_words, constraints).segments
        return replace(alignment, segments=segments) if len(segments) == len(alignment.segments) else alignment

    def read_unread_lines(self, aligned_lines: Sequence[AlignedLine], face_id: int, guess: bool) -> list[AlignedLine]:
        """Return the `aligned_lines` of `face_id`, with recognized lines in place of the unreadable ones.

        With `guess`, words below the confidence thresholds are voiced too.
        """
        timeline = self.speakers.timelines[face_id]
        is_unread = np.zeros(len(timeline.lip_activity), bool)
        is_available = timeline.is_visible.copy()
        results = []
        unread_lines = []
        for aligned_line in aligned_lines:
            start_index, end_index = aligned_line.line.latent_range
            frames = slice(start_index // LATENTS_PER_VIDEO_FRAME, end_index // LATENTS_PER_VIDEO_FRAME)
            if aligned_line.unvoiced_cause is UnvoicedCause.UNREADABLE:
                is_unread[frames] = True
                unread_lines.append(aligned_line)
            else:
                is_available[frames] = False
                results.append(aligned_line)

        was_unread = is_unread.copy()
        is_near_unread = smooth_gaussian(is_unread.astype(np.float32), UTTERANCE_RADIUS_FRAMES / 4) > 0
        for start_frame, end_frame in find_runs(is_near_unread & is_available):
            if not is_unread[start_frame:end_frame].any():
                continue
            for utterance in split_into_utterances(timeline.lip_activity[start_frame:end_frame].astype(np.float32)):
                for aligned_line in self._read_utterance(face_id, range(start_frame, end_frame)[utterance], guess):
                    is_unread[get_padded_frame_slice(*aligned_line.line.latent_range)] = False
                    results.append(aligned_line)
        if np.array_equal(is_unread, was_unread):
            return results + unread_lines
        return results + create_unreadable_lines(is_unread & (timeline.lip_activity >= SPEECH_LIP_ACTIVITY), face_id)

    def _read_crops(self, face_id: int, frame_range: range) -> NDArray[np.uint8]:
        """Return crops (video frame, height, width). A frame in which the face was lost repeats the previous one."""
        crops = self.crops_by_face[face_id].read(frame_range.start, frame_range.stop)["crop"]
        return crops[np.maximum.accumulate(np.arange(len(crops)) * crops.any((1, 2)))]

    def _find_word_peaks(self, line: Line, spoken_forms: list[list[str]]) -> dict[int, int]:
        """Return the latent frame of each confident word's first CTC peak, keyed by its index in `spoken_forms`."""
        assert line.face is not None
        frames = get_padded_frame_slice(*line.latent_range)
        visible_frames = frames.start + np.flatnonzero(self.speakers.timelines[line.face].is_visible[frames])
        if not len(visible_frames) or not all(spoken_forms):
            return {}
        frame_range = range(visible_frames[0], visible_frames[-1] + 1)
        spoken_words = [word for spoken_form in spoken_forms for word in spoken_form]
        recognized_words = self.recognizer.align_words(self._read_crops(line.face, frame_range), spoken_words)
        if not recognized_words:
            return {}
        peaks = {}
        first_word_index = 0
        for index, spoken_form in enumerate(spoken_forms):
            word = recognized_words[first_word_index]
            if word.confidence >= MIN_WORD_CONFIDENCE:
                peaks[index] = (frame_range.start + word.start_frame) * LATENTS_PER_VIDEO_FRAME
            first_word_index += len(spoken_form)
        return peaks

    def _read_utterance(self, face_id: int, frame_range: range, guess: bool) -> Iterator[AlignedLine]:
        recognized_words = self.recognizer.transcribe(self._read_crops(face_id, frame_range))
        if recognized_words and not guess:
            if np.mean([word.confidence for word in recognized_words]) < MIN_LINE_CONFIDENCE:
                return
            recognized_words = [word for word in recognized_words if word.confidence >= MIN_WORD_CONFIDENCE]
        script_words = []
        peak_frames = []
        confidences = []
        for recognized_word in recognized_words:
            for script_word in parse_recognized_word(recognized_word.text):
                script_words.append(replace(script_word, is_sentence_end=False))
                peak_frames.append(frame_range.start + recognized_word.start_frame)
                confidences.append(recognized_word.confidence)
        if not script_words:
            return

        peaks = np.array(peak_frames, float) * LATENTS_PER_VIDEO_FRAME
        constraints = TimeConstraints(peaks - PEAK_LEAD_LATENTS, peaks + PEAK_LAG_LATENTS, PEAK_TOLERANCE_LATENTS)
        latent_range = range(frame_range.start * LATENTS_PER_VIDEO_FRAME, frame_range.stop * LATENTS_PER_VIDEO_FRAME)
        emission_source = add_skip_penalty(self.emission_source)
        segments = align_words(emission_source, script_words, constraints, latent_range).segments
        if not segments:  # the peaks are too close together for the words' durations
            segments = align_words(emission_source, script_words, latent_range=latent_range).segments

        for aligned_line, word_indices in create_voiced_lines(segments, script_words, self.speakers):
            word_confidences = [confidences[index] for index in word_indices]
            words = tuple(
                replace(word, confidence=confidence)
                for word, confidence in zip(aligned_line.line.words, word_confidences, strict=True)
            )
            line = replace(
                aligned_line.line,
                face=face_id,
                source="lips",
                words=words,
                confidence=float(np.mean(word_confidences)),
                guessed=True,
                reader=AUTO_AVSR_NAME,
            )
            yield replace(aligned_line, line=line)


@contextmanager
def open_auto_avsr_pass(
    source: SourceVideo,
    speakers: ActiveSpeakerTrack,
    emission_source: EmissionSource,
    model_cache: ModelCache,
    model_directory: Path,
) -> Iterator[AutoAvsrPass]:
    """Load Auto-AVSR from `model_directory`, and decode `source` again, because it needs its own crop alignment."""
    recognizer = model_cache.load_auto_avsr(model_directory)
    # The first pass used the same stride, so the faces get the same ids.
    tracker = FaceTracker(get_landmark_stride(model_cache.config, uses_phone_classifier=True), crop=AUTO_AVSR_NAME)
    crops_by_face: dict[int, DiskArray] = {}
    with ExitStack() as disk_arrays:
        with closing(stream_mouth_crops(source.video, tracker, ignore_progress, source.tracked_frame_range)) as batches:
            for batch in batches:
                if batch.face_id not in crops_by_face:
                    crops_by_face[batch.face_id] = disk_arrays.enter_context(closing(DiskArray(batch.frames.dtype)))
                crops_by_face[batch.face_id].write(batch.start_frame, batch.frames)
        yield AutoAvsrPass(recognizer, crops_by_face, speakers, emission_source)
