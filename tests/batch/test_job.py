"""The invariants of an outcome."""

from pathlib import Path

import pytest

from l2s_dub import DubError, Plan
from l2s_dub.batch.job import Job, JobStatus, Outcome

JOB = Job(Path("in.mp4"), Path("out.mp4"))
PLAN = Plan(JOB.input_path, JOB.output_path, 1, "", ())
ERROR = DubError(JOB.input_path, "a cause", "A remedy")


@pytest.mark.parametrize(
    ("status", "plan", "error"),
    [(JobStatus.FAILED, PLAN, None), (JobStatus.WRITTEN, PLAN, ERROR), (JobStatus.SKIPPED, None, None)],
)
def test_status_that_contradicts_the_fields_is_rejected(status, plan, error):
    with pytest.raises(ValueError, match=status):
        Outcome(JOB, status, plan, error)
