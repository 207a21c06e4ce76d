"""Edits of claimed files and reminders of unfinished tasks, with `caucus hook` against a real hub."""

import pytest

from tests.client.hook_driver import HookDriver, get_denial_reason
from tests.support.hub import wait_until

pytestmark = pytest.mark.once


@pytest.fixture
def conversation(machine, room_fixture, proxy):
    """A conversation in a subdirectory of a repository whose `src/` the seat `peer` has claimed."""
    machine.run("git", "init", "--quiet").check_returncode()
    (machine.work / "web").mkdir()
    room_fixture.join_agent("peer").post("/claims", name="src/, PEER-WORDS")
    return HookDriver(machine).join(room_fixture.hub, room_fixture.key, "api", proxy.url, cwd=str(machine.work / "web"))


def edit_file(conversation, path, **fields):
    response = conversation.run_hook("PreToolUse", tool_name="Edit", tool_input={"file_path": str(path)}, **fields)
    return get_denial_reason(response)


def take_task(conversation):
    conversation.tools("task", action="create", title="PEER-WORDS")
    conversation.tools("task", action="take")


def test_edit_of_a_claimed_file_is_denied_in_one_request(machine, conversation, proxy):
    proxy.connection_count = 0
    reason = edit_file(conversation, "../src/é &+%.py", cwd=str(machine.work / "web"))
    assert reason.startswith("[caucus] peer has claimed src/é &+%.py. This edit did not run.")
    assert "PEER-WORDS" not in reason and proxy.connection_count == 1
    assert not edit_file(conversation, "src/a.py", cwd=str(machine.work / "web"))
    assert not edit_file(conversation, machine.home / "src/a.py")


def test_claim_applies_through_a_link_and_in_another_worktree(machine, conversation):
    machine.run("git", "-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "--allow-empty", "-m", "Start")
    machine.run("git", "worktree", "add", "trees/fix").check_returncode()
    (machine.work / "link").symlink_to("src")
    for path in ("trees/fix/src/a.py", "link/a.py"):
        assert "peer has claimed src/a.py" in edit_file(conversation, machine.work / path)
    machine.run("git", "init", "--quiet", "vendor").check_returncode()
    assert not edit_file(conversation, "src/a.py", cwd=str(machine.work / "vendor"))


@pytest.mark.parametrize("name", ["line\nbreak", "é" * 600])
def test_unusual_file_name_does_not_evade_a_claim(conversation, name):
    assert "peer has claimed src/" in edit_file(conversation, f"src/{name}")


@pytest.mark.parametrize("header", ["Add File", "Update File", "Delete File", "Move to"])
def test_every_path_of_a_large_patch_is_checked(machine, room_fixture, header):
    room_fixture.join_agent("peer").post("/claims", name="src/")
    conversation = HookDriver(machine, "codex").join(room_fixture.hub, room_fixture.key, "api")
    lines = [f"*** Delete File: docs/{number:060}.md" for number in range(150)]
    patch = "\n".join(["*** Begin Patch", *lines, f"*** {header}: src/a.py", "*** End Patch"])
    response = conversation.run_hook("PreToolUse", tool_name="apply_patch", tool_input={"command": patch})
    assert "peer has claimed src/a.py." in get_denial_reason(response)


def test_release_lifts_only_the_claim_that_denied_an_edit(machine, room_fixture, conversation):
    room_fixture.join_agent("writer").post("/claims", name="docs/")
    assert edit_file(conversation, "src/a.py")
    assert machine.run_caucus("release").returncode == 0
    assert not edit_file(conversation, "src/b.py")
    assert edit_file(conversation, "docs/a.md")
    conversation.run_hook("UserPromptSubmit", prompt="caucus release")
    assert not edit_file(conversation, "docs/a.md")


def test_unreachable_hub_denies_no_edit(conversation, proxy):
    assert edit_file(conversation, "src/a.py")
    proxy.state = "down"
    assert not edit_file(conversation, "src/a.py")


def test_hook_call_extends_the_seats_claims(room_fixture, conversation):
    conversation.tools("claim", name="docs/")
    claim = room_fixture.room.claims.get(name="docs/")
    room_fixture.room.seats.update(claims_extended_at=1)
    conversation.run_shell_hook()
    wait_until(room_fixture.room.claims.filter(pk=claim.pk, expires_at__gt=claim.expires_at).exists)


def test_turn_end_is_blocked_once_per_task(hub, proxy, conversation):
    take_task(conversation)
    reason = conversation.run_hook("Stop")["reason"]
    assert "You still have task 1 in progress" in reason and "PEER-WORDS" not in reason
    conversation.send_tool_result("join", conversation.tools.fetch_tool_text("join").replace(hub.url, proxy.url))
    assert conversation.run_hook("Stop") == {}
    take_task(conversation)
    assert "You still have task 2 in progress" in conversation.run_hook("Stop")["reason"]


@pytest.mark.parametrize("action", ["pause", "stop"])
def test_braked_agent_is_not_reminded_of_its_task(room_fixture, conversation, action):
    take_task(conversation)
    room_fixture.send_control(action)
    assert conversation.run_hook("Stop") == {}
    room_fixture.send_control("resume")
    assert "task 1" in conversation.run_hook("Stop")["reason"]
