"""Build hook: check the Python version, and put Google's three face models into the package.

The models come out of the mediapipe 0.10.21 wheel, the last that ships them. Installing that wheel would pin numpy
below 2 and bring jax, so it is only opened, and each file is checked against its hash.

This file also runs on unsupported Python versions, so it must not use syntax that is new in 3.14.
"""

import hashlib
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SHA256 = {
    "face_detection_full_range_sparse.tflite": "2c3728e6da56f21e21a320433396fb06d40d9088f2247c05e5635a688d45dfe1",
    "face_detection_short_range.tflite": "bbff11cebd1eb27a1e004cae0b0e63ec8c551cbf34a4451148b4908b8db3eca8",
    "face_landmark.tflite": "1055cb9d4a9ca8b8c688902a3a5194311138ba256bcc94e336d8373a5f30c814",
}
# The models are data, so one platform's wheel serves every machine.
DOWNLOAD = (
    "-m pip download --quiet --no-deps --only-binary :all: --python-version 3.11 --platform manylinux_2_28_x86_64 "
    "mediapipe==0.10.21 --dest"
)


def is_intact(path: Path) -> bool:
    return path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == SHA256[path.name]


def check_python_version(root: Path) -> None:
    """Exit with installation instructions unless this interpreter has the version in `root/.python-version`.

    pip runs the build before it checks `requires-python`, and its own message gives no remedy.
    """
    required_version = (root / ".python-version").read_text("utf-8").strip()
    current_version = "{}.{}".format(*sys.version_info)
    if current_version != required_version:
        sys.exit(
            f"l2s-dub requires Python {required_version}, and this is Python {current_version}.\n"
            f"Install it with uv, which downloads Python {required_version} if necessary:\n\n"
            "    pip install uv\n"
            f"    uv tool install --python {required_version} SOURCE\n\n"
            "SOURCE is the path or git URL that you gave to pip. In a clone, `make demo` also does the whole set-up."
        )


class FaceModels(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        check_python_version(Path(self.root))
        folder = Path(self.root, "l2s_dub", "assets", "faces")
        if all(is_intact(folder / name) for name in SHA256):
            return
        with tempfile.TemporaryDirectory() as scratch:
            subprocess.run([sys.executable, *DOWNLOAD.split(), scratch], check=True)
            with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
                for member in wheel.namelist():
                    if (name := member.rpartition("/")[2]) in SHA256:
                        (folder / name).write_bytes(wheel.read(member))
        if damaged := [name for name in SHA256 if not is_intact(folder / name)]:
            raise RuntimeError(f"The mediapipe wheel does not hold the expected {', '.join(damaged)}")
