"""Loads the voices that `--voice`, an adapted bundle and a line file name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from l2s_dub.audio.voice import DEFAULT_STOCK_VOICE, Voice, load_stock_voice, load_voice
from l2s_dub.errors import UsageError
from l2s_dub.models.config import ADAPTED_VOICE_FILENAME
from l2s_dub.options import Options
from l2s_dub.text.speaker_labels import normalize_speaker_name


@dataclass(frozen=True)
class NamedVoices:
    """The voices that the user chose."""

    default: Voice | None = None
    by_face: Mapping[int, Voice] = field(default_factory=dict)
    by_speaker: Mapping[str, Voice] = field(default_factory=dict)  # by the speaker's normalized name
    by_reference: Mapping[str, Voice] = field(default_factory=dict)  # by the `voice` value of a line file's entry

    def get_default_voice(self) -> Voice:
        """Return the default voice, or the default stock voice if there is none."""
        return self.default or load_stock_voice(DEFAULT_STOCK_VOICE)


def load_named_voices(options: Options, bundle_directory: Path, line_file_voices: Mapping[str, Voice]) -> NamedVoices:
    """Load the voices of `options`. Without `options.voice`, an adapted bundle in `bundle_directory` supplies it."""
    by_face = {face_id: load_voice(reference) for face_id, reference in options.face_voices.items()}
    by_speaker: dict[str, Voice] = {}
    for name, reference in options.speaker_voices.items():
        normalized_name = normalize_speaker_name(name)
        if normalized_name in by_speaker:
            cause = f"a voice is already set for {name}"
            raise UsageError(f"--voice {name}={reference}", cause, "Pass one voice per speaker: names ignore case")
        by_speaker[normalized_name] = load_voice(reference)
    default_reference = options.voice
    adapted_voice_path = bundle_directory / ADAPTED_VOICE_FILENAME
    if default_reference is None and adapted_voice_path.exists():
        default_reference = adapted_voice_path
    default_voice = None if default_reference is None else load_voice(default_reference)
    return NamedVoices(default_voice, by_face, by_speaker, line_file_voices)
