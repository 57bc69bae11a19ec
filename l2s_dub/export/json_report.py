"""The JSON report. Its keys are a documented format."""

import json
from pathlib import Path
from typing import Any, Literal

from l2s_dub.errors import DubError
from l2s_dub.results import Line, Plan, ScriptResult, Word
from l2s_dub.utils.atomic_write import check_output_path
from l2s_dub.utils.paths import resolve_path

FORMAT_VERSION = 1
FORMAT_VERSION_KEY = "l2s_dub_report"  # the first key of a record, which identifies a file as a report
HEADER_BYTE_COUNT = 64
SCRIPT_CAVEAT = "Only the script as a whole is checked. Single words cannot be verified from the lips."

type Record = dict[str, Any]


def round_number(value: float | None) -> float | None:
    """Round `value` to the report's three decimal places. None is returned unchanged."""
    return None if value is None else round(value, 3)


def create_segment_record(segment: Line | Word) -> Record:
    """Return the fields of `segment` that lines and words have in common."""
    return {
        "start": round_number(segment.start_s),
        "end": round_number(segment.end_s),
        "text": segment.text,
        "confidence": round_number(segment.confidence),
    }


def create_line_record(line: Line) -> Record:
    """Return the record of `line`, including its words."""
    return create_segment_record(line) | {
        "face": line.face,
        "speaker": line.speaker,
        "off_screen": line.off_screen,
        "source": line.source,
        "voiced": line.voiced,
        "guessed": line.guessed,
        "doubtful": line.doubtful,
        "reader": line.reader,
        "take": {"voice": line.take.voice, "seed": line.take.seed} if line.take else None,
        "reason": line.reason or None,
        "words": [create_segment_record(word) for word in line.words],
    }


def create_script_record(script: ScriptResult) -> Record:
    """Return the record of `script` and its alignment score."""
    return {
        "name": script.name,
        "named": script.is_named,
        "fit": round_number(script.alignment_score),
        "fits": script.matches_lips,
        "caveat": SCRIPT_CAVEAT,
    }


def get_status(
    plan: Plan | None, error: DubError | None, is_skipped: bool
) -> Literal["done", "partial", "skipped", "failed"]:
    """Return the `status` field. An `error` or a missing `plan` takes precedence over `is_skipped`."""
    if error or not plan:
        return "failed"
    if is_skipped:
        return "skipped"
    return "partial" if plan.needs_review else "done"


def create_report_record(video: Path, plan: Plan | None, error: DubError | None, is_skipped: bool = False) -> Record:
    """Return the record of the input file `video`, from its `plan`, its `error`, or both.

    The `output` field is set whenever the output was written, even if a sidecar file failed. `is_skipped` means that
    an existing output was kept.
    """
    lines = plan.lines if plan else ()
    dropouts = plan.unrepaired_dropouts if plan else ()
    return {
        FORMAT_VERSION_KEY: FORMAT_VERSION,
        "input": str(video),
        "output": str(plan.output) if plan and plan.output else None,
        "status": get_status(plan, error, is_skipped),
        "needs_review": plan.needs_review if plan else None,
        "error": str(error) if error else None,
        "duration": round_number(plan.duration_s) if plan else None,
        "voice": plan.voice if plan else None,
        "gain_db": round_number(plan.gain_db) if plan else None,
        "script": create_script_record(plan.script) if plan and plan.script else None,
        "notes": list(plan.notes) if plan else [],
        "unrepaired_dropouts": [
            {"start": round_number(start_s), "end": round_number(end_s)} for start_s, end_s in dropouts
        ],
        "lines_to_review": [index for index, line in enumerate(lines) if line.needs_review],
        "lines": [create_line_record(line) for line in lines],
    }


def format_report(records: Record | list[Record]) -> str:
    """Serialize `records` as JSON: an object for a single input, or an array for a batch."""
    return json.dumps(records, indent=1) + "\n"


def is_report_file(path: Path) -> bool:
    """Return True if `path` is readable and begins like a report."""
    try:
        with resolve_path(path).open("rb") as file:
            header = file.read(HEADER_BYTE_COUNT)
    except OSError:
        return False
    return f'"{FORMAT_VERSION_KEY}"'.encode() in header


def check_report_path(path: Path, overwrite: bool) -> None:
    """Raise DubError unless a report can be written to `path`.

    An existing report may always be replaced. Any other existing file requires `overwrite`.
    """
    check_output_path(path, (), overwrite=True)  # rejects a FIFO or a device before its header is read
    check_output_path(path, (), overwrite or is_report_file(path))
