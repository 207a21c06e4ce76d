import time

import pytest
from django.contrib.auth.models import User
from django.db import IntegrityError

from rooms.actions import keys, members
from rooms.models import Audit, Key
from tests.support.hub import AgentClient, ApiClient, wait_until
from tests.support.waiting import is_listening, start_long_poll


@pytest.fixture
def bob(room_fixture):
    """An operator with a key of their own."""
    user = User.objects.create(username=f"bob-{room_fixture.name}")
    members.set_role(room_fixture.room, user, "operator", actor=room_fixture.owner)
    caller = ApiClient(room_fixture.hub, keys.issue_key(room_fixture.room, user, actor=room_fixture.owner)[1])
    caller.user = user
    return caller


def mark_away(room_fixture, name):
    room_fixture.room.seats.filter(name=name).update(seen_at=time.time() - 301)


def expect_register_error(caller, **fields):
    return caller.expect_error("POST", "/register", **fields)


def test_a_present_name_is_rejected_with_advice(room_fixture):
    api = room_fixture.join_agent("api")
    error = expect_register_error(room_fixture.key_client, project="API", token="stale")
    assert (error["status"], error["error"]) == (409, "name_in_use") and "resume=true" in error["note"]
    assert room_fixture.join_agent("api", token=api.bearer).bearer == api.bearer


def test_resuming_transfers_the_seat_to_a_new_session(room_fixture):
    api, old = room_fixture.join_agent("api"), room_fixture.join_agent("web")
    old.post("/channels/join", channel="#plan")
    waiting = start_long_poll(room_fixture, "web", old.expect_error, "GET", "/receive")
    new = room_fixture.join_agent("web", resume=True)
    assert waiting.result()["error"] == old.expect_error("GET", "/peek")["error"] == "replaced"
    api.say("#plan", "still a member")
    assert new.read_contents() == ["still a member"]


def test_an_away_seat_keeps_its_inbox_for_its_owner_alone(room_fixture, bob):
    api = room_fixture.join_agent("api")
    room_fixture.join_agent("web")
    mark_away(room_fixture, "web")
    assert room_fixture.key_client.get("/peers") == {"peers": ["api"], "away": ["web"], "roles": {}}
    assert room_fixture.key_client.get("/ping", peer="web")["state"] == "reaped"
    assert api.say("all", "while you were out")["delivered_to"] == ["web"]
    assert expect_register_error(bob, project="web", resume=True)["error"] == "name_in_use"
    assert room_fixture.join_agent("web").read_contents() == ["while you were out"]
    assert api.read_contents() == []


def test_a_name_that_was_left_is_free_but_its_inbox_is_not(room_fixture, bob):
    api, web = room_fixture.join_agent("api"), room_fixture.join_agent("web")
    api.say("web", "private")
    assert web.post("/leave") == {"left": True, "project": "web"}
    assert web.expect_error("GET", "/peek")["status"] == 401
    successor = AgentClient(room_fixture.hub, bob.bearer, "web")
    assert successor.read_contents() == successor.get("/history")["messages"] == []
    successor.post("/leave")
    assert room_fixture.join_agent("web").read_contents() == ["private"]


@pytest.mark.parametrize(
    "name", ["human", " Hub ", "ALL", "@system", "Alice", "аlice", "ＨＵＭＡＮ", "hurnan", "a1ice", "НUВ"]
)
def test_no_seat_can_impersonate_a_member_or_the_hub(room_fixture, name):
    assert expect_register_error(room_fixture.key_client, project=name)["error"] == "reserved_name"


@pytest.mark.parametrize(
    "name", ["#plan", "a\u200bb", "x -> all: hi", "x -ᐳ allː hi", "x" * 65, "...", "\u3164", "a\x1b[2J"]
)
def test_a_name_that_could_mislead_is_refused(room_fixture, name):
    assert expect_register_error(room_fixture.key_client, project=name)["error"] == "invalid_name"


def test_a_look_alike_of_a_seat_is_the_same_name(room_fixture):
    room_fixture.join_agent("api")
    assert expect_register_error(room_fixture.key_client, project="аpi")["error"] == "name_in_use"


def test_a_kicked_agent_cannot_come_back_under_any_name(room_fixture, bob):
    api, web = room_fixture.join_agent("api"), room_fixture.join_agent("web")
    waiting = start_long_poll(room_fixture, "web", web.expect_error, "GET", "/receive")
    room_fixture.send_control("kick", peer="web")
    assert waiting.result()["error"] == "kicked"
    assert expect_register_error(room_fixture.key_client, project="web", token=web.bearer)["error"] == "kicked"
    assert expect_register_error(bob, project="web")["error"] == "kicked"
    for fields in ({"project": "web2"}, {}, {"project": "api", "resume": True}):
        assert expect_register_error(room_fixture.key_client, **fields)["error"] == "awaiting_admission"
    assert api.say("all", "carrying on")["warning"] == "no_recipients"
    AgentClient(room_fixture.hub, bob.bearer, "docs")


def test_an_operator_admits_one_seat_or_lifts_the_ban(room_fixture):
    room_fixture.join_agent("web")
    room_fixture.send_control("kick", peer="web")
    expect_register_error(room_fixture.key_client, project="docs")
    room_fixture.send_control("admit", peer="docs")
    room_fixture.join_agent("docs")
    assert expect_register_error(room_fixture.key_client, project="more")["error"] == "awaiting_admission"
    room_fixture.send_control("readmit", peer="web")
    assert [room_fixture.join_agent(name).name for name in ("web", "more")] == ["web", "more"]


@pytest.mark.parametrize("how", ["revoke", "remove", "demote", "disable", "delete"])
def test_losing_access_ends_an_open_wait(room_fixture, bob, how):
    agent = AgentClient(room_fixture.hub, bob.bearer, "web")
    waiting = start_long_poll(room_fixture, "web", agent.expect_error, "GET", "/receive")
    match how:
        case "revoke":
            keys.revoke_key(bob.user.keys.get(), actor=room_fixture.owner)
        case "remove":
            members.remove_member(room_fixture.room, bob.user, actor=room_fixture.owner)
        case "demote":
            members.set_role(room_fixture.room, bob.user, "observer", actor=room_fixture.owner)
        case "disable":
            bob.user.is_active = False
            bob.user.save()
        case "delete":
            bob.user.delete()
    assert waiting.result(timeout=15)["status"] == bob.expect_error("GET", "/peers")["status"] == 401


def test_a_dismissed_or_idle_seat_is_removed_with_its_inbox_kept(room_fixture):
    api = room_fixture.join_agent("api")
    room_fixture.join_agent("web"), room_fixture.join_agent("docs")
    api.say("all", "kept")
    room_fixture.send_control("dismiss", peer="docs")
    room_fixture.room.seats.filter(name="web").update(seen_at=time.time() - 31 * 86_400)
    wait_until(lambda: room_fixture.key_client.get("/peers")["away"] == [])
    assert api.say("all", "anyone?")["warning"] == "no_recipients"
    assert room_fixture.join_agent("web").read_contents() == room_fixture.join_agent("docs").read_contents() == ["kept"]


def test_a_status_is_visible_to_peers_without_a_message(room_fixture):
    api, web = room_fixture.join_agent("api"), room_fixture.join_agent("web", role="front end")
    assert web.post("/status", status="  fixing\nthe build ")["status"] == "fixing the build"
    seen = room_fixture.key_client.get("/ping", peer="@Web")
    assert (seen["status"], seen["role"], seen["listening"]) == ("fixing the build", "front end", False)
    assert web.post("/status")["status"] is None
    assert api.read() == []


def test_ping_reports_an_unknown_peer_as_absent(room_fixture):
    assert room_fixture.key_client.get("/ping", peer="nobody") == {
        "peer": "nobody",
        "state": "absent",
        "present": False,
    }


def test_a_ticket_works_once_and_only_for_its_key(room_fixture, bob):
    web = room_fixture.join_agent("web")
    stale, ticket = (web.post("/watch-ticket")["ticket"] for _ in range(2))
    assert bob.expect_error("POST", "/watch-ticket/redeem", ticket=ticket)["status"] == 404
    watcher = ApiClient(room_fixture.hub, room_fixture.key_client.post("/watch-ticket/redeem", ticket=ticket)["token"])
    for invalid_ticket in (stale, ticket):
        assert (
            room_fixture.key_client.expect_error("POST", "/watch-ticket/redeem", ticket=invalid_ticket)["status"] == 404
        )
    waiting = start_long_poll(room_fixture, "web", watcher.get, "/receive")
    web.say("web", "note to self")
    assert waiting.result()["messages"][0]["content"] == "note to self"
    wait_until(lambda: not is_listening(room_fixture, "web"))


def test_only_a_member_who_may_steer_can_control_the_room(room_fixture, bob):
    web = room_fixture.join_agent("web")
    members.set_role(room_fixture.room, bob.user, "observer", actor=room_fixture.owner)
    observer = ApiClient(
        room_fixture.hub,
        keys.issue_key(room_fixture.room, bob.user, actor=room_fixture.owner, kind=Key.Kind.PERSONAL)[1],
    )
    for caller in (room_fixture.key_client, web, ApiClient(room_fixture.hub, web.joined["watch_token"]), observer):
        for path in ("/control", "/speak", "/forms/answer"):
            assert caller.expect_error("POST", path, action="stop", content="x", form_id=1)["status"] == 403
    assert room_fixture.key_client.expect_error("GET", "/feed")["status"] == 403
    assert observer.get("/feed")["mode"] == "running"
    assert expect_register_error(room_fixture.owner_client, project="me")["status"] == 401


def test_an_audit_record_is_immutable_even_after_its_user_is_deleted(room_fixture, bob):
    operator = ApiClient(
        room_fixture.hub,
        keys.issue_key(room_fixture.room, bob.user, actor=room_fixture.owner, kind=Key.Kind.PERSONAL)[1],
    )
    operator.post("/control", action="stop", reason="enough")
    name = bob.user.username
    bob.user.delete()
    entries = Audit.objects.filter(room=room_fixture.room, action="room_stopped")
    for change in (lambda: entries.update(actor="nobody"), entries.delete):
        with pytest.raises(IntegrityError, match="append-only"):
            change()
    assert [(entry.actor, entry.text) for entry in entries] == [(name, f"{name} stopped the room: enough")]


def test_numbered_names_are_not_taken_for_all(room_fixture):
    assert room_fixture.join_agent("a11").name == "a11"
    assert room_fixture.key_client.expect_error("POST", "/register", project="aIl")["error"] == "reserved_name"


@pytest.mark.parametrize("change", ["remove", "demote", "delete"])
def test_the_agents_of_a_member_who_can_have_none_give_up_their_seats(room_fixture, bob, change):
    AgentClient(room_fixture.hub, bob.bearer, "web").post("/claims", action="take", name="src")
    AgentClient(room_fixture.hub, bob.bearer, "rogue")
    room_fixture.send_control("kick", peer="rogue")
    assert expect_register_error(bob, project="api")["error"] == "awaiting_admission"
    {
        "remove": lambda: members.remove_member(room_fixture.room, bob.user, actor=room_fixture.owner),
        "demote": lambda: members.set_role(room_fixture.room, bob.user, "observer", actor=room_fixture.owner),
        "delete": bob.user.delete,
    }[change]()
    api = room_fixture.join_agent("api")
    assert api.say("web", "hello")["missed"] == ["web"]
    assert api.post("/claims", action="take", name="src")["ok"]


def test_history_with_a_name_covers_each_seat_that_had_it(room_fixture, bob):
    api = room_fixture.join_agent("api")
    for key, text in ((room_fixture.key, "one"), (bob.bearer, "two"), (room_fixture.key, "three")):
        web = AgentClient(room_fixture.hub, key, "web")
        web.say("api", text)
        web.post("/leave")
    assert [message["content"] for message in api.get("/history", scope="web")["messages"]] == ["one", "two", "three"]
