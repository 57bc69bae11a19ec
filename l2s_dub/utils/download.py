"""Downloads of files with a pinned SHA-256, from the Hugging Face Hub or from a URL.

Both use httpx2, which verifies certificates against the operating system's trust store and honors HTTPS_PROXY.
Network failures and hash mismatches raise DubError. Only file system failures raise OSError.
"""

import hashlib
import io
import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from l2s_dub.errors import DubError, get_first_error_line

TIMEOUT_S = 30
MAX_HUB_TIMEOUT_S = 3600

type ByteCountCallback = Callable[[int], None]  # receives the number of bytes downloaded so far


@dataclass(frozen=True)
class HubFile:
    """A file at a fixed revision of a Hugging Face Hub repository."""

    repository: str
    revision: str
    filename: str

    def __str__(self) -> str:
        return f"{self.repository}/{self.filename}"


@dataclass(frozen=True)
class PinnedFile:
    """A remote file of known size and hash. `source` is a hub file or a URL, and `name` is the local file name."""

    name: str
    source: HubFile | str
    size_bytes: int
    sha256: str

    def matches_file(self, path: Path) -> bool:
        """Return whether `path` is a file with the pinned size and hash."""
        return path.is_file() and path.stat().st_size == self.size_bytes and compute_sha256(path) == self.sha256


def compute_sha256(path: Path) -> str:
    """Return the hexadecimal SHA-256 of the file at `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cap_hub_timeout() -> None:
    """Cap HF_HUB_ETAG_TIMEOUT. The hub's HTTP client passes it to epoll, which raises OverflowError above 24 days."""
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_HUB_TIMEOUT_S)


def download_file(source: HubFile | str, sha256: str, path: Path, on_bytes: ByteCountCallback = lambda _: None) -> None:
    """Download `source`, a hub file or a URL, to `path`, and keep it only if its hash is `sha256`.

    `on_bytes` is called with the number of bytes downloaded so far.
    """
    if isinstance(source, HubFile):
        _download_hub_file(source, sha256, path, on_bytes)
    else:
        _download_url(source, sha256, path, on_bytes)


def _download_hub_file(source: HubFile, sha256: str, path: Path, on_bytes: ByteCountCallback) -> None:
    """Download the hub file `source` to `path`, and verify its `sha256`.

    The hub client resumes an interrupted transfer, and leaves its metadata in `path.parent / ".cache"`.
    """
    import huggingface_hub

    cap_hub_timeout()
    try:
        downloaded_path = huggingface_hub.hf_hub_download(
            source.repository,
            source.filename,
            revision=source.revision,
            local_dir=path.parent,
            token=False,
            tqdm_class=_create_progress_bar_class(on_bytes),
        )
    except Exception as error:  # the errors of its HTTP and Xet clients have no common base class
        if isinstance(error, OSError) and error.errno is not None:
            raise
        raise _create_network_error(str(source), error) from error
    if compute_sha256(Path(downloaded_path)) != sha256:
        Path(downloaded_path).unlink()
        raise _create_hash_error(str(source), sha256)
    Path(downloaded_path).replace(path)


def _create_progress_bar_class(on_bytes: ByteCountCallback) -> Any:
    """Return a tqdm class that prints nothing and calls `on_bytes`. The hub client takes no plain callback."""
    from tqdm import tqdm

    max_byte_count = 0

    class CallbackProgressBar(tqdm):  # type: ignore[misc]
        def __init__(self, **options: Any) -> None:
            super().__init__(**options | {"file": io.StringIO(), "disable": False})

        def update(self, increment: int = 1) -> None:
            nonlocal max_byte_count
            self.n += increment
            max_byte_count = max(max_byte_count, self.n)  # a Xet download updates two bars: received and written
            on_bytes(max_byte_count)

    return CallbackProgressBar


def _download_url(url: str, sha256: str, path: Path, on_bytes: ByteCountCallback) -> None:
    """Download `url` to `path`, and verify its `sha256`.

    pooch downloads to a temporary file, verifies the hash, and renames the file.
    """
    import httpx2
    import pooch

    def stream_to_file(url: str, temporary_name: str, _registry: object) -> None:
        """Write the response body of `url` to the file `temporary_name`.

        This replaces pooch's default downloader, which ignores the operating system's trust store.
        """
        Path(temporary_name).unlink()  # it has mode 0600, and other users may share the directory
        with (
            httpx2.stream("GET", url, follow_redirects=True, timeout=TIMEOUT_S) as response,
            open(temporary_name, "xb") as file,
        ):
            for chunk in response.raise_for_status().iter_bytes():
                file.write(chunk)
                on_bytes(file.tell())

    pooch.get_logger().setLevel(logging.WARNING)  # by default it prints every download
    try:
        pooch.retrieve(url, f"sha256:{sha256}", fname=path.name, path=path.parent, downloader=stream_to_file)
    except httpx2.HTTPError as error:
        raise _create_network_error(url, error) from error
    except ValueError as error:  # pooch's error for a hash mismatch
        raise _create_hash_error(url, sha256) from error


def _create_network_error(source_name: str, error: Exception) -> DubError:
    from huggingface_hub.errors import LocalEntryNotFoundError

    if isinstance(error, LocalEntryNotFoundError) and isinstance(error.__cause__, Exception):
        error = error.__cause__  # the failed metadata request
    if (response := getattr(error, "response", None)) is not None:
        remedy = "Retry later or on another network, or copy the file from another machine"
        return DubError(source_name, f"the server returned HTTP {response.status_code}", remedy)
    cause = f"cannot be downloaded ({type(error).__name__}: {get_first_error_line(error)})"
    return DubError(source_name, cause, "Check the network connection and HTTPS_PROXY, then retry")


def _create_hash_error(source_name: str, sha256: str) -> DubError:
    remedy = "Retry. If the error recurs, the file was modified at its source or in transit: do not use it"
    return DubError(source_name, f"the download was deleted because its sha256 is not {sha256}", remedy)
