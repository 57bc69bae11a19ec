"""Dubbing of one evaluation clip with the public pipeline."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from l2s_dub.array_types import Waveform
from l2s_dub.errors import DubError, UnreadableError
from l2s_dub.evaluation.results import ClipStatus
from l2s_dub.media.probe import probe_media
from l2s_dub.pipeline.dubber import Dubber
from l2s_dub.training.data.preprocessing import UnusableClipError, load_clip_waveform


@dataclass(frozen=True)
class DubOutcome:
    """The result of dubbing one clip. `waveform` is None if `status` is "refused" or "failed"."""

    status: ClipStatus
    reason: str | None = None
    voiced_text: str = ""
    waveform: Waveform | None = None


def dub_clip(dubber: Dubber, clip_path: Path, output_path: Path, sample_count: int) -> DubOutcome:
    """Dub `clip_path` to `output_path` with `dubber`, and return the speech trimmed or padded to `sample_count`.

    An error that is caused by the clip becomes the outcome's status. Any other error propagates.
    """
    try:
        plan = dubber.dub(clip_path, output_path)
        waveform = load_clip_waveform(probe_media(output_path), None)
    except UnreadableError as error:
        return DubOutcome("refused", error.cause)
    except UnusableClipError:
        return DubOutcome("refused", "no speaking face was detected, so the dub is silent")
    except DubError as error:
        if error.subject != str(clip_path) or isinstance(error.__cause__, OSError):
            raise  # a full disk or a missing package must not be scored as a model failure
        return DubOutcome("failed", error.cause)
    voiced_text = " ".join(line.text for line in plan.lines if line.voiced and line.text)
    waveform = np.pad(waveform, (0, sample_count))[:sample_count]
    if plan.unvoiced:
        reason = f"{len(plan.unvoiced)} of {len(plan.lines)} lines were left unvoiced"
        return DubOutcome("partial", reason, voiced_text, waveform)
    return DubOutcome("dubbed", None, voiced_text, waveform)
