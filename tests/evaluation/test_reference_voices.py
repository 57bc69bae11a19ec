"""Selection of the reference voice for an evaluation clip."""

import os
import shutil
from pathlib import Path

from l2s_dub.audio.voice import STOCK_VOICE_DIRECTORY
from l2s_dub.evaluation.reference_voices import ReferenceVoiceSelector
from l2s_dub.training.data.sources import ClipSource
from support.media import LIPS_VIDEO, create_media


def test_reference_voice_is_never_the_audio_of_the_clip(speech_path, tmp_path):
    clip_path = create_media(tmp_path / "a.mov", "-i", LIPS_VIDEO, "-i", speech_path, "-map 0:v -map 1:a -c copy")
    same_stem_path = Path(shutil.copy(speech_path, tmp_path / "a.wav"))
    duplicate_path = Path(shutil.copy(clip_path, tmp_path / "duplicate.mov"))
    other_speech_path = STOCK_VOICE_DIRECTORY / "bass.flac"
    paths = (clip_path, same_stem_path, duplicate_path, LIPS_VIDEO, other_speech_path)  # LIPS_VIDEO has no audio
    sources = [ClipSource(path, "ann", None) for path in paths]
    clip = sources[0]
    expected_selection = (other_speech_path, "speaker")
    assert ReferenceVoiceSelector(sources, None).select_voice(clip) == expected_selection
    assert ReferenceVoiceSelector(sources, os.path.relpath(clip_path)).select_voice(clip) == expected_selection
    assert ReferenceVoiceSelector(sources, "alto").select_voice(clip) == ("alto", "given")
    assert ReferenceVoiceSelector(sources[:-1], None).select_voice(clip) == ("baritone", "stock")
