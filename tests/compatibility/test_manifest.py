"""The manifest format. It stores the field names of `Options` and `Plan`, so renaming a field changes the format.

`manifest-1.json` is frozen. It describes the project that the `job` fixture creates. If a field is renamed, map its
stored key in l2s_dub/batch/manifest.py. If a field is added, freeze a second manifest for the writing test.
"""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from l2s_dub import Line, Options, Plan, Word
from l2s_dub.batch.job import Job, JobStatus
from l2s_dub.batch.job_runner import run_job
from l2s_dub.batch.manifest import get_manifest_path
from l2s_dub.progress import ignore_progress
from l2s_dub.results import DubSettings, ScriptResult, Take

FROZEN_MANIFEST_PATH = Path(__file__).with_name("manifest-1.json")
INPUT_FILES = {"in/a.mp4": b"video", "in/a.txt": b"Hello.", "ann.flac": b"voice", "bundle/config.json": b"{}"}
OUTPUT_FILES = {"out/a.mp4": b"dub", "out/a.wav": b"stem"}
OPTIONS = Options(voice="ann.flac", voices={2: "bass"}, model="bundle", reader="builtin", steps=2, seed=3, start=0.25)
# No field has its default value, so a stored key that is ignored on reading changes the plan.
LINE = Line(
    start_s=0.5,
    end_s=1.5,
    face=1,
    source="script",
    text="Hello.",
    confidence=0.75,
    voiced=True,
    guessed=True,
    reason="a reason",
    words=(Word("Hello.", 0.5, 1.5, 0.875),),
    doubtful=True,
    reader="builtin",
    take=Take("ann.flac", 3, 20, "HH 5 OW1 45", True, (22, 70)),
    speaker="Ann",
    off_screen=True,
)
PLAN = Plan(
    input=Path("in/a.mp4"),
    output=Path("out/a.mp4"),
    duration_s=3.0,
    voice="the speech in ann.flac",
    lines=(LINE,),
    notes=("a note",),
    script=ScriptResult(str(Path("in/a.txt")), False, 0.625, True),
    gain_db=1.5,
    settings=DubSettings("bundle", 2, "fill", 0.25, 2.5, (0, 75), (("Ann", (1, 2)),), ((3, 4),)),
    unrepaired_dropouts=((2.0, 2.25),),
)


class StubDubber:
    """Writes the content of OUTPUT_FILES and returns PLAN."""

    options = OPTIONS.resolve()

    def dub(self, _video_path, output_path, _on_progress, stem_path):
        output_path.write_bytes(OUTPUT_FILES["out/a.mp4"])
        stem_path.write_bytes(OUTPUT_FILES["out/a.wav"])
        return replace(PLAN, output=output_path)


def write_files(contents_by_name):
    for name, content in contents_by_name.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(content)


def read_without_mtimes(manifest_path):
    def clear_mtime(json_object):
        return json_object | {"mtime_ns": 0} if "mtime_ns" in json_object else json_object

    return json.loads(manifest_path.read_text(), object_hook=clear_mtime)


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files(INPUT_FILES)
    Path("out").mkdir()
    return Job(PLAN.input, PLAN.output, {"stem": Path("out/a.wav")}, is_resumable=True)


def test_frozen_manifest_skips_the_job_and_restores_its_plan(job):
    write_files(OUTPUT_FILES)
    shutil.copy(FROZEN_MANIFEST_PATH, get_manifest_path(job.output_path))
    outcome = run_job(StubDubber(), job, ignore_progress)
    assert outcome.status is JobStatus.SKIPPED
    assert outcome.plan == PLAN


def test_written_manifest_equals_the_frozen_one(job):
    outcome = run_job(StubDubber(), job, ignore_progress)
    assert outcome.status is JobStatus.WRITTEN, outcome.error
    assert read_without_mtimes(get_manifest_path(job.output_path)) == read_without_mtimes(FROZEN_MANIFEST_PATH)
