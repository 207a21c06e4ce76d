"""A webhook receiver and an OpenID Connect provider, both on loopback."""

import os
import socket
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.hub import wait_until
from tests.support.tools import OIDC_PROVIDER, ROOT, install_npm_packages, require_program

CLIENT_SECRET = "client-secret-of-the-upgrade-test"


class WebhookHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append((self.rfile.read(int(self.headers["Content-Length"])), dict(self.headers)))
        self.send_response(204)
        self.end_headers()


@contextmanager
def run_webhook_receiver():
    """Yield a server with a `url`, whose `requests` lists the (body, headers) that it received."""
    with ThreadingHTTPServer(("127.0.0.1", 0), WebhookHandler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}/hook"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def build_oidc_environment(port):
    return {
        "CAUCUS_OIDC_ISSUER": f"http://127.0.0.1:{port}",
        "CAUCUS_OIDC_CLIENT_ID": "caucus",
        "CAUCUS_OIDC_CLIENT_SECRET": CLIENT_SECRET,
    }


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def run_oidc_provider(port, hub):
    callback_url = f"{hub.url}/accounts/oidc/sso/callback/"
    command = [
        require_program("node"),
        ROOT / "tests/operator_accounts/oidc_provider.cjs",
        str(port),
        CLIENT_SECRET,
        callback_url,
    ]
    with subprocess.Popen(
        command, env={"PATH": os.environ["PATH"], "NODE_PATH": str(install_npm_packages(OIDC_PROVIDER))}
    ) as process:
        try:
            wait_until(lambda: is_listening(port), 60)
            yield
        finally:
            process.kill()
