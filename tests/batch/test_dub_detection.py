"""Recognizing, without a manifest, whether an existing output is the dub of an input."""

import shutil
import tempfile

import pytest

from l2s_dub import DubError
from l2s_dub.batch.dub_detection import check_same_video, is_tagged_dub
from l2s_dub.batch.job_planning import plan_jobs
from l2s_dub.media.mux_planning import plan_mux
from l2s_dub.media.probe import get_video_info, probe_media
from l2s_dub.media.remux import remux_video
from l2s_dub.utils.atomic_write import write_atomically
from support.commands import run_dub_command
from support.media import LIPS_VIDEO, SCRIPT_VIDEO, create_media

ONE_SECOND_BYTES = 64000  # of float32 samples at 16 kHz


def test_unrelated_file_at_the_output_path_is_refused(tmp_path):
    existing_path = tmp_path / LIPS_VIDEO.name
    shutil.copy(SCRIPT_VIDEO, existing_path)
    result = run_dub_command(LIPS_VIDEO, "-o", tmp_path)
    assert result.exit_code == 1
    assert "exists already" in result.stderr
    assert existing_path.read_bytes() == SCRIPT_VIDEO.read_bytes()


def test_dub_of_another_input_with_the_same_name_is_refused(tmp_path, baseline_plan, forbid_model_loading):
    existing_path = tmp_path / "out" / "take.mp4"
    existing_path.parent.mkdir()
    shutil.copy(baseline_plan.output, existing_path)
    truncated_video = create_media(tmp_path / "take.mp4", "-i", LIPS_VIDEO, "-c copy -frames:v 60")
    result = run_dub_command(truncated_video, "-o", existing_path.parent)
    assert result.exit_code == 1
    assert "the dub of a different video" in result.stderr
    assert existing_path.read_bytes() == baseline_plan.output.read_bytes()
    with pytest.raises(DubError, match="a different video"):
        is_tagged_dub(SCRIPT_VIDEO, baseline_plan.output)


@pytest.mark.parametrize(("name", "codec"), [("a.ts", "copy"), ("a.mpg", "mpeg2video"), ("a.flv", "flv1")])
def test_remuxed_video_stream_is_recognized(name, codec, tmp_path):
    input_path = create_media(tmp_path / name, "-i", LIPS_VIDEO, f"-t 1 -c:v {codec}")
    (job,) = plan_jobs([input_path], f"{tmp_path}/out/", {})
    with write_atomically(job.output_path) as temporary_path, tempfile.TemporaryFile() as silence:
        silence.truncate(ONE_SECOND_BYTES)
        mux_plan = plan_mux(get_video_info(probe_media(input_path)), job.output_path, True)
        remux_video(mux_plan, silence, temporary_path, job.output_path)
    check_same_video(input_path, job.output_path)
