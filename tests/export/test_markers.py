"""Marker files are parsed again, and compared with reference files."""

import json
from fractions import Fraction
from pathlib import Path
from xml.etree import ElementTree

import pycmx
import pytest

from l2s_dub import DubError, Line, Plan
from l2s_dub.export.markers import check_marker_path, save_markers
from support.media import LIPS_VIDEO, create_media

REFERENCE_DIRECTORY = Path(__file__).with_name("reference_markers")
LINES = (
    Line(0.2, 1.0, 1, "script", "Tom & <José>\n002\x01", voiced=True),
    Line(1.2, 1.6, 1, "lips", "bin blue", voiced=True, guessed=True),
    Line(2.0, 2.4, 1, "none", reason="a word cannot be read"),
)


@pytest.mark.parametrize(
    ("rate", "timecode", "expected_start_frame", "expected_locator"),
    [
        ("25", "01:00:00:00", 90_000, "01:00:02:00"),
        ("24000/1001", "01:00:00:00", 86_400, "01:00:02:00"),
        ("30000/1001", "01:00:00:00", 108_000, "01:00:02:00"),
        ("30000/1001", "00:00:59;00", 1770, "00:01:01:02"),
    ],
)
def test_markers_use_the_source_frame_rate_and_timecode(
    rate, timecode, expected_start_frame, expected_locator, tmp_path
):
    video = create_media(tmp_path / "a: é.mov", f"-f lavfi -i color=s=16x16:r={rate}:d=3 -timecode {timecode}")
    for suffix in ("otio", "xml", "edl"):
        save_markers(Plan(video, None, 3, "", LINES), tmp_path / f"markers.{suffix}")
    expected_names = ["voiced: Tom & <José> 002", "guessed: bin blue", "unvoiced: a word cannot be read"]
    frame_rate = Fraction(rate)
    start_frames = [round(line.start_s * frame_rate) for line in LINES]
    end_frames = [round(line.end_s * frame_rate) for line in LINES]
    is_drop_frame = ";" in timecode

    timeline = json.loads((tmp_path / "markers.otio").read_bytes())
    markers = timeline["tracks"]["markers"]
    assert timeline["global_start_time"]["value"] == expected_start_frame
    assert timeline["global_start_time"]["rate"] == pytest.approx(float(frame_rate))
    assert [marker["name"] for marker in markers] == expected_names
    assert [marker["color"] for marker in markers] == ["GREEN", "YELLOW", "RED"]
    assert [marker["marked_range"]["start_time"]["value"] for marker in markers] == start_frames

    sequence = ElementTree.parse(tmp_path / "markers.xml").find("project/children/sequence")
    assert sequence.findtext("timecode/string") == timecode
    assert sequence.findtext("timecode/frame") == str(expected_start_frame)
    assert sequence.findtext("timecode/displayformat") == ("DF" if is_drop_frame else "NDF")
    assert sequence.findtext("rate/timebase") == str(round(frame_rate))
    assert sequence.findtext("rate/ntsc") == ("TRUE" if "/" in rate else "FALSE")
    assert [element.text for element in sequence.findall("marker/name")] == expected_names
    assert [int(element.text) for element in sequence.findall("marker/in")] == start_frames
    assert [int(element.text) for element in sequence.findall("marker/out")] == end_frames

    with (tmp_path / "markers.edl").open(encoding="utf-8") as file:
        edl = pycmx.parse_cmx3600(file)
    (event,) = edl.events
    (edit,) = event.edits
    assert not any(statement.content for statement in edl.unrecognized_statements)
    assert edl.title == edit.clip_name == video.name
    assert edit.source_in == edit.record_in == timecode.replace(";", ":")
    statements = (tmp_path / "markers.edl").read_text("utf-8").splitlines()
    assert statements[-1] == f"* LOC: {expected_locator} RED     UNVOICED: A WORD CANNOT BE READ"
    assert ("FCM: DROP FRAME" in statements) == is_drop_frame


def collect_xml_nodes(element, parent_path=""):
    """Return the set of (path, attributes, text) of `element` and its descendants, which ignores sibling order."""
    path = f"{parent_path}/{element.tag}"
    node = (path, frozenset(element.items()), (element.text or "").strip())
    return {node}.union(*(collect_xml_nodes(child, path) for child in element))


@pytest.mark.parametrize(
    ("suffix", "parse_document"),
    [(".otio", json.loads), (".xml", lambda text: collect_xml_nodes(ElementTree.fromstring(text))), (".edl", str)],
)
def test_markers_match_opentimelineio_output(suffix, parse_document, tmp_path):
    """The references are from OpenTimelineIO 0.18.1 and its adapters, with the media URL replaced by MEDIA_URL."""
    video = create_media(tmp_path / "clip.mov", "-f lavfi -i color=s=32x16:r=30000/1001:d=3 -timecode 00:00:59;00")
    output_path = tmp_path / f"drop_frame{suffix}"
    save_markers(Plan(video, None, 3, "", LINES), output_path)
    actual = output_path.read_text("utf-8").replace(video.as_uri(), "MEDIA_URL")
    expected = (REFERENCE_DIRECTORY / output_path.name).read_text("utf-8")
    assert parse_document(actual) == parse_document(expected)


def test_save_markers_replaces_a_file_only_with_overwrite(tmp_path):
    plan = Plan(LIPS_VIDEO, None, 3.32, "", LINES)
    output_path = tmp_path / "cut.edl"
    output_path.write_text("user data")
    with pytest.raises(DubError, match="exists"):
        save_markers(plan, output_path)
    assert output_path.read_text() == "user data"
    save_markers(plan, output_path, overwrite=True)
    assert "BIN BLUE" in output_path.read_text("utf-8")


def test_non_smpte_frame_rate_is_converted_to_a_multiple(tmp_path):
    video = create_media(tmp_path / "in.mp4", "-f lavfi -i color=s=16x16:r=15:d=3")
    save_markers(Plan(video, None, 3, "", LINES), tmp_path / "markers.edl")
    assert "* LOC: 00:00:01:06 YELLOW" in (tmp_path / "markers.edl").read_text("utf-8")


def test_unsupported_suffix_is_rejected(tmp_path):
    with pytest.raises(DubError, match="unsupported marker format"):
        check_marker_path(tmp_path / "markers.txt")


def test_save_markers_accepts_a_string_path(tmp_path):
    output_path = tmp_path / "markers.otio"
    save_markers(Plan(LIPS_VIDEO, None, 3.32, "", LINES), str(output_path))
    assert "bin blue" in output_path.read_text()
