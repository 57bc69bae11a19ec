"""Extracts from a video's audio the speech that belongs to one person."""

from collections.abc import Collection, Iterable

import numpy as np
from numpy.typing import NDArray

from l2s_dub.array_types import Waveform
from l2s_dub.audio.source_audio import SourceAudio
from l2s_dub.audio.voice_activity import extract_speech
from l2s_dub.constants import LATENTS_PER_VIDEO_FRAME, SPEECH_LIP_ACTIVITY
from l2s_dub.media.audio_decoder import read_waveform_blocks
from l2s_dub.media.probe import VideoInfo, get_original_audio_streams
from l2s_dub.utils.signal_processing import dilate_mask
from l2s_dub.vision.active_speaker import ActiveSpeakerTrack

TURN_RADIUS_FRAMES = 10  # a speaker's audio can extend this far past a cut or a change of speaker


def get_exclusive_speech_mask(
    speakers: ActiveSpeakerTrack, face_ids: Collection[int], excluded_frame_ranges: Iterable[tuple[int, int]] = ()
) -> NDArray[np.bool_]:
    """Return the video frames in which one of `face_ids`, the faces of one person, is seen speaking.

    They are away from other `speakers`' speech, from their solo shots, and from `excluded_frame_ranges`.
    """
    is_speaking = (speakers.lip_activity >= SPEECH_LIP_ACTIVITY) & ~speakers.is_hidden
    is_active_face = np.isin(speakers.face_ids, list(face_ids))
    is_person_visible = np.zeros_like(is_speaking)
    is_other_visible = np.zeros_like(is_speaking)
    for face_id, timeline in speakers.timelines.items():
        if face_id in face_ids:
            is_person_visible |= timeline.is_visible
        else:
            is_other_visible |= timeline.is_visible
    is_other_turn = (is_speaking & ~is_active_face) | (is_other_visible & ~is_person_visible)
    for start_frame, end_frame in excluded_frame_ranges:
        is_other_turn[start_frame:end_frame] = True
    return is_speaking & is_active_face & ~dilate_mask(is_other_turn, TURN_RADIUS_FRAMES)


def extract_face_speech(video: VideoInfo, speakers: ActiveSpeakerTrack, face_id: int) -> Waveform:
    """Return the speech in `video` while `face_id` is the active one of `speakers`."""
    return extract_masked_speech(video, get_exclusive_speech_mask(speakers, [face_id]))


def extract_masked_speech(
    video: VideoInfo, is_selected: NDArray[np.bool_], source_audio: SourceAudio | None = None
) -> Waveform:
    """Return the speech in those frames of `video` that `is_selected` marks.

    The track of an earlier dub is never used. `source_audio` saves decoding its track again.
    """
    streams = get_original_audio_streams(video.media) if is_selected.any() else []
    tracks = (
        source_audio.read_mono_blocks()
        if source_audio and stream is source_audio.track.stream
        else read_waveform_blocks(video, stream)
        for stream in streams
    )
    return extract_speech(tracks, is_selected.repeat(LATENTS_PER_VIDEO_FRAME))
