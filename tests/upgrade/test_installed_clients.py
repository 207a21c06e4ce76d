"""What the release's `caucus setup` installed keeps working when the hub, and then the client, is upgraded."""

import itertools
import json
import subprocess
import tomllib
import uuid

import pytest

from tests.support.hosts import CAUCUS, Machine
from tests.support.hub import Hub, RoomFixture
from tests.support.mcp import LEGACY
from tests.upgrade.release import ReleasedHub, copy_address, install_release

pytestmark = pytest.mark.once

# Each host's file of MCP servers and file of hooks, relative to the project directory.
CONFIG_FILES = {
    "claude": (".mcp.json", ".claude/settings.local.json"),
    "codex": (".codex/config.toml", ".codex/hooks.json"),
    "gemini": (".gemini/settings.json", ".gemini/settings.json"),
}
SETUP_COMMAND = ["caucus", "setup", *(f"--host={host}" for host in CONFIG_FILES)]
GEMINI_EVENTS = {"PreToolUse": "BeforeTool", "PostToolUse": "AfterTool"}


def read_config(machine, name):
    text = (machine.work / name).read_text()
    return tomllib.loads(text) if name.endswith(".toml") else json.loads(text)


def get_hook_commands(machine, host, event):
    groups = read_config(machine, CONFIG_FILES[host][1])["hooks"][event]
    return [hook["command"] for group in groups for hook in group["hooks"] if not hook.get("async")]


class Conversation:
    """Runs the bridge and hook commands that `host`'s config files name, as the host would, and joins as `name`."""

    def __init__(self, machine, host, name):
        self.machine, self.host, self.name = machine, host, name
        self.session_id, self.request_ids = str(uuid.uuid4()), itertools.count()
        config = read_config(machine, CONFIG_FILES[host][0])
        server = config["mcp_servers" if host == "codex" else "mcpServers"]["caucus"]
        self.bridge = machine.spawn([server["command"], *server["args"]], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.send_request(
            "initialize", protocolVersion=LEGACY, capabilities={}, clientInfo={"name": host, "version": "1"}
        )
        self.write_message(method="notifications/initialized")
        content = self.send_request("tools/call", name="join", arguments={"project": name})["content"]
        tool_response = {"claude": content, "codex": {"content": content}, "gemini": {"llmContent": content}}[host]
        tool_name = "mcp_caucus_join" if host == "gemini" else "mcp__caucus__join"
        self.run_hook("PostToolUse", tool_name=tool_name, tool_response=tool_response)

    def write_message(self, **message):
        self.bridge.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.bridge.stdin.flush()

    def send_request(self, method, /, **params):
        self.write_message(id=(request_id := next(self.request_ids)), method=method, params=params)
        return next(response for response in map(json.loads, self.bridge.stdout) if response.get("id") == request_id)[
            "result"
        ]

    def call_tool(self, name, /, **arguments):
        return json.loads(self.send_request("tools/call", name=name, arguments=arguments)["content"][0]["text"])

    def run_hook(self, event, **fields):
        """Return the standard output of the one synchronous hook for `event`."""
        event = GEMINI_EVENTS[event] if self.host == "gemini" else event
        (command,) = get_hook_commands(self.machine, self.host, event)
        fields |= {"hook_event_name": event, "session_id": self.session_id, "cwd": str(self.machine.work)}
        result = self.machine.run("sh", "-c", command, stdin=json.dumps(fields))
        assert result.returncode == 0, result.stderr
        return result.stdout


def assert_conversations_work(room_fixture, peer, conversations):
    """Assert that each conversation is notified of a message, reads it once, replies, and obeys a stop."""
    for conversation in conversations:
        content = f"message {uuid.uuid4()}"
        peer.say(conversation.name, content)
        event = "PostToolUse" if conversation.host == "gemini" else "PreToolUse"
        assert "1 unread" in conversation.run_hook(event, tool_name="Bash")
        for expected in ([content], []):
            messages = conversation.call_tool("listen", timeout=0)["messages"]
            assert [message["content"] for message in messages] == expected
        conversation.call_tool("say", to=peer.name, content="reply")
        assert [(message["sender"], message["content"]) for message in peer.read()] == [(conversation.name, "reply")]
    for action, is_denied in (("stop", True), ("resume", False)):
        room_fixture.send_control(action)
        for conversation in conversations:
            assert ('"deny"' in conversation.run_hook("PreToolUse", tool_name="Bash")) == is_denied


def test_the_release_environment_imports_the_release():
    command = [install_release() / "python", "-I", "-c", "import rooms; print(rooms.__file__)"]
    assert subprocess.check_output(command, text=True).startswith(str(install_release().parent))


def test_an_installation_survives_the_hubs_upgrade_and_then_its_own(tmp_path):
    with Machine(tmp_path / "machine") as machine:
        executable = machine.root / "bin/caucus"
        executable.symlink_to(install_release() / "caucus")
        with ReleasedHub(tmp_path) as released_hub:
            room_fixture = RoomFixture.create_with_commands(released_hub)
            machine.run(*SETUP_COMMAND, "--hub", released_hub.url, CAUCUS_AGENT_KEY=room_fixture.key).check_returncode()
            running = [Conversation(machine, host, f"running-{host}") for host in CONFIG_FILES]

        with copy_address(released_hub, Hub(tmp_path)) as hub:
            room_fixture = RoomFixture(
                hub, room_fixture.key, room_fixture.owner_client.bearer, room_fixture.name, room_fixture.user
            )
            peer = room_fixture.join_agent("peer")
            # The released bridges and hooks, in conversations from before and after the hub's upgrade.
            assert_conversations_work(
                room_fixture, peer, [*running, Conversation(machine, "claude", "released-client")]
            )

            # The current hooks read the release's conversation state, and the current bridge reads its stored key.
            executable.unlink()
            executable.symlink_to(CAUCUS)
            started = [Conversation(machine, host, f"current-{host}") for host in CONFIG_FILES]
            assert_conversations_work(room_fixture, peer, running + started)

            # The current setup recognizes the release's entries: it adds no duplicates, and removes them all.
            machine.run(*SETUP_COMMAND).check_returncode()
            assert len(get_hook_commands(machine, "claude", "PreToolUse")) == 1
            machine.run(*SETUP_COMMAND, "--uninstall").check_returncode()
            files = [path for path in machine.work.rglob("*") if path.is_file()]
            assert [path for path in files if "caucus" in path.read_text()] == []
