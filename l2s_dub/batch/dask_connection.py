"""Connects to a Dask cluster, and checks that its workers can run the jobs."""

import logging
import os
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from l2s_dub.batch.dask_worker import VERSION_MISMATCH_REMEDY, list_missing_paths
from l2s_dub.errors import DubError, UsageError
from l2s_dub.utils.atomic_write import create_write_error
from l2s_dub.utils.optional_imports import import_optional_module
from l2s_dub.utils.temporary_outputs import generate_temporary_path, remove_stale_files

CONNECTION_TIMEOUT_S = 10
WORKER_TIMEOUT_S = 30  # how long the cluster may have no workers, at the start or later
POLL_INTERVAL_S = 0.2

type Client = Any  # distributed.Client, which is an optional dependency


def create_scheduler_lost_error(address: str) -> DubError:
    """Return the error for a broken connection to the scheduler at `address`."""
    remedy = "Restart it and run the command again: finished outputs are kept"
    return DubError(address, "the connection to the scheduler was lost", remedy)


@contextmanager
def connect_to_scheduler(address: str) -> Iterator[Client]:
    """Yield a client of the scheduler at `address`. Connection errors inside the block are raised as DubError."""
    distributed = import_optional_module("distributed", "cluster")
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # it would also log every error that is raised here
    try:
        distributed.comm.get_address_host_port(address, strict=True)
    except (ValueError, NotImplementedError) as error:
        remedy = "Use the form tcp://HOST:8786"
        raise UsageError(f"--cluster {address}", "not a valid scheduler address", remedy) from error
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Dask warns of version mismatches, which `check_versions` reports
            client = distributed.Client(address, timeout=CONNECTION_TIMEOUT_S, set_as_default=False)
    except Exception as error:  # the exception type depends on the service that listens at `address`
        remedy = "Check that the scheduler is running, and that the port is correct"
        raise DubError(address, f"cannot connect to a Dask scheduler ({error})", remedy) from error
    try:
        yield client
    except (OSError, distributed.client.ClosedClientError) as error:
        raise create_scheduler_lost_error(address) from error
    finally:
        with suppress(OSError):
            client.close(timeout=CONNECTION_TIMEOUT_S)


def wait_for_workers(client: Client, address: str) -> None:
    """Block until the scheduler at `address` has a worker. Raises DubError after WORKER_TIMEOUT_S."""
    deadline_s = time.monotonic() + WORKER_TIMEOUT_S
    while not client.nthreads():
        if time.monotonic() > deadline_s:
            cause = f"the scheduler has had no workers for {WORKER_TIMEOUT_S} s"
            raise DubError(address, cause, f"Start one with: dask worker {address}")
        time.sleep(POLL_INTERVAL_S)


def check_version(host_address: str, name: str, remote_version: str, local_version: str) -> None:
    """Raise DubError if the `remote_version` of the package `name` at `host_address` is not `local_version`."""
    if remote_version != local_version:
        cause = f"its {name} version is {remote_version}, but this machine's is {local_version}"
        raise DubError(host_address, cause, VERSION_MISMATCH_REMEDY)


def get_runtime_versions(version_report: dict[str, Any]) -> dict[str, str]:
    """Return the minor version of Python and the version of distributed from Dask's `version_report` of one host."""
    packages = version_report["packages"]
    return {"Python": ".".join(packages["python"].split(".")[:2]), "distributed": packages["distributed"]}


def check_versions(client: Client, address: str) -> None:
    """Raise DubError unless the scheduler at `address` and its workers have the same versions as this process.

    Tasks are sent as pickles, which are not portable between versions.
    """

    def get_installed_version() -> str:
        # A nested function is pickled by value, so it also runs on a host that lacks l2s-dub.
        from importlib import metadata

        try:
            return metadata.version("l2s-dub")
        except metadata.PackageNotFoundError:
            return "missing"

    reports = client.get_versions()
    local_versions = get_runtime_versions(reports["client"])
    for host_address, report in {address: reports["scheduler"], **reports["workers"]}.items():
        for name, remote_version in get_runtime_versions(report).items():
            check_version(host_address, name, remote_version, local_versions[name])

    installed_versions = {address: client.run_on_scheduler(get_installed_version)}
    installed_versions |= client.run(get_installed_version, on_error="ignore")
    for host_address, remote_version in installed_versions.items():
        check_version(host_address, "l2s-dub", remote_version, version("l2s-dub"))


@contextmanager
def create_marker_files(output_paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Yield a temporary file in the nearest existing parent directory of each of `output_paths`.

    A worker that sees the file shares that directory, and does not merely have a local one with the same path.
    """
    directories = {next(filter(os.path.isdir, path.parents)) for path in output_paths}
    marker_paths = [generate_temporary_path(directory) for directory in directories]
    try:
        for path in marker_paths:
            remove_stale_files(path.parent)
            try:
                path.touch()
            except OSError as error:
                raise create_write_error(path.parent, error) from error
        yield marker_paths
    finally:
        for path in marker_paths:
            with suppress(OSError):
                path.unlink()


def check_shared_storage(client: Client, input_paths: Sequence[Path], output_paths: Sequence[Path]) -> None:
    """Raise DubError unless every worker sees the existing `input_paths` and the directories of `output_paths`."""
    existing_paths = [path for path in input_paths if os.path.exists(path)]
    with create_marker_files(output_paths) as marker_paths:
        missing_paths_by_worker = client.run(list_missing_paths, existing_paths + marker_paths, on_error="ignore")
    for worker_address, missing_paths in missing_paths_by_worker.items():
        if missing_paths:
            path = missing_paths[0]
            raise DubError(
                path.parent if path in marker_paths else path,
                f"the worker at {worker_address} cannot access it",
                "Keep the files on storage that every worker mounts under the same path",
            )
