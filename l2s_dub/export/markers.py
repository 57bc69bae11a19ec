"""Export of one timeline marker per line, for non-linear editors."""

from dataclasses import replace
from fractions import Fraction
from pathlib import Path

from l2s_dub.errors import UsageError
from l2s_dub.export.line_summary import list_line_attributes
from l2s_dub.export.marker_formats import Marker, MarkerTimeline, format_edl, format_fcp_xml, format_otio
from l2s_dub.media.probe import get_video_info, probe_media
from l2s_dub.media.timecode import NTSC_RATE_FACTOR, TimecodeClock, get_timecode_clock
from l2s_dub.pipeline.input_files import list_plan_files
from l2s_dub.results import Line, LineState, Plan
from l2s_dub.utils.atomic_write import check_output_path, write_atomically

FORMATTERS = {".otio": format_otio, ".edl": format_edl, ".xml": format_fcp_xml}
MARKER_COLORS: dict[LineState, str] = {"voiced": "GREEN", "guessed": "YELLOW", "doubtful": "YELLOW", "unvoiced": "RED"}
SMPTE_FRAME_RATES = [
    *(Fraction(rate) for rate in (24, 25, 30, 48, 50, 60)),
    *(rate * NTSC_RATE_FACTOR for rate in (24, 30, 48, 60)),
]
FALLBACK_FRAME_RATE = Fraction(30)


def check_marker_path(path: Path) -> None:
    """Raise UsageError unless the suffix of `path` is that of a supported marker format."""
    if path.suffix.lower() not in FORMATTERS:
        raise UsageError(path, f"unsupported marker format {path.suffix!r}", f"End it in one of {' '.join(FORMATTERS)}")


def sanitize_name(text: str) -> str:
    """Replace each run of whitespace and unprintable characters in `text` with one space.

    A line break would start a new EDL statement, and XML cannot contain control characters.
    """
    printable_text = "".join(character if character.isprintable() else " " for character in text)
    return " ".join(printable_text.split())


def convert_to_smpte_rate(clock: TimecodeClock) -> TimecodeClock:
    """Return `clock` at a SMPTE frame rate, as EDL and XML require.

    Any other rate becomes the nearest SMPTE rate that is a multiple or a divisor of it, or FALLBACK_FRAME_RATE.
    """
    source_rate = clock.frame_rate
    if source_rate in SMPTE_FRAME_RATES:
        return clock
    candidate_rates = [rate for rate in SMPTE_FRAME_RATES if rate % source_rate == 0 or source_rate % rate == 0]
    frame_rate = min(candidate_rates, key=lambda rate: abs(rate - source_rate), default=FALLBACK_FRAME_RATE)
    return replace(clock, frame_rate=frame_rate, start_frame=round(clock.start_s * frame_rate))


def format_marker_name(line: Line) -> str:
    """Return the name `state: [attributes] text (reason)` for `line`, without the parts that are empty."""
    attributes = list_line_attributes(line)
    parts = [f"[{', '.join(attributes)}]"] if attributes else []
    parts.append(line.text if line.voiced else line.reason)
    if line.voiced and line.reason:
        parts.append(f"({line.reason})")
    description = sanitize_name(" ".join(parts))
    return f"{line.state}: {description}" if description else line.state


def create_marker(line: Line, frame_rate: Fraction) -> Marker:
    """Return a marker that spans `line` at `frame_rate`, and is at least one frame long."""
    start_frame = round(line.start_s * frame_rate)
    end_frame = round(line.end_s * frame_rate)
    return Marker(format_marker_name(line), MARKER_COLORS[line.state], start_frame, max(1, end_frame - start_frame))


def create_marker_timeline(plan: Plan, requires_smpte_rate: bool) -> MarkerTimeline:
    """Return the input of `plan` as one clip with a marker per line.

    The timeline has the input's frame rate, unless `requires_smpte_rate` is true and that is not a SMPTE rate.
    """
    video = get_video_info(probe_media(plan.input))
    clock = get_timecode_clock(video)
    if requires_smpte_rate:
        clock = convert_to_smpte_rate(clock)
    return MarkerTimeline(
        name=sanitize_name(plan.input.name),
        media_url=plan.input.absolute().as_uri(),
        width=video.width,
        height=video.height,
        clock=clock,
        frame_count=max(1, round(video.duration_s * clock.frame_rate)),
        markers=tuple(create_marker(line, clock.frame_rate) for line in plan.lines),
    )


def save_markers(plan: Plan, path: str | Path, overwrite: bool = False) -> None:
    """Write one marker per line of `plan` to `path`. An existing file is replaced only if `overwrite` is true."""
    path = Path(path)
    check_marker_path(path)
    check_output_path(path, list_plan_files(plan), overwrite)
    suffix = path.suffix.lower()
    timeline = create_marker_timeline(plan, requires_smpte_rate=suffix != ".otio")
    document = FORMATTERS[suffix](timeline)
    with write_atomically(path, overwrite) as temporary_path:
        temporary_path.write_text(document, encoding="utf-8")
