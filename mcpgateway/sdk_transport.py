"""Passes one request to the MCP SDK's Streamable HTTP transport, and collects its response."""

import asyncio
from typing import Any, NamedTuple

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from mcpgateway.server import server
from rooms.api import http
from rooms.runtime import runtime


class HttpResponse(NamedTuple):
    status: int
    headers: list[tuple[bytes, bytes]]
    body: bytes


class SdkTransport:
    def __init__(self) -> None:
        self._task: asyncio.Task[None] | None = None

    def _start_manager(self) -> asyncio.Task[None]:
        # Waits end within 50 seconds, so a response is always one JSON object and never a stream.
        self._manager = StreamableHTTPSessionManager(server, stateless=True, json_response=True)
        self._is_running = asyncio.Event()

        async def run_manager() -> None:
            async with self._manager.run():
                self._is_running.set()
                await asyncio.Future()

        return runtime.start_task(run_manager())

    async def handle_request(self, scope: http.Scope, body: bytes) -> HttpResponse:
        # Daphne has no lifespan events, so the first request starts the manager.
        if self._task is None or self._task.done():
            self._task = self._start_manager()
        await self._is_running.wait()
        request_messages: list[Any] = [{"type": "http.request", "body": body}]
        response_messages: list[Any] = []

        async def receive_message() -> Any:
            # `ClientConnection` watches for the disconnect. Told of one, the SDK would cancel its response.
            return request_messages.pop() if request_messages else await asyncio.Future()

        async def collect_message(message: Any) -> None:
            response_messages.append(message)

        await self._manager.handle_request(scope, receive_message, collect_message)
        start, *chunks = response_messages
        return HttpResponse(
            start["status"], list(start["headers"]), b"".join(chunk.get("body", b"") for chunk in chunks)
        )
