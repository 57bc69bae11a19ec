"""Analysis of one input video: its script, its word onsets in the audio, and its utterances."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np

from l2s_dub.adaptation.alignment_validation import ValidationVideo
from l2s_dub.adaptation.transcription import (
    Transcriber,
    align_spoken_lines,
    extract_recording_features,
    transcribe_recording,
)
from l2s_dub.adaptation.utterances import Utterance, create_utterance
from l2s_dub.alignment.viterbi import AlignedSegment
from l2s_dub.audio.features import normalize_speech_level
from l2s_dub.audio.voice_activity import is_silent
from l2s_dub.constants import LATENTS_PER_VIDEO_FRAME, SPEECH_LIP_ACTIVITY
from l2s_dub.errors import DubError
from l2s_dub.media.audio_decoder import read_waveform
from l2s_dub.media.probe import MediaInfo, StreamInfo, get_original_audio_streams
from l2s_dub.models.bundle import Bundle
from l2s_dub.pipeline.source import SourceVideo
from l2s_dub.progress import ignore_progress
from l2s_dub.text.script import Script
from l2s_dub.vision.active_speaker import ActiveSpeakerTrack
from l2s_dub.vision.extraction import LANDMARK_STRIDE, create_damage_error, extract_faces, select_timelines
from l2s_dub.vision.timeline import FaceTimeline
from l2s_dub.vision.tracking import FaceTracker

MIN_SPEAKING_FRACTION = 0.6  # of a line's frames; below this, the speaker is someone else
MISSING_AUDIO_REMEDY = "Pass videos whose audio contains the person's speech"

type LineSegments = list[AlignedSegment]


@dataclass(frozen=True)
class AnalyzedVideo:
    """The `utterances` of the target face in one input, and that input as a `video`, which the caller must close."""

    utterances: list[Utterance]
    video: ValidationVideo


def require_original_audio(media: MediaInfo) -> StreamInfo:
    """Return the first audio stream of `media` that is not a dub, or raise DubError."""
    audio_streams = get_original_audio_streams(media)
    if not audio_streams:
        raise DubError(media.path, "the video has no original audio", MISSING_AUDIO_REMEDY)
    return audio_streams[0]


def select_lines_of_face(
    lines: Sequence[LineSegments], timeline: FaceTimeline, speakers: ActiveSpeakerTrack
) -> Iterator[LineSegments]:
    """Yield the `lines` during which the face of `timeline` is the active one of `speakers`, and moves its lips."""
    is_speaking = (speakers.face_ids == timeline.face_id) & (timeline.lip_activity >= SPEECH_LIP_ACTIVITY)
    for segments in lines:
        frame_indices = np.arange(segments[0].start, segments[-1].end) // LATENTS_PER_VIDEO_FRAME
        if is_speaking[frame_indices].mean() >= MIN_SPEAKING_FRACTION:
            yield segments


def analyze_video(source: SourceVideo, transcribe: Transcriber, face_id: int | None, bundle: Bundle) -> AnalyzedVideo:
    """Extract the utterances of `face_id` from `source`, aligned with `bundle`. Raises DubError if it is unusable.

    If `face_id` is None, the face that speaks longest is used. The script is the one of `source` with the most words
    that match the audio. If `source` has none, `transcribe` supplies the words.
    """
    waveform = read_waveform(source.video, require_original_audio(source.video.media))
    if is_silent(waveform):
        raise DubError(source.path, "the audio is silent", MISSING_AUDIO_REMEDY)
    waveform = normalize_speech_level(waveform)
    features = extract_recording_features(waveform, bundle)
    tracker = FaceTracker(LANDMARK_STRIDE)
    with ExitStack() as close_on_error:
        face_tracks = close_on_error.enter_context(extract_faces(source.video, tracker, ignore_progress))
        if tracker.damaged_ranges:  # the decoder's error concealment would be learned as lip shapes
            raise create_damage_error(source.path, tracker)
        timeline = max(
            select_timelines(source.path, face_tracks.timelines, face_id),
            key=lambda candidate: (candidate.lip_activity >= SPEECH_LIP_ACTIVITY).sum(),
        )
        scripts = source.scripts or [Script("Whisper", tuple(transcribe_recording(waveform, transcribe)), True)]
        script, lines = max(
            ((script, list(align_spoken_lines(features, script.words, bundle))) for script in scripts),
            key=lambda candidate: sum(map(len, candidate[1])),
        )
        utterances = [
            utterance
            for segments in select_lines_of_face(lines, timeline, ActiveSpeakerTrack(face_tracks.timelines))
            if (utterance := create_utterance(segments, script.words, waveform, features, timeline, str(source.path)))
        ]
        if not utterances:
            raise DubError(source.path, "no line matches both the audio and the lip activity", MISSING_AUDIO_REMEDY)
        close_on_error.pop_all()
    expected_starts = {segment.arc.source: segment.start for segments in lines for segment in segments if segment.arc}
    return AnalyzedVideo(utterances, ValidationVideo(replace(source, scripts=[script]), face_tracks, expected_starts))
