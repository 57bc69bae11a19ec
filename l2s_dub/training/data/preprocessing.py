"""Preprocessing of one source file into the audio, mouth crops and labels of a corpus clip."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from l2s_dub.array_types import Waveform
from l2s_dub.audio.features import estimate_pitch, normalize_speech_level
from l2s_dub.audio.voice_activity import is_silent
from l2s_dub.constants import LATENTS_PER_VIDEO_FRAME, SAMPLE_RATE, SAMPLES_PER_VIDEO_FRAME
from l2s_dub.errors import DubError
from l2s_dub.media.audio_decoder import encode_flac, read_waveform
from l2s_dub.media.frames import count_frames
from l2s_dub.media.grayscale_video import encode_grayscale_video
from l2s_dub.media.probe import MediaInfo, VideoInfo, get_usable_audio_streams, get_video_info, probe_media
from l2s_dub.phones import STRESSED_PHONES, UNKNOWN_TOKEN
from l2s_dub.progress import ignore_progress
from l2s_dub.text.script import normalize_text
from l2s_dub.training.data.corpus import (
    AUDIO_SUFFIX,
    LABEL_DTYPE,
    LABELS_SUFFIX,
    SOURCE_DIGEST_SUFFIX,
    VIDEO_SUFFIX,
    ClipMetadata,
    CorpusManifest,
    EncodedClip,
    Labels,
)
from l2s_dub.training.data.phone_labels import WORD_START_OFFSET, align_transcript, trim_phrase_onsets
from l2s_dub.training.data.sources import ClipSource
from l2s_dub.training.data.staleness import compute_source_digest
from l2s_dub.training.text_files import read_utf8_text
from l2s_dub.vision.extraction import LANDMARK_STRIDE, extract_main_speaker_crops
from l2s_dub.vision.tracking import FaceTracker

MIN_CLIP_DURATION_S = 0.4
MAX_CLIP_DURATION_S = 240
MIN_VISIBLE_FRACTION = 0.8  # of the video frames
WORD_START_MARK = "^"  # in a .phones file


class UnusableClipError(Exception):
    """A clip cannot be used for training or evaluation. The message is the reason."""


def load_clip_waveform(media: MediaInfo, video: VideoInfo | None) -> Waveform:
    """Return the audio of `media` at speech level, in whole video frames, aligned with `video` if there is one."""
    audio_streams = get_usable_audio_streams(media)
    if not audio_streams:
        raise UnusableClipError("it has no audio")
    waveform = read_waveform(video or media, audio_streams[0], MAX_CLIP_DURATION_S)
    if not MIN_CLIP_DURATION_S <= len(waveform) / SAMPLE_RATE <= MAX_CLIP_DURATION_S:
        raise UnusableClipError(f"its duration is not between {MIN_CLIP_DURATION_S} and {MAX_CLIP_DURATION_S} s")
    if is_silent(waveform):
        raise UnusableClipError("its audio is silent")
    frame_count = len(waveform) // SAMPLES_PER_VIDEO_FRAME
    return normalize_speech_level(waveform[: frame_count * SAMPLES_PER_VIDEO_FRAME])


def extract_mouth_crops(video: VideoInfo, manifest: CorpusManifest) -> NDArray[np.uint8]:
    """Return the main speaker's mouth crop for each frame of `video`, in the crop style of `manifest`.

    A frame in which the speaker is not visible gets the next available crop, or else the last one.
    """
    tracker = FaceTracker(LANDMARK_STRIDE, manifest.tracker, manifest.crop, "auto")
    batches = extract_main_speaker_crops(video, tracker, ignore_progress)
    visible_indices = np.concatenate([np.arange(batch.start_frame, batch.end_frame) for batch in batches])
    frame_count = count_frames(video)
    if len(visible_indices) < MIN_VISIBLE_FRACTION * frame_count:
        raise UnusableClipError(f"the speaker is visible in only {len(visible_indices)} of {frame_count} frames")
    crops = np.concatenate([batch.frames["crop"] for batch in batches])
    crop_indices = visible_indices.searchsorted(np.arange(frame_count)).clip(max=len(crops) - 1)
    return crops[crop_indices]


def compute_labels(waveform: Waveform, words: list[str]) -> Labels:
    """Return the pitch of `waveform` and the aligned tokens of `words`. Without words, all tokens are unknown."""
    log_hz, is_voiced = estimate_pitch(waveform)
    if not is_voiced.any():
        raise UnusableClipError("its audio has no voiced frames")
    labels = np.zeros(len(log_hz), LABEL_DTYPE)
    labels["log_hz"] = log_hz
    labels["voiced"] = is_voiced
    labels["token"] = UNKNOWN_TOKEN
    if words:
        tokens = align_transcript(waveform, words)
        if tokens is None:
            raise UnusableClipError("its transcript cannot be aligned to its audio")
        labels["token"] = trim_phrase_onsets(tokens, waveform)
    return labels


def read_phone_labels(phones_path: Path, frame_count: int) -> Labels:
    """Read the labels of `frame_count` video frames from `phones_path`, which has one phone per latent frame."""
    symbols = read_utf8_text(phones_path).split()
    phones = [symbol.lstrip(WORD_START_MARK) for symbol in symbols]
    labels = np.zeros(frame_count * LATENTS_PER_VIDEO_FRAME, LABEL_DTYPE)
    if len(phones) != len(labels) or not set(phones) <= set(STRESSED_PHONES):
        raise UnusableClipError(f"{phones_path.name} must contain {len(labels)} stressed ARPAbet phones")
    labels["token"] = [STRESSED_PHONES.index(phone) for phone in phones]
    is_word_start = np.array([symbol.startswith(WORD_START_MARK) for symbol in symbols], bool)
    labels["token"][is_word_start] += WORD_START_OFFSET
    return labels


def encode_clip(source: ClipSource, manifest: CorpusManifest) -> EncodedClip:
    """Decode, label and encode `source` with the options in `manifest`. Raises UnusableClipError or DubError."""
    media = probe_media(source.path)
    try:
        members = {SOURCE_DIGEST_SUFFIX: compute_source_digest(source)}
    except OSError as error:
        raise UnusableClipError(f"{error.filename or source.path} cannot be read ({error.strerror})") from error
    video = get_video_info(media) if media.get_streams("video") else None
    words = normalize_text(source.text or "", str(source.path))
    phones_path = source.path.with_suffix(".phones")
    if video and not get_usable_audio_streams(media) and phones_path.is_file():
        labels = read_phone_labels(phones_path, count_frames(video))
    else:
        waveform = load_clip_waveform(media, video)
        labels = compute_labels(waveform, words)
        members[AUDIO_SUFFIX] = encode_flac(waveform)
    members[LABELS_SUFFIX] = labels.tobytes()
    if video:
        members[VIDEO_SUFFIX] = encode_grayscale_video(extract_mouth_crops(video, manifest))
    metadata = ClipMetadata(
        source=str(source.path),
        speaker=source.speaker,
        text=" ".join(words) or None,
        latent_count=len(labels),
        has_video=VIDEO_SUFFIX in members,
        has_audio=AUDIO_SUFFIX in members,
    )
    return EncodedClip(metadata, members)


def preprocess_clip(source: ClipSource, manifest: CorpusManifest) -> EncodedClip:
    """Encode `source` with the options in `manifest`. An unusable source yields a clip with only a skip reason."""
    try:
        return encode_clip(source, manifest)
    except UnusableClipError as error:
        skip_reason = str(error)
    except DubError as error:
        if error.subject != str(source.path):
            raise  # The error is not specific to this clip; a package may be missing, for example.
        skip_reason = error.cause
    return EncodedClip(ClipMetadata(source=str(source.path), skip_reason=skip_reason), {})
