"""Importing the packages of optional extras."""

import importlib
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from types import ModuleType

from l2s_dub.errors import DubError


def format_pip_command(command: str) -> str:
    """Rewrite the `pip ...` command line `command` so that it acts on this environment, which may have no pip.

    The `pip` on PATH usually belongs to another Python.
    """
    python = shlex.quote(sys.executable)
    return f"{python} -m {command}" if find_spec("pip") else f"uv {command} --python {python}"


def import_optional_module(module_name: str, extra: str, followup_command: str | None = None) -> ModuleType:
    """Import `module_name`, or raise a DubError that says how to install `extra`.

    `followup_command` is a pip command that the user must run after installing `extra`.
    """
    try:
        return importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        pip_commands = [f"pip install '.[{extra}]'"]
        if followup_command:
            pip_commands.append(followup_command)
        command = " && ".join(map(format_pip_command, pip_commands))
        remedy = f"Install the '{extra}' extra: in a clone of l2s-dub, run {command}"
        raise DubError(module_name, f"cannot be imported ({error})", remedy) from error
    except (ImportError, OSError) as error:  # OSError: a native library does not load
        remedy = f"Install the missing dependency, or l2s-dub with its '{extra}' extra in a new virtual environment"
        raise DubError(module_name, f"is installed, but does not load ({error})", remedy) from error


@contextmanager
def stub_module(module_name: str, /, **attributes: object) -> Iterator[None]:
    """Within the block, resolve imports of `module_name` to a stub that has only `attributes`.

    This has no effect if its top-level package is already imported. Otherwise that package is removed from
    `sys.modules` afterwards, so that a later import loads the real module.
    """
    package_name = module_name.partition(".")[0]
    if package_name in sys.modules:
        yield
        return
    stub = ModuleType(module_name)
    vars(stub).update(attributes)
    sys.modules[module_name] = stub
    try:
        yield
    finally:
        for imported_name in list(sys.modules):
            if imported_name.partition(".")[0] == package_name:
                del sys.modules[imported_name]
