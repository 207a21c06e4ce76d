"""Writing to, and waiting for, a teammate who has not joined yet."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.hub import wait_until


def test_a_queued_message_reaches_the_first_seat_of_that_name(room_fixture):
    api, bystander = room_fixture.join_agent("api"), room_fixture.join_agent("web")
    assert "queue=true" in api.say("qa", "dropped")["hint"]
    assert api.say("qa", "queued", queue=True)["missed"] == []
    qa = room_fixture.join_agent("QA")
    assert qa.read_contents() == ["queued"]
    assert [message["content"] for message in qa.get("/history", scope="api")["messages"]] == ["queued"]
    assert bystander.get("/history")["messages"] == []


def test_a_queued_message_is_held_while_its_sender_is_paused(room_fixture):
    api = room_fixture.join_agent("api")
    room_fixture.send_control("pause", peer="api")
    api.say("qa", "queued", queue=True)
    qa = room_fixture.join_agent("qa")
    assert qa.read_contents() == []
    room_fixture.send_control("resume", peer="api")
    assert qa.read_contents() == ["queued"]


def test_a_queued_send_can_wait_for_the_reply(room_fixture):
    api = room_fixture.join_agent("api")
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(api.say, "qa", "ready?", queue=True, wait=20)
        wait_until(lambda: room_fixture.room.messages.filter(content="ready?").exists())
        room_fixture.join_agent("qa").say("api", "yes")
        assert [message["content"] for message in sending.result()["messages"]] == ["yes"]


def test_ping_waits_until_the_seat_joins(room_fixture):
    assert room_fixture.key_client.get("/ping", peer="qa", wait=0.05)["state"] == "absent"
    with ThreadPoolExecutor(1) as pool:
        pinging = pool.submit(room_fixture.key_client.get, "/ping", peer="qa", wait=20)
        room_fixture.join_agent("qa")
        assert pinging.result()["state"] == "live"
