"""Export of the voiced lines as SRT, WebVTT or ASS subtitles."""

import html
import re
from collections.abc import Sequence
from pathlib import Path

import pysubs2

from l2s_dub.errors import UsageError
from l2s_dub.export.subtitle_segmentation import create_cues
from l2s_dub.pipeline.input_files import list_plan_files
from l2s_dub.results import Plan
from l2s_dub.utils.atomic_write import check_output_path, write_atomically

SUBTITLE_SUFFIXES = (".srt", ".vtt", ".ass")
WORD_JOINER = "\u2060"  # a zero-width character, inserted into sequences that a player would parse as markup
FULLWIDTH_BRACES = str.maketrans("{}", "\uff5b\uff5d")


def check_subtitle_path(path: Path) -> None:
    """Raise UsageError unless the suffix of `path` is that of a supported subtitle format."""
    if path.suffix.lower() not in SUBTITLE_SUFFIXES:
        remedy = f"End it in one of {' '.join(SUBTITLE_SUFFIXES)}"
        raise UsageError(path, f"unsupported subtitle format {path.suffix!r}", remedy)


def format_cue_text(rows: Sequence[str], format_name: str) -> str:
    """Join `rows` with ASS line breaks, escaped so that a player of `format_name` displays them literally.

    Only WebVTT has escape sequences. SRT and ASS players hide text in braces, so braces become fullwidth ones.
    """
    # NUL is a placeholder for the line break, whose backslash must not be escaped.
    text = "\0".join(rows).replace("\\", f"\\{WORD_JOINER}")
    if format_name == "vtt":
        text = html.escape(text, quote=False)
    elif format_name == "srt":
        text = re.sub(r"<(?=.*>)|--(?=>)", rf"\g<0>{WORD_JOINER}", text)  # tags and timing arrows
        text = text.translate(FULLWIDTH_BRACES)
    else:
        text = text.translate(FULLWIDTH_BRACES)
    return text.replace("\0", r"\N")


def format_subtitles(plan: Plan, format_name: str) -> str:
    """Serialize the voiced lines of `plan` in the pysubs2 format `format_name`."""
    subtitles = pysubs2.SSAFile()
    for cue in create_cues(plan):
        subtitles.append(pysubs2.SSAEvent(cue.start_ms, cue.end_ms, format_cue_text(cue.rows, format_name)))
    return subtitles.to_string(format_name, keep_ssa_tags=True)


def save_subtitles(plan: Plan, path: str | Path, overwrite: bool = False) -> None:
    """Write the voiced lines of `plan` to `path`. `overwrite` replaces an existing file, but never an input."""
    path = Path(path)
    check_subtitle_path(path)
    check_output_path(path, list_plan_files(plan), overwrite)
    document = format_subtitles(plan, path.suffix.lower().removeprefix("."))
    with write_atomically(path, overwrite) as temporary_path:
        temporary_path.write_text(document, encoding="utf-8", errors="replace")
