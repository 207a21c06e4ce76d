import json
import shlex
import subprocess

import pytest

from tests.support.hub import ApiClient, wait_until
from tests.support.tools import require_program
from tests.support.waiting import is_listening, run_in_background, start_long_poll


@pytest.fixture
def start_watcher():
    """Runs a seat's watch command, with curl alone."""
    require_program("curl")
    started = []

    def start(agent):
        started.append(subprocess.Popen(shlex.split(agent.joined["watch"]), stdout=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def read_result(process):
    return json.loads(process.communicate(timeout=20)[0])


def test_the_watch_command_exits_on_a_message_without_consuming_it(create_room_fixture, start_watcher):
    room_fixture = create_room_fixture(loop_guard=0)
    api, web = room_fixture.join_agent("api"), room_fixture.join_agent("web")
    watcher = start_watcher(web)
    wait_until(lambda: is_listening(room_fixture, "web"))
    web.say("all", "its own broadcast")
    assert api.say("web", "the words")["not_listening"] == []
    assert read_result(watcher) == {
        "unread": 1,
        "mode": "running",
        "note": "1 unread. Call listen, then run this command again.",
    }
    for number in range(199):
        api.say("web", str(number))
    assert read_result(start_watcher(web))["unread"] == 200
    assert web.read_contents()[0] == "the words"


def test_a_seat_stops_listening_when_its_last_watcher_ends(room_fixture, start_watcher):
    api, web = room_fixture.join_agent("api"), room_fixture.join_agent("web")
    watcher = start_watcher(web)
    wait_until(lambda: is_listening(room_fixture, "web"))
    watcher.kill()
    wait_until(lambda: not is_listening(room_fixture, "web"))
    assert api.say("web", "hello?")["not_listening"] == ["web"]


def test_a_stop_ends_the_watch(room_fixture, start_watcher):
    watcher = start_watcher(room_fixture.join_agent("web"))
    wait_until(lambda: is_listening(room_fixture, "web"))
    room_fixture.send_control("stop", reason="done for today")
    assert read_result(watcher)["note"] == "alice stopped the room: done for today. End your work in it."


def test_a_watch_token_can_do_nothing_but_wait(room_fixture):
    token = room_fixture.join_agent("web").joined["watch_token"]
    watcher = ApiClient(room_fixture.hub, token)
    for method, path in [
        ("GET", "/receive"),
        ("GET", "/peek"),
        ("GET", "/history"),
        ("GET", "/peers"),
        ("POST", "/leave"),
    ]:
        assert watcher.expect_error(method, path)["status"] == 401
    assert room_fixture.hub.call("POST", "/mcp", token).status_code == 401
    assert ApiClient(room_fixture.hub, token[:-1] + "x").expect_error("GET", "/wait")["status"] == 401
    assert room_fixture.hub.call("GET", "/watch", token, timeout=0.01).status_code == 408


def test_a_seat_can_choose_to_be_woken_only_when_addressed(room_fixture):
    api, web = room_fixture.join_agent("api"), room_fixture.join_agent("web", wake="direct")
    asked = web.say("all", "question")["seq"]
    seen = 0
    for address in (
        lambda: api.say("web", "direct"),
        lambda: api.say("all", "for @web"),
        lambda: api.say("all", "reply", reply_to=asked),
        lambda: room_fixture.owner_client.post("/speak", content="a person"),
    ):
        api.say("all", "chatter")
        assert web.get("/wait", timeout=0)["latest"] == seen
        waiting = start_long_poll(room_fixture, "web", web.get, "/wait", after=seen)
        seen = address()["seq"]
        assert waiting.result()["latest"] == seen
        wait_until(lambda: not is_listening(room_fixture, "web"))
    assert len(web.read()) == 8


def test_a_hook_can_wait_for_a_pause_to_end(room_fixture):
    web = room_fixture.join_agent("web")
    room_fixture.send_control("pause", peer="web", reason="look first")
    state = web.get("/wait", timeout=0)
    assert (state["mode"], state["by"], state["reason"]) == ("paused", "alice", "look first")
    waiting = run_in_background(web.get, "/wait", until="running")
    room_fixture.send_control("resume", peer="web")
    assert waiting.result()["mode"] == "running"
