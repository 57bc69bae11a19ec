"""Cover art. FFmpeg exposes it as a video stream, and most muxers would store that as an ordinary video track."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from l2s_dub.media.packets import open_container
from l2s_dub.media.probe import StreamInfo
from l2s_dub.utils.temporary_outputs import create_temporary_output


def get_attachment_tags(stream: StreamInfo) -> dict[str, str]:
    """Return the tags of cover art `stream`, completed with the `filename` and `mimetype` that Matroska requires."""
    subtype = "jpeg" if stream.codec == "mjpeg" else stream.codec
    extension = "jpg" if stream.codec == "mjpeg" else stream.codec
    return {"filename": f"cover.{extension}", "mimetype": f"image/{subtype}"} | stream.tags


@contextmanager
def extract_cover_art(path: Path, stream_index: int) -> Iterator[Path]:
    """Yield the path of a temporary file with the unmodified image in stream `stream_index` of the file `path`."""
    with create_temporary_output(Path(tempfile.gettempdir())) as image_file:
        with open_container(path, generate_pts=False) as container:
            packet = next(container.demux(container.streams[stream_index]))
            image_file.path.write_bytes(bytes(packet))
        yield image_file.path
