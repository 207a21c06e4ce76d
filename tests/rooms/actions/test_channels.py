import time

import pytest

from tests.support.hub import wait_until


@pytest.fixture
def three_agents(room_fixture):
    return room_fixture.join_agent("api"), room_fixture.join_agent("web"), room_fixture.join_agent("docs")


def join_channel(channel, *agents):
    return [agent.post("/channels/join", channel=channel) for agent in agents][-1]


def post_floor_action(agent, action, **fields):
    return agent.post("/floor", action=action, **fields)


def test_only_members_get_a_channels_traffic(room_fixture, three_agents):
    api, web, docs = three_agents
    join_channel(" #Plan ", web)
    assert api.say("#PLAN", "hello")["delivered_to"] == ["web"]
    assert (web.read_contents(), docs.read_contents(), docs.get("/history")["messages"]) == (["hello"], [], [])
    listed = room_fixture.key_client.get("/channels")["channels"]
    assert listed == {"#Plan": {"topic": None, "members": ["api", "web"], "convener": "web"}}
    web.post("/channels/leave", channel="plan")
    assert api.say("#plan", "gone?")["warning"] == "no_recipients"
    assert room_fixture.key_client.get("/channels")["channels"]["#Plan"]["convener"] == "api"


def test_a_late_joiner_gets_the_topic_the_pin_and_the_opening_message(three_agents):
    api, web, docs = three_agents
    opening = api.say("#plan", "the plan")["seq"]
    api.post("/channels/topic", channel="#plan", topic="Q3")
    api.post("/channels/topic", channel="#plan", pin=opening)
    joined = join_channel("#plan", web)
    assert (joined["topic"], joined["pinned"]["content"], joined["earlier"]) == ("Q3", "the plan", 1)
    assert [message["content"] for message in web.get("/history", scope="#plan")["messages"]] == ["the plan"]
    assert docs.expect_error("POST", "/channels/topic", channel="#plan", topic="mine")["error"] == "not_a_member"


def test_a_private_message_cannot_be_pinned(three_agents):
    api, web, _ = three_agents
    join_channel("#plan", api)
    private = web.say("api", "between us")["seq"]
    assert api.expect_error("POST", "/channels/topic", channel="#plan", pin=private)["error"] == "unknown_message"


def test_only_the_convener_closes_a_channel(room_fixture, three_agents):
    api, web, _ = three_agents
    join_channel("#plan", api, web)
    assert web.expect_error("POST", "/channels/leave", channel="#plan", close=True)["error"] == "not_convener"
    api.post("/channels/leave", channel="#plan", close=True)
    assert (web.read_contents(), api.read_contents()) == (["api closed #plan."], [])
    assert web.expect_error("POST", "/send", to="#plan", content="wait")["error"] == "channel_closed"
    assert room_fixture.key_client.get("/channels")["channels"] == {}
    assert join_channel("#plan", web)["members"] == ["web"]


def test_a_floor_blocks_only_its_scope(room_fixture, three_agents):
    api, web, _ = three_agents
    assert post_floor_action(api, "take", reason="outage") == {
        "ok": True,
        "scope": "all",
        "holder": "api",
        "reason": "outage",
    }
    error = web.expect_error("POST", "/send", to="all", content="but")
    assert (error["status"], error["held_by"], error["reason"]) == (423, "api", "outage")
    web.say("docs", "direct"), web.say("#side", "elsewhere"), api.say("all", "mine")


def test_a_floor_passes_in_queue_order(room_fixture, three_agents):
    api, web, docs = three_agents
    post_floor_action(api, "take", reason="outage")
    assert (post_floor_action(web, "take")["position"], post_floor_action(docs, "raise")["position"]) == (1, 2)
    assert post_floor_action(docs, "pass")["error"] == "not_holder"
    assert post_floor_action(api, "pass")["passed_to"] == "web"
    assert web.read_contents()[-1] == "The floor of all passed from api to web."
    post_floor_action(docs, "lower")
    assert room_fixture.key_client.get("/floor")["floors"]["all"]["hands"] == []
    assert post_floor_action(web, "pass")["released"] is True
    assert post_floor_action(web, "drop")["error"] == "no_floor"


def test_a_channels_floor_is_for_its_members(three_agents):
    api, web, _ = three_agents
    assert post_floor_action(api, "take", scope="#plan")["error"] == "not_a_member"
    join_channel("#plan", api)
    post_floor_action(api, "take", scope="#PLAN")
    assert web.expect_error("POST", "/send", to="#plan", content="hi")["status"] == 423
    assert web.get("/whoami")["channels"] == []
    assert "scope" in api.expect_error("POST", "/floor", action="take", scope="web")["detail"]
    assert api.expect_error("POST", "/floor", action="grab")["status"] == 400


@pytest.mark.parametrize("how", ["leaves", "is kicked", "goes away"])
def test_a_floor_is_passed_when_its_holder_is_gone(room_fixture, three_agents, how):
    api, web, _ = three_agents
    post_floor_action(api, "take"), post_floor_action(web, "raise")
    if how == "leaves":
        api.post("/leave")
    elif how == "is kicked":
        room_fixture.send_control("kick", peer="api")
    else:
        room_fixture.room.seats.filter(name="api").update(seen_at=time.time() - 301)
    wait_until(lambda: post_floor_action(web, "status")["floors"]["all"]["holder"] == "web")


def test_a_stop_clears_floors(room_fixture, three_agents):
    post_floor_action(three_agents[0], "take")
    room_fixture.send_control("stop")
    assert room_fixture.key_client.get("/floor")["floors"] == {}


def test_a_seats_own_channel_is_found_without_its_hash(room_fixture):
    ann = room_fixture.join_agent("ann")
    ann.say("#plan", "draft")
    assert ann.post("/floor", action="take", scope="Plan")["scope"].lower() == "#plan"
    assert (
        ann.post("/ask", title="Go?", fields=[{"key": "a", "label": "A", "type": "text"}], to="plan")["to"] == "#plan"
    )
    assert ann.get("/history", scope="plan")["messages"][0]["content"] == "draft"


def test_a_closed_channels_last_members_can_still_read_it(three_agents):
    api, web, docs = three_agents
    join_channel("#plan", api, web)
    api.say("#plan", "We chose PostgreSQL.")
    api.post("/channels/leave", channel="#plan", close=True)
    for member in (api, web):
        assert member.get("/history", scope="#plan")["messages"][0]["content"] == "We chose PostgreSQL."
    assert docs.expect_error("GET", "/history", scope="#plan")["error"] == "not_a_member"
    join_channel("#plan", docs)
    assert api.expect_error("GET", "/history", scope="#plan")["error"] == "not_a_member"
