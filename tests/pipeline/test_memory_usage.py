"""The peak resident memory of each stage is nearly independent of the duration of the video."""

import json
import os
import subprocess
import sys

import pytest

from support.media import LIPS_VIDEO, create_media

# One loop of the sample is 3.3 s with one line. The first video loads the models, and the second fills the queues.
LOOP_COUNTS = (1, 16, 48)
# Retaining the 32 extra loops would add 7 MB as 16 kHz audio, 11 MB as mouth crops and 300 MB as decoded frames.
# The speak stage has a higher limit, because its peak normally rises by up to 7 MB over this range.
MAX_GROWTH_MB = {"watch": 6, "speak": 15, "write": 6}
# With one core and these glibc settings, resident memory follows the live allocations to within about 3 MB.
REPEATABLE_ENVIRONMENT = {"PYTHON_CPU_COUNT": "1", "MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_THRESHOLD_": "131072"}

# Prints one JSON line for each video. It is a separate process, so that other tests do not affect its heap.
MEASUREMENT_PROGRAM = r"""
import json, re, sys
from pathlib import Path
import l2s_dub

def start_stage(stage):
    global current_stage
    if stage != current_stage:
        peak_mb = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6
        peaks_mb[current_stage] = max(peak_mb, peaks_mb.get(current_stage, 0))
        Path("/proc/self/clear_refs").write_text("5")  # resets VmHWM
        current_stage = stage

dubber = l2s_dub.Dubber(l2s_dub.Options(steps=1))
current_stage = "idle"
for video_path in map(Path, sys.argv[1:]):
    peaks_mb = {}
    plan = dubber.dub(video_path, video_path.with_suffix(".wav"), lambda progress: start_stage(progress.stage))
    start_stage("idle")
    print(json.dumps({"line_count": len(plan.lines), "peaks_mb": peaks_mb}))
"""


@pytest.mark.skipif(not os.access("/proc/self/clear_refs", os.W_OK), reason="needs Linux's resettable peak RSS")
def test_peak_resident_memory_does_not_grow_with_duration(tmp_path):
    clip_path = create_media(tmp_path / "clip.mp4", "-i", LIPS_VIDEO, "-vf scale=320:240")
    video_paths = [
        create_media(tmp_path / f"{loop_count}.mp4", f"-stream_loop {loop_count - 1} -i", clip_path, "-c copy")
        for loop_count in LOOP_COUNTS
    ]
    command = [sys.executable, "-c", MEASUREMENT_PROGRAM, *video_paths]
    output = subprocess.check_output(command, env=os.environ | REPEATABLE_ENVIRONMENT)
    results = [json.loads(line) for line in output.splitlines()]

    assert tuple(result["line_count"] for result in results) == LOOP_COUNTS
    _, short_peaks_mb, long_peaks_mb = (result["peaks_mb"] for result in results)
    for stage, max_growth_mb in MAX_GROWTH_MB.items():
        assert long_peaks_mb[stage] - short_peaks_mb[stage] < max_growth_mb, stage
