"""Times a hub as a black box, over the agent API that ours shares with caucus-mcp.

Each delivery is checked: a lost, repeated or altered message fails the run.
"""

import asyncio
import contextlib
import itertools
import json
import statistics
import time
import uuid
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

import aiohttp
import psutil

TEXT = "Proposal: move occurred_at to the envelope and keep the payload flat. " * 4
AGENT_NUMBERS = itertools.count(2)
Json = dict[str, Any]


class Target(NamedTuple):
    url: str
    key: str
    pid: int


class LoadAgent:
    """One agent. Each connects from its own loopback address, to simulate separate hosts."""

    def __init__(self, hub: Target) -> None:
        n = next(AGENT_NUMBERS)
        self.url, self.name, key = hub.url, f"a{n}-{uuid.uuid4().hex[:6]}", hub.key
        source = aiohttp.TCPConnector(local_addr=(f"127.0.{n // 250 % 250}.{n % 250 + 2}", 0))
        self.http = aiohttp.ClientSession(connector=source)
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.seat: Json = {}
        self.token = ""
        self.ack = 0
        self.ids = itertools.count(1)

    async def post(self, path: str, body: Json) -> Json:
        async with self.http.post(self.url + path, json=body, headers=self.headers) as response:
            if response.status != 200:
                raise RuntimeError(f"{path}: {response.status} {await response.text()}")
            return await response.json()

    async def register_seat(self) -> None:
        self.token = (await self.post("/register", {"project": self.name}))["token"]
        self.headers = {"Authorization": f"Bearer {self.token}"}

    async def receive_messages(self) -> list[str]:
        query = {"timeout": 25, "ack_seq": self.ack}
        async with self.http.get(self.url + "/receive", params=query, headers=self.headers) as response:
            response.raise_for_status()
            messages = (await response.json())["messages"]
        self.ack = max([self.ack, *(m["seq"] for m in messages)])
        return [m["content"] for m in messages if m["kind"] == "message"]

    async def call_rpc(self, method: str, params: Json, *, notify: bool = False) -> Json:
        body: Json = {"jsonrpc": "2.0", "method": method, "params": params}
        if not notify:
            body["id"] = next(self.ids)
        async with self.http.post(self.url + "/mcp", json=body, headers=self.headers) as response:
            response.raise_for_status()
            if session := response.headers.get("Mcp-Session-Id"):
                self.headers["Mcp-Session-Id"] = session
            text = await response.text()
        events = [line[5:] for line in text.splitlines() if line.startswith("data:")]
        return {} if notify else json.loads(events[-1] if events else text)["result"]

    async def call_tool(self, name: str, /, **arguments: Any) -> str:
        result = await self.call_rpc("tools/call", {"name": name, "arguments": arguments})
        if result.get("isError"):
            raise RuntimeError(f"{name}: {result}")
        return result["content"][0]["text"]

    async def initialize_session(self) -> Json:
        self.headers["Accept"] = "application/json, text/event-stream"
        client = {"name": "load-generator", "version": "1"}
        params = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
        result = await self.call_rpc("initialize", params)
        self.headers["MCP-Protocol-Version"] = "2025-11-25"
        await self.call_rpc("notifications/initialized", {}, notify=True)
        return result

    async def join_over_mcp(self) -> str:
        await self.initialize_session()
        text = await self.call_tool("join", project=self.name)
        joined = json.loads(text)
        if "error" in joined:
            raise RuntimeError(f"join: {text}")
        self.seat = {"seat": joined["seat"]} if "seat" in joined else {}
        return text

    async def send_message(self, text: str, to: str) -> None:
        if self.token:
            await self.post("/send", {"token": self.token, "to": to, "content": text})
        else:
            await self.call_tool("say", content=text, to=to, **self.seat)

    async def leave_room(self) -> None:
        with contextlib.suppress(Exception):
            await (self.post("/leave", {"token": self.token}) if self.token else self.call_tool("leave", **self.seat))
        await self.http.close()


@contextlib.asynccontextmanager
async def join_agents(hub: Target, count: int, *, mcp: bool = False) -> AsyncIterator[list[LoadAgent]]:
    group = [LoadAgent(hub) for _ in range(count)]
    try:
        for agent in group:
            await (agent.join_over_mcp() if mcp else agent.register_seat())
        yield group
    finally:
        for agent in group:
            await agent.leave_room()


async def receive_expected(agent: LoadAgent, expected: list[str]) -> None:
    received: list[str] = []
    async with asyncio.timeout(120):
        while len(received) < len(expected):
            received += await agent.receive_messages()
    if received != expected:
        raise RuntimeError(f"{agent.name}: messages were lost, repeated, reordered or altered")


async def measure_delivery_spans(hub: Target, *, mcp: bool, listeners: int, count: int) -> list[tuple[float, float]]:
    """Send `count` messages, and return the times at which each was sent and reached the last of `listeners`.

    The first tenth is discarded as warm-up.
    """
    times = []
    async with join_agents(hub, 1, mcp=mcp) as (sender,), join_agents(hub, listeners) as group:
        for i in range(count):
            text = f"{i} {TEXT}"
            receive_tasks = [asyncio.create_task(receive_expected(agent, [text])) for agent in group]
            await asyncio.sleep(0.015 + 0.005 * listeners)
            start = time.perf_counter()
            send_task = asyncio.create_task(sender.send_message(text, "all" if listeners > 1 else group[0].name))
            await asyncio.gather(*receive_tasks)
            times.append((start, time.perf_counter()))
            await send_task
    return times[count // 10 :]


async def measure_latencies(hub: Target, **options: Any) -> list[float]:
    return [(end - start) * 1000 for start, end in await measure_delivery_spans(hub, **options)]


async def measure_median_latency(hub: Target, **options: Any) -> float:
    return statistics.median(await measure_latencies(hub, **options))


async def measure_throughput(hub: Target, *, mcp: bool, pairs: int = 8, count: int = 80) -> float:
    """Return messages delivered per second when each of `pairs` senders sends `count` messages sequentially."""
    texts = [f"{i} {TEXT}" for i in range(count)]

    async def send_all(sender: LoadAgent, reader: LoadAgent) -> None:
        for text in texts:
            await sender.send_message(text, reader.name)

    async with join_agents(hub, pairs, mcp=mcp) as senders, join_agents(hub, pairs) as readers:
        start = time.perf_counter()
        await asyncio.gather(
            *map(send_all, senders, readers, strict=False), *(receive_expected(r, texts) for r in readers)
        )
        return pairs * count / (time.perf_counter() - start)


async def measure_idle_cpu(hub: Target, listeners: int = 400, seconds: int = 5) -> float:
    """Return the hub's CPU usage over `seconds`, in percent of a core, with `listeners` idle long polls."""
    process = psutil.Process(hub.pid)

    async def poll_forever(agent: LoadAgent) -> None:
        while True:
            await agent.receive_messages()

    async with join_agents(hub, listeners) as group:
        receive_tasks = [asyncio.create_task(poll_forever(agent)) for agent in group]
        await asyncio.sleep(5)
        process.cpu_percent()
        await asyncio.sleep(seconds)
        cpu_percent = process.cpu_percent()
        if any(task.done() for task in receive_tasks):
            raise RuntimeError("an idle long poll failed")
        for task in receive_tasks:
            task.cancel()
        return cpu_percent


async def disable_peer_rate_limit(url: str) -> None:
    async with aiohttp.ClientSession() as http:
        with contextlib.suppress(aiohttp.ClientError):
            async with http.ws_connect(url + "/ui") as socket:
                await socket.send_json({"set_rate": {"refill_rate": 1e6, "capacity": 1e6}})
                await asyncio.sleep(0.3)


SCENARIOS = {
    "hop_mcp_ms": lambda hub: measure_median_latency(hub, mcp=True, listeners=1, count=60),
    "hop_rest_ms": lambda hub: measure_median_latency(hub, mcp=False, listeners=1, count=60),
    "fanout50_mcp_ms": lambda hub: measure_median_latency(hub, mcp=True, listeners=50, count=10),
    "mcp_msgs_per_s": lambda hub: measure_throughput(hub, mcp=True),
    "rest_msgs_per_s": lambda hub: measure_throughput(hub, mcp=False),
    "idle400_cpu_pct": measure_idle_cpu,
}
