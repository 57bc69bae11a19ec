"""Lists the files that a dub reads. No output may replace one of them."""

import os
from contextlib import suppress
from pathlib import Path

from l2s_dub.audio.voice import OWN_VOICE, STOCK_VOICE_DIRECTORY, list_stock_voices
from l2s_dub.errors import DubError
from l2s_dub.models.config import ADAPTED_VOICE_FILENAME, resolve_bundle_directory
from l2s_dub.models.pretrained.store import find_auto_avsr_directory
from l2s_dub.options import Options
from l2s_dub.results import Plan
from l2s_dub.retake.line_file import read_line_file
from l2s_dub.text.sidecar_files import find_sidecar_files


def list_bundle_files(model: str | Path) -> list[Path]:
    """Return the files of the bundle that `model` names, or an empty list if it is not a bundle."""
    try:
        directory = resolve_bundle_directory(model)
    except DubError:
        return []
    paths = [directory / "config.json", directory / ADAPTED_VOICE_FILENAME, *directory.glob("*.safetensors")]
    return sorted(path for path in paths if path.is_file())


def list_sidecar_scripts(video: Path) -> list[Path]:
    """Return the script files next to `video`."""
    return [path for path, _ in find_sidecar_files(video)]


def list_retake_voices(line_file: Path) -> list[Path]:
    """Return the voice files that `line_file` names. Raises DubError if it cannot be parsed."""
    names = {entry.voice for entry in read_line_file(line_file).entries if entry.voice}
    return [line_file.parent / name for name in sorted(names - {OWN_VOICE, *list_stock_voices()})]


def list_option_files(options: Options) -> list[Path]:
    """Return the files that every dub with `options` may read: script, voices, line file and models."""
    paths = [
        *options.input_paths,
        *list_bundle_files(options.model or "builtin"),
        *STOCK_VOICE_DIRECTORY.glob("*.flac"),
    ]
    if reader_directory := find_auto_avsr_directory():
        paths += reader_directory.iterdir()
    if options.retake is not None and os.path.isfile(options.retake):  # a pipe can be read only once
        line_file = Path(options.retake)
        with suppress(DubError):  # the Dubber reports an invalid line file
            paths += list_retake_voices(line_file)
            paths += list_bundle_files(line_file.parent / read_line_file(line_file).model)
    return paths


def list_input_files(video: Path, options: Options) -> list[Path]:
    """Return every file that a dub of `video` with `options` may read."""
    return [video, *list_sidecar_scripts(video), *list_option_files(options)]


def list_plan_files(plan: Plan) -> list[Path]:
    """Return the inputs that `plan` was made from, and its output. An export of `plan` must not replace them."""
    paths = [plan.input, *list_sidecar_scripts(plan.input), *list_bundle_files(plan.settings.model)]
    paths += {Path(line.take.voice) for line in plan.lines if line.take}
    if plan.script:
        paths.append(Path(plan.script.name))
    if plan.output:
        paths.append(plan.output)
    return paths
