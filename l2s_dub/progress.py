"""Progress callbacks. The library never prints."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

# "check" validates the input, "watch" tracks faces, "speak" aligns and synthesizes, "write" muxes.
type Stage = Literal["check", "watch", "speak", "write"]


@dataclass(frozen=True)
class Progress:
    """The current `stage` has processed `done_s` of the video's `total_s` seconds."""

    stage: Stage
    done_s: float = 0.0
    total_s: float = 0.0


type ProgressCallback = Callable[[Progress], None]
type FractionCallback = Callable[[str, float], None]  # a description of the task, and the fraction completed


def ignore_progress(progress: Progress) -> None:
    """Discard `progress`. This is the default callback."""
