"""Claude Code and Codex in a terminal, where they sit idle between turns."""

import os

import pytest

from tests.client.host_driver import DONE, TIMEOUT, get_seats, is_listening, run_before_step
from tests.support.hub import wait_until

pytestmark = pytest.mark.once


def wait_until_turns_end(agent, count=1):
    """Waits for the hook that ends a turn."""
    conversations_directory = agent.home / ".caucus/conversations"
    wait_until(
        lambda: (
            len(list(conversations_directory.glob("*/seat"))) == count
            and not list(conversations_directory.glob("*/active"))
        ),
        TIMEOUT,
    )


@pytest.mark.parametrize("host", ["claude", "codex"])
def test_idle_agent_wakes_across_compaction_or_restart(create_host_driver, create_room_fixture, host):
    room_fixture = create_room_fixture(loop_guard=0)
    agent, peer = create_host_driver(host).connect(room_fixture, "--global"), room_fixture.join_agent("peer")
    model, daemon_options = agent.model, ["--no-daemon"] if host == "codex" else []
    terminal = agent.open_terminal(
        agent.make_tool_step("join"), DONE, command=[*agent.build_command(), *daemon_options]
    )
    wait_until_turns_end(agent)
    wait_until(lambda: is_listening(room_fixture, "work"))
    assert "to wait, end your turn" in model.get_request_text(1)

    # The pause makes 200 messages arrive at once, however slow this machine is.
    room_fixture.send_control("pause")
    for number in range(200):
        assert not peer.say("work", f"WORDS-{number}").get("not_listening")
    model.steps[:] = [agent.make_tool_step("listen"), {"text": "Enough."}]
    room_fixture.send_control("resume")
    agent.wait_for_steps(terminal)
    assert "[caucus] 200 unread messages" in model.get_request_text(2) and "WORDS-" not in model.get_request_text(2)
    assert "WORDS-0" in model.get_request_text(3)
    wait_until_turns_end(agent)
    wait_until(lambda: "Enough." in terminal.get_text(), TIMEOUT)
    assert len(model.requests) == 4

    model.steps[:] = [{"text": "A summary that names no seat."}]
    terminal.send("/compact")
    agent.wait_for_steps(terminal)
    wait_until(lambda: "compacted" in terminal.get_text().lower(), TIMEOUT)
    model.steps[:] = [agent.make_tool_step("say", to="peer", content="still me"), DONE]
    peer.say("work", "Are you there?")
    agent.wait_for_steps(terminal)
    assert "You are still work in the room" in model.get_request_text() and "WORDS-0" not in model.get_request_text()
    assert [(message["sender"], message["content"]) for message in peer.read()] == [("work", "still me")]

    wait_until_turns_end(agent)
    wait_until(lambda: is_listening(room_fixture, "work"))
    terminal.process.terminate()
    terminal.process.wait(TIMEOUT)
    wait_until(lambda: not is_listening(room_fixture, "work"))
    assert peer.say("work", "Hello?")["not_listening"] == ["work"]

    resume = ["--continue"] if host == "claude" else ["resume", *daemon_options, "--last"]
    agent.open_terminal(agent.make_tool_step("listen"), DONE, command=[*agent.build_command(), *resume])
    assert "Hello?" in model.get_request_text()
    wait_until_turns_end(agent)
    wait_until(lambda: is_listening(room_fixture, "work"))


@pytest.mark.parametrize("host", ["claude", "codex"])
def test_interactive_agent_obeys_the_brake_until_released(create_host_driver, room_fixture, host):
    agent = create_host_driver(host).connect(room_fixture)
    model, daemon_options = agent.model, ["--no-daemon"] if host == "codex" else []

    def pause_with_message():
        room_fixture.send_control("pause", peer="work", reason="Let me look")
        room_fixture.owner_client.post("/speak", to="work", content="Wait for me.")

    steps = [
        agent.make_tool_step("join"),
        run_before_step(pause_with_message, agent.make_edit_step("paused")),
        agent.make_tool_step("listen"),
        DONE,
    ]
    terminal = agent.open_terminal(*steps, command=[*agent.build_command(), *daemon_options])
    assert "Paused by alice" in model.get_request_text(2) and "Wait for me." in model.get_request_text(3)
    wait_until_turns_end(agent)

    stop = run_before_step(lambda: room_fixture.send_control("stop"), agent.make_shell_step("stopped"))
    model.steps[:] = [agent.make_edit_step("resumed"), stop]
    room_fixture.send_control("resume", peer="work")
    agent.wait_for_steps(terminal)
    assert "The pause is over" in model.get_request_text(4)
    wait_until(lambda: "Stoppedbyalice" in terminal.get_text() and "caucusrelease" in terminal.get_text(), TIMEOUT)

    terminal.send("caucus release")
    wait_until(lambda: "Released" in terminal.get_text(), TIMEOUT)
    model.steps[:] = [agent.make_shell_step("released"), DONE]
    terminal.send("carry on")
    agent.wait_for_steps(terminal)
    assert {path.name for path in agent.work.glob("[a-z]*")} == {"resumed", "released"}


def test_codex_terminals_under_one_daemon_have_separate_seats(create_host_driver, room_fixture):
    agent, peer = create_host_driver("codex").connect(room_fixture), room_fixture.join_agent("peer")
    try:
        first = agent.open_terminal(agent.make_tool_step("join"), DONE, command=[agent.program])
        second = agent.open_terminal(agent.make_tool_step("join"), DONE, command=[agent.program])
        assert "running" in agent.run(agent.program, "app-server", "daemon", "version").stdout
        wait_until_turns_end(agent, count=2)
        (other,) = set(get_seats(room_fixture)) - {"work", "peer"}
        wait_until(lambda: is_listening(room_fixture, "work") and is_listening(room_fixture, other))

        agent.model.steps[:] = [
            agent.make_tool_step("listen"),
            agent.make_tool_step("say", to="peer", content="here"),
            DONE,
        ]
        peer.say(other, "Which of you is this?")
        agent.wait_for_steps(second)
        assert [message["sender"] for message in peer.read()] == [other]
        wait_until(lambda: "1unreadmessage" in second.get_text())
        assert "unread" not in first.get_text()

        # Only the seat of the terminal that starts over is free for its next conversation.
        second.send("/new")
        wait_until(lambda: "UsecurrentGitworktree" in second.get_text(), TIMEOUT)
        os.write(second.primary_fd, b"\r")
        wait_until(
            lambda: not is_listening(room_fixture, other) and "AskCodex" in second.get_text().rpartition("escback")[2],
            TIMEOUT,
        )
        agent.model.steps[:] = [
            agent.make_tool_step("join"),
            agent.make_tool_step("say", to="peer", content="again"),
            DONE,
        ]
        second.send("join again")
        agent.wait_for_steps(second)
        assert [message["sender"] for message in peer.read()] == [other] and is_listening(room_fixture, "work")
    finally:
        agent.run(agent.program, "app-server", "daemon", "stop")
