"""`manage.py revokekey`, and the open room's key across restarts."""

import subprocess
import sys
from pathlib import Path

import pytest
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command

from rooms.actions import keys
from rooms.models import Room
from tests.caucus_site.hub_factory import create_hub
from tests.support.waiting import start_long_poll


def get_status(hub, token):
    return hub.call("GET", "/whoami", token).status_code


def test_revokekey_revokes_only_that_members_agent_keys_in_that_room(hub, create_room_fixture):
    room_fixture, other_room_fixture = create_room_fixture(), create_room_fixture()
    ci_key = call_command("addkey", "alice", room_fixture.name, "--label", "ci")
    bob_key = call_command("addkey", "bob", room_fixture.name, "--label", "ci")

    command = [
        Path(sys.executable).with_name("caucus"),
        "manage",
        "revokekey",
        "Alice",
        room_fixture.name,
        "--label",
        "ci",
    ]
    output = subprocess.check_output(command, env=hub.env, text=True)
    assert output == f"Revoked alice's agent key …{ci_key[-4:]} (ci)\n"
    assert (get_status(hub, ci_key), get_status(hub, room_fixture.key)) == (401, 200)

    long_poll = start_long_poll(
        room_fixture, "api", room_fixture.join_agent("api").expect_error, "GET", "/receive", timeout=25
    )
    assert (
        call_command("revokekey", "alice", room_fixture.name) == f"Revoked alice's agent key …{room_fixture.key[-4:]}"
    )
    assert long_poll.result()["status"] == get_status(hub, room_fixture.key) == 401
    assert [
        get_status(hub, token) for token in (bob_key, other_room_fixture.key, room_fixture.owner_client.bearer)
    ] == [200] * 3

    assert "none was revoked" in call_command("revokekey", "alice", room_fixture.name)
    entries = room_fixture.room.audit.filter(action="key_revoked").values_list("actor", "target")
    assert list(entries) == [("(command line)", "alice")] * 2


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        ("nobody {room}", "There is no user 'nobody'"),
        ("alice nowhere", "There is no room 'nowhere'"),
        ("outsider {room}", "outsider is not a member of room-"),
        ("alice {room} --label cj", "no agent key with the label 'cj' .* '', 'ci'"),
    ],
)
def test_revokekey_names_the_unknown_argument(room_fixture, arguments, expected_error):
    User.objects.get_or_create(username="outsider")
    call_command("addkey", "alice", room_fixture.name, "--label", "ci")
    with pytest.raises(CommandError, match=expected_error):
        call_command("revokekey", *arguments.format(room=room_fixture.name).split())
    assert not room_fixture.room.keys.exclude(revoked=None).exists()


@pytest.mark.once
def test_the_open_room_follows_the_setting_at_each_start(room_fixture, tmp_path):
    with create_hub(tmp_path, {"CAUCUS_OPEN_ROOM": room_fixture.name}, serve=[]) as hub:
        keys.revoke_key(
            Room.objects.get(name=room_fixture.name).keys.get(user=None),
            actor=room_fixture.owner,
        )
        assert get_status(hub, None) == 401
        hub.kill(), hub.start()
        seat_token = hub.call("POST", "/register", project="guest").json()["token"]
        assert get_status(hub, seat_token) == 200
        assert room_fixture.room.audit.filter(action="key_restored").count() == 1

        del hub.env["CAUCUS_OPEN_ROOM"]
        hub.kill(), hub.start()
        assert (get_status(hub, None), get_status(hub, seat_token), get_status(hub, room_fixture.key)) == (
            401,
            401,
            200,
        )
