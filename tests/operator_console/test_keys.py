import pytest

from rooms.actions import keys
from tests.operator_accounts.users import create_user, extract_secret
from tests.support.hub import AgentClient, ApiClient, wait_until
from tests.support.waiting import start_long_poll


@pytest.fixture
def page_path(room_fixture):
    return f"/operator/{room_fixture.name}/keys/"


@pytest.mark.parametrize("kind", ["ck", "cp"])
def test_a_key_is_shown_once_and_then_its_last_use(room_fixture, create_client, page_path, kind):
    member = create_client(create_user(room_fixture))
    token = extract_secret(member.submit(page_path, action="make", kind=kind, label="<b>laptop</b>"))
    listed = member.get(page_path).text
    assert token not in listed and "Never used" in listed and "&lt;b&gt;laptop" in listed
    assert ApiClient(room_fixture.hub, token).get("/whoami")["owner"] == member.user.username
    wait_until(lambda: "Last used" in member.get(page_path).text)


def test_rotation_transfers_seats_with_their_inboxes_to_the_new_key(room_fixture, create_client, page_path):
    member = create_client(create_user(room_fixture))
    old, token = keys.issue_key(room_fixture.room, member.user, actor=room_fixture.owner, label="laptop")
    agent = AgentClient(room_fixture.hub, token, "api")
    room_fixture.join_agent("web").say("api", "kept")
    new = extract_secret(member.submit(page_path, action="rotate", id=old.pk))
    assert agent.expect_error("GET", "/receive")["status"] == 401
    assert AgentClient(room_fixture.hub, new, "api").read_contents() == ["kept"]
    assert "already revoked" in member.submit(page_path, action="rotate", id=old.pk).text
    assert member.user.keys.get(revoked=None).label == "laptop"


@pytest.mark.once
def test_only_its_member_or_an_owner_sees_and_revokes_a_key(room_fixture, create_client, owner, page_path):
    key, token = keys.issue_key(room_fixture.room, create_user(room_fixture), actor=room_fixture.owner, label="laptop")
    peer = create_client(create_user(room_fixture))
    assert "laptop" not in peer.get(page_path).text and "laptop" in owner.get(page_path).text
    assert peer.submit(page_path, action="revoke", id=key.pk).status_code == 404
    assert owner.submit(page_path, action="rotate", id=key.pk).status_code == 404
    wait = start_long_poll(
        room_fixture, "api", AgentClient(room_fixture.hub, token, "api").expect_error, "GET", "/receive", timeout=25
    )
    owner.submit(page_path, action="revoke", id=key.pk)
    assert wait.result(15)["status"] == 401


@pytest.mark.once
def test_an_observer_gets_no_agent_key(room_fixture, create_client, page_path):
    observer = create_client(create_user(room_fixture, "observer"))
    assert "Select a valid choice" in observer.submit(page_path, action="make", kind="ck").text
    assert not observer.user.keys.exists()
