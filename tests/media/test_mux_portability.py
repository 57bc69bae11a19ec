"""Muxing and audio decoding under other FFmpeg versions and operating systems, by mock, and the errors they report."""

import io
import os
import threading
from datetime import UTC, datetime

import av
import numpy as np
import pytest

from l2s_dub import DubError
from l2s_dub.media import process
from l2s_dub.media.audio_decoder import align_pcm_to_timestamps, read_waveform
from l2s_dub.media.audio_track import get_main_audio_track
from l2s_dub.media.mux_planning import plan_mux
from l2s_dub.media.probe import probe_media
from l2s_dub.media.process import get_file_url
from support.media import LIPS_VIDEO, create_media, decode_audio, run_program
from support.muxing import install_mock_ffmpeg, probe_video, remux_speech

needs_full_device = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")


def create_failure_script(argument, message):
    """Return shell code that exits with `message` if the command line contains `argument`."""
    return f'case "$*" in *"{argument}"*) echo "{message}" >&2; exit 1;; esac'


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".wav"])
def test_output_is_written_if_ffmpeg_rejects_thread_queue_size(suffix, tmp_path, monkeypatch):
    message = "Option thread_queue_size cannot be applied to input url"
    install_mock_ffmpeg(tmp_path, monkeypatch, create_failure_script("-thread_queue_size", message))
    assert decode_audio(remux_speech(LIPS_VIDEO, tmp_path / f"out{suffix}")).any()


def test_standard_input_url_of_other_systems_gives_the_same_output(tmp_path, monkeypatch):
    expected_bytes = remux_speech(LIPS_VIDEO, tmp_path / "expected.mov").read_bytes()
    monkeypatch.setattr(process, "STANDARD_INPUT_URL", "pipe:")
    assert remux_speech(LIPS_VIDEO, tmp_path / "out.mov").read_bytes() == expected_bytes


def test_audio_is_decoded_without_sharing_a_descriptor_with_pyav(tmp_path, monkeypatch):
    """PyAV's Windows DLLs have their own descriptor table. Its read callback also discards KeyboardInterrupt."""
    open_container = av.open
    reading_threads = []

    def open_without_descriptors(file, *arguments, **options):
        assert not str(file).startswith(("pipe:", "fd:"))
        reading_threads.append(threading.current_thread())
        return open_container(file, *arguments, **options)

    audio_path = create_media(tmp_path / "in.wav", "-f lavfi -i sine=d=12:r=16000")
    media = probe_media(audio_path)
    monkeypatch.setattr(av, "open", open_without_descriptors)
    assert np.array_equal(read_waveform(media, media.streams[0]), decode_audio(audio_path))
    assert reading_threads
    assert threading.main_thread() not in reading_threads


def test_pipe_that_reports_being_seekable_is_read_sequentially(tmp_path):
    class WindowsPipe(io.BytesIO):
        def seek(self, *_):
            return 0

    audio_path = create_media(tmp_path / "in.wav", "-f lavfi -i sine=d=3")
    pipe = WindowsPipe(run_program("ffmpeg", "-i", audio_path, "-c copy -f nut -"))
    assert b"".join(align_pcm_to_timestamps(pipe, get_main_audio_track(probe_media(audio_path)))) == run_program(
        "ffmpeg", "-i", audio_path, "-f s16le -"
    )


@pytest.mark.parametrize(
    ("options", "expected_timestamp"),
    [("-metadata creation_time=2021-03-04T23:06:07-02:00", b"2021-03-0501:06:07"), ("", b"2019-12-3123:59:58")],
    ids=["creation_time", "modification_time"],
)
def test_bext_chunk_has_origination_date_and_time(options, expected_timestamp, tmp_path):
    video_path = create_media(tmp_path / "in.mov", "-i", LIPS_VIDEO, "-c copy", options)
    modification_time_s = datetime(2019, 12, 31, 23, 59, 58, tzinfo=UTC).timestamp()
    os.utime(video_path, (modification_time_s, modification_time_s))
    bext_chunk = remux_speech(video_path, tmp_path / "stem.wav").read_bytes().partition(b"bext")[2][4:]
    assert bext_chunk[320:338] == expected_timestamp  # offsets from EBU Tech 3285


def test_mux_test_needs_no_disk_space_for_video(tmp_path, monkeypatch):
    video_path = create_media(tmp_path / "in.mov", "-i", LIPS_VIDEO, "-frames:v 5 -c:v rawvideo -pix_fmt uyvy422")
    install_mock_ffmpeg(tmp_path, monkeypatch, 'trap "" XFSZ; ulimit -f 0')
    assert not plan_mux(probe_video(video_path), tmp_path / "out.mov", keep_audio=True).notes


@needs_full_device
def test_full_temporary_directory_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr("l2s_dub.media.aac.get_file_url", lambda _: "file:/dev/full")
    with pytest.raises(DubError, match=r"No space left.*TMPDIR"):
        remux_speech(LIPS_VIDEO, tmp_path / "out.mp4")


@needs_full_device
@pytest.mark.parametrize("suffix", [".wav", ".mov"])
def test_full_output_disk_is_reported_even_if_no_log_can_be_written(suffix, tmp_path, monkeypatch):
    output_path = tmp_path / f"out{suffix}"
    install_mock_ffmpeg(tmp_path, monkeypatch, 'trap "" XFSZ; ulimit -f 0')
    monkeypatch.setattr(
        "l2s_dub.media.remux.get_file_url", lambda path: "file:/dev/full" if path == output_path else get_file_url(path)
    )
    with pytest.raises(DubError, match="No space left") as raised:
        remux_speech(LIPS_VIDEO, output_path)
    assert raised.value.remedy == f"Free some space in {tmp_path}"


def test_failed_stem_does_not_suggest_another_container(tmp_path, monkeypatch):
    install_mock_ffmpeg(tmp_path, monkeypatch, create_failure_script("apad", "No such filter: 'apad'"))
    with pytest.raises(DubError, match=r"No such filter.*complete build") as raised:
        remux_speech(LIPS_VIDEO, tmp_path / "stem.wav")
    assert ".mkv" not in raised.value.remedy


@pytest.mark.parametrize(
    ("shell_code", "expected_pattern"),
    [
        (
            create_failure_script("-c:1 flac", "Unknown encoder 'flac'"),
            r"Unknown encoder.*complete build.*extension \.mov\.$",
        ),
        (create_failure_script("-i", "Unrecognized option"), r"Unrecognized option.*complete build.*read the input\.$"),
        ("kill -KILL $$", "terminated by signal 9.*memory"),
    ],
    ids=["missing_encoder", "unknown_option", "killed"],
)
def test_ffmpeg_failure_is_not_attributed_to_the_container(shell_code, expected_pattern, tmp_path, monkeypatch):
    install_mock_ffmpeg(tmp_path, monkeypatch, shell_code)
    with pytest.raises(DubError, match=expected_pattern) as raised:
        plan_mux(probe_video(LIPS_VIDEO), tmp_path / "out.mkv", keep_audio=True)
    assert "container" not in raised.value.cause


def test_system_error_in_mux_test_drops_no_stream(tmp_path, monkeypatch):
    video_path = create_media(tmp_path / "in.mkv", "-i", LIPS_VIDEO, "-f lavfi -i sine=d=1 -c:v copy -c:a flac")
    install_mock_ffmpeg(tmp_path, monkeypatch, create_failure_script("-c:2", "Cannot allocate memory"))
    with pytest.raises(DubError, match="Cannot allocate memory"):
        plan_mux(probe_video(video_path), tmp_path / "out.mkv", keep_audio=True)
