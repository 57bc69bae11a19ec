"""The Makefile, scripts/setup.sh and the build hook. Package managers are replaced by stubs that log their calls."""

import importlib.util
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet

ROOT = Path(__file__).parents[2]
SYSTEM_COMMANDS = ["cat", "cksum", "cp", "env", "ln", "make", "mkdir", "rm", "sh"]
STUB_BODIES = {
    "id": "echo 0",
    "python3": 'case "$*" in *--target*) mkdir -p "$PROJECT/.tools/bin"; cp "$STUBS/uv" "$PROJECT/.tools/bin";; esac',
    "uv": """case "$*" in
        venv*) rm -rf .venv; mkdir -p .venv/bin; ln -s "$REAL_PYTHON" .venv/bin/python;;
        *--dry-run*) exit "${TORCH_INDEX_STATUS:-0}";;
        *--editable*) cp "$STUBS/l2s-dub" .venv/bin;;
    esac""",
    "l2s-dub": 'printf "%s\\0" "$@" > "$PROJECT/arguments"; exit "${DUB_STATUS:-0}"',
    **dict.fromkeys(["apt-get", "brew", "cc", "ffmpeg", "ffprobe", "nvidia-smi"], ""),
}


class StubMachine:
    """A copy of the set-up files under `directory`, and a PATH that has no uv, FFmpeg or package manager."""

    def __init__(self, directory):
        self.project_directory = directory / "my project"
        self.stub_directory = directory / "stubs"
        self.bin_directory = directory / "bin"
        self.log_path = directory / "calls.log"
        shutil.copytree(ROOT / "scripts", self.project_directory / "scripts")
        for name in ("Makefile", "pyproject.toml", ".python-version"):
            shutil.copy(ROOT / name, self.project_directory)
        self.stub_directory.mkdir()
        for name, body in STUB_BODIES.items():
            (self.stub_directory / name).write_text(f'#!/bin/sh\necho "{name} $*" >> "$LOG"\n{body}\n')
            (self.stub_directory / name).chmod(0o755)
        self.bin_directory.mkdir()
        for name in SYSTEM_COMMANDS:
            (self.bin_directory / name).symlink_to(shutil.which(name))
        self.add_commands("id", "python3")

    def add_commands(self, *names):
        for name in names:
            shutil.copy(self.stub_directory / name, self.bin_directory)

    def run_make(self, *arguments, **variables):
        """Return the completed process, and the log of this run's stub calls."""
        self.log_path.write_text("")
        environment = {
            "PATH": str(self.bin_directory),
            "PROJECT": self.project_directory,
            "STUBS": self.stub_directory,
            "LOG": self.log_path,
            "REAL_PYTHON": sys.executable,
        }
        result = subprocess.run(
            ["make", *arguments],
            cwd=self.project_directory,
            env=environment | variables,
            capture_output=True,
            text=True,
        )
        return result, self.log_path.read_text()


@pytest.fixture
def bare_machine(tmp_path):
    return StubMachine(tmp_path)


@pytest.fixture
def machine(bare_machine):
    bare_machine.add_commands("apt-get", "ffmpeg", "ffprobe", "uv")
    return bare_machine


@pytest.mark.parametrize("package_manager", ["apt-get", "brew"])
def test_demo_installs_ffmpeg_uv_and_only_runtime_dependencies(bare_machine, package_manager):
    bare_machine.add_commands(package_manager)
    result, log = bare_machine.run_make("demo")
    assert result.returncode == 0, result.stderr
    (install_call,) = [call for call in log.splitlines() if call.startswith(f"{package_manager} install")]
    assert install_call.endswith(" ffmpeg")
    assert "--python 3.14 .venv\n" in log
    assert "--compile-bytecode --editable .\n" in log


def test_missing_package_manager_is_reported(bare_machine):
    result, _ = bare_machine.run_make("demo")
    assert result.returncode != 0
    assert "Install ffmpeg with your package manager" in result.stderr


def test_dev_setup_installs_a_compiler_and_covers_the_demo(machine):
    _, log = machine.run_make("setup")
    assert " build-essential\n" in log
    assert "--editable .[dev]\n" in log
    assert machine.run_make("setup", "setup-runtime")[1] == ""


@pytest.mark.parametrize(
    ("commands", "index_status", "expected_option"),
    [([], "0", "--torch-backend=cpu "), (["nvidia-smi"], "0", "--torch-backend=auto "), ([], "2", "")],
)
def test_torch_build_depends_on_the_gpu_and_the_index(machine, commands, index_status, expected_option):
    machine.add_commands(*commands)
    result, log = machine.run_make("setup-runtime", TORCH_INDEX_STATUS=index_status)
    assert result.returncode == 0
    assert f"--python .venv {expected_option}--compile-bytecode" in log


def test_changed_requirements_are_installed_into_the_existing_environment(machine):
    machine.run_make("setup-runtime")
    (machine.project_directory / "pyproject.toml").write_text("# changed")
    _, log = machine.run_make("setup-runtime")
    assert "--editable" in log
    assert "uv venv" not in log


def test_environment_of_another_python_is_recreated(machine):
    machine.run_make("setup-runtime")
    python_path = machine.project_directory / ".venv/bin/python"
    python_path.unlink()
    python_path.write_text("#!/bin/sh\necho 3.11\n")
    python_path.chmod(0o755)
    _, log = machine.run_make("setup-runtime")
    assert "uv venv" in log
    assert "--editable" in log


@pytest.mark.parametrize(("dub_status", "is_success"), [("0", True), ("3", True), ("1", False), ("2", False)])
@pytest.mark.parametrize("arguments", [[], ["VIDEO=clip.mp4"]])
def test_demo_accepts_an_output_that_needs_review(machine, arguments, dub_status, is_success):
    result, _ = machine.run_make("demo", *arguments, DUB_STATUS=dub_status)
    assert (result.returncode == 0) == is_success


def test_demo_passes_user_text_unchanged(machine):
    text = """It's "$5" $(error x) `pwd`; *  #1"""
    video = "-my $clip.mp4"
    machine.run_make("demo", f"VIDEO={video}", f"TEXT={text}", "VOICE=a b.wav")
    arguments = (machine.project_directory / "arguments").read_text().split("\0")[:-1]
    assert arguments == ["-o", "out/", "--text", text, "--voice", "a b.wav", "--overwrite", "--", video]


def test_build_on_another_python_prints_the_install_command(monkeypatch):
    spec = importlib.util.spec_from_file_location("hatch_build", ROOT / "hatch_build.py")
    hatch_build = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(hatch_build)
    hatch_build.check_python_version(ROOT)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "version_info", (3, 15, 0))
        with pytest.raises(SystemExit) as raised:
            hatch_build.check_python_version(ROOT)
    assert "uv tool install --python 3.14" in raised.value.code


def test_requires_python_allows_only_the_pinned_minor_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    allowed_versions = SpecifierSet(project["requires-python"]).filter(f"3.{minor}" for minor in range(30))
    assert list(allowed_versions) == (ROOT / ".python-version").read_text().split()
