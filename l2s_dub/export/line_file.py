"""Writes a plan as a line file."""

from pathlib import Path
from typing import Any

import msgspec

from l2s_dub.pipeline.input_files import list_plan_files
from l2s_dub.results import Line, Plan
from l2s_dub.retake.line_file import FORMAT_VERSION, LineEntry, LineFile, encode_take
from l2s_dub.utils.atomic_write import check_output_path, write_atomically
from l2s_dub.utils.paths import relativize_path

HEADER_COMMENT = """\
# Lines of l2s-dub. Change a line's text, start, end, speaker, face, voice or seed, add or delete lines, and run
#   l2s-dub INPUT -o OUTPUT --retake THIS_FILE
# A line that you leave alone comes out the same. Leave each `take` as it is; a new line needs none.
"""


def format_table(table: LineFile | LineEntry) -> str:
    """Return the fields of `table` as TOML rows. TOML has no null, so None and empty collections are omitted."""
    fields: dict[str, Any] = msgspec.to_builtins(table)
    return msgspec.toml.encode(
        {key: value for key, value in fields.items() if value not in (None, (), [], {})}
    ).decode()


def format_reference(reference: str, directory: Path) -> str:
    """Return a voice or model `reference` as a line file in `directory` names it.

    A built-in name is unchanged. An absolute path becomes relative, with `./` where it could be read as a name.
    """
    if not Path(reference).is_absolute():
        return reference
    relative_path = relativize_path(Path(reference), directory)
    return relative_path if "/" in relative_path or "." in relative_path else f"./{relative_path}"


def format_entry(line: Line, directory: Path) -> str:
    """Return the `[[line]]` table of `line`, for a line file in `directory`."""
    entry = LineEntry(
        start_s=round(line.start_s, 3),
        end_s=round(line.end_s, 3),
        text=line.text,
        speaker=line.speaker,
        face=line.face,
        voice=format_reference(line.take.voice, directory) if line.take else None,
        seed=line.take.seed if line.take else None,
        take=encode_take(line),
    )
    comment = ""
    if not line.voiced:
        comment = f"# Not voiced: {line.reason}. Give it a text or new times to have it voiced.\n"
    elif line.guessed:
        comment = "# These words are a guess.\n"
    return f"[[line]]\n{comment}{format_table(entry)}"


def save_lines(plan: Plan, path: str | Path, overwrite: bool = False) -> None:
    """Write `plan` as a line file at `path`. An existing file is replaced only with `overwrite`, an input never."""
    path = Path(path)
    check_output_path(path, list_plan_files(plan), overwrite)
    settings = LineFile(
        version=FORMAT_VERSION,
        duration_s=round(plan.duration_s, 3),
        model=format_reference(plan.settings.model, path.parent),
        steps=plan.settings.steps,
        audio=plan.settings.audio,
        start_s=plan.settings.start_s,
        end_s=plan.settings.end_s,
        tracked_frame_range=plan.settings.tracked_frame_range,
        gain_db=plan.gain_db,
        excluded_frame_ranges=plan.settings.excluded_frame_ranges,
        speaker_faces=dict(plan.settings.speaker_faces),
    )
    tables = [HEADER_COMMENT + format_table(settings), *(format_entry(line, path.parent) for line in plan.lines)]
    with write_atomically(path, overwrite) as temporary_path:
        temporary_path.write_text("\n".join(tables), "utf-8")
