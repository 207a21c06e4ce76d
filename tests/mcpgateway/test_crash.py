import asyncio
import random

import pytest
from mcp.shared.exceptions import MCPError

from tests.support.hub import RoomFixture
from tests.support.mcp import LEGACY, MODERN, open_sdk_client

pytestmark = pytest.mark.anyio
COUNT, KILLS = 120, 3


async def retry_call(call, tool, **arguments):
    """Call until the hub answers, as a host's user or model would."""
    while True:
        try:
            result = await call(tool, **arguments)
        except MCPError:
            await asyncio.sleep(0.1)
        else:
            assert "error" not in result, result
            return result


async def test_conversations_survive_sigkill_during_traffic(isolated_hub):
    hub, room_fixture, rng = isolated_hub, RoomFixture.create_with_commands(isolated_hub), random.Random(7)
    hub.run_management_command("room", room_fixture.name, "--rate", 10**6, "--burst", 10**6, "--loop-guard", 0)
    texts = [f" {number}\r\n{'ü' * rng.randrange(2_000)} " for number in range(COUNT)]
    received = {"api": [], "web": []}

    async def send_messages(call, to):
        for number, text in enumerate(texts):
            await retry_call(call, "say", to=to, content=text, idempotency_key=str(number))

    async def receive_messages(call, name):
        position = 0
        while len(received[name]) < COUNT:
            for message in (await retry_call(call, "listen", timeout=5, after=position))["messages"]:
                received[name].append(message["content"])
                position = message["seq"]

    async def restart_hub():
        hub.kill()
        await asyncio.to_thread(hub.start)

    async def inject_crashes():
        for kill in range(1, KILLS + 1):
            while len(received["web"]) < kill * COUNT // (KILLS + 2):
                await asyncio.sleep(0.001)
            assert len(received["web"]) < COUNT
            await restart_hub()

    async with (
        open_sdk_client(hub, room_fixture.key, MODERN) as api,
        open_sdk_client(hub, room_fixture.key, LEGACY) as web,
    ):
        await api("join", project="api"), await web("join", project="web")
        await asyncio.gather(
            send_messages(api, "web"),
            send_messages(web, "api"),
            receive_messages(api, "api"),
            receive_messages(web, "web"),
            inject_crashes(),
        )
        assert received == {"api": texts, "web": texts}

        await api("say", to="web", content="unread at the crash")
        room_fixture.send_control("stop")
        await restart_hub()
        assert (await retry_call(web, "listen"))["stop"] is True
        room_fixture.send_control("resume")
        assert [message["content"] for message in (await web("listen"))["messages"]] == ["unread at the crash"]
