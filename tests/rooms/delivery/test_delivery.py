import pytest

from tests.support.hub import ApiClient, wait_until
from tests.support.waiting import is_listening, start_long_poll, start_request


@pytest.fixture
def two_agents(room_fixture):
    return room_fixture.join_agent("api"), room_fixture.join_agent("web")


def get_contents(response):
    return [message["content"] for message in response["messages"]]


@pytest.mark.parametrize(
    "text", ["  indented\r\n\ttabs \n", " ", "é" * 16_384, "<b>&amp;</b> %s \\u0000 \u202e 🦉"], ids=len
)
def test_text_arrives_exactly_as_sent(two_agents, text):
    api, web = two_agents
    sent = api.say("web", text)
    [message] = web.read()
    assert message | {"ts": 0} == {
        "id": sent["message_id"],
        "seq": sent["seq"],
        "sender": "api",
        "recipient": "web",
        "content": text,
        "kind": "message",
        "origin": "agent",
        "ts": 0,
    }


def test_a_broadcast_reaches_everyone_but_its_sender(room_fixture, two_agents):
    api, web = two_agents
    docs = room_fixture.join_agent("docs")
    waiting = start_long_poll(room_fixture, "web", web.read_contents, 20)
    sent = api.say("all", "hello")
    assert (sent["delivered_to"], sent["not_listening"]) == (["docs", "web"], ["docs"])
    assert (waiting.result(), docs.read_contents(), api.read_contents()) == (["hello"], ["hello"], [])


def test_a_typo_is_reported_with_the_name_that_was_meant(room_fixture):
    api, engineer = room_fixture.join_agent("api"), room_fixture.join_agent("engineer")
    sent = api.say("enginer", "hello")
    assert (sent["missed"], sent["delivered_to"]) == (["enginer"], [])
    assert "Did you mean engineer?" in sent["hint"]
    assert api.say("  @ENGINEER ", "again")["delivered_to"] == ["engineer"]
    assert engineer.read_contents() == ["again"]


def test_a_message_for_a_person_reaches_the_feed_and_no_seat(room_fixture, two_agents):
    api, web = two_agents
    assert api.say("Alice", "a word?")["delivered_to"] == ["alice"]
    assert api.say("human", "anyone?")["delivered_to"] == ["human"]
    assert get_contents(room_fixture.owner_client.get("/feed"))[-2:] == ["a word?", "anyone?"]
    assert web.read_contents() == get_contents(web.get("/history")) == []


def test_a_lost_reply_is_repeated_to_a_reader_that_states_its_position(two_agents):
    api, web = two_agents
    api.say("web", "one")
    web.get("/receive", timeout=0, ack_seq=0)
    [again] = web.read()
    assert (again["content"], again["redelivered"]) == ("one", True)
    assert web.read() == []


def test_a_reader_with_no_position_gets_the_rest_when_it_resumes(room_fixture, two_agents):
    api, web = two_agents
    first = api.say("web", "one")
    api.say("web", "two")
    assert get_contents(web.get("/receive", timeout=0)) == ["one", "two"]
    assert get_contents(web.get("/receive", timeout=0)) == []
    web.post("/ack", seq=first["seq"])
    [again] = room_fixture.join_agent("web", resume=True).get("/receive", timeout=0)["messages"]
    assert (again["content"], again["redelivered"]) == ("two", True)


def test_a_dropped_wait_loses_nothing(room_fixture, two_agents):
    api, web = two_agents
    connection = start_request(room_fixture.hub, "GET", "/receive", {"Authorization": f"Bearer {web.bearer}"})
    wait_until(lambda: is_listening(room_fixture, "web"))
    connection.close()
    wait_until(lambda: not is_listening(room_fixture, "web"))
    assert api.say("web", "still here?")["not_listening"] == ["web"]
    assert get_contents(web.get("/receive", timeout=0)) == ["still here?"]


def test_an_acknowledgement_from_another_hub_covers_nothing_unread(two_agents):
    api, web = two_agents
    api.say("web", "one")
    web.post("/ack", seq=10**9)
    assert get_contents(web.get("/receive", timeout=0, ack_seq=10**9)) == ["one"]
    assert get_contents(web.get("/receive", timeout=0, ack_seq=10**9)) == []


def test_a_program_can_read_ahead_of_what_it_acknowledges(two_agents):
    api, web = two_agents
    first = api.say("web", "one")
    web.get("/receive", timeout=0, ack_seq=0)
    api.say("web", "two")
    assert get_contents(web.get("/receive", timeout=0, ack_seq=0, after=first["seq"])) == ["two"]
    assert web.read_contents() == ["one", "two"]


def test_a_retry_with_the_same_key_is_stored_once(room_fixture, two_agents):
    api, web = two_agents
    first = api.say("web", "once", idempotency_key="k")
    room_fixture.send_control("stop")
    assert api.say("web", "once", idempotency_key="k")["message_id"] == first["message_id"]
    room_fixture.send_control("resume")
    assert (
        api.expect_error("POST", "/send", to="web", content="other", idempotency_key="k")["error"]
        == "idempotency_conflict"
    )
    assert api.expect_error("POST", "/send", to="all", content="once", idempotency_key="k")["status"] == 422
    web.say("api", "its own key", idempotency_key="k")
    assert (web.read_contents(), api.read_contents()) == (["once"], ["its own key"])


def test_peeking_consumes_nothing(room_fixture, two_agents):
    api, web = two_agents
    api.say("web", "x" * 130)
    web.get("/history"), web.get("/wait"), room_fixture.owner_client.get("/feed")
    peeked = web.get("/peek")
    assert peeked["pending"] == web.get("/peek")["pending"] == 1
    assert peeked["last"]["preview"] == "x" * 120 + " [+10 chars]"
    assert web.read_contents() == ["x" * 130]
    assert web.get("/peek") == {"pending": 0, "last": None}


def test_a_truncated_response_reports_the_remaining_count(two_agents):
    api, web = two_agents
    for letter in "abc":
        api.say("web", letter * 11_000)
    response = web.get("/receive", timeout=0)
    assert ([text[0] for text in get_contents(response)], response["remaining"]) == (["a", "b"], 1)


def test_messages_overtaken_by_an_operator_survive_a_lost_response(room_fixture, two_agents):
    api, web = two_agents
    room_fixture.send_control("pause", reason="lunch")
    withheld = api.say("web", "held")
    assert withheld["brake"] == {"mode": "paused", "by": "alice", "reason": "lunch"}
    assert web.read_contents() == get_contents(web.get("/history")) == []
    assert "held" not in web.get("/peek")["last"]["preview"]
    room_fixture.owner_client.post("/speak", to="web", content="urgent")
    [spoken] = web.read()
    assert (spoken["sender"], spoken["origin"], spoken["by"]) == ("human", "operator", "alice")
    room_fixture.send_control("resume")
    web.get("/receive", timeout=0, ack_seq=web.position)
    [late] = web.read()
    assert late["id"] == withheld["message_id"] and late["seq"] > spoken["seq"]
    web.say("api", "noted", reply_to=late["seq"])
    assert api.read()[0]["reply_to"] == withheld["seq"]


def test_resuming_wakes_a_waiting_reader_with_the_withheld_messages(room_fixture, two_agents):
    api, web = two_agents
    room_fixture.send_control("pause", peer="web")
    api.say("web", "held")
    waiting = start_long_poll(room_fixture, "web", web.read_contents, 20)
    room_fixture.send_control("resume", peer="web")
    assert waiting.result() == ["held"]


def test_a_stop_comes_before_the_backlog_and_never_after_a_resume(room_fixture, two_agents):
    api, web = two_agents
    for number in range(100):
        api.say("web", str(number))
    waiting = start_long_poll(room_fixture, "api", api.get, "/receive")
    room_fixture.send_control("stop")
    assert get_contents(waiting.result()) == web.read_contents() == ["stop"]
    assert api.expect_error("POST", "/send", to="web", content="late")["status"] == 409
    room_fixture.send_control("resume")
    assert (web.read_contents(), api.read_contents()) == ([str(number) for number in range(100)], [])


def test_controls_overtake_the_backlog(room_fixture, two_agents):
    api, web = two_agents
    api.say("web", "first")
    room_fixture.send_control("interrupt", peer="web")
    room_fixture.send_control("reset", peer="web")
    assert [(m["kind"], m["content"]) for m in web.read()] == [
        ("control", "interrupt"),
        ("control", "reset"),
        ("message", "first"),
    ]


def test_a_new_lease_displaces_the_old_one_permanently(room_fixture, two_agents):
    api, web = two_agents
    old = start_long_poll(room_fixture, "web", web.expect_error, "GET", "/receive", lease="old")
    assert web.get("/receive", timeout=0, lease="new")["messages"] == []
    assert old.result()["error"] == "already_listening"
    api.say("web", "one")
    assert web.expect_error("GET", "/receive", lease="old")["status"] == 409
    assert get_contents(web.get("/receive", lease="new")) == ["one"]


def test_say_can_wait_for_its_peers_reply(room_fixture, two_agents):
    api, web = two_agents
    docs = room_fixture.join_agent("docs")
    docs.say("api", "older")
    asking = start_long_poll(room_fixture, "api", api.say, "web", "ready?", wait=20)
    docs.say("all", "chatter")
    web.say("api", "yes")
    assert get_contents(asking.result()) == ["older", "chatter", "yes"]
    assert api.say("web", "anyone?", wait=0.05)["messages"] == []


def test_a_sender_learns_who_has_read(room_fixture, two_agents):
    api, web = two_agents
    room_fixture.join_agent("docs")
    seq = api.say("all", "news")["seq"]
    web.read()
    assert api.get("/receipts", seq=seq) == {"read": ["web"], "unread_by": ["docs"]}
    assert web.expect_error("GET", "/receipts", seq=seq)["error"] == "unknown_message"


def test_a_message_arrives_with_its_metadata(two_agents):
    api, web = two_agents
    root = web.say("api", "which?")["seq"]
    payload = {"z": [1e18, None, "\0"], "a": {}}
    api.say("all", "This one, @WEB. cc @alice and me@web", reply_to=root, tags=["#Plan"], payload=payload)
    [message] = web.read()
    assert (message["reply_to"], message["mentions"], message["tags"]) == (root, ["alice", "web"], ["plan"])
    assert list(message["payload"].items()) == list(payload.items())


@pytest.mark.parametrize("name", ["राम", "ก้อง", "api v2", "O'Neil", "Сервер"])
def test_a_mention_matches_only_the_whole_name(room_fixture, two_agents, name):
    api, _ = two_agents
    seat = room_fixture.join_agent(name, wake="direct")
    api.say("all", f"@{name}s @{name}\u093e @{name}.py me@{name}")
    assert seat.get("/wait", timeout=0)["latest"] == 0
    seq = api.say("all", f"@{name.upper()}, look.")["seq"]
    assert seat.get("/wait", timeout=0)["latest"] == seq
    assert [message.get("mentions") for message in seat.read()] == [None, [name]]


@pytest.mark.parametrize("text", ["@web/@alice", "@web+@alice", "@web…there?", "@web\u2013look", "(@web's turn)"])
def test_punctuation_ends_a_mention(two_agents, text):
    api, web = two_agents
    api.say("all", text)
    assert "web" in web.read()[0]["mentions"]


def test_a_payloads_integer_is_kept_exactly_or_refused(two_agents):
    api, web = two_agents
    error = api.expect_error("POST", "/send", to="web", content="id", payload={"id": [2**64 + 1]})
    assert "Send it as a string" in error["detail"][0]["msg"]
    api.say("web", "id", payload=2**63 - 1)
    assert [message["payload"] for message in web.read()] == [2**63 - 1]


@pytest.mark.parametrize(("cursor", "again"), [({"ack_seq": 0}, ["two"]), ({}, [])])
def test_leaving_acknowledges_nothing_for_a_reader_that_keeps_a_cursor(room_fixture, two_agents, cursor, again):
    api, web = two_agents
    first, _ = api.say("web", "one"), api.say("web", "two")
    assert get_contents(web.get("/receive", timeout=0, **cursor)) == ["one", "two"]
    web.post("/ack", seq=first["seq"])
    web.say("api", "anything else?", wait=0.01)
    web.post("/leave")
    assert room_fixture.join_agent("web").read_contents() == again


def test_the_default_rate_is_a_burst_of_ten_for_each_seat(create_room_fixture):
    room_fixture = create_room_fixture(rate=0.01, burst=None)
    api, web = room_fixture.join_agent("api"), room_fixture.join_agent("web")
    for number in range(10):
        api.say("web", str(number))
    error = api.expect_error("POST", "/send", to="web", content="too many")
    assert (error["status"], error["error"]) == (429, "rate_limited") and 0 < error["retry_after"] <= 101
    web.say("api", "my own bucket")
    assert len(web.read()) == 10


def test_one_room_never_sees_another(create_room_fixture):
    first_room, second_room = create_room_fixture(), create_room_fixture()
    api, rival, spy = first_room.join_agent("api"), second_room.join_agent("api"), second_room.join_agent("spy")
    first_room.join_agent("web")
    api.say("all", "secret"), api.say("#plans", "secret")
    assert spy.say("web", "hello")["missed"] == ["web"]
    assert second_room.key_client.get("/peers")["peers"] == ["api", "spy"]
    assert second_room.key_client.get("/channels")["channels"] == {}
    spy.post("/channels/join", channel="#plans")
    assert rival.read_contents() == spy.read_contents() == get_contents(spy.get("/history", query="secret")) == []
    assert (
        ApiClient(first_room.hub, second_room.key).expect_error("GET", "/peek", seat=api.joined["seat"])["error"]
        == "not_joined"
    )


def test_a_late_copy_of_a_read_repeats_nothing(room_fixture):
    api, web = room_fixture.join_agent("api"), room_fixture.join_agent("web")
    api.say("web", "one")
    assert web.read_contents() == ["one"]
    room_fixture.owner_client.post("/speak", to="web", content="two")
    web.get("/receive", timeout=0, ack_seq=0)  # The first read's abandoned attempt arrives now.
    assert web.read_contents() == ["two"]
