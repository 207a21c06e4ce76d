import itertools

import pytest

from rooms.actions import modes
from tests.support.hub import wait_until

QUESTION = {"title": "Go on?", "fields": [{"key": "a", "label": "A", "type": "text"}]}


def get_mode(room_fixture):
    return room_fixture.owner_client.get("/whoami")["mode"]


def test_a_three_agent_cycle_stops_at_the_default_guard_and_a_person_continues_it(room_fixture):
    agents = [room_fixture.join_agent(name) for name in "abc"]
    turns = itertools.cycle(zip(agents, "bca", strict=True))
    results = [agent.say(to, "and you?") for agent, to in itertools.islice(turns, 200)]
    assert ["brake" in result for result in results] == [False] * 199 + [True]
    assert "loop guard: 200 agent messages" in results[-1]["hint"]
    assert agents[0].read() == []
    assert room_fixture.owner_client.get("/feed")["messages"][-1]["meta"]["action"] == "guard_paused_room"
    room_fixture.send_control("resume")
    assert "brake" not in agents[2].say("a", "again")
    assert agents[0].read()


def test_the_loop_guard_blocks_only_the_flooding_seats_sends(create_room_fixture):
    room_fixture = create_room_fixture(loop_guard=10)
    flooder, web = room_fixture.join_agent("flooder"), room_fixture.join_agent("web")
    flooder.post("/floor", action="take")
    for _ in range(4):
        flooder.say("all", "spam")
    assert flooder.post("/floor", action="take")["error"] == "paused"
    error = flooder.expect_error("POST", "/send", to="all", content="more")
    assert (error["status"], error["error"]) == (423, "held") and "loop guard" in error["detail"]
    flooder.post("/ask", **QUESTION)
    flooder.post("/leave")
    flooder = room_fixture.join_agent("innocent")
    assert flooder.expect_error("POST", "/send", to="all", content="more")["error"] == "held"
    assert "brake" not in web.say("all", "unaffected")
    room_fixture.send_control("resume", peer="innocent")
    assert "brake" not in flooder.say("all", "sorry")


@pytest.mark.parametrize("pause_first", [True, False])
def test_continuing_after_the_guard_leaves_a_persons_pause(create_room_fixture, pause_first):
    room_fixture = create_room_fixture(loop_guard=4)
    api, web = room_fixture.join_agent("api"), room_fixture.join_agent("web")
    if pause_first:
        room_fixture.send_control("pause", peer="api", reason="keep still")
    for agent in (api, api, web, web):
        agent.say("all", "spam")
    if not pause_first:
        room_fixture.send_control("pause", peer="api", reason="keep still")
    assert api.expect_error("POST", "/send", to="all", content="more")["error"] == "held"
    room_fixture.send_control("resume")
    assert "brake" not in web.say("all", "sorry")
    assert api.say("all", "sorry")["brake"] == {"mode": "paused", "by": "alice", "reason": "keep still"}


def test_any_operator_action_resets_the_loop_guard(create_room_fixture):
    room_fixture = create_room_fixture(loop_guard=6)
    api = room_fixture.join_agent("api")
    for _ in range(4):
        assert "brake" not in api.say("all", "one") | api.say("all", "two")
        room_fixture.owner_client.post("/speak", content="watching")


def test_a_typing_pause_expires(room_fixture):
    api, web = room_fixture.join_agent("api"), room_fixture.join_agent("web")
    modes.start_typing_pause(room_fixture.room, actor=room_fixture.owner)
    api.say("web", "held")
    assert (get_mode(room_fixture), web.read_contents()) == ("paused", [])
    type(room_fixture.room).objects.filter(pk=room_fixture.room.pk).update(resumes_at=1)
    wait_until(lambda: get_mode(room_fixture) == "running")
    assert web.read_contents() == ["held"]


def test_typing_never_ends_a_real_pause(room_fixture):
    modes.start_typing_pause(room_fixture.room, actor=room_fixture.owner)
    room_fixture.send_control("pause")
    modes.start_typing_pause(room_fixture.room, actor=room_fixture.owner)
    modes.cancel_typing_pause(room_fixture.room, actor=room_fixture.owner)
    assert get_mode(room_fixture) == "paused"
