"""`caucus bridge`, on real pipes and with a real hub."""

import json
import signal
import subprocess
import sys

import psutil
import pytest
from mcp import Client, StdioServerParameters

from caucus_client.host_process import is_alive
from rooms.actions import keys
from tests.client.bridge.bridge_host import BridgeHost, build_patched_command
from tests.client.host_driver import get_seats, is_listening
from tests.support.hosts import CAUCUS
from tests.support.hub import RoomFixture, wait_until
from tests.support.mcp import LEGACY, MODERN, McpClient

pytestmark = pytest.mark.once


def start_host(machine, room_fixture, *options, **keywords):
    return BridgeHost(machine, room_fixture.hub.url, room_fixture.key, *options, **keywords)


@pytest.mark.anyio
@pytest.mark.parametrize("era", [MODERN, LEGACY])
async def test_the_sdks_client_gets_the_hubs_own_tools_and_a_seat_named_after_the_directory(machine, room_fixture, era):
    env = machine.env | {"CAUCUS_HUB_URL": room_fixture.hub.url, "CAUCUS_AGENT_KEY": room_fixture.key}
    server = StdioServerParameters(command=CAUCUS, args=["bridge"], env=env, cwd=machine.work)
    async with Client(server, mode="auto" if era == MODERN else "legacy") as client:
        assert client.protocol_version == era
        hub_tools = McpClient(room_fixture.hub, room_fixture.key).call_method("tools/list")["tools"]
        assert [tool.name for tool in (await client.list_tools()).tools] == [tool["name"] for tool in hub_tools]
        joined = json.loads((await client.call_tool("join", {})).content[0].text)
        room_fixture.join_agent("peer").say("work", content := "Привет\r\n\u2028\x1b[2J")
        result = json.loads((await client.call_tool("listen", {"seat": joined["seat"]})).content[0].text)
    assert joined["project"] == "work" and result["messages"][0]["content"] == content


def test_a_wait_blocks_no_other_call_and_cancelling_it_consumes_nothing(machine, room_fixture):
    host, peer = start_host(machine, room_fixture, "--folder", machine.root / "my api"), room_fixture.join_agent("peer")
    name = host.call_tool("join")["project"]
    assert name.startswith("my") and name.endswith("api")
    request_id = host.start_call("listen", timeout=3600)
    wait_until(lambda: is_listening(room_fixture, name))
    assert host.call_tool("whoami")["joined_as"] == name
    host.cancel_call(request_id)
    wait_until(lambda: not is_listening(room_fixture, name))
    peer.say(name, "Kept")
    assert host.read_contents() == ["Kept"]


def test_once_its_host_has_closed_the_next_takes_the_seat_back_by_name(machine, room_fixture):
    first, second = start_host(machine, room_fixture), start_host(machine, room_fixture)
    first.call_tool("join", project="api")
    assert second.call_tool("join", project="api")["error"] == "name_in_use"
    assert first.close_input() == 0
    assert second.call_tool("join", project="api")["project"] == "api"


def test_a_request_that_is_too_large_gets_a_response_that_names_the_limit(machine, room_fixture):
    host = start_host(machine, room_fixture)
    request_id, response = host.start_call("say", to="all", content="x" * 300_000), host.read_message()
    assert response["id"] == request_id and "262144" in json.dumps(response)
    assert host.call_tool("join")["joined"]


def test_it_responds_and_exits_after_3000_warnings_that_nobody_reads(machine, room_fixture):
    host = start_host(machine, room_fixture, stderr=subprocess.PIPE)
    for _ in range(3000):
        host.write_message(b"not json")
        assert host.read_message()["error"]["code"] == -32700
    assert host.call_tool("join")["joined"]
    assert host.close_input() == 0
    assert 0 < host.process.stderr.read().count(b"\n") < 3000, "the log's pipe never filled"


def test_it_exits_when_its_host_dies_though_its_input_stays_open(machine, room_fixture):
    wrapper = [sys.executable, "-c", "import subprocess, sys; subprocess.run(sys.argv[1:])"]
    host = start_host(machine, room_fixture, command=[*wrapper, CAUCUS])
    (bridge,) = psutil.Process(host.process.pid).children()
    machine.orphans.append(bridge)
    host.call_tool("join")
    host.start_call("listen", timeout=3600)
    wait_until(lambda: is_listening(room_fixture, "work"))
    host.process.kill()
    wait_until(lambda: not is_alive(bridge) and not is_listening(room_fixture, "work"))


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGKILL])
def test_a_restarted_host_gets_its_seat_back_with_only_the_unread_messages(machine, room_fixture, stop_signal):
    command = build_patched_command(heartbeat__RECEIPT_FLUSH_DELAY=3600)
    first, peer = start_host(machine, room_fixture, command=command), room_fixture.join_agent("peer")
    first.call_tool("join")
    peer.say("work", "read")
    assert first.read_contents() == ["read"]
    first.wait_for_bookkeeping()
    first.process.send_signal(stop_signal)
    first.process.wait()
    peer.say("all", "unread")
    second = start_host(machine, room_fixture)
    assert second.call_tool("join")["project"] == "work"
    assert second.read_contents() == ["unread"]


def test_an_open_wait_survives_a_hub_that_is_killed_and_restarts_with_a_new_secret(machine, isolated_hub):
    room_fixture = RoomFixture.create_with_commands(isolated_hub)
    host = start_host(machine, room_fixture, command=build_patched_command(hub_client__RETRY_TIMEOUT=3600))
    host.call_tool("join")
    request_id = host.start_call("listen", timeout=3600)
    wait_until(lambda: is_listening(room_fixture, "work"))
    isolated_hub.kill()
    isolated_hub.env["CAUCUS_SECRET_KEY"] = "a-different-secret-" * 4
    isolated_hub.start()
    room_fixture.join_agent("peer").say("work", "Back")
    assert [message["content"] for message in host.read_result(request_id)["messages"]] == ["Back"]
    assert set(get_seats(room_fixture)) == {"work", "peer"}


def test_it_uses_the_key_that_setup_stored_after_the_old_one_was_rejected(machine, room_fixture):
    def store_key(key):
        code = "import sys; from caucus_client import config; config.save_key(*sys.argv[1:])"
        machine.run(sys.executable, "-c", code, room_fixture.hub.url, key).check_returncode()

    old_key, old_token = keys.issue_key(room_fixture.room, room_fixture.owner, actor=room_fixture.owner)
    store_key(old_token)
    host = BridgeHost(machine, room_fixture.hub.url, None)
    assert host.call_tool("list_channels")["channels"] == {}
    keys.revoke_key(old_key, actor=room_fixture.owner)
    host.start_call("join")
    assert "refuses the key" in host.read_error_text()
    store_key(room_fixture.key)
    assert host.call_tool("join")["project"] == "work"
