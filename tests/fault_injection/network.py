"""HTTP/1.1 connections to the hub that fail at random, and a proxy that puts a bridge's requests on them."""

import asyncio
from collections import Counter
from contextlib import suppress
from math import inf

import orjson

CONNECTION_ERRORS = (OSError, EOFError)
DISCONNECT, TRUNCATE, IGNORE, DELAY = NETWORK_FAULTS = (
    "disconnects before the response",
    "truncated responses",
    "unread responses",
    "delayed requests",
)


class InjectedFaultError(ConnectionError):
    """`partial_response` is what arrived before the connection was closed."""

    def __init__(self, partial_response=b""):
        self.partial_response = partial_response


class Network:
    """The state that all clients share."""

    def __init__(self, port, fault_probability=0):
        self.port, self.fault_probability = port, fault_probability
        self.counts = Counter()
        self.delayed_requests = set()
        # Senders wait while the agents have sent this many messages.
        self.send_limit = inf


def encode_request(method, target, headers, body=None):
    """`body` is sent as JSON unless it is bytes."""
    content = body if isinstance(body, bytes) else b"" if body is None else orjson.dumps(body)
    headers = {"Host": "127.0.0.1", "Content-Type": "application/json", "Content-Length": len(content)} | headers
    header_lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"{method} {target} HTTP/1.1\r\n{header_lines}\r\n".encode() + content


def parse_headers(http_message):
    lines = http_message.partition(b"\r\n\r\n")[0].decode().split("\r\n")[1:]
    return {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}


def parse_response(response):
    """Return the status and the JSON body."""
    return int(response[9:12]), orjson.loads(response.partition(b"\r\n\r\n")[2] or b"null")


async def read_http_message(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    headers = parse_headers(head)
    if headers.get("transfer-encoding") == "chunked":
        return head + await reader.readuntil(b"0\r\n\r\n")
    return head + await reader.readexactly(int(headers.get("content-length", 0)))


class ConnectionPool:
    """One client's connections. It reuses those whose last exchange succeeded."""

    def __init__(self, network, random, faults=NETWORK_FAULTS):
        self.network, self.random, self.faults, self.idle_streams = network, random, faults, []

    async def send_request(self, request, *, injects_faults=True):
        """Return the whole response, or raise one of CONNECTION_ERRORS."""
        writer = None
        try:
            reader, writer = await self._get_streams()
            if not injects_faults or self.random.random() >= self.network.fault_probability:
                writer.write(request)
                response = await read_http_message(reader)
                self.idle_streams.append((reader, writer))
                writer = None
                self.network.counts["503 responses"] += response[9:12] == b"503"
                return response
            self.network.counts[fault := self.random.choice(self.faults)] += 1
            sent_length = self.random.randrange(1, len(request)) if fault == DELAY else len(request)
            writer.write(request[:sent_length])
            if fault == TRUNCATE:
                response = await read_http_message(reader)
                raise InjectedFaultError(response[: self.random.randrange(len(response))])
            if fault == DISCONNECT:
                await asyncio.sleep(self.random.uniform(0, 0.05))
            else:
                task = asyncio.create_task(_finish_request(writer, request[sent_length:], self.random.uniform(0.05, 2)))
                self.network.delayed_requests.add(task)
                task.add_done_callback(self.network.delayed_requests.discard)
                writer = None
            raise InjectedFaultError
        except CONNECTION_ERRORS as error:
            self.network.counts["lost connections"] += not isinstance(error, InjectedFaultError)
            raise
        finally:
            if writer:
                writer.transport.abort()

    async def _get_streams(self):
        if self.idle_streams:
            return self.idle_streams.pop()
        return await asyncio.open_connection("127.0.0.1", self.network.port)

    def close_connections(self):
        while self.idle_streams:
            self.idle_streams.pop()[1].transport.abort()


async def _finish_request(writer, remainder, delay):
    """Send the rest of a request after its client has retried it, and never read the response."""
    await asyncio.sleep(delay)
    with suppress(*CONNECTION_ERRORS):
        writer.write(remainder)
        await writer.drain()
    await asyncio.sleep(0.5)
    writer.transport.abort()


async def start_proxy(pool):
    """Return a server on loopback that forwards each request through `pool`."""

    async def forward_request(request, writer):
        try:
            writer.write(await pool.send_request(request))
        except CONNECTION_ERRORS as error:
            writer.write(getattr(error, "partial_response", b""))
            writer.close()

    async def serve_connection(reader, writer):
        forwarding = None
        with suppress(*CONNECTION_ERRORS):
            while True:
                # Reading on shows when the client disconnects, which the hub must then see too.
                forwarding = asyncio.create_task(forward_request(await read_http_message(reader), writer))
        if forwarding:
            forwarding.cancel()
        writer.close()

    return await asyncio.start_server(serve_connection, "127.0.0.1")
