"""No dependency reports usage, and a dub writes nothing but its outputs."""

import json
import os
import subprocess
import sys

import pytest

from l2s_dub.utils.telemetry import OPT_OUT_VARIABLES
from support.commands import CLI_COMMAND
from support.media import LIPS_VIDEO

DIRECTORY_VARIABLES = [
    "HOME",
    "TMPDIR",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_RUNTIME_DIR",
    "XDG_STATE_HOME",
]
# "kyoo" is not in the pronunciation dictionary, so eSpeak NG is loaded.
SCRIPT = "place green with kyoo seven again"
API_PROGRAM = """
import sys
import l2s_dub
l2s_dub.Dubber(l2s_dub.Options(text=sys.argv[2], voice=sys.argv[3], steps=1)).dub(sys.argv[1], "dub.mp4")
assert {"onnxruntime", "phonemizer"} <= sys.modules.keys()
"""


def create_environment(root_directory):
    """Return an environment with empty user directories under `root_directory`, and no inherited opt-out.

    Some libraries disable their telemetry if `CI` is set, which would hide a missing opt-out.
    """
    environment = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    for name in DIRECTORY_VARIABLES:
        (root_directory / name).mkdir(mode=0o700)
        environment[name] = str(root_directory / name)
    return environment | {"OMP_NUM_THREADS": "1"}


@pytest.mark.parametrize("interface", ["cli", "api"])
def test_dub_writes_only_its_output(interface, baseline_plan, tmp_path):
    voice_path = baseline_plan.output  # a reference recording, whose pitch is tracked with ONNX Runtime
    commands = {
        "cli": [*CLI_COMMAND, LIPS_VIDEO, "-o", "dub.mp4", "--text", SCRIPT, "--voice", voice_path, "--steps", "1"],
        "api": [sys.executable, "-c", API_PROGRAM, LIPS_VIDEO, SCRIPT, voice_path],
    }
    environment = create_environment(tmp_path)
    result = subprocess.run(commands[interface], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode in (0, 3), result.stderr
    assert {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*")} == {"dub.mp4", *DIRECTORY_VARIABLES}


def test_package_import_overrides_opt_ins_before_any_dependency_is_imported(tmp_path):
    program = """
import json, os, sys
import l2s_dub
assert not {"onnxruntime", "huggingface_hub", "pyannote"} & sys.modules.keys()
from huggingface_hub.constants import HF_HUB_DISABLE_TELEMETRY
assert HF_HUB_DISABLE_TELEMETRY
print(json.dumps(dict(os.environ)))
"""
    opt_ins = {"ORT_DISABLE_TELEMETRY": "0", "PYANNOTE_METRICS_ENABLED": "true", "HF_HUB_DISABLE_TELEMETRY": "0"}
    output = subprocess.check_output([sys.executable, "-c", program], env=create_environment(tmp_path) | opt_ins)
    assert OPT_OUT_VARIABLES.items() <= json.loads(output).items()
