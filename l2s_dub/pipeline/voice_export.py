"""Saves the voice in a recording, or that of one face in a video."""

from pathlib import Path

from l2s_dub.audio.voice import Voice, create_insufficient_speech_error, create_voice, encode_voice_file, load_voice
from l2s_dub.audio.voice_activity import MIN_REFERENCE_DURATION_S
from l2s_dub.constants import SAMPLE_RATE
from l2s_dub.errors import UsageError
from l2s_dub.pipeline.face_speech import extract_face_speech
from l2s_dub.pipeline.source import probe_video
from l2s_dub.progress import ProgressCallback, ignore_progress
from l2s_dub.utils.atomic_write import check_output_path, write_atomically
from l2s_dub.vision.active_speaker import ActiveSpeakerTrack
from l2s_dub.vision.extraction import LANDMARK_STRIDE, extract_faces, select_timelines
from l2s_dub.vision.tracking import FaceTracker


def extract_face_voice(video_path: Path, face_id: int, on_progress: ProgressCallback) -> Voice:
    """Return the voice of `face_id` in the video at `video_path`. Raises DubError if it speaks too little."""
    video = probe_video(video_path)
    with extract_faces(video, FaceTracker(LANDMARK_STRIDE), on_progress) as tracks:
        select_timelines(video_path, tracks.timelines, face_id)
        speech = extract_face_speech(video, ActiveSpeakerTrack(tracks.timelines), face_id)
    if len(speech) < MIN_REFERENCE_DURATION_S * SAMPLE_RATE:
        remedy = f"Give footage in which face {face_id} is seen and heard to speak"
        raise create_insufficient_speech_error(video_path, speech, remedy)
    return create_voice(f"face {face_id} of {video_path}", speech)


def save_voice(
    reference: str | Path,
    output: str | Path,
    face: int | None = None,
    overwrite: bool = False,
    on_progress: ProgressCallback = ignore_progress,
) -> Voice:
    """Save the speech in `reference`, or only that of `face`, as the FLAC file `output`. Return the voice."""
    reference_path = Path(reference)
    output_path = Path(output)
    if output_path.suffix.lower() != ".flac":
        raise UsageError(output_path, "a saved voice is a FLAC file", "End its name in .flac")
    check_output_path(output_path, [reference_path], overwrite)
    voice = load_voice(reference_path) if face is None else extract_face_voice(reference_path, face, on_progress)
    with write_atomically(output_path, overwrite) as temporary_path:
        temporary_path.write_bytes(encode_voice_file(voice))
    return voice
