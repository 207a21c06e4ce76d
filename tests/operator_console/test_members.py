from datetime import timedelta
from importlib import import_module

import pytest
from django.apps import apps
from django.contrib.auth.models import User
from django.utils import timezone

from operator_accounts.models import Link
from rooms.actions import keys, members
from tests.operator_accounts.users import NEW_PASSWORD, create_user, extract_secret, generate_username
from tests.support.hub import AgentClient
from tests.support.waiting import start_long_poll


def get_page_path(room_fixture, name="members"):
    return f"/operator/{room_fixture.name}/{name}/"


def create_invitation(owner, room_fixture, **fields):
    return extract_secret(
        owner.submit(get_page_path(room_fixture), **{"action": "invite", "role": "operator", "life": 24} | fields)
    )


def test_an_invitation_gives_its_role_once_and_is_on_record(room_fixture, owner, create_client):
    url, guest, name = create_invitation(owner, room_fixture, role="observer"), create_client(), generate_username()
    assert url not in owner.get(get_page_path(room_fixture)).text
    assert timedelta(hours=23) < owner.user.links.get().expires - timezone.now() <= timedelta(hours=24)
    assert guest.submit(url, username=name, **NEW_PASSWORD).url.path == f"/operator/{room_fixture.name}/"
    assert room_fixture.room.members.get(user__username=name).role == "observer"
    assert create_client().get(url).status_code == 410
    trail = room_fixture.room.audit.filter(action__startswith="invitation").order_by("pk")
    assert [entry.actor for entry in trail] == [owner.user.username, name]


@pytest.mark.once
def test_an_invitation_stays_valid_after_an_existing_member_opens_it(room_fixture, owner, create_client):
    url, user = create_invitation(owner, room_fixture), create_user()
    assert "already a member" in owner.submit(url).text
    create_client(user).submit(url)
    assert room_fixture.room.members.get(user=user).role == "operator"


@pytest.mark.parametrize("end", ["expired", "withdrawn", "maker demoted"])
def test_an_invitation_ends(room_fixture, owner, create_client, end):
    url, user = create_invitation(owner, room_fixture), create_user()
    if end == "expired":
        owner.user.links.update(expires=timezone.now())
    elif end == "withdrawn":
        owner.submit(get_page_path(room_fixture), action="withdraw", id=owner.user.links.get().pk)
    else:
        members.set_role(room_fixture.room, owner.user, "operator", actor=room_fixture.owner)
    assert create_client(user).submit(url).status_code == 410
    assert not user.memberships.exists()


def revoke_and_restore_ownership(room_fixture, user, cause):
    if cause == "disabled":
        for user.is_active in (False, True):
            user.save()
    elif cause == "removed":
        members.remove_member(room_fixture.room, user, actor=room_fixture.owner)
    elif cause == "demoted":
        members.set_role(room_fixture.room, user, "operator", actor=room_fixture.owner)
    members.set_role(room_fixture.room, user, "owner", actor=room_fixture.owner)


@pytest.mark.parametrize(
    ("cause", "expected_status"), [("demoted", 410), ("removed", 410), ("disabled", 410), (None, 200)]
)
def test_a_dead_invitation_stays_dead(room_fixture, owner, create_client, cause, expected_status):
    url = create_invitation(owner, room_fixture)
    link = owner.user.links.get()
    revoke_and_restore_ownership(room_fixture, owner.user, cause)
    assert create_client().get(url).status_code == expected_status

    # The released version kept the row, which worked again.
    link.save()
    assert create_client().get(url).status_code == 200
    later_url = create_invitation(owner, room_fixture)
    migration = import_module("operator_accounts.migrations.0004_delete_dead_invitations")
    migration.delete_dead_invitations(apps, None)
    assert [create_client().get(each).status_code for each in (url, later_url)] == [expected_status, 200]
    assert Link.objects.filter(pk=link.pk).exists() == (cause is None)


@pytest.mark.once
def test_no_new_user_can_pass_for_another_or_for_the_hub(room_fixture, owner, create_client):
    url, guest, gone = create_invitation(owner, room_fixture), create_client(), create_user()
    gone.delete()
    errors_by_name = {
        "alice": "name is taken",
        "ALICE": "only in case or look",
        "аlice": "only in case or look",
        "Human": "uses this name itself",
        "(command line)": "valid username",
        gone.username.upper(): "deleted user",
    }
    for name, error_text in errors_by_name.items():
        assert error_text in guest.submit(url, username=name, **NEW_PASSWORD).text
    assert guest.get(url).status_code == 200


def test_a_refused_invitation_stores_nothing(room_fixture, owner, create_client):
    url, name = create_invitation(owner, room_fixture), generate_username()
    room_fixture.join_agent(name)
    assert "An agent is seated as" in create_client().submit(url, username=name, **NEW_PASSWORD).text
    assert not User.objects.filter(username=name).exists()
    assert create_client().get(url).status_code == 200


@pytest.mark.parametrize("action", ["remove", "roles"])
def test_removing_or_demoting_a_member_ends_their_agents_waits(room_fixture, owner, action):
    user = create_user(room_fixture)
    agent = AgentClient(room_fixture.hub, keys.issue_key(room_fixture.room, user, actor=user.username)[1], "api")
    wait = start_long_poll(room_fixture, "api", agent.expect_error, "GET", "/receive", timeout=25)
    member_id = user.memberships.get().pk
    owner.submit(get_page_path(room_fixture), action=action, id=member_id, **{f"role-{member_id}": "observer"})
    assert wait.result(15)["status"] == 401
    assert room_fixture.room.audit.get(action="key_revoked").actor == owner.user.username


@pytest.mark.once
def test_the_last_owner_stays(room_fixture, owner):
    alice, own = room_fixture.room.members.order_by("pk")
    owner.submit(get_page_path(room_fixture), action="remove", id=alice.pk)
    assert (
        "only owner" in owner.submit(get_page_path(room_fixture), action="roles", **{f"role-{own.pk}": "operator"}).text
    )
    assert room_fixture.room.members.get().role == "owner"


@pytest.mark.once
@pytest.mark.parametrize(
    ("user_kind", "expected"),
    [
        ("owner", [200, 200, 200, 200, 200, 403]),
        ("operator", [403, 403, 200, 200, 200, 403]),
        ("observer", [403, 403, 200, 200, 200, 403]),
        ("outsider", [404, 404, 404, 404, 404, 403]),
        ("visitor", ["sign in"] * 6),
        ("agent key", ["sign in"] * 6),
        ("personal token", ["sign in"] * 6),
    ],
)
def test_who_may_open_what(room_fixture, create_client, user_kind, expected):
    user = (
        create_user(room_fixture, user_kind)
        if user_kind in ("owner", "operator", "observer")
        else user_kind == "outsider" and create_user()
    )
    visitor = create_client(user or None)
    if bearer := {"agent key": room_fixture.key, "personal token": room_fixture.owner_client.bearer}.get(user_kind):
        visitor.headers["Authorization"] = f"Bearer {bearer}"
    responses = [
        visitor.get(get_page_path(room_fixture)),
        visitor.submit(get_page_path(room_fixture), action="invite", role="owner", life=1),
        visitor.get(get_page_path(room_fixture, "keys")),
        visitor.submit(get_page_path(room_fixture, "keys"), action="make", kind="cp"),
        visitor.get(f"/operator/{room_fixture.name}/export"),
        visitor.get("/admin/rooms/message/"),
    ]
    assert [
        "sign in" if response.url.path == "/accounts/login/" else response.status_code for response in responses
    ] == expected
    assert room_fixture.room.audit.filter(action="invitation_made").exists() == (user_kind == "owner")


@pytest.mark.once
def test_an_owner_reaches_no_row_of_another_room(room_fixture, create_room_fixture, owner):
    other = create_room_fixture().room
    assert owner.submit(get_page_path(room_fixture), action="remove", id=other.members.get().pk).status_code == 404
    assert (
        owner.submit(get_page_path(room_fixture, "keys"), action="revoke", id=other.keys.first().pk).status_code == 404
    )
    assert owner.submit(get_page_path(room_fixture), action="withdraw", id="9" * 30).status_code == 404


@pytest.mark.once
def test_no_form_works_without_its_csrf_token(room_fixture, owner):
    for url in (
        get_page_path(room_fixture),
        get_page_path(room_fixture, "keys"),
        "/accounts/",
        "/accounts/login/",
        create_invitation(owner, room_fixture),
    ):
        assert owner.post(url, data={"action": "make"}).status_code == 403
