"""Claude Code, Codex and Gemini CLI, each run for one turn."""

import pytest

from tests.client.host_driver import DONE, TIMEOUT, get_seats, run_before_step
from tests.support.hub import wait_until

pytestmark = pytest.mark.once
HOSTS = ["claude", "codex", "gemini"]


def test_hosts_exchange_messages_under_their_directory_names(create_host_driver, room_fixture):
    names = ["api", "web", "проект"]
    agents = [create_host_driver(host, name).connect(room_fixture) for host, name in zip(HOSTS, names, strict=True)]

    def wait_for_joins():
        wait_until(lambda: set(get_seats(room_fixture)) == set(names), TIMEOUT)

    def wait_for_messages():
        wait_until(
            lambda: (
                sum(message["kind"] == "message" for message in room_fixture.owner_client.get("/feed")["messages"]) == 3
            ),
            TIMEOUT,
        )

    turns = [
        each.start_turn(
            each.make_tool_step("join"),
            run_before_step(
                wait_for_joins, each.make_tool_step("say", to=names[index - 1], content=f"hello from {each.host}")
            ),
            run_before_step(wait_for_messages, each.make_tool_step("listen")),
        )
        for index, each in enumerate(agents)
    ]
    assert [turn.wait(TIMEOUT * 2) for turn in turns] == [0, 0, 0]
    for index, each in enumerate(agents):
        assert f"hello from {each.host}" in agents[index - 1].model.get_request_text()


@pytest.mark.parametrize("host", HOSTS)
def test_hooks_apply_across_a_resumed_conversation(create_host_driver, room_fixture, host):
    agent, peer = create_host_driver(host).connect(room_fixture), room_fixture.join_agent("peer")
    seen = agent.model.get_request_text
    agent.run_turn(
        agent.make_tool_step("join"),
        run_before_step(lambda: peer.say("work", "FIRST-WORDS"), agent.make_shell_step("busy")),
        agent.make_tool_step("listen"),
        run_before_step(lambda: peer.say("work", "LAST-WORDS"), DONE),
        agent.make_tool_step("listen"),
        DONE,
    )
    assert agent.has_file("busy") and "nothing wakes you" in seen(1)
    assert "[caucus] 1 unread message" in seen(2) and "FIRST-WORDS" not in seen(2)
    assert "FIRST-WORDS" in seen(3)
    # The fourth step tried to end the turn on unread mail.
    assert seen(4).count("[caucus] 1 unread") > seen(3).count("[caucus] 1 unread") and "LAST-WORDS" not in seen(4)
    assert "LAST-WORDS" in seen(5)
    assert len(agent.model.requests) == 6

    stopped = run_before_step(
        lambda: room_fixture.send_control("stop", reason="Wrong branch"), agent.make_shell_step("stopped")
    )
    agent.start_turn(agent.make_tool_step("say", to="peer", content="back"), stopped, resume=True).wait(TIMEOUT)
    assert "You are still work in the room" in seen(6)
    assert not agent.model.steps and not agent.has_file("stopped")
    transcript = (
        seen() + agent.log.read_text() + "".join(path.read_text() for path in agent.home.glob(".claude/**/*.jsonl"))
    )
    assert "Stopped by alice: Wrong branch." in transcript
    room_fixture.send_control("resume")
    assert [(message["sender"], message["content"]) for message in peer.read()] == [("work", "back")]
