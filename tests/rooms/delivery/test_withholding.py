"""What a pause withholds, on every path that can show a message."""

import json

import pytest

from rooms.actions import modes

SECRET = "withheld-text"


def get_visible_text(agent, seq):
    """Return everything that `agent` can be shown of the message `seq`."""
    requests = [
        ("POST", "/channels/join", {"channel": "#plan"}),
        ("POST", "/channels/topic", {"channel": "#plan", "pin": seq}),
        ("POST", "/channels/join", {"channel": "#plan"}),
        ("GET", "/peek", {}),
        ("GET", "/history", {}),
        ("GET", "/history", {"scope": "#plan"}),
        ("GET", "/history", {"query": "text"}),
        ("GET", "/history", {"thread": seq}),
        ("GET", "/history", {"seq": seq}),
        ("GET", "/receive", {"timeout": 0}),
    ]
    return json.dumps([agent.hub.call(method, path, agent.bearer, **data).json() for method, path, data in requests])


@pytest.mark.parametrize("paused", [{}, {"peer": "reader"}, {"peer": "sender"}], ids=["room", "reader", "sender"])
@pytest.mark.parametrize("is_subscribed", [True, False])
def test_no_path_shows_a_withheld_message(room_fixture, paused, is_subscribed):
    sender, reader = room_fixture.join_agent("sender"), room_fixture.join_agent("reader")
    if is_subscribed:
        reader.post("/channels/join", channel="#plan")
    room_fixture.send_control("pause", **paused)
    seq = sender.say("#plan", SECRET)["seq"]
    sender.post("/channels/topic", channel="#plan", pin=seq)
    assert SECRET not in get_visible_text(reader, seq)
    assert SECRET in get_visible_text(sender, seq)
    room_fixture.send_control("resume", **paused)
    assert reader.read_contents() == [SECRET] * is_subscribed
    assert SECRET in get_visible_text(reader, seq)


def test_a_new_seat_in_a_paused_room_sees_only_earlier_and_operator_messages(room_fixture):
    sender = room_fixture.join_agent("sender")
    sender.say("all", "earlier")
    room_fixture.send_control("pause")
    sender.say("all", SECRET)
    room_fixture.owner_client.post("/speak", content="operator")
    room_fixture.send_control("stop")
    assert [message["content"] for message in room_fixture.join_agent("new").get("/history")["messages"]] == [
        "earlier",
        "operator",
    ]


def test_a_paused_seat_can_write_to_people(room_fixture):
    sender = room_fixture.join_agent("sender")
    room_fixture.send_control("pause", peer="sender")
    assert "held" not in sender.say("human", "why?")["hint"]


def test_held_messages_follow_a_pause_to_the_seat_that_inherits_it(room_fixture):
    sender, reader = room_fixture.join_agent("sender"), room_fixture.join_agent("reader")
    room_fixture.send_control("pause", peer="sender")
    assert "held until you are resumed" in sender.say("reader", SECRET)["hint"]
    sender.post("/leave")
    room_fixture.join_agent("renamed")
    assert reader.read_contents() == []
    room_fixture.send_control("resume", peer="renamed")
    assert reader.read_contents() == [SECRET]


def test_a_pause_does_not_lift_a_stop(room_fixture):
    room_fixture.send_control("stop")
    assert room_fixture.owner_client.expect_error("POST", "/control", action="pause")["error"] == "stopped"
    assert room_fixture.owner_client.get("/whoami")["mode"] == "stopped"


def test_failed_floor_calls_do_not_count_toward_the_loop_guard(create_room_fixture):
    agent = create_room_fixture(loop_guard=4).join_agent("api")
    for _ in range(5):
        assert agent.post("/floor", action="pass")["error"] == "no_floor"
    assert "brake" not in agent.say("human", "still free")


@pytest.mark.parametrize("target", [{}, {"peer": "api"}, {"peer": "web"}], ids=["room", "sender", "recipient"])
def test_a_withheld_message_wakes_a_watcher_that_was_told_of_a_newer_one(room_fixture, target):
    api, web = room_fixture.join_agent("api"), room_fixture.join_agent("web")
    room_fixture.send_control("pause", **target)
    api.say("web", "withheld")
    room_fixture.owner_client.post("/speak", to="web", content="newer")
    notified_seq = web.get("/wait", timeout=0)["latest"]
    assert web.read_contents() == ["newer"]
    room_fixture.send_control("resume", **target)
    assert web.get("/wait", timeout=0)["latest"] > notified_seq


def test_the_end_of_a_typing_pause_wakes_a_watcher_that_was_told_of_a_newer_message(room_fixture):
    api, web = room_fixture.join_agent("api"), room_fixture.join_agent("web")
    modes.start_typing_pause(room_fixture.room, actor=room_fixture.owner)
    api.say("web", "withheld")
    notified_seq = room_fixture.owner_client.post("/speak", to="web", content="newer")["seq"]
    web.read()
    modes.cancel_typing_pause(room_fixture.room, actor=room_fixture.owner)
    state = web.get("/wait", timeout=0)
    assert state["latest"] > notified_seq
    assert api.say("web", "next")["seq"] > state["latest"]
