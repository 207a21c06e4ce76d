"""`caucus hook`, run as hosts run it, against a real hub."""

import json
import sys

import pytest

from tests.client.hook_driver import HookDriver, get_context, get_denial_reason
from tests.client.host_driver import TIMEOUT
from tests.client.tcp_proxy import TcpProxy, create_certificate
from tests.support.hosts import CAUCUS, Machine
from tests.support.hub import wait_until

pytestmark = pytest.mark.once


@pytest.fixture
def join_room(machine, room_fixture):
    def join_as(name="api", host="claude", url=None):
        return HookDriver(machine, host).join(room_fixture.hub, room_fixture.key, name, url)

    return join_as


def test_conversation_without_a_seat_makes_no_requests(machine, room_fixture, join_room, proxy):
    joined, other = join_room(url=proxy.url), HookDriver(machine)
    room_fixture.send_control("stop")
    proxy.connection_count = 0
    for event in ("SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop", "SessionEnd"):
        assert other.run_hook(event, tool_name="Bash") == {}
    assert other.start_hook("wake", event="Stop").wait(TIMEOUT) == 0
    assert proxy.connection_count == 0
    assert get_denial_reason(joined.run_shell_hook()) and proxy.connection_count == 1


def test_hook_imports_no_slow_modules(machine, join_room):
    conversation = join_room()
    result = machine.run_caucus(
        "hook", "claude", stdin=conversation.build_event("PreToolUse", tool_name="Bash"), PYTHONVERBOSE="1"
    )
    imported = {line.split("'")[1] for line in result.stderr.splitlines() if line.startswith("import '")}
    assert "caucus_client.hooks.http_client" in imported
    assert not imported & {"django", "mcp", "httpx2", "asyncio", "psutil", "argparse", "typing", "dataclasses", "ssl"}


@pytest.mark.parametrize("host", ["claude", "codex", "gemini"])
def test_unread_messages_are_announced_once_without_content(room_fixture, join_room, host):
    conversation, peer = join_room(host=host), room_fixture.join_agent("SENDER")
    assert ("nothing wakes you" in conversation.join_notice) == (host == "gemini")
    peer.say("api", "WORDS"), peer.say("api", "WORDS")
    event = "PostToolUse" if host == "gemini" else "PreToolUse"
    notice = f"[caucus] 2 unread messages. Call the caucus `listen` tool with seat={conversation.handle}."
    assert [get_context(conversation.run_hook(event, tool_name="Bash")) for _ in range(2)] == [notice, ""]
    assert conversation.tools.read_contents() == ["WORDS", "WORDS"]


def test_turn_end_is_blocked_once_per_inbox_change(room_fixture, join_room):
    conversation, peer = join_room(), room_fixture.join_agent("peer")
    for _ in range(3):
        peer.say("api", "x" * 16_000)
    assert "3 unread" in conversation.run_hook("Stop")["reason"]
    assert len(conversation.tools.read_contents()) == 1
    assert "2 unread" in wait_until(lambda: conversation.run_hook("Stop"))["reason"]
    assert conversation.run_hook("Stop") == {}


@pytest.mark.parametrize("host", ["claude", "codex", "gemini"])
def test_stop_denies_the_next_tool_call_with_its_reason(room_fixture, join_room, host):
    conversation = join_room(host=host)
    room_fixture.join_agent("peer").say("api", "Hello")
    room_fixture.send_control("stop", reason="Wrong branch")
    response = conversation.run_shell_hook()
    assert get_denial_reason(response).startswith(
        "[caucus] Stopped by alice: Wrong branch. The person at the keyboard can"
    )
    # Codex rejects an answer that tries to end the turn.
    assert response.get("continue") == (None if host == "codex" else False)
    assert conversation.run_hook("Stop") == {}
    calls = {
        name: conversation.run_hook("PreToolUse", tool_name=conversation.get_tool_name(name))
        for name in ("listen", "join", "leave")
    }
    assert [name for name, response in calls.items() if get_denial_reason(response)] == ["join", "leave"]
    room_fixture.send_control("resume")
    assert not get_denial_reason(conversation.run_shell_hook())


def test_pause_blocks_only_the_paused_seats_tool_call(room_fixture, join_room, proxy):
    paused, other = join_room(url=proxy.url), join_room("web")
    room_fixture.send_control("pause", peer="api")
    proxy.connection_count = 0
    blocked_hook = paused.start_hook(event="PreToolUse", tool_name="Bash")
    wait_until(lambda: proxy.connection_count >= 2)
    assert other.run_shell_hook() == {} and blocked_hook.poll() is None
    room_fixture.send_control("resume", peer="api")
    assert json.loads(blocked_hook.stdout.read()) == {}


def test_gemini_blocks_again_after_a_pause_denial(room_fixture, join_room, proxy):
    conversation = join_room(host="gemini", url=proxy.url)
    room_fixture.send_control("pause", reason="Lunch")
    assert (
        "Paused by alice: Lunch." in (reason := get_denial_reason(conversation.run_shell_hook()))
        and "Make it again" in reason
    )
    before, blocked_hook = proxy.connection_count, conversation.start_hook(event="PreToolUse", tool_name="Bash")
    wait_until(lambda: proxy.connection_count >= before + 2)
    room_fixture.send_control("stop")
    assert "Stopped by alice" in get_denial_reason(json.loads(blocked_hook.stdout.read()))


def test_cached_brake_applies_offline_until_released(machine, room_fixture, join_room, proxy):
    by_prompt, by_command, uninformed = (join_room(name, url=proxy.url) for name in ("api", "web", "docs"))
    room_fixture.send_control("stop")
    assert get_denial_reason(by_prompt.run_shell_hook()) and get_denial_reason(by_command.run_shell_hook())
    proxy.state = "down"
    assert uninformed.run_shell_hook() == {}
    assert (
        "the hub's last word" in (reason := get_denial_reason(by_prompt.run_shell_hook()))
        and "`caucus release`" in reason
    )

    assert "api, web" in machine.expect_failure("release")
    assert "Released" in by_prompt.run_hook("UserPromptSubmit", prompt="caucus release")["reason"]
    assert by_prompt.run_shell_hook() == {} and get_denial_reason(by_command.run_shell_hook())
    assert "Released web" in machine.run_caucus("release").stdout
    assert by_command.run_shell_hook() == {}
    assert "No agent here is held" in machine.expect_failure("release")

    proxy.state = "up"
    assert by_prompt.run_shell_hook() == {}
    room_fixture.send_control("resume")
    assert by_prompt.run_shell_hook() == {}
    room_fixture.send_control("stop")
    assert get_denial_reason(by_prompt.run_shell_hook())
    # No hook of this one ran between the two stops.
    assert get_denial_reason(by_command.run_shell_hook())


def test_hub_timeout_delays_only_one_tool_call(join_room, proxy):
    conversation = join_room(url=proxy.url)
    proxy.state, proxy.connection_count = "silent", 0
    assert conversation.run_shell_hook() == conversation.run_shell_hook() == {}
    assert proxy.connection_count == 1


def test_a_full_disk_does_not_lift_the_brake(machine, room_fixture, join_room):
    conversation = join_room()
    room_fixture.send_control("stop")
    event = conversation.build_event("PreToolUse", tool_name="Bash")
    result = machine.run("sh", "-c", 'ulimit -f 0; exec "$0" hook claude', CAUCUS, stdin=event)
    assert get_denial_reason(json.loads(result.stdout))


def test_subagent_does_not_consume_its_parents_notice(room_fixture, join_room):
    conversation = join_room()
    room_fixture.join_agent("peer").say("api", "Hello")
    assert conversation.run_shell_hook(agent_id="a1") == {}
    assert "1 unread" in get_context(conversation.run_shell_hook())


def test_subagent_obeys_its_parents_brake(room_fixture, join_room):
    conversation = join_room()
    room_fixture.send_control("stop")
    assert get_denial_reason(conversation.run_shell_hook(agent_id="a1"))


@pytest.mark.parametrize("host", ["claude", "gemini"])
def test_conversations_in_one_directory_resume_their_own_seats(join_room, host):
    field = "tool_input" if host == "gemini" else "updatedInput"
    for name, conversation in {name: join_room(name, host) for name in ("api", "web")}.items():
        assert f"You are still {name} " in get_context(conversation.run_hook("SessionStart", source="compact"))
        say, join = (
            conversation.run_hook("PreToolUse", tool_name=conversation.get_tool_name(tool), tool_input={})
            for tool in ("say", "join")
        )
        assert say["hookSpecificOutput"][field] == {"seat": conversation.handle}
        assert join["hookSpecificOutput"][field] == {"project": name, "resume": True}


def test_ended_seat_retains_only_its_brake(room_fixture, join_room):
    left, kicked, stopped = join_room("api"), join_room("web"), join_room("docs")
    left.send_tool_result("leave", left.tools.fetch_tool_text("leave"))
    room_fixture.send_control("kick", peer="web")
    assert ["An operator removed you" in get_context(kicked.run_shell_hook()) for _ in range(2)] == [True, False]
    room_fixture.send_control("stop")
    assert left.run_shell_hook() == {} and get_denial_reason(stopped.run_shell_hook())
    room_fixture.send_control("kick", peer="docs")
    assert get_denial_reason(stopped.run_shell_hook()) and get_denial_reason(stopped.run_shell_hook())


@pytest.mark.parametrize("brake", [{"action": "stop"}, {"action": "pause", "peer": "api"}])
def test_unobserved_brake_applies_after_a_kick(machine, room_fixture, join_room, brake):
    conversation = join_room()
    room_fixture.send_control(**brake, reason="Wrong branch")
    room_fixture.send_control("kick", peer="api")
    room_fixture.send_control("resume")
    assert "by alice: Wrong branch" in get_denial_reason(conversation.run_shell_hook())
    assert machine.run_caucus("release").returncode == 0
    assert not get_denial_reason(conversation.run_shell_hook())


@pytest.mark.parametrize("ending", ["kick", "dismiss"])
def test_readmittable_seat_follows_the_rooms_mode(room_fixture, join_room, ending):
    conversation = join_room()
    room_fixture.send_control("pause")
    room_fixture.send_control(ending, peer="api")
    if ending == "kick":
        assert get_denial_reason(conversation.run_shell_hook())
        room_fixture.send_control("readmit", peer="api")
    assert "Do no more work" in get_denial_reason(conversation.run_shell_hook())
    room_fixture.send_control("resume")
    assert not get_denial_reason(conversation.run_shell_hook())


def test_stop_after_a_kick_does_not_apply(room_fixture, join_room):
    conversation = join_room()
    room_fixture.send_control("kick", peer="api")
    room_fixture.send_control("stop")
    assert not get_denial_reason(conversation.run_shell_hook())


def test_non_ascii_names_work_in_an_ascii_locale(tmp_path, room_fixture):
    with Machine(tmp_path / "дом", "проект") as machine:
        machine.env |= {"LANG": "C", "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
        machine.run_setup(room_fixture, "--host", "claude")
        conversation = HookDriver(machine).join(room_fixture.hub, room_fixture.key, "проект")
        assert "You are still проект" in get_context(conversation.run_hook("SessionStart"))
        room_fixture.send_control("stop", reason="Не та ветка")
        assert "Не та ветка" in get_denial_reason(conversation.run_shell_hook())
        assert machine.run_caucus("release").returncode == 0


def test_hook_requires_a_trusted_certificate_over_https(machine, room_fixture, join_room):
    certificate = create_certificate(machine.root / "authorities")
    with TcpProxy(room_fixture.hub, certificate) as proxy:
        conversation = join_room(url=proxy.url)
        room_fixture.join_agent("peer").say("api", "Hello")
        assert conversation.run_shell_hook() == {}
        machine.env["SSL_CERT_DIR"] = str(certificate.parent)
        assert "1 unread" in get_context(conversation.run_shell_hook())
        machine.env["SSL_CERT_FILE"] = str(certificate)
        del machine.env["SSL_CERT_DIR"]
        room_fixture.send_control("stop")
        assert get_denial_reason(conversation.run_shell_hook())


@pytest.mark.parametrize("stdin", ["", "not json", "[]"])
def test_invalid_event_exits_with_status_1(machine, stdin):
    result = machine.run(sys.executable, "-m", "caucus_client", "hook", "claude", stdin=stdin)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)


def test_session_id_cannot_traverse_directories(machine, room_fixture):
    conversation = HookDriver(machine)
    conversation.id = "../../../elsewhere"
    conversation.join(room_fixture.hub, room_fixture.key, "api")
    (record,) = machine.root.rglob("seat")
    assert record.parents[1] == machine.home / ".caucus/conversations"
    assert record.stat().st_mode & 0o777 == 0o600 and room_fixture.key not in record.read_text()
