"""The output directory of an evaluation. Only files that a previous evaluation wrote are ever replaced."""

import json
import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from l2s_dub.errors import DubError
from l2s_dub.evaluation.html_report import GENERATOR_TAG
from l2s_dub.evaluation.results import FORMAT_VERSION_KEY, Evaluation
from l2s_dub.utils.atomic_write import check_output_path, create_write_error, write_atomically
from l2s_dub.utils.paths import get_path_identity

SCORES_FILE_NAME = "evaluation.json"
PAGE_FILE_NAME = "evaluation.html"
DUB_NAME_PATTERN = re.compile(r"dubs/\d+-[\w-]*\.wav")
MAX_STEM_LENGTH = 80


def format_dub_name(clip_number: int, clip_path: Path) -> str:
    """Return the path of the dub of `clip_path`, relative to the output directory.

    It includes `clip_number` because corpora repeat the same file names in each speaker's directory.
    """
    stem = re.sub(r"[^A-Za-z0-9_-]", "_", clip_path.stem)[:MAX_STEM_LENGTH]
    return f"dubs/{clip_number:04}-{stem}.wav"


def list_previous_outputs(output_directory: Path) -> set[Path]:
    """Return the files that a previous evaluation wrote to `output_directory`, according to its scores file."""
    page_path = output_directory / PAGE_FILE_NAME
    try:
        document = json.loads((output_directory / SCORES_FILE_NAME).read_bytes())
        if FORMAT_VERSION_KEY not in document:
            return set()
        names = [clip["output"] for clip in document["clips"] if DUB_NAME_PATTERN.fullmatch(clip["output"] or "")]
        if page_path.is_file() and GENERATOR_TAG.encode() in page_path.read_bytes():
            names.append(PAGE_FILE_NAME)
    except OSError, ValueError, LookupError, TypeError:
        return set()
    return {output_directory / name for name in (SCORES_FILE_NAME, *names)}


def check_output_directory(
    output_directory: Path, dub_names: Iterable[str], overwrite: bool, input_paths: Sequence[Path] = ()
) -> None:
    """Raise DubError unless the scores, the page and `dub_names` can be written to `output_directory`.

    Replacing a previous evaluation requires `overwrite`. Unrelated files and `input_paths` are never replaced.
    """
    previous_outputs = list_previous_outputs(output_directory)
    if previous_outputs and not overwrite:
        remedy = "Choose another output directory, or pass --overwrite"
        raise DubError(output_directory, "the directory already contains an evaluation", remedy)
    input_identities = {get_path_identity(path) for path in input_paths}
    for path in sorted(previous_outputs):  # each would be replaced or deleted
        if get_path_identity(path) in input_identities:
            cause = "this is an input, and inputs are never overwritten"
            raise DubError(path, cause, "Choose another output directory")
    for name in (SCORES_FILE_NAME, PAGE_FILE_NAME, *dub_names):
        path = output_directory / name
        if path.exists() and path not in previous_outputs:
            cause = "the file exists, and no evaluation wrote it"
            raise DubError(path, cause, "Move it, or choose another output directory")
        check_output_path(path, (), overwrite=True)


def write_outputs(
    output_directory: Path, evaluation: Evaluation, html_report: str, staging_directory: Path, overwrite: bool
) -> None:
    """Write `evaluation` and `html_report` to `output_directory`, and move the dubs there from `staging_directory`.

    With `overwrite`, the files of a previous evaluation are deleted. The scores file is written first, because it
    identifies the other files as outputs if this function is interrupted.
    """
    dub_names = [clip.output for clip in evaluation.clips if clip.output]
    check_output_directory(output_directory, dub_names, overwrite)
    scores_path = output_directory / SCORES_FILE_NAME
    try:
        for stale_path in list_previous_outputs(output_directory) - {scores_path}:
            stale_path.unlink(missing_ok=True)
    except OSError as error:
        raise create_write_error(output_directory, error) from error
    with write_atomically(scores_path) as temporary_path:
        temporary_path.write_text(json.dumps(msgspec.to_builtins(evaluation), indent=1) + "\n", "utf-8")
    with write_atomically(output_directory / PAGE_FILE_NAME) as temporary_path:
        temporary_path.write_text(html_report, "utf-8")
    for name in dub_names:
        with write_atomically(output_directory / name) as temporary_path:
            shutil.move(staging_directory / name, temporary_path)
