"""The options of a dub. The command line has a flag for each field."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, get_args

from l2s_dub.errors import UsageError
from l2s_dub.results import AudioMode

ReaderName = Literal["auto", "builtin", "auto-avsr", "none"]
TrackerName = Literal["mesh", "fan"]
VoiceReferences = Mapping[int, str | Path] | Mapping[str, str | Path] | Mapping[int | str, str | Path]
MAX_STEPS = 100
DEFAULT_LOUDNESS_LUFS = -23.0  # EBU R128
MIN_LOUDNESS_LUFS = -60
MAX_LOUDNESS_LUFS = -5
AUTO_SCRIPT = "auto"  # the value of `script` that selects each input's own sidecar or subtitle track
LINE_FILE_OVERRIDES = ("seed", "loudness", "start", "end")  # options that replace per-line values or the stored gain


@dataclass(frozen=True, kw_only=True)
class Options:
    """An unspecified field (None, or "auto" for `loudness`) takes the retaken line file's value or the default."""

    voice: str | Path | None = None
    voices: VoiceReferences = field(default_factory=dict, hash=False)  # by face id or speaker name
    text: str | None = None
    script: str | Path | None = None
    find_script: bool = True
    face: int | None = None
    start: str | float | None = None
    end: str | float | None = None
    retake: str | Path | None = None
    audio: AudioMode | None = None
    loudness: float | Literal["auto"] | None = "auto"  # LUFS; None leaves the level as generated
    model: str | Path | None = None
    reader: ReaderName = "auto"
    tracker: TrackerName = "mesh"
    steps: int | None = None
    seed: int | None = None
    device: str = "auto"
    guess: bool = False
    overwrite: bool = False

    def __post_init__(self) -> None:
        self._check_values()
        self._check_combinations()

    def _check_values(self) -> None:
        for name, literal_type in (("audio", AudioMode), ("reader", ReaderName), ("tracker", TrackerName)):
            value = getattr(self, name)
            choices = get_args(literal_type)
            if value not in choices and (name, value) != ("audio", None):
                raise UsageError(f"--{name} {value}", "no such choice", f"Use {' or '.join(choices)}")
        if self.steps is not None and not 1 <= self.steps <= MAX_STEPS:
            raise UsageError(f"--steps {self.steps}", "out of range", f"Use 1 to {MAX_STEPS}")
        if self.face is not None and self.face < 1:
            raise UsageError(f"--face {self.face}", "faces are numbered from 1", "A report gives each line's face")
        if any(face < 1 for face in self.face_voices):
            raise UsageError("--voice", "faces are numbered from 1", "l2s-dub inspect shows their numbers")
        if any(not name.strip() for name in self.speaker_voices):
            raise UsageError("--voice", "the speaker's name is empty", "Write it as ANN=ann.flac")
        if (
            self.loudness is not None
            and self.loudness != "auto"
            and not MIN_LOUDNESS_LUFS <= self.loudness <= MAX_LOUDNESS_LUFS
        ):
            remedy = f"Use {MIN_LOUDNESS_LUFS} to {MAX_LOUDNESS_LUFS} LUFS, or off"
            raise UsageError(f"--loudness {self.loudness:g}", "out of range", remedy)
        if self.seed is not None and self.seed < 0:
            raise UsageError(f"--seed {self.seed}", "out of range", "Use 0 or more")

    def _check_combinations(self) -> None:
        if self.retake is not None and (self.requires_script or self.face or self.guess):
            raise UsageError(
                "--retake", "its lines give the words and faces", "Drop --text, --script, --face and --guess"
            )
        if self.text is not None and self.script is not None:
            raise UsageError("--script", "--text gives the words too", "Drop one of the two")
        if self.requires_script and self.reader == "none":
            raise UsageError("--reader none", "it uses no words, so the script would be ignored", "Drop one of the two")

    @property
    def face_voices(self) -> dict[int, str | Path]:
        """The entries of `voices` whose key is a face id."""
        return {key: reference for key, reference in self.voices.items() if not isinstance(key, str)}

    @property
    def speaker_voices(self) -> dict[str, str | Path]:
        """The entries of `voices` whose key is a speaker's name."""
        return {key: reference for key, reference in self.voices.items() if isinstance(key, str)}

    @property
    def has_shared_script(self) -> bool:
        """True if `text` or `script` gives one script for every input."""
        return self.requires_script and self.script != AUTO_SCRIPT

    @property
    def requires_script(self) -> bool:
        """True if `text` or `script` is specified, including `script="auto"`."""
        return self.text is not None or self.script is not None

    @property
    def input_paths(self) -> list[Path]:
        """The inputs besides the video, which no output may replace."""
        script = self.script if self.has_shared_script else None
        return [Path(name) for name in (self.voice, *self.voices.values(), script, self.retake) if name]

    def resolve(self, **line_file_settings: Any) -> ResolvedOptions:
        """Fill each unspecified field from `line_file_settings`, or else with its default."""
        values = {option.name: getattr(self, option.name) for option in fields(Options)}
        specified = {name: value for name, value in values.items() if value != getattr(UNSPECIFIED, name)}
        overrides = tuple(name for name in LINE_FILE_OVERRIDES if name in specified and self.retake is not None)
        return ResolvedOptions(**(line_file_settings | specified), line_file_overrides=overrides)


@dataclass(frozen=True, kw_only=True)
class ResolvedOptions(Options):
    """Options with the defaults and the line file's settings applied."""

    audio: AudioMode = "add"
    loudness: float | None = DEFAULT_LOUDNESS_LUFS
    model: str | Path = "builtin"
    seed: int = 0
    line_file_overrides: tuple[str, ...] = ()  # those of LINE_FILE_OVERRIDES that the caller specified for a retake

    def resolve(self, **line_file_settings: Any) -> ResolvedOptions:
        """Return self: no field is unspecified."""
        return self


UNSPECIFIED = Options()
