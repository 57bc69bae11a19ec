"""The page that `l2s-dub inspect` writes: the faces, timeline and lines of a dub, without synthesis."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from l2s_dub.constants import SPEECH_LIP_ACTIVITY, VIDEO_FRAME_RATE
from l2s_dub.export.html.images import EmbeddedImage, create_mouth_strip, encode_rgb_image
from l2s_dub.export.html.rendering import render_template
from l2s_dub.export.html.timeline_layout import TimeAxis, create_timeline_rows
from l2s_dub.export.line_summary import get_review_priority
from l2s_dub.export.plan_paths import relativize_plan_paths
from l2s_dub.pipeline.dubber import AnalysisResult
from l2s_dub.results import Line
from l2s_dub.utils.atomic_write import write_atomically
from l2s_dub.vision.timeline import FaceTimeline

# These limits bound the size of the page.
MAX_LINE_COUNT = 3000
MAX_STRIP_COUNT = 1500
MAX_LARGE_STRIP_COUNT = 200
LARGE_STRIP_HEIGHT_PX = 64
SMALL_STRIP_HEIGHT_PX = 40


@dataclass(frozen=True)
class FaceSummary:
    """The statistics that the page shows for one face."""

    face_id: int
    first_visible_s: float
    visible_duration_s: float
    speaking_duration_s: float


def summarize_face(timeline: FaceTimeline) -> FaceSummary:
    """Return the statistics of the face in `timeline`."""
    return FaceSummary(
        face_id=timeline.face_id,
        first_visible_s=int(timeline.is_visible.argmax()) / VIDEO_FRAME_RATE,
        visible_duration_s=int(timeline.is_visible.sum()) / VIDEO_FRAME_RATE,
        speaking_duration_s=int((timeline.lip_activity >= SPEECH_LIP_ACTIVITY).sum()) / VIDEO_FRAME_RATE,
    )


def select_lines(lines: Mapping[int, Line], max_count: int) -> dict[int, Line]:
    """Return at most `max_count` of `lines` in order of line number, preferring those that need review."""
    numbers_by_priority = sorted(lines, key=lambda number: get_review_priority(lines[number]))
    return {number: lines[number] for number in sorted(numbers_by_priority[:max_count])}


def create_mouth_strips(
    lines: Mapping[int, Line], face_timelines: Mapping[int, FaceTimeline]
) -> dict[int, EmbeddedImage | None]:
    """Return the mouth strip, by line number, of each of `lines` whose face is in `face_timelines`.

    An off-screen line has none, since the face on screen may be a listener's.
    """
    height_px = LARGE_STRIP_HEIGHT_PX if len(lines) <= MAX_LARGE_STRIP_COUNT else SMALL_STRIP_HEIGHT_PX
    return {
        number: create_mouth_strip(face_timelines[line.face], line.start_s, line.end_s, height_px)
        for number, line in lines.items()
        if line.face is not None and line.face in face_timelines and not line.off_screen
    }


def render_inspection_page(analysis: AnalysisResult) -> str:
    """Return the HTML document for `analysis`."""
    plan = analysis.plan
    listed_lines = select_lines(dict(enumerate(plan.lines, 1)), MAX_LINE_COUNT)
    strip_lines = select_lines(listed_lines, MAX_STRIP_COUNT)
    return render_template(
        "inspection.html.jinja",
        plan=plan,
        lines=listed_lines,
        faces=[summarize_face(analysis.timelines[face_id]) for face_id in sorted(analysis.timelines)],
        portraits={face_id: encode_rgb_image(portrait) for face_id, portrait in analysis.portraits.items()},
        timeline_rows=create_timeline_rows(plan.duration_s, listed_lines, analysis.timelines),
        mouth_strips=create_mouth_strips(strip_lines, analysis.timelines),
        strip_line_count=len(strip_lines),
        TimeAxis=TimeAxis,
    )


def save_inspection_page(analysis: AnalysisResult, path: Path, overwrite: bool) -> None:
    """Write the page for `analysis` to `path`. An existing file is replaced only if `overwrite` is true."""
    plan = relativize_plan_paths(analysis.plan, path.parent)
    document = render_inspection_page(replace(analysis, plan=plan))
    with write_atomically(path, overwrite) as temporary_path:
        temporary_path.write_text(document, "utf-8")
