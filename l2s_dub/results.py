"""The result of a dub: what is said, by whom and when. Times are seconds from the first displayed video frame."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from l2s_dub.constants import LATENT_FRAME_RATE

Source = Literal["script", "lips", "none"]
AudioMode = Literal["add", "replace", "fill"]
LineState = Literal["voiced", "guessed", "doubtful", "unvoiced"]


@dataclass(frozen=True)
class Word:
    """One word. `confidence` is the probability that it was read correctly or, from a script, placed correctly."""

    text: str
    start_s: float
    end_s: float
    confidence: float | None = None


@dataclass(frozen=True)
class Take:
    """The generator's input for one line. With the plan's settings, it determines the line's samples."""

    voice: str  # a stock voice's name, a path, or "own" for the face's own speech
    seed: int
    start_index: int  # the latent frame at which `phones` begins
    phones: str  # run-length encoded, see retake/takes.py
    has_lip_features: bool
    audible_range: tuple[int, int] | None  # latent frames of `phones`; the rest is only context


@dataclass(frozen=True)
class Line:
    """One sentence or breath group. An unvoiced line has a `reason`, and never holds words read from the lips."""

    start_s: float
    end_s: float
    face: int | None
    source: Source
    text: str = ""
    confidence: float | None = None
    voiced: bool = False
    guessed: bool = False
    reason: str = ""
    words: tuple[Word, ...] = ()
    doubtful: bool = False  # it may be misplaced, its script does not match the lips, or its video is damaged
    reader: str | None = None  # the name of the lip reader that produced `words`
    take: Take | None = None  # None if unvoiced
    speaker: str | None = None  # the name that the script gives its speaker
    off_screen: bool = False  # the speaker's mouth is hidden for most of the line

    @property
    def state(self) -> LineState:
        """The label under which the terminal, the markers and the inspection page show the line."""
        if not self.voiced:
            return "unvoiced"
        if self.guessed:
            return "guessed"
        return "doubtful" if self.doubtful else "voiced"

    @property
    def needs_review(self) -> bool:
        """True if the line is unvoiced, guessed or doubtful."""
        return self.state != "voiced"

    @property
    def latent_range(self) -> tuple[int, int]:
        """The start and end as latent frame indices."""
        return round(self.start_s * LATENT_FRAME_RATE), round(self.end_s * LATENT_FRAME_RATE)


@dataclass(frozen=True)
class ScriptResult:
    """The script that was used. Only the whole script is checked against the lips, never a single word."""

    name: str
    is_named: bool  # False if it was found next to the input
    alignment_score: float
    matches_lips: bool


@dataclass(frozen=True)
class DubSettings:
    """The settings that a retake must share with the original dub to reproduce its lines."""

    model: str = "builtin"
    steps: int | None = None
    audio: AudioMode = "add"
    start_s: float | None = None
    end_s: float | None = None
    tracked_frame_range: tuple[int, int] | None = None  # the video frames in which faces were tracked and numbered
    speaker_faces: tuple[tuple[str, tuple[int, ...]], ...] = ()  # each named speaker, with the ids of their faces
    excluded_frame_ranges: tuple[tuple[int, int], ...] = ()  # video frames whose audio is not the active face's speech


@dataclass(frozen=True)
class Plan:
    """The lines of one input in time order, with all that a report, a line file or subtitles need."""

    input: Path
    output: Path | None  # None if nothing was written
    duration_s: float
    voice: str  # a description of the voices used
    lines: tuple[Line, ...]
    notes: tuple[str, ...] = ()
    script: ScriptResult | None = None
    gain_db: float | None = None  # applied to reach the target loudness
    settings: DubSettings = DubSettings()
    unrepaired_dropouts: tuple[tuple[float, float], ...] = ()  # (start_s, end_s) of each

    @property
    def needs_review(self) -> bool:
        """True if a line needs review, the script does not match, or a dropout is unrepaired. The CLI then exits 3."""
        has_mismatched_script = self.script is not None and not self.script.matches_lips
        return any(line.needs_review for line in self.lines) or has_mismatched_script or bool(self.unrepaired_dropouts)

    @property
    def unvoiced(self) -> tuple[Line, ...]:
        """The lines without speech in the output."""
        return tuple(line for line in self.lines if not line.voiced)

    @property
    def voiced_line_count(self) -> int:
        """The number of lines with speech in the output."""
        return sum(line.voiced for line in self.lines)
