"""Downloads from the hub and from plain URLs, against a server on the loopback address."""

import hashlib
import ssl
import time
from types import SimpleNamespace

import numpy as np
import pytest
import trustme
import truststore

from l2s_dub.errors import DubError
from l2s_dub.utils.download import HubFile, download_file
from support.file_server import HUB_REVISION, serve_files

CONTENT = np.random.default_rng(0).bytes(300_000)
SHA256 = hashlib.sha256(CONTENT).hexdigest()
HUB_FILE = HubFile("owner/model", HUB_REVISION, "remote.bin")

for_each_source_type = pytest.mark.parametrize("source_type", ["hub", "url"])


@pytest.fixture(autouse=True)
def skip_retry_delays(monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda _: None)


@pytest.fixture
def output_path(tmp_path):
    return tmp_path / "downloads" / "local.bin"


@pytest.fixture
def server(monkeypatch):
    with serve_files(monkeypatch) as server:
        server.files["remote.bin"] = CONTENT
        yield server


@pytest.fixture(scope="module")
def certificate_authority():
    return trustme.CA()


@pytest.fixture
def tls_server(certificate_authority, monkeypatch):
    ssl_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate_authority.issue_cert("127.0.0.1").configure_cert(ssl_context)
    with serve_files(monkeypatch, ssl_context) as server:
        server.files["remote.bin"] = CONTENT
        yield server


def get_source(server, source_type):
    return HUB_FILE if source_type == "hub" else f"{server.url}/remote.bin"


@for_each_source_type
def test_download_reports_progress_and_prints_nothing(server, source_type, output_path, capfd):
    byte_counts = []
    download_file(get_source(server, source_type), SHA256, output_path, byte_counts.append)
    assert output_path.read_bytes() == CONTENT
    assert byte_counts == sorted(byte_counts)
    assert byte_counts[-1] == len(CONTENT)
    assert capfd.readouterr() == ("", "")


@for_each_source_type
def test_downloaded_file_has_default_permissions(server, source_type, output_path):
    download_file(get_source(server, source_type), SHA256, output_path)
    reference_path = output_path.with_name("reference")
    reference_path.touch()
    assert output_path.stat().st_mode == reference_path.stat().st_mode


@for_each_source_type
def test_file_with_wrong_hash_is_deleted(server, source_type, output_path):
    server.files["remote.bin"] = CONTENT[::-1]
    with pytest.raises(DubError, match=f"sha256 is not {SHA256}"):
        download_file(get_source(server, source_type), SHA256, output_path)
    assert not list(output_path.parent.glob("[!.]*"))


@for_each_source_type
def test_http_error_status_is_reported(server, source_type, output_path):
    server.files.clear()
    with pytest.raises(DubError, match=r"remote\.bin: the server returned HTTP 403"):
        download_file(get_source(server, source_type), SHA256, output_path)


@for_each_source_type
def test_connection_error_is_reported(server, source_type, output_path):
    server.shutdown()
    server.server_close()
    with pytest.raises(DubError, match=r"ConnectError.*Check the network"):
        download_file(get_source(server, source_type), SHA256, output_path)


@pytest.mark.parametrize("supports_ranges", [True, False])
def test_interrupted_hub_download_is_resumed(server, supports_ranges, output_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.DOWNLOAD_CHUNK_SIZE", 50_000)
    server.supports_ranges = supports_ranges
    server.disconnect_after_bytes = 150_000
    download_file(HUB_FILE, SHA256, output_path)
    assert output_path.read_bytes() == CONTENT
    assert server.downloads == [("remote.bin", None), ("remote.bin", "bytes=150000-")]


@for_each_source_type
def test_download_uses_the_system_trust_store(tls_server, source_type, certificate_authority, output_path, monkeypatch):
    """Simulates python.org's macOS build, where the root certificate is known to truststore but not to OpenSSL."""
    system_context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    certificate_authority.configure_trust(system_context)
    monkeypatch.setattr(truststore, "SSLContext", lambda _: system_context)
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)
    monkeypatch.setattr("httpcore2._ssl.platform", SimpleNamespace(system=lambda: "Darwin"))
    download_file(get_source(tls_server, source_type), SHA256, output_path)
    assert output_path.read_bytes() == CONTENT


@for_each_source_type
def test_untrusted_certificate_is_rejected(tls_server, source_type, output_path):
    with pytest.raises(DubError, match="certificate"):
        download_file(get_source(tls_server, source_type), SHA256, output_path)
