"""Which videos are found, and which output path each gets."""

import json
import shutil

from l2s_dub.batch.job_planning import plan_jobs
from support.commands import list_file_names, parse_statuses, run_dub_command
from support.media import LIPS_VIDEO, SCRIPT_VIDEO


def test_directory_is_dubbed_recursively_and_a_second_run_skips_it(tmp_path):
    (tmp_path / "a").mkdir()
    for name in ("one.mp4", "a/two.MOV", ".hidden.mp4", "notes.txt"):
        shutil.copy(LIPS_VIDEO, tmp_path / name)
    corrupt_path = tmp_path / "a" / "corrupt.mp4"
    corrupt_path.write_text("not a video")
    output_directory = tmp_path / "out"

    result = run_dub_command(tmp_path, "-o", output_directory, "--report", "-")
    assert result.exit_code == 1
    assert json.loads(result.stdout)[0]["input"] == str(corrupt_path)
    assert parse_statuses(result.stdout) == ["failed", "done", "done"]
    assert "2 written, 0 skipped, 1 failed" in result.stderr
    assert list_file_names(output_directory) == ["a/two.MOV", "one.mp4"]

    corrupt_path.unlink()
    result = run_dub_command(tmp_path, "-o", output_directory)
    assert result.exit_code == 0
    assert "2 skipped" in result.stderr
    assert list_file_names(output_directory) == ["a/two.MOV", "one.mp4"]


def test_empty_directory_fails_alone_and_the_output_directory_is_not_an_input(tmp_path):
    for name in ("empty", "full", "out"):
        (tmp_path / name).mkdir()
    shutil.copy(LIPS_VIDEO, tmp_path / "full/a.mp4")
    shutil.copy(LIPS_VIDEO, tmp_path / "out/old.mp4")
    video_job, directory_job = plan_jobs(sorted(tmp_path.iterdir()), str(tmp_path / "out"), {})
    assert video_job.input_path.name == "a.mp4"
    assert video_job.listing_error is None
    assert directory_job.input_path.name == "empty"
    assert "no videos" in directory_job.listing_error.cause


def test_two_inputs_with_one_output_path_are_a_usage_error(tmp_path, forbid_model_loading):
    same_name_path = shutil.copy(SCRIPT_VIDEO, tmp_path / LIPS_VIDEO.name)
    result = run_dub_command(LIPS_VIDEO, same_name_path, "-o", tmp_path / "out")
    assert result.exit_code == 2
    assert "would be written here" in result.stderr


def test_directory_is_not_dubbed_onto_itself(tmp_path, forbid_model_loading):
    shutil.copy(LIPS_VIDEO, tmp_path)
    assert run_dub_command(tmp_path, "-o", tmp_path, "--overwrite").exit_code == 1
    assert (tmp_path / LIPS_VIDEO.name).read_bytes() == LIPS_VIDEO.read_bytes()
