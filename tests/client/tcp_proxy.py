"""A TCP proxy to a hub on loopback, with optional TLS, that can drop connections or stop responding."""

import contextlib
import select
import socket
import socketserver
import ssl
import subprocess
import threading

from tests.support.tools import require_program


def create_certificate(directory):
    """Write a key and a certificate for 127.0.0.1 to one file in `directory`, named by its OpenSSL subject hash."""
    directory.mkdir()
    openssl, pem = require_program("openssl"), directory / "new.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=hub -days 2 -addext"
    subprocess.run(
        [openssl, *request.split(), "subjectAltName=IP:127.0.0.1", "-keyout", pem, "-out", pem],
        check=True,
        capture_output=True,
    )
    digest = subprocess.check_output([openssl, "x509", "-hash", "-noout", "-in", pem], text=True).strip()
    return pem.rename(directory / f"{digest}.0")


class TcpProxy(socketserver.ThreadingTCPServer):
    """`state` is "up", "down" (disconnects) or "silent" (never answers)."""

    daemon_threads, block_on_close = True, False

    def __init__(self, hub, certificate=None):
        super().__init__(("127.0.0.1", 0), None)
        self.hub, self.state, self.connection_count, self.tls = hub, "up", 0, None
        self.url = f"http{'s' if certificate else ''}://127.0.0.1:{self.server_address[1]}"
        if certificate:
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.tls.load_cert_chain(certificate)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.state = "down"
        self.shutdown()
        self.server_close()

    def finish_request(self, client, address):
        self.connection_count += 1
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with (
            contextlib.suppress(OSError),
            socket.create_connection(("127.0.0.1", self.hub.port)) as hub,
            self.tls.wrap_socket(client, server_side=True) if self.tls else client as link,
        ):
            self.forward_traffic({link: hub, hub: link})

    def forward_traffic(self, peer_sockets):
        while self.state != "down":
            for end in select.select(list(peer_sockets), [], [], 0.05)[0]:
                if not (data := end.recv(65536)):
                    return
                if self.state == "up":
                    peer_sockets[end].sendall(data)
