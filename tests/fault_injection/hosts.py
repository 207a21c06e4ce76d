"""MCP hosts for the drill: one that calls /mcp itself, and one that runs a real `caucus bridge`."""

import asyncio
import itertools
import signal
from contextlib import suppress

import orjson

from tests.fault_injection.network import CONNECTION_ERRORS, encode_request, parse_headers, parse_response, start_proxy
from tests.support.hosts import CAUCUS
from tests.support.mcp import LEGACY, MODERN

CLIENT_INFO = {"name": "drill", "version": "1"}
MODERN_META = {
    f"io.modelcontextprotocol/{name}": value
    for name, value in {"protocolVersion": MODERN, "clientInfo": CLIENT_INFO, "clientCapabilities": {}}.items()
}
INITIALIZE_PARAMS = {"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": CLIENT_INFO}
INITIALIZED = {"jsonrpc": "2.0", "method": "notifications/initialized"}
# None closes the bridge's standard input.
STOP_SIGNALS = (None, signal.SIGTERM, signal.SIGKILL)
# The bridge reports these as plain text. The last is a 503 response to a file upload.
RETRYABLE_BRIDGE_ERRORS = ("does not answer", "input was closed", "(unavailable)")


class CallFailedError(Exception):
    """The host got no result. The call may have taken effect."""


class Host:
    def __init__(self, pool, key, era, directory):
        self.pool, self.key, self.era, self.directory = pool, key, era, directory
        self.random, self.counts = pool.random, pool.network.counts
        self.request_ids = itertools.count(1)

    def build_request(self, method, **params):
        meta = {"_meta": MODERN_META} if self.era == MODERN else {}
        return {"jsonrpc": "2.0", "id": next(self.request_ids), "method": method, "params": params | meta}

    async def call_tool(self, tool, arguments, **options):
        response = await self.send_request(self.build_request("tools/call", name=tool, arguments=arguments), **options)
        text = response["result"]["content"][0]["text"]
        if not text.startswith("{"):
            assert any(fragment in text for fragment in RETRYABLE_BRIDGE_ERRORS), text
            raise CallFailedError
        return orjson.loads(text)

    async def sleep_before_retry(self):
        await asyncio.sleep(self.random.uniform(0.02, 0.2))


class DirectHost(Host):
    """In a 2025 session, it repeats a failed request under the same id. A 2026 request is sent once."""

    async def start(self):
        self.calls = set()
        self.headers = {"Authorization": f"Bearer {self.key}", "Accept": "application/json, text/event-stream"}
        self.headers |= {"Caucus-Project": self.directory.name, "MCP-Protocol-Version": self.era}
        if self.era == LEGACY:
            response = await self._send_until_accepted("POST", self.build_request("initialize", **INITIALIZE_PARAMS))
            self.headers["Mcp-Session-Id"] = parse_headers(response)["mcp-session-id"]
            await self._send_until_accepted("POST", INITIALIZED)

    async def stop(self):
        for call in self.calls:
            call.cancel()
        if self.era == LEGACY:
            await self._send_until_accepted("DELETE", None)
        self.pool.close_connections()

    async def send_request(self, request):
        send = self._send_once if self.era == MODERN else self._send_until_accepted
        self.calls.add(call := asyncio.create_task(send("POST", request)))
        await asyncio.wait([call])
        self.calls.discard(call)
        if call.cancelled() or not call.result():
            raise CallFailedError
        return parse_response(call.result())[1]

    async def _send_until_accepted(self, method, message):
        while not (response := await self._send_once(method, message)):
            await self.sleep_before_retry()
        return response

    async def _send_once(self, method, message):
        """Return the HTTP response, or None after a lost connection or a 503."""
        headers, injects_faults = self.headers, True
        if self.era == MODERN:
            headers = headers | {"Mcp-Method": message["method"], "Mcp-Name": message["params"]["name"]}
            # Nothing identifies a 2026 retry, so a late `join(resume=true)` rightly takes the seat from its own retry.
            injects_faults = message["params"]["name"] != "join"
        request = encode_request(method, "/mcp", headers, message)
        with suppress(*CONNECTION_ERRORS):
            response = await self.pool.send_request(request, injects_faults=injects_faults)
            if (status := int(response[9:12])) != 503:
                assert status < 300 or (method, status) == ("DELETE", 405), response
                return response
        return None


class BridgeHost(Host):
    """Runs the bridge in a project directory of its own, behind a proxy that injects the network's faults."""

    proxy = process = None

    async def start(self):
        self.proxy = self.proxy or await start_proxy(self.pool)
        self.directory.mkdir(parents=True, exist_ok=True)
        # A bridge exits if its first request fails.
        while not await self._start_process():
            await self.stop(None)
            await self.sleep_before_retry()

    async def _start_process(self):
        hub_url = f"http://127.0.0.1:{self.proxy.sockets[0].getsockname()[1]}"
        env = {"HOME": str(self.directory), "CAUCUS_HUB_URL": hub_url, "CAUCUS_AGENT_KEY": self.key}
        with (self.directory / "bridge.log").open("ab") as log:
            pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE, "stderr": log}
            self.process = await asyncio.create_subprocess_exec(
                CAUCUS, "bridge", env=env, cwd=self.directory, limit=2**22, **pipes
            )
        self.responses, self.reader = {}, asyncio.create_task(self._read_responses())
        method, params = ("initialize", INITIALIZE_PARAMS) if self.era == LEGACY else ("server/discover", {})
        if "result" not in await self.send_request(self.build_request(method, **params)):
            return False
        if self.era == LEGACY:
            self._write_message(INITIALIZED)
        return True

    async def stop(self, stop_signal):
        """End the bridge. Results that it has already written are still read."""
        if stop_signal:
            self.process.send_signal(stop_signal)
        else:
            self.process.stdin.close()
        await asyncio.wait([self.reader])
        await self.process.wait()
        self.process.stdin.close()
        self.pool.close_connections()

    async def send_request(self, request, cancel_after=None):
        assert not self.reader.done(), f"the bridge in {self.directory} has exited"
        self.responses[request["id"]] = response = asyncio.get_running_loop().create_future()
        self._write_message(request)
        await asyncio.wait([response], timeout=cancel_after)
        if not response.done():
            # As MCP requires, a result that arrives after this is discarded.
            del self.responses[request["id"]]
            params = {"requestId": request["id"]}
            self._write_message({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params})
            self.counts["cancelled calls"] += 1
        if not response.done() or response.cancelled():
            raise CallFailedError
        return response.result()

    def _write_message(self, message):
        if not self.process.stdin.is_closing():
            self.process.stdin.write(orjson.dumps(message) + b"\n")

    async def _read_responses(self):
        while (line := await self.process.stdout.readline()).endswith(b"\n"):
            message = orjson.loads(line)
            if response := self.responses.pop(message["id"], None):
                response.set_result(message)
        for response in self.responses.values():
            response.cancel()
