"""An HTTP server on the loopback address that imitates the Hugging Face Hub and plain file hosts."""

import hashlib
import threading
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from huggingface_hub import close_session, constants

HUB_REVISION = "0123456789abcdef0123456789abcdef01234567"
METADATA_TIMEOUT_S = 10


class FileRequestHandler(BaseHTTPRequestHandler):
    """Redirects any path that ends in a file's name to /storage/NAME, as the hub does."""

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        name = self.path.rpartition("/")[2]
        if name not in self.server.files:
            self.send_reply(HTTPStatus.FORBIDDEN)
            return
        content = self.server.files[name]
        headers = {
            "X-Repo-Commit": HUB_REVISION,
            "X-Linked-Etag": hashlib.sha256(content).hexdigest(),
            "X-Linked-Size": len(content),
        }
        if not self.path.startswith("/storage/"):
            self.send_reply(HTTPStatus.FOUND, headers=headers | {"Location": f"{self.server.url}/storage/{name}"})
            return
        range_header = self.headers["Range"]
        if self.command == "GET":
            self.server.downloads.append((name, range_header))
        if range_header and self.server.supports_ranges:
            start = int(range_header.removeprefix("bytes=").removesuffix("-"))
            self.send_reply(HTTPStatus.PARTIAL_CONTENT, content[start:], headers)
        else:
            self.send_reply(HTTPStatus.OK, content, headers)

    def send_reply(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET" and body:
            self.wfile.write(body[: self.server.disconnect_after_bytes])
            self.server.disconnect_after_bytes = None

    def log_message(self, *_):
        pass


@contextmanager
def serve_files(monkeypatch, ssl_context=None):
    """Yield a running server that the hub client is redirected to. It uses TLS if `ssl_context` is given.

    Attributes of the server:
        url: the base URL.
        files: maps each file name to its content.
        downloads: the file name and Range header of each download.
        supports_ranges: whether the Range header is honored.
        disconnect_after_bytes: if set, the next download is truncated to this size.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), FileRequestHandler) as server:
        if ssl_context:
            server.socket = ssl_context.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if ssl_context else 'http'}://127.0.0.1:{server.server_port}"
        server.files = {}
        server.downloads = []
        server.supports_ranges = True
        server.disconnect_after_bytes = None

        monkeypatch.setenv("no_proxy", "127.0.0.1")
        url_template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url_template)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", METADATA_TIMEOUT_S)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        close_session()  # the shared client reads proxy and TLS settings when it is created

        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
            close_session()
