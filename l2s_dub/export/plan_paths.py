"""Replacement of the file paths in a plan."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from l2s_dub.pipeline.input_files import list_plan_files
from l2s_dub.results import Line, Plan
from l2s_dub.utils.paths import relativize_path


def replace_paths(text: str, replacements: Mapping[str, str]) -> str:
    """Replace each key of `replacements` that occurs in `text` as a whole path, not as a part of a longer one."""
    paths = sorted((path for path in replacements if path in text), key=len, reverse=True)
    if not paths:
        return text
    alternatives = "|".join(map(re.escape, paths))
    # A whole path follows whitespace or "(", and only punctuation may separate it from the next whitespace.
    pattern = rf"(?<![^\s(])(?:{alternatives})(?=[.,:;)]*(?:\s|$))"
    return re.sub(pattern, lambda match: replacements[match[0]], text)


def replace_plan_paths(plan: Plan, replacements: Mapping[str, str]) -> Plan:
    """Return `plan` with `replacements` applied to its voices, model, script name and notes, but not to its words."""

    def replace_voice(line: Line) -> Line:
        if line.take is None or line.take.voice not in replacements:
            return line
        return replace(line, take=replace(line.take, voice=replacements[line.take.voice]))

    return replace(
        plan,
        voice=replace_paths(plan.voice, replacements),
        lines=tuple(map(replace_voice, plan.lines)),
        notes=tuple(replace_paths(note, replacements) for note in plan.notes),
        script=plan.script and replace(plan.script, name=replace_paths(plan.script.name, replacements)),
        settings=replace(plan.settings, model=replacements.get(plan.settings.model, plan.settings.model)),
    )


def relativize_plan_paths(plan: Plan, base_directory: Path, option_files: Iterable[Path] = ()) -> Plan:
    """Return `plan` with the paths of its files, and of `option_files`, relative to `base_directory`."""
    working_directory = Path.cwd()
    replacements = {}
    for path in {*list_plan_files(plan), *option_files}:
        if os.path.isfile(path):  # not a stock voice's name, or the name of a subtitle track
            absolute_path = path.absolute()
            relative_path = relativize_path(path, base_directory)
            replacements[str(absolute_path)] = relative_path
            if absolute_path.is_relative_to(working_directory):
                replacements[str(absolute_path.relative_to(working_directory))] = relative_path
    return replace_plan_paths(plan, replacements)
