"""The public entry point of adaptation. It validates its arguments before any numerical library is imported."""

import os
from collections.abc import Iterable
from pathlib import Path

from l2s_dub.adaptation.results import AdaptationResult
from l2s_dub.errors import UsageError
from l2s_dub.options import Options
from l2s_dub.progress import FractionCallback

DEFAULT_TIME_LIMIT_MINUTES = 9
MAX_TIME_LIMIT_MINUTES = 600
DEFAULT_RECOGNIZER = "openai/whisper-base"


def adapt(
    inputs: str | Path | Iterable[str | Path],
    output: str | Path,
    *,
    text: str | None = None,
    script: str | Path | None = None,
    face: int | None = None,
    minutes: float = DEFAULT_TIME_LIMIT_MINUTES,
    recogniser: str | Path = DEFAULT_RECOGNIZER,
    model: str | Path = "builtin",
    seed: int = 0,
    device: str = "auto",
    overwrite: bool = False,
    on_progress: FractionCallback | None = None,
) -> AdaptationResult:
    """Fine-tune the bundle `model` to the person in `inputs`, and write the new bundle to the directory `output`.

    `inputs` is one or more videos with audio, or directories of them. `text`, `script`, `face`, `seed`, `device` and
    `overwrite` are as in `Options`. The Whisper model `recogniser` transcribes the videos that have no script.
    Training is shortened so that the call ends within about `minutes`. `on_progress` receives the name of the current
    stage and the completed fraction of the call. Raises DubError for a cause that the user can correct.
    """
    input_paths = [Path(inputs)] if isinstance(inputs, str | os.PathLike) else [Path(path) for path in inputs]
    if not input_paths:
        raise UsageError("inputs", "no video was given", "Pass videos of the person speaking, with audio")
    if not 0 <= minutes <= MAX_TIME_LIMIT_MINUTES:
        raise UsageError(f"--minutes {minutes:g}", "out of range", f"Use 0 to {MAX_TIME_LIMIT_MINUTES}")
    options = Options(text=text, script=script, face=face, model=model, seed=seed, device=device, overwrite=overwrite)

    from l2s_dub.adaptation.adapter import adapt_bundle

    on_progress = on_progress or (lambda _stage, _fraction: None)
    result = adapt_bundle(input_paths, Path(output), options, minutes, str(recogniser), on_progress)
    on_progress("done", 1.0)
    return result
