"""Runs the shell commands of the editor's guide as they are written."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from l2s_dub import Options, dub
from support.media import LIPS_VIDEO, SCRIPT_TEXT, SCRIPT_VIDEO, create_media, decode_audio

GUIDE_PATH = Path(__file__).parents[2] / "docs" / "guide.md"
SAMPLE_RATE = 16000


def create_guide_inputs(directory):
    """Create the files that the guide's commands read in `directory`."""
    speech_path = dub(SCRIPT_VIDEO, directory / "speech.wav", Options(text=SCRIPT_TEXT, voice="soprano")).output
    noise_options = "-f lavfi -i anoisesrc=a=0.002:seed=1 -filter_complex [1][2]amix=duration=first:normalize=0"
    codec_options = "-c:v copy -c:a pcm_s24le"
    interview_path = directory / "interview.mov"
    create_media(interview_path, "-i", SCRIPT_VIDEO, "-i", speech_path, noise_options, codec_options)
    dropout_options = r"-af volume=0:enable=between(t\,2.1\,2.8)"
    create_media(directory / "dropout.mov", "-i", interview_path, codec_options, dropout_options)
    shutil.copy(SCRIPT_VIDEO, directory / "muted.mp4")

    rushes_directory = directory / "rushes"
    rushes_directory.mkdir()
    shutil.copy(SCRIPT_VIDEO, rushes_directory / "a.mp4")
    (rushes_directory / "a.txt").write_text(SCRIPT_TEXT)
    shutil.copy(LIPS_VIDEO, rushes_directory / "b.mp4")


def test_guide_commands_produce_the_described_outputs(tmp_path):
    create_guide_inputs(tmp_path)
    shell_script = "\n".join(re.findall(r"```sh\n(.*?)```", GUIDE_PATH.read_text(), re.DOTALL))
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    result = subprocess.run(["sh", "-ec", shell_script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr

    assert "cutting" in (tmp_path / "look.html").read_text()
    assert "cutting room" in " ".join((tmp_path / "restored.srt").read_text().split())
    assert not np.array_equal(decode_audio(tmp_path / "restored.wav"), decode_audio(tmp_path / "retaken.mov"))

    repaired_waveform = decode_audio(tmp_path / "repaired.mov")
    assert repaired_waveform[round(2.2 * SAMPLE_RATE) : round(2.7 * SAMPLE_RATE)].std() > 0.01
    patch_waveform = decode_audio(tmp_path / "patch.wav")
    assert patch_waveform.any()
    assert not patch_waveform[: round(1.5 * SAMPLE_RATE)].any()

    records = json.loads((tmp_path / "dubbed.json").read_text())
    assert [record["status"] for record in records] == ["done", "done"]
