"""Running the mux stage without a model, optionally through a mock `ffmpeg`."""

import os
import shlex
import shutil
import tempfile

import numpy as np

from l2s_dub.media import mux_check
from l2s_dub.media.mux_planning import plan_mux
from l2s_dub.media.probe import get_video_info, probe_media
from l2s_dub.media.remux import remux_video

TONE = 0.1 * np.sin(np.arange(16000) / 5)


def probe_video(path):
    """Return the `VideoInfo` of the file `path`."""
    return get_video_info(probe_media(path))


def remux_speech(video_path, output_path, waveform=TONE, gain_db=0.0, keep_audio=True):
    """Write `video_path` to `output_path` with the 16 kHz `waveform` as its speech, and return `output_path`."""
    mux_plan = plan_mux(probe_video(video_path), output_path, keep_audio)
    with tempfile.TemporaryFile() as speech_file:
        speech_file.write(waveform.astype("<f4").tobytes())
        remux_video(mux_plan, speech_file, output_path, output_path, gain_db)
    return output_path


def clear_mux_test_cache(monkeypatch):
    """Make `plan_mux` repeat the mux tests that have passed in earlier tests."""
    monkeypatch.setattr(mux_check, "_passed_cache_keys", set())


def install_mock_ffmpeg(directory, monkeypatch, shell_code):
    """Put an `ffmpeg` in `directory` and on PATH that runs `shell_code` and then the real one."""
    wrapper = directory / "ffmpeg"
    wrapper.write_text(f'#!/bin/sh\n{shell_code}\nexec {shlex.quote(shutil.which("ffmpeg"))} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", str(directory), prepend=os.pathsep)
    clear_mux_test_cache(monkeypatch)
