"""The word error rate of the downloaded Auto-AVSR model on one clip, for `l2s-dub models check`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from l2s_dub.errors import DubError, UsageError
from l2s_dub.evaluation.word_errors import count_word_errors
from l2s_dub.media.audio_decoder import read_waveform_blocks
from l2s_dub.media.probe import MediaInfo, VideoInfo, get_original_audio_streams, get_video_info, probe_media
from l2s_dub.models.pretrained.store import AUTO_AVSR_NAME, require_auto_avsr_directory
from l2s_dub.progress import FractionCallback, Progress
from l2s_dub.text.script import normalize_text
from l2s_dub.vision.chunking import split_into_utterances
from l2s_dub.vision.extraction import extract_main_speaker_crops
from l2s_dub.vision.lip_activity import compute_lip_activity
from l2s_dub.vision.tracking import FaceTracker

MAX_CLIP_DURATION_S = 120
MIN_AUDIO_PEAK = 1e-4  # Whisper hallucinates words on quieter audio
TEXT_REMEDY = "Pass the transcript with --text"


@dataclass(frozen=True)
class TranscriptComparison:
    """The normalized words of a clip, and the words that Auto-AVSR read from its lips."""

    reference_words: list[str]
    recognized_words: list[str]

    @property
    def error_count(self) -> int:
        """The number of substitutions, deletions and insertions."""
        return count_word_errors(self.reference_words, self.recognized_words)

    @property
    def error_rate(self) -> float:
        """The word error rate as a fraction."""
        return self.error_count / len(self.reference_words)


def transcribe_audio(media: MediaInfo, recognizer_name: str, device: str) -> list[str]:
    """Return the normalized words in the original audio of `media`, by the Whisper `recognizer_name` on `device`."""
    audio_streams = get_original_audio_streams(media)
    blocks = list(read_waveform_blocks(media, audio_streams[0])) if audio_streams else []
    if not any((np.abs(block) >= MIN_AUDIO_PEAK).any() for block in blocks):
        raise DubError(media.path, "the video has no original audio to transcribe, or it is silent", TEXT_REMEDY)

    from l2s_dub.evaluation.recognizers import WhisperRecognizer
    from l2s_dub.utils.devices import select_device

    device_name = str(select_device(device))
    try:
        recognizer = WhisperRecognizer(recognizer_name, device_name)
    except DubError as error:
        raise DubError(error.subject, error.cause, f"{TEXT_REMEDY}, or: {error.remedy}") from error
    words = normalize_text(recognizer.transcribe(np.concatenate(blocks)), str(media.path))
    if not words:
        raise DubError(media.path, "Whisper recognized no words in the audio", TEXT_REMEDY)
    return words


def extract_mouth_frames(video: VideoInfo, on_progress: FractionCallback) -> NDArray[np.void]:
    """Return the mouth frames of the main speaker in `video`. `on_progress` receives fractions from 0 to 0.5."""

    def report_progress(progress: Progress) -> None:
        on_progress("tracking faces", progress.done_s / progress.total_s / 2)

    tracker = FaceTracker(1, crop=AUTO_AVSR_NAME)
    return np.concatenate([batch.frames for batch in extract_main_speaker_crops(video, tracker, report_progress)])


def check_auto_avsr(
    clip_path: Path, text: str | None, recognizer_name: str, device: str, on_progress: FractionCallback
) -> TranscriptComparison:
    """Run Auto-AVSR on `clip_path` on `device`, and compare its output with `text`.

    If `text` is None, the Whisper model `recognizer_name` transcribes the clip's audio to obtain the reference.
    """
    if text is not None and not normalize_text(text, "--text"):
        raise UsageError("--text", "the text contains no words", "Pass the clip's transcript, or omit the option")
    model_directory = require_auto_avsr_directory()
    video = get_video_info(probe_media(clip_path))
    if video.duration_s > MAX_CLIP_DURATION_S:
        raise DubError(clip_path, f"the video is longer than {MAX_CLIP_DURATION_S} s", "Trim it to a few sentences")
    if text is None:
        reference_words = transcribe_audio(video.media, recognizer_name, device)
    else:
        reference_words = normalize_text(text, "--text")
    mouth_frames = extract_mouth_frames(video, on_progress)

    from l2s_dub.models.pretrained.auto_avsr.recognizer import AutoAvsrRecognizer

    recognizer = AutoAvsrRecognizer.load(model_directory, device)
    recognized_words = []
    for frame_slice in split_into_utterances(compute_lip_activity(mouth_frames)):
        on_progress("reading the lips", (1 + frame_slice.start / len(mouth_frames)) / 2)
        recognized_words += [word.text for word in recognizer.transcribe(mouth_frames["crop"][frame_slice])]
    return TranscriptComparison(reference_words, normalize_text(" ".join(recognized_words), str(clip_path)))
