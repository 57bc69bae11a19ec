"""`l2s-dub inspect`."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from l2s_dub.batch.job import Job, JobStatus, Outcome
from l2s_dub.cli import shared_options
from l2s_dub.cli.exit_codes import convert_to_dub_error, exit_on_user_error
from l2s_dub.cli.outcome_display import print_lines, print_notes
from l2s_dub.cli.progress_display import display_stage_progress
from l2s_dub.cli.terminal import print_success
from l2s_dub.cli.typer_apps import create_single_command_app
from l2s_dub.errors import UsageError
from l2s_dub.options import Options


def inspect_video(
    video_path: Path,
    page_path: Path,
    sidecar_patterns: Mapping[str, str],
    options: Options,
    report_destination: str | None,
) -> None:
    """Analyze `video_path` with `options`, and write the page at `page_path` and the files in `sidecar_patterns`.

    The report is written to `report_destination` even if the analysis fails.
    """
    from l2s_dub.batch.job_planning import expand_sidecar_patterns
    from l2s_dub.batch.sidecar_files import check_sidecar_suffixes, save_sidecar_files
    from l2s_dub.cli.report_output import check_destinations, write_report
    from l2s_dub.export.html.inspection_page import save_inspection_page
    from l2s_dub.pipeline.dubber import Dubber
    from l2s_dub.utils.atomic_write import check_output_path

    job = Job(video_path, page_path, expand_sidecar_patterns(Path(video_path.name), sidecar_patterns))
    check_sidecar_suffixes(sidecar_patterns)
    check_destinations([job], options, report_destination)
    for path in job.written_paths:
        check_output_path(path, (), options.overwrite)

    plan = None
    try:
        with (
            display_stage_progress(video_path) as on_progress,
            Dubber(options).analysed(video_path, on_progress) as analysis,
        ):
            save_inspection_page(analysis, page_path, options.overwrite)
        plan = replace(analysis.plan, output=page_path)
        save_sidecar_files(plan, job.sidecar_paths, options.overwrite)
    except Exception as error:
        dub_error = convert_to_dub_error(error)
        if report_destination is not None:
            write_report(report_destination, [Outcome(job, JobStatus.FAILED, plan, dub_error)], options, is_list=False)
        raise dub_error from None

    print_success(f"{video_path} -> {page_path}: {plan.voiced_line_count} of {len(plan.lines)} lines would be voiced")
    print_lines(plan, is_review_only=True)
    print_notes(plan)
    if report_destination is not None:
        write_report(report_destination, [Outcome(job, JobStatus.WRITTEN, plan)], options, is_list=False)


def run_inspect_command(
    video_path: Annotated[Path, Argument(metavar="INPUT", help="The video.", readable=False)],
    page_path: Annotated[
        Path, Option("-o", "--output", metavar="PAGE.html", help="The page: a single file that opens offline.")
    ],
    text: shared_options.TextOption = None,
    script: shared_options.ScriptOption = None,
    find_script: shared_options.FindScriptOption = True,
    retake: shared_options.RetakeOption = None,
    guess: shared_options.GuessOption = False,
    face_id: shared_options.FaceOption = None,
    start: shared_options.StartOption = None,
    end: shared_options.EndOption = None,
    audio_mode: shared_options.AudioOption = None,
    line_file_pattern: shared_options.LinesOption = None,
    report_destination: shared_options.ReportOption = None,
    overwrite: shared_options.OverwriteOption = False,
    model: shared_options.ModelOption = None,
    lip_reader: shared_options.ReaderOption = "auto",
    tracker: shared_options.TrackerOption = "mesh",
    device: shared_options.DeviceOption = "auto",
) -> None:
    """Write an HTML page that shows the faces, the lines, and what a dub would leave unvoiced. Generates no audio."""
    with exit_on_user_error():
        options = Options(
            text=text,
            script=script,
            find_script=find_script,
            face=face_id,
            start=start,
            end=end,
            retake=retake,
            audio=audio_mode,
            model=model,
            reader=lip_reader,
            tracker=tracker,
            device=device,
            guess=guess,
            overwrite=overwrite,
        )
        if page_path.suffix.lower() not in (".html", ".htm"):
            raise UsageError(page_path, "unsupported file suffix", "Use a name that ends in .html")
        if os.path.isdir(video_path):
            raise UsageError(video_path, "it is a directory", "Inspect one video at a time")
        sidecar_patterns = {} if line_file_pattern is None else {"lines": line_file_pattern}
        inspect_video(video_path, page_path, sidecar_patterns, options, report_destination)


app = create_single_command_app(run_inspect_command)
