"""An /mcp endpoint on loopback that hands each tool call to the test, which decides the response."""

import contextlib
import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.mcp import LEGACY

TIMEOUT = 30


class MockRequest(BaseHTTPRequestHandler):
    def do_POST(self):
        self.message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.is_answered = threading.Event()
        match self.message["method"]:
            case "initialize":
                self.send_result({"protocolVersion": LEGACY}, {"Mcp-Session-Id": "session"})
            case "tools/call":
                self.server.tool_calls.put(self)
                self.is_answered.wait(TIMEOUT)
            case "notifications/caucus/heartbeat":
                self.send_status(202, {"Caucus-Confirmed": self.headers.get("Caucus-Receipts", "")})
                self.server.heartbeats.put(self)
            case _:
                self.send_status(202)

    def do_DELETE(self):
        self.is_answered = threading.Event()
        self.server.deletions.append(self)
        self.send_status(self.server.delete_status)

    @property
    def number(self):
        return int(self.headers["Caucus-Request"])

    @property
    def pending_numbers(self):
        return {int(number) for number in self.headers.get("Caucus-Pending", "").split(",") if number}

    @property
    def receipts(self):
        return set(self.headers.get("Caucus-Receipts", "").split(",")) - {""}

    def send_status(self, status, headers=None, body=b"", missing_byte_count=0):
        echo = {"Caucus-Connection": self.headers["Caucus-Connection"]} if self.server.echoes_connection else {}
        with contextlib.suppress(OSError):
            self.send_response(status)
            for name, value in (echo | (headers or {}) | {"Content-Length": len(body) + missing_byte_count}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)
        self.is_answered.set()

    def send_result(self, result, headers=None, **options):
        body = json.dumps({"jsonrpc": "2.0", "id": self.message["id"], "result": result}).encode()
        self.send_status(200, headers, body, **options)

    def send_batch(self, receipt, text="", **options):
        self.send_result({"content": [{"text": json.dumps(text)}]}, {"Caucus-Receipt": receipt}, **options)

    def log_message(self, *arguments):
        pass


class MockHub(ThreadingHTTPServer):
    block_on_close = False

    def __init__(self):
        super().__init__(("127.0.0.1", 0), MockRequest)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.tool_calls, self.heartbeats, self.deletions = queue.Queue(), queue.Queue(), []
        self.echoes_connection, self.delete_status = True, 204
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def take_tool_call(self):
        return self.tool_calls.get(timeout=TIMEOUT)

    def take_heartbeat(self):
        return self.heartbeats.get(timeout=TIMEOUT)
