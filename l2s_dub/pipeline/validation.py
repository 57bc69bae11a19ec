"""Decides whether a plan has a result to write."""

from collections.abc import Sequence
from pathlib import Path

from l2s_dub.alignment.aligned_lines import AlignedLine, UnvoicedCause
from l2s_dub.errors import UnreadableError
from l2s_dub.models.pretrained.store import find_auto_avsr_directory
from l2s_dub.pipeline.plan_builder import describe_low_frame_rate
from l2s_dub.results import Plan


def require_voiced_speech(
    plan: Plan, aligned_lines: Sequence[AlignedLine], frame_rate: float, line_file_path: Path | None
) -> None:
    """Raise UnreadableError if the lips speak and no line of `plan` is voiced. Silence is correct for a still face.

    `aligned_lines`, the video's `frame_rate` and a retake's `line_file_path` determine the cause that is reported.
    """
    if plan.voiced_line_count or not any(line.source == "none" for line in plan.lines):
        return
    for aligned_line in aligned_lines:
        if aligned_line.unvoiced_cause is UnvoicedCause.DAMAGED_VIDEO:
            cause = f"no words could be voiced, and the video is damaged from {aligned_line.line.start_s:.1f} s"
            raise UnreadableError(plan, cause, "Export it again from an intact source, or give the words with --text")
    if line_file_path:
        cause = f"the lips speak, but no line of {line_file_path} has text"
        raise UnreadableError(plan, cause, "Type the words into its lines")
    if plan.script:
        cause = f"the lips speak, but no part of {plan.script.name} fits them"
        raise UnreadableError(plan, cause, "Give the words that are spoken in this clip")

    reason = describe_low_frame_rate(frame_rate) or "the model's lip reader knows few faces and one small vocabulary"
    remedy = 'Give the script with --text "the words", --script FILE or --script auto (for its sidecar)'
    if not find_auto_avsr_directory():
        remedy += ", get a reader for any face with: l2s-dub models pull"
    remedy += ", or pass --guess for words that may be wrong"
    raise UnreadableError(plan, f"the lips speak, but cannot be read ({reason})", remedy)
