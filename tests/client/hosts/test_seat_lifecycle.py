"""A seat and its brake across /clear, restarts and key rotation."""

import json
import os
import re
import time

import pytest

from tests.client.hook_driver import HookDriver, get_context, get_denial_reason
from tests.client.host_driver import TIMEOUT, get_seats, is_listening, run_before_step
from tests.client.scenarios import add_worktree, rotate_key
from tests.support.hub import ApiClient, wait_until
from tests.support.mcp import McpClient

pytestmark = pytest.mark.once


def is_closed(machine, room_fixture):
    """Whether the hub reports the seat of the most recent `join` on `machine` as closed."""
    path = max(machine.home.glob(".caucus/conversations/*/seat"), key=lambda path: path.stat().st_mtime)
    return (
        ApiClient(room_fixture.hub, json.loads(path.read_text())["token"]).get("/wait", timeout=0).get("closed", False)
    )


def submit_line(agent, terminal, line, is_submitted):
    """Send `line` and wait for `is_submitted`. Gemini CLI ignores an Enter that closely follows a paste."""
    terminal.send(line)

    def poll_or_press_enter():
        time.sleep(0.3)
        if not (result := is_submitted()) and agent.host == "gemini":
            os.write(terminal.primary_fd, b"\r")
        return result

    wait_until(poll_or_press_enter, TIMEOUT)


def wait_until_idle(agent, terminal, expected_text):
    """Wait until the terminal shows `expected_text` and no conversation has a turn in progress."""
    wait_until(
        lambda: expected_text in terminal.get_text() and not list(agent.home.glob(".caucus/*/*/active")), TIMEOUT
    )


@pytest.mark.parametrize("host", ["claude", "codex", "gemini"])
def test_seat_persists_through_a_worktree_conversations_lifecycle(create_host_driver, room_fixture, host):
    agent, peer = create_host_driver(host), room_fixture.join_agent("peer")
    worktree = add_worktree(agent, "shop")
    agent.run_setup(room_fixture)
    # Claude Code's settings also cover a worktree that is added after setup.
    agent.work = add_worktree(agent, "later/shop", "--detach") if host == "claude" else worktree
    if host == "codex":
        agent.trust_hooks()
    command = [*agent.build_command(), *{"claude": [], "codex": ["--no-daemon"], "gemini": ["-i"]}[host]]
    steps = [
        agent.make_tool_step("join"),
        agent.make_tool_step("claim", name="backend/"),
        agent.make_shell_step("running"),
        {"text": "FIRST-END"},
    ]
    terminal = agent.open_terminal(*steps, command=command)
    wait_until_idle(agent, terminal, "FIRST-END")
    assert agent.has_file("running") and get_seats(room_fixture)["shop"]["has_brake"]

    submit_line(agent, terminal, "/clear", lambda: is_closed(agent, room_fixture))
    # Gemini CLI discards input until /clear has redrawn its header and prompt.
    wait_until(lambda: host != "gemini" or re.search("GeminiCLI.*Typeyourmessage", terminal.get_text()), TIMEOUT)
    peer.say("shop", "SENT-AFTER-CLEAR")

    def rotate_key_and_stop():
        assert (
            "SENT-AFTER-CLEAR" in agent.model.get_request_text() and "FIRST-END" not in agent.model.get_request_text()
        )
        assert peer.post("/claims", name="backend/")["held_by"] == "shop"
        rotate_key(room_fixture)
        room_fixture.send_control("stop", reason="Leaked key")

    agent.model.steps[:] = [
        agent.make_tool_step("join"),
        agent.make_tool_step("listen"),
        run_before_step(rotate_key_and_stop, agent.make_shell_step("stopped")),
    ]
    submit_line(agent, terminal, "join again", lambda: len(agent.model.steps) < 3)
    wait_until(lambda: "Leakedkey" in terminal.get_text() or agent.has_file("stopped") or agent.model.failures, TIMEOUT)
    assert not agent.has_file("stopped") and set(get_seats(room_fixture)) == {"peer", "shop"}

    # The running host joins with the new key.
    room_fixture.send_control("resume")
    agent.run_setup(room_fixture)
    room_fixture.owner_client.post("/speak", to="shop", content="SENT-AFTER-ROTATION")
    wait_until_idle(agent, terminal, "Leakedkey")
    agent.model.steps[:] = [agent.make_tool_step("join"), agent.make_tool_step("listen"), {"text": "THIRD-END"}]
    submit_line(agent, terminal, "use the new key", lambda: len(agent.model.steps) < 3)
    wait_until_idle(agent, terminal, "THIRD-END")
    assert "SENT-AFTER-ROTATION" in agent.model.get_request_text()

    terminal.process.terminate()
    terminal.process.wait(TIMEOUT)
    wait_until(lambda: is_closed(agent, room_fixture), TIMEOUT)
    room_fixture.owner_client.post("/speak", to="shop", content="SENT-AFTER-EXIT")
    agent.run_turn(agent.make_tool_step("join"), agent.make_tool_step("listen"))
    assert "SENT-AFTER-EXIT" in agent.model.get_request_text() and set(get_seats(room_fixture)) == {"peer", "shop"}


@pytest.mark.parametrize("is_stopped_first", [True, False])
def test_a_stop_before_or_after_key_rotation_denies_tools_until_the_room_resumes(
    machine, room_fixture, is_stopped_first
):
    conversation = HookDriver(machine).join(room_fixture.hub, room_fixture.key, "api")
    if is_stopped_first:
        room_fixture.send_control("stop")
    rotate_key(room_fixture)
    if not is_stopped_first:
        assert ["Your key was revoked" in get_context(conversation.run_shell_hook()) for _ in range(2)] == [True, False]
        room_fixture.send_control("stop")
    assert all("Stopped by alice" in get_denial_reason(conversation.run_shell_hook()) for _ in range(2))
    join_event = {"tool_name": conversation.get_tool_name("join"), "tool_input": {}}
    assert get_denial_reason(conversation.run_hook("PreToolUse", **join_event))
    room_fixture.send_control("resume")
    assert not get_denial_reason(conversation.run_shell_hook())
    assert conversation.run_hook("PreToolUse", **join_event)["hookSpecificOutput"]["updatedInput"]["project"] == "api"


def test_a_conversation_with_a_revoked_key_does_not_take_its_seat_from_a_successor(machine, room_fixture):
    previous = HookDriver(machine).join(room_fixture.hub, room_fixture.key, "api")
    room_fixture.send_control("pause")
    rotate_key(room_fixture)
    HookDriver(machine).join(room_fixture.hub, room_fixture.key, "api")
    room_fixture.send_control("resume")
    response = previous.run_hook("PreToolUse", tool_name=previous.get_tool_name("join"), tool_input={})
    arguments = response["hookSpecificOutput"].get("updatedInput", {"project": "api"})
    assert McpClient(room_fixture.hub, room_fixture.key)("join", **arguments)["error"] == "name_in_use"


def test_session_end_closes_the_seat_and_only_a_resume_reopens_it(machine, room_fixture):
    conversation = HookDriver(machine).join(room_fixture.hub, room_fixture.key, "api")
    conversation.run_hook("SessionEnd")
    assert conversation.start_hook("wake", event="Stop").wait(TIMEOUT) == 0 and is_closed(machine, room_fixture)
    assert "You are still api" in get_context(conversation.run_hook("SessionStart", source="resume"))
    assert not is_closed(machine, room_fixture)

    conversation.run_hook("SessionEnd")
    conversation.start_hook("wake", event="SessionStart")
    wait_until(lambda: is_listening(room_fixture, "api"))
    assert not is_closed(machine, room_fixture)


def test_a_close_that_failed_is_retried_before_the_next_join(machine, room_fixture, proxy):
    previous, successor = (
        HookDriver(machine).join(room_fixture.hub, room_fixture.key, "api", proxy.url),
        HookDriver(machine),
    )
    proxy.state = "down"
    previous.run_hook("SessionEnd")
    proxy.state = "up"
    assert not is_closed(machine, room_fixture)
    successor.run_hook("PreToolUse", tool_name=successor.get_tool_name("join"), tool_input={})
    successor.join(room_fixture.hub, room_fixture.key, "api")
    assert "took over your seat" in get_context(previous.run_hook("SessionStart", source="resume"))


def test_session_end_closes_a_subagents_seat(machine, room_fixture):
    conversation = HookDriver(machine).join(room_fixture.hub, room_fixture.key, "helper", agent_id="a1")
    conversation.run_hook("SessionEnd")
    assert is_closed(machine, room_fixture)
