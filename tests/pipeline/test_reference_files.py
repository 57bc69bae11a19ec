"""Playlists and reference movies are rejected as input, and the media that they refer to is never opened."""

import os
import select
import socket
import struct
import threading

import pytest

from l2s_dub import DubError, dub
from support.media import LIPS_VIDEO, create_media, run_program

pytestmark = pytest.mark.usefixtures("forbid_model_loading")

HLS_TEMPLATE = "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:3.3,\n{}\n#EXT-X-ENDLIST\n"
CONCAT_TEMPLATE = "ffconcat version 1.0\nfile '{}'\n"
DASH_TEMPLATE = (
    '<MPD xmlns="urn:mpeg:dash:schema:mpd:2011" profiles="urn:mpeg:dash:profile:isoff-on-demand:2011" type="static"'
    ' mediaPresentationDuration="PT3S"><Period><AdaptationSet mimeType="video/mp4"><Representation id="0">'
    "<BaseURL>{}</BaseURL></Representation></AdaptationSet></Period></MPD>"
)
PLAYLIST_TEMPLATES = {
    "in.m3u8": HLS_TEMPLATE,
    "hls.mp4": HLS_TEMPLATE,
    "concat.mp4": CONCAT_TEMPLATE,
    "in.mpd": DASH_TEMPLATE,
}
SELF_REFERENCE_SIZE = 12  # bytes of the `dref` entry of a self-contained movie


def create_reference_movie(target):
    """Return a QuickTime reference movie: the `moov` box of `target`, with an alias to it as the data reference."""
    movie = target.read_bytes()
    moov = bytearray(movie[movie.rindex(b"moov") - 4 :])
    path = f"{target.parent.name}:{target.name}".encode()
    record = bytes(130) + struct.pack(">hh16xhh", 1, 1, 2, len(path)) + path + bytes(len(path) % 2) + b"\xff\xff\0\0"
    alias = struct.pack(">I4s4x", 12 + len(record), b"alis") + record
    entry_offset = moov.index(b"dref") + 12
    moov[entry_offset : entry_offset + SELF_REFERENCE_SIZE] = alias
    for box_type in (b"moov", b"trak", b"mdia", b"minf", b"dinf", b"dref"):
        size_offset = moov.index(box_type) - 4
        (box_size,) = struct.unpack_from(">I", moov, size_offset)
        struct.pack_into(">I", moov, size_offset, box_size + len(alias) - SELF_REFERENCE_SIZE)
    return bytes(moov)


def assert_rejected_without_opening(video, target, cause):
    """Replace `target` with a named pipe, whose writer thread blocks until a reader opens it, and dub `video`."""
    if not hasattr(os, "mkfifo"):
        pytest.skip("os.mkfifo is not available on this platform")
    target.unlink()
    os.mkfifo(target)
    writer = threading.Thread(target=lambda: os.close(os.open(target, os.O_WRONLY)), daemon=True)
    writer.start()
    with pytest.raises(DubError, match=cause):
        dub(video, video.with_name("out.mp4"))
    assert writer.is_alive()
    read_descriptor = os.open(target, os.O_RDONLY | os.O_NONBLOCK)
    writer.join()
    os.close(read_descriptor)


@pytest.mark.parametrize("file_name", PLAYLIST_TEMPLATES)
def test_playlist_of_files_is_rejected(file_name, tmp_path):
    target = create_media(tmp_path / "target.mp4", "-i", LIPS_VIDEO, "-c copy -movflags frag_keyframe+empty_moov")
    playlist = tmp_path / file_name
    playlist.write_text(PLAYLIST_TEMPLATES[file_name].format(target.name))
    if file_name == "concat.mp4":
        assert b"h264" in run_program("ffprobe", "-show_streams", playlist)
    assert_rejected_without_opening(playlist, target, "not a video")


def test_reference_movie_is_rejected(tmp_path):
    target = create_media(tmp_path / "target.mov", "-i", LIPS_VIDEO, "-c copy")
    video = tmp_path / "in.mov"
    video.write_bytes(create_reference_movie(target))
    resolved_stream = run_program("ffmpeg", "-enable_drefs 1 -i", video, "-c copy -f h264 -")
    assert len(resolved_stream) > 10 * video.stat().st_size
    assert_rejected_without_opening(video, target, "has no frames.*self-contained")


@pytest.mark.parametrize("file_name", PLAYLIST_TEMPLATES)
def test_playlist_of_urls_is_rejected_without_connecting(file_name, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        _, port = server.getsockname()
        playlist = tmp_path / file_name
        playlist.write_text(PLAYLIST_TEMPLATES[file_name].format(f"http://127.0.0.1:{port}/a.mp4"))
        with pytest.raises(DubError, match="not a video"):
            dub(playlist, tmp_path / "out.mp4")
        pending_connections, _, _ = select.select([server], [], [], 0)
        assert not pending_connections
