"""Serializers for a one-clip timeline with markers: OpenTimelineIO JSON, Final Cut Pro 7 XML and CMX 3600 EDL.

The OpenTimelineIO library has no wheel for Python 3.14, so the documents are built with the standard library.
"""

import json
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from l2s_dub.media.timecode import TimecodeClock


@dataclass(frozen=True)
class Marker:
    """A named, colored range of frames."""

    name: str  # printable characters on one line
    color: str  # a name that OpenTimelineIO and Avid locators share, such as RED
    start_frame: int  # relative to the first frame of the clip
    frame_count: int


@dataclass(frozen=True)
class MarkerTimeline:
    """A timeline that contains one whole clip, at the frame rate and start timecode of `clock`."""

    name: str  # printable characters on one line
    media_url: str
    width: int
    height: int
    clock: TimecodeClock
    frame_count: int
    markers: tuple[Marker, ...]

    @property
    def timecode_format(self) -> str:
        """The display format's name in Final Cut Pro XML: drop-frame or non-drop-frame."""
        return "DF" if self.clock.is_drop_frame else "NDF"


def format_otio(timeline: MarkerTimeline) -> str:
    """Serialize `timeline` as OpenTimelineIO JSON, with the markers on the top-level stack."""

    def create_object(schema: str, name: str, **fields: Any) -> dict[str, Any]:
        return {"OTIO_SCHEMA": schema, "metadata": {}, "name": name} | fields

    def create_item(schema: str, name: str, **fields: Any) -> dict[str, Any]:
        return create_object(schema, name, source_range=None, effects=[], markers=[], enabled=True, color=None) | fields

    def create_time(frame_index: int) -> dict[str, Any]:
        return {"OTIO_SCHEMA": "RationalTime.1", "rate": float(timeline.clock.frame_rate), "value": float(frame_index)}

    def create_range(start_frame: int, frame_count: int) -> dict[str, Any]:
        return {
            "OTIO_SCHEMA": "TimeRange.1",
            "duration": create_time(frame_count),
            "start_time": create_time(start_frame),
        }

    # OpenTimelineIO has no fields for drop-frame counting or frame size. Its XML adapter reads them from `metadata`.
    timecode_metadata = {"timecode": {"displayformat": timeline.timecode_format}}
    video_metadata = {"format": {"samplecharacteristics": {"width": timeline.width, "height": timeline.height}}}
    clip_range = create_range(timeline.clock.start_frame, timeline.frame_count)
    media_reference = create_object(
        "ExternalReference.1",
        "",
        metadata={"fcp_xml": timecode_metadata},
        available_range=clip_range,
        available_image_bounds=None,
        target_url=timeline.media_url,
    )
    clip = create_item(
        "Clip.2",
        timeline.name,
        source_range=clip_range,
        media_references={"DEFAULT_MEDIA": media_reference},
        active_media_reference_key="DEFAULT_MEDIA",
    )
    markers = [
        create_object(
            "Marker.2",
            marker.name,
            color=marker.color,
            marked_range=create_range(marker.start_frame, marker.frame_count),
            comment="",
        )
        for marker in timeline.markers
    ]
    track = create_item("Track.1", "Picture", children=[clip], kind="Video")
    document = create_object(
        "Timeline.1",
        timeline.name,
        metadata={"fcp_xml": timecode_metadata | {"media": {"video": video_metadata}}},
        global_start_time=create_time(timeline.clock.start_frame),
        tracks=create_item("Stack.1", "tracks", markers=markers, children=[track]),
    )
    return json.dumps(document, indent=4) + "\n"


def append_xml_children(parent: Element, children: dict[str, Any]) -> None:
    """Append one element to `parent` per item of `children`.

    A list repeats its tag, and a key `@name` sets an attribute.
    """
    for tag, content in children.items():
        if tag.startswith("@"):
            parent.set(tag.removeprefix("@"), content)
            continue
        for value in content if isinstance(content, list) else [content]:
            element = ElementTree.SubElement(parent, tag)
            if isinstance(value, dict):
                append_xml_children(element, value)
            else:
                element.text = str(value)


def format_fcp_xml(timeline: MarkerTimeline) -> str:
    """Serialize `timeline` as Final Cut Pro 7 XML (xmeml 4), with the markers on the sequence."""
    clock = timeline.clock
    rate = {"timebase": round(clock.frame_rate), "ntsc": "FALSE" if clock.frame_rate.is_integer() else "TRUE"}
    timecode = {
        "rate": rate,
        "string": clock.format_timecode(clock.start_frame),
        "frame": clock.start_frame,
        "displayformat": timeline.timecode_format,
    }
    common_fields = {"name": timeline.name, "duration": timeline.frame_count, "rate": rate}
    media_file = {
        "@id": "file-1",
        **common_fields,
        "pathurl": timeline.media_url,
        "timecode": timecode,
        "media": {"video": {}, "audio": {}},
    }
    clip_item = {
        "@id": "clipitem-1",
        "@frameBlend": "FALSE",
        **common_fields,
        "start": 0,
        "end": timeline.frame_count,
        "in": 0,
        "out": timeline.frame_count,
        "file": media_file,
    }
    video = {
        "format": {"samplecharacteristics": {"width": timeline.width, "height": timeline.height}},
        "track": {"clipitem": clip_item},
    }
    markers = [
        {"name": marker.name, "in": marker.start_frame, "out": marker.start_frame + marker.frame_count}
        for marker in timeline.markers
    ]
    sequence = {
        "@id": "sequence-1",
        **common_fields,
        "timecode": timecode,
        "media": {"video": video, "audio": {}},
        "marker": markers,
    }
    root = Element("xmeml", version="4")
    append_xml_children(root, {"project": {"name": timeline.name, "children": {"sequence": sequence}}})
    ElementTree.indent(root, "    ")
    return ElementTree.tostring(root, encoding="unicode", xml_declaration=True) + "\n"


def format_edl(timeline: MarkerTimeline) -> str:
    """Serialize `timeline` as a CMX 3600 EDL with one event, and the markers as Avid locator comments."""
    clock = timeline.clock

    def format_timecode(frame_index: int) -> str:
        """Return the timecode of `frame_index`, which counts from the start of the clip.

        The FCM statement declares drop-frame counting, so every separator is a colon.
        """
        return clock.format_timecode(clock.start_frame + frame_index).replace(";", ":")

    timecode_range = f"{format_timecode(0)} {format_timecode(timeline.frame_count)}"
    statements = [
        f"TITLE: {timeline.name}",
        f"FCM: {'DROP' if clock.is_drop_frame else 'NON-DROP'} FRAME",
        "",
        f"001  AX       V     C        {timecode_range} {timecode_range}",
        f"* FROM CLIP NAME:  {timeline.name}",
        f"* FROM CLIP: {timeline.media_url}",
        *(
            f"* LOC: {format_timecode(marker.start_frame)} {marker.color:<7} {marker.name.upper()}"
            for marker in timeline.markers
        ),
    ]
    return "\n".join(statements) + "\n"
