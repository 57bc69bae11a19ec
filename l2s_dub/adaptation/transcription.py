"""Transcription of a recording, and alignment of the transcript to the codec's phone posteriors."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from l2s_dub.alignment.acoustic_emissions import compute_acoustic_scores
from l2s_dub.alignment.aligned_lines import group_segments
from l2s_dub.alignment.phone_posteriors import AcousticFeatures, extract_acoustic_features, split_at_pauses
from l2s_dub.alignment.script_search import EmissionSource, ScriptSearch
from l2s_dub.alignment.viterbi import AlignedSegment, expand_to_frame_tokens
from l2s_dub.array_types import Waveform
from l2s_dub.constants import LATENTS_PER_VIDEO_FRAME
from l2s_dub.errors import DubError
from l2s_dub.models.bundle import Bundle
from l2s_dub.phones import SILENCE, TOKEN_TO_PHONE
from l2s_dub.text.script import ScriptWord, parse_script

SILENCE_POSTERIOR_THRESHOLD = 0.5
MIN_MEAN_PHONE_POSTERIOR = 0.3  # a line that scores lower does not match the audio
MAX_UNSCRIPTED_LATENTS = 10  # of speech between two words of a line, where it is labelled as silence

type Transcriber = Callable[[Waveform], str]


def extract_recording_features(waveform: Waveform, bundle: Bundle) -> AcousticFeatures:
    """Return the acoustic features of the whole `waveform`, computed with the codec of `bundle`."""
    chunks = list(extract_acoustic_features([waveform], bundle))
    return AcousticFeatures(*(np.concatenate(field_chunks) for field_chunks in zip(*chunks, strict=True)))


def transcribe_recording(waveform: Waveform, transcribe: Transcriber) -> list[ScriptWord]:
    """Split `waveform` at pauses and `transcribe` each chunk. A chunk without English words is omitted."""
    words: list[ScriptWord] = []
    for chunk in split_at_pauses([waveform]):
        text = transcribe(chunk)
        try:
            words += parse_script(text, "Whisper")
        except DubError:
            continue
    return words


def compute_mean_posterior(segments: Sequence[AlignedSegment], phone_posteriors: NDArray[np.floating]) -> float:
    """Return the mean probability of the aligned phones of `segments` in `phone_posteriors` (latent frame, phone)."""
    start = segments[0].start
    end = segments[-1].end
    phones = TOKEN_TO_PHONE[expand_to_frame_tokens(segments, start, end)]
    return float(phone_posteriors[np.arange(start, end), phones].mean())


def align_spoken_lines(
    features: AcousticFeatures, script: Sequence[ScriptWord], bundle: Bundle
) -> Iterator[list[AlignedSegment]]:
    """Align `script` to `features` with the duration model of `bundle`, and yield the lines that match the audio."""

    def is_line_break(previous_segment: AlignedSegment, next_segment: AlignedSegment) -> bool:
        gap_silence_posteriors = features.phone_posteriors[previous_segment.end : next_segment.start, SILENCE]
        if (gap_silence_posteriors < SILENCE_POSTERIOR_THRESHOLD).sum() > MAX_UNSCRIPTED_LATENTS:
            return True
        return previous_segment.arc is not None and script[previous_segment.arc.source].is_sentence_end

    if not script:
        return
    posteriors = features.phone_posteriors
    is_speech = posteriors[::LATENTS_PER_VIDEO_FRAME, SILENCE] < SILENCE_POSTERIOR_THRESHOLD
    emission_source = EmissionSource(
        lambda start, end: compute_acoustic_scores(posteriors[start:end]), is_speech, bundle.predict_log_durations
    )
    for segments in group_segments(ScriptSearch(emission_source, script), is_line_break):
        if compute_mean_posterior(segments, posteriors) >= MIN_MEAN_PHONE_POSTERIOR:
            yield segments
