"""Selection of a reference voice for each clip. A clip's own audio is excluded, as it would leak the ground truth."""

import filecmp
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from l2s_dub.audio.voice import DEFAULT_STOCK_VOICE, list_stock_voices, load_voice
from l2s_dub.errors import DubError
from l2s_dub.evaluation.results import VoiceOrigin
from l2s_dub.training.data.sources import ClipSource


def is_same_recording(first_path: Path, second_path: Path) -> bool:
    """Return True if `first_path` and `second_path` differ only in their suffix, or have the same content.

    Corpora often store a clip's audio next to its video, with the same stem.
    """
    has_same_stem = first_path.with_suffix("") == second_path.with_suffix("")
    return has_same_stem or filecmp.cmp(first_path, second_path, shallow=False)


class ReferenceVoiceSelector:
    """Selects `requested_voice` (the value of --voice), or another of `sources` by the same speaker."""

    def __init__(self, sources: Sequence[ClipSource], requested_voice: str | Path | None) -> None:
        if requested_voice is not None:
            load_voice(requested_voice)  # raises for an invalid voice before any clip is dubbed
        self._requested_voice = requested_voice
        self._is_usable_by_path: dict[Path, bool] = {}
        self._paths_by_speaker: dict[str, list[Path]] = defaultdict(list)
        for source in sources:
            self._paths_by_speaker[source.speaker].append(source.path)

    def select_voice(self, clip: ClipSource) -> tuple[str | Path, VoiceOrigin]:
        """Return the first available voice for `clip`, and its origin.

        The order is the requested voice, the speaker's following clips (wrapping around), and the stock voice.
        """
        requested_voice = self._requested_voice
        if requested_voice is not None:
            is_stock_voice = requested_voice in list_stock_voices()
            if is_stock_voice or not is_same_recording(Path(requested_voice).resolve(), clip.path):
                return requested_voice, "given"
        speaker_paths = self._paths_by_speaker[clip.speaker]
        clip_index = speaker_paths.index(clip.path)
        for candidate_path in speaker_paths[clip_index + 1 :] + speaker_paths[:clip_index]:
            if self._is_usable_voice(candidate_path) and not is_same_recording(candidate_path, clip.path):
                return candidate_path, "speaker"
        return DEFAULT_STOCK_VOICE, "stock"

    def _is_usable_voice(self, path: Path) -> bool:
        if path not in self._is_usable_by_path:
            try:
                load_voice(path)
            except DubError:
                self._is_usable_by_path[path] = False
            else:
                self._is_usable_by_path[path] = True
        return self._is_usable_by_path[path]
