"""Reference voices: a few seconds of one speaker's speech, from a stock voice, a saved voice or any media file."""

import io
import re
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from l2s_dub.array_types import FloatArray, Waveform
from l2s_dub.audio.features import estimate_pitch, normalize_speech_level
from l2s_dub.audio.voice_activity import MIN_REFERENCE_DURATION_S, extract_speech
from l2s_dub.constants import SAMPLE_RATE
from l2s_dub.errors import DubError
from l2s_dub.media.audio_decoder import decode_flac, read_waveform, read_waveform_blocks
from l2s_dub.media.probe import MediaInfo, get_usable_audio_streams, probe_media
from l2s_dub.utils.versioned_config import create_version_error

STOCK_VOICE_DIRECTORY = Path(__file__).parents[1] / "assets" / "voices"
DEFAULT_STOCK_VOICE = "baritone"
OWN_VOICE = "own"  # the reference of a voice that was extracted from the input video

# A saved voice is a 16-bit FLAC file whose comment tag is "{VOICE_FORMAT_TAG} {VOICE_FORMAT_VERSION}".
VOICE_FORMAT_TAG = "l2s-dub voice"
VOICE_FORMAT_VERSION = 1
MAX_SAVED_VOICE_DURATION_S = 10
HEADER_DURATION_TOLERANCE_S = 0.1
INT16_FULL_SCALE = 2**15


@dataclass(frozen=True, eq=False)
class Voice:
    """The reference speech that conditions the generator."""

    name: str  # the description in reports
    waveform: Waveform
    reference: str = OWN_VOICE  # its identifier in a line file: OWN_VOICE, a stock voice's name or a path

    @cached_property
    def pitch(self) -> tuple[FloatArray, NDArray[np.bool_]]:
        """The pitch contour in log Hz and the voicing mask, per latent frame."""
        return estimate_pitch(self.waveform)


def create_voice(name: str, speech: Waveform) -> Voice:
    """Return the voice `name` for `speech`, level-normalized and quantized to 16 bits so that saving is lossless."""
    quantized = (normalize_speech_level(speech) * INT16_FULL_SCALE).round() / INT16_FULL_SCALE
    return Voice(name, quantized.astype(np.float32))


def encode_voice_file(voice: Voice) -> bytes:
    """Return the contents of the saved voice file for `voice`."""
    buffer = io.BytesIO()
    with soundfile.SoundFile(buffer, "w", SAMPLE_RATE, 1, "PCM_16", format="FLAC") as file:
        file.comment = f"{VOICE_FORMAT_TAG} {VOICE_FORMAT_VERSION}"
        file.write((voice.waveform * INT16_FULL_SCALE).astype(np.int16))
    return buffer.getvalue()


def read_saved_voice(media: MediaInfo) -> Voice | None:
    """Return the saved voice in `media`, or None if it is another kind of file.

    Audio editors preserve comment tags, so a tagged file longer than MAX_SAVED_VOICE_DURATION_S is not a saved voice.
    """
    comment = next((value for key, value in media.tags.items() if key.lower() == "comment"), "")
    match = re.fullmatch(rf"{VOICE_FORMAT_TAG} (\d+)", comment)
    header_duration_s = media.header_duration_s or 0
    if not match or header_duration_s > MAX_SAVED_VOICE_DURATION_S:
        return None
    version = int(match[1])
    if version != VOICE_FORMAT_VERSION:
        raise create_version_error(media.path, "voice", version, VOICE_FORMAT_VERSION)
    waveform = read_waveform(media, get_usable_audio_streams(media)[0])
    min_duration_s = max(MIN_REFERENCE_DURATION_S, header_duration_s - HEADER_DURATION_TOLERANCE_S)
    if len(waveform) < min_duration_s * SAMPLE_RATE:
        cause = f"the saved voice is truncated: it has {len(waveform) / SAMPLE_RATE:.2f} s of audio"
        raise DubError(media.path, cause, "Copy the file again, or save the voice again")
    return Voice(f"the saved voice {media.path}", waveform)


def list_stock_voices() -> list[str]:
    """Return the sorted names of the bundled voices."""
    return sorted(path.stem for path in STOCK_VOICE_DIRECTORY.glob("[!.]*.flac"))  # omits macOS's "._" metadata files


@cache
def load_stock_voice(name: str) -> Voice:
    """Return the bundled voice `name`."""
    waveform = decode_flac((STOCK_VOICE_DIRECTORY / f"{name}.flac").read_bytes())
    return Voice(f"the stock voice '{name}'", waveform, reference=name)


def create_insufficient_speech_error(path: Path, speech: Waveform, remedy: str) -> DubError:
    """Return the error, with `remedy`, for `speech` from `path` that is shorter than MIN_REFERENCE_DURATION_S."""
    cause = f"{len(speech) / SAMPLE_RATE:.2f} s of speech found, and a voice needs {MIN_REFERENCE_DURATION_S} s"
    return DubError(path, cause, remedy)


def load_voice(reference: str | Path) -> Voice:
    """Return the voice for `reference`: a stock voice's name, or the path of a saved voice or of media with speech."""
    stock_voices = list_stock_voices()
    if reference in stock_voices:
        return load_stock_voice(str(reference))
    remedy = f"Specify a file that contains speech, or a stock voice: {', '.join(stock_voices)}"
    path = Path(reference)
    if not path.suffix and not path.exists():
        raise DubError(path, "neither a file nor a stock voice", remedy)
    media = probe_media(path)
    streams = get_usable_audio_streams(media)
    if not streams:
        raise DubError(path, "no audio stream to extract a voice from", remedy)
    voice = read_saved_voice(media)
    if voice is None:
        speech = extract_speech(read_waveform_blocks(media, stream) for stream in streams)
        if len(speech) < MIN_REFERENCE_DURATION_S * SAMPLE_RATE:
            raise create_insufficient_speech_error(path, speech, remedy)
        voice = create_voice(f"the speech in {path}", speech)
    return replace(voice, reference=str(path.absolute()))
