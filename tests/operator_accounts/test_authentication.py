from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.db.models import F
from django.utils import timezone

from operator_accounts import throttle
from operator_accounts.models import Attempt
from rooms.models import Audit
from tests.operator_accounts.users import NEW_PASSWORD, PASSWORD, create_admin, create_user

INVALID_LOGIN_TEXT = "do not match an active account"


def run_link_command(hub, command, name):
    return call_command(command, name, "--base-url", hub.url)


@pytest.mark.once
def test_sign_in_normalizes_username(create_client):
    user, client = create_user(), create_client()
    client.sign_in(f" {user.username.upper()} ")
    assert client.name == user.username
    assert Audit.objects.filter(actor=user.username, action="signed_in").exists()


@pytest.mark.once
def test_sign_out_ends_session(create_client):
    client = create_client(create_user())
    assert client.name == client.user.username
    client.submit("/accounts/logout/")
    assert client.name is None


@pytest.mark.once
def test_invalid_credentials_return_same_error(create_client):
    credentials = [
        (create_user().username, "wrong"),
        ("nobody", PASSWORD),
        (create_user(is_active=False).username, PASSWORD),
    ]
    assert all(INVALID_LOGIN_TEXT in create_client().sign_in(*credential).text for credential in credentials)


def test_null_characters_are_rejected(create_client):
    assert "Null characters" in create_client().sign_in("a\x00b").text
    assert create_client().get("/accounts/link/", params={"t": "a\x00b"}).status_code == 410


@pytest.mark.once
def test_admin_redirects_through_shared_sign_in(create_client):
    client, user = create_client(), create_admin()
    form = client.get("/admin/rooms/seat/")
    assert form.url.path == "/accounts/login/"
    assert client.submit(form.url, username=user.username, password=PASSWORD).url.path == "/admin/rooms/seat/"
    other = create_client()
    other.submit("/admin/login/", username=user.username, password=PASSWORD)
    assert other.name is None


@pytest.mark.once
@pytest.mark.parametrize("external_url", ["//other.invalid/", "https://other.invalid/", "/\\other.invalid"])
def test_external_next_url_is_ignored(create_client, external_url):
    response = create_client(create_admin()).get("/admin/login/", params={"next": external_url}, follow_redirects=False)
    assert response.headers["Location"] == "/admin/"


def test_five_failures_temporarily_throttle_only_that_address(create_client):
    user, throttled_client = create_user(), create_client(address="127.0.0.2")
    assert [throttled_client.sign_in(user.username, "wrong").status_code for _ in range(6)] == [200] * 5 + [429]
    assert "Try again in 15 min" in throttled_client.sign_in(user.username.upper()).text
    assert create_client().sign_in(user.username).url.path == "/"
    Attempt.objects.update(created=F("created") - throttle.WINDOW)
    assert throttled_client.sign_in(user.username).url.path == "/"


def test_concurrent_attempts_cannot_exceed_limit(create_client):
    user = create_user()
    with ThreadPoolExecutor(10) as pool:
        responses = list(
            pool.map(
                lambda throttled_client: throttled_client.sign_in(user.username, "wrong"),
                [create_client() for _ in range(10)],
            )
        )
    assert {response.status_code for response in responses} <= {200, 429}
    assert sum(INVALID_LOGIN_TEXT in response.text for response in responses) <= 5


@pytest.mark.once
@pytest.mark.parametrize(("shared_field", "limit"), [("address", 30), ("name", 100)])
def test_throttle_limits_each_field_separately(create_client, shared_field, limit):
    user, throttled_client = create_user(), create_client()
    throttled_client.sign_in(user.username, "wrong")
    attempt_fields = {"name": "other", "address": "other"} | Attempt.objects.values(shared_field).get()
    Attempt.objects.bulk_create(Attempt(**attempt_fields) for _ in range(limit - 2))
    assert [throttled_client.sign_in(user.username, "wrong").status_code for _ in range(2)] == [200, 429]


@pytest.mark.once
def test_throttle_ignores_untrusted_forwarded_address(create_client):
    throttled_client = create_client()
    throttled_client.headers["X-Forwarded-For"] = "192.0.2.1"
    throttled_client.sign_in(create_user().username, "wrong")
    assert Attempt.objects.get().address == "127.0.0.1"


def test_sign_in_link_is_consumed_by_exactly_one_post(hub, create_client):
    user = create_user()
    url, clients = run_link_command(hub, "signin", user.username), [create_client() for _ in range(4)]
    assert all(f"Continue as {user}" in client.get(url).text for client in clients)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda client: client.submit(url), clients))
    assert [client.name for client in clients if client.name] == [user.username]
    assert create_client().get(url).status_code == 410


@pytest.mark.once
def test_link_expires_after_one_hour(hub, create_client):
    user = create_user()
    url = run_link_command(hub, "signin", user.username)
    assert timedelta(minutes=55) < user.links.get().expires - timezone.now() <= timedelta(hours=1)
    user.links.update(expires=timezone.now())
    assert create_client().submit(url).status_code == 410


@pytest.mark.once
def test_disabling_user_invalidates_link(hub, create_client):
    user = create_user()
    url = run_link_command(hub, "signin", user.username)
    user.is_active = False
    user.save()
    assert create_client().submit(url).status_code == 410
    with pytest.raises(CommandError, match="is disabled"):
        run_link_command(hub, "signin", user.username)


@pytest.mark.once
def test_signin_command_reports_invalid_arguments(hub):
    with pytest.raises(CommandError, match="There is no user 'nobody'"):
        run_link_command(hub, "signin", "nobody")
    with pytest.raises(CommandError, match="such as http://"):
        call_command("signin", "alice", "--base-url", "localhost:8000")


@pytest.mark.once
def test_password_change_invalidates_other_credentials(hub, create_client):
    user = create_user()
    current_client, other_client, url = (
        create_client(user),
        create_client(user),
        run_link_command(hub, "signin", user.username),
    )

    def change_password(**fields):
        return current_client.submit(
            "/accounts/", action="password", **NEW_PASSWORD | {"current": PASSWORD} | fields
        ).text

    assert "not your current password" in change_password(current="wrong")
    assert "too common" in change_password(password1="password123", password2="password123")
    assert "two passwords differ" in change_password(password2="another")
    assert "Your password is changed" in change_password()
    assert (current_client.name, other_client.name, other_client.get(url).status_code) == (user.username, None, 410)
    assert Audit.objects.filter(actor=user.username, action="password_changed").count() == 1
    assert other_client.sign_in(user.username, NEW_PASSWORD["password1"]).url.path == "/"


def test_reset_link_replaces_password_once(hub, create_client):
    user = create_user()
    earlier_client, client, url = (
        create_client(user),
        create_client(),
        run_link_command(hub, "resetpassword", user.username),
    )
    assert "too short" in client.submit(url, password1="x7!", password2="x7!").text
    client.submit(url, **NEW_PASSWORD)
    assert (client.name, earlier_client.name, create_client().get(url).status_code) == (user.username, None, 410)
    user.refresh_from_db()
    assert user.check_password(NEW_PASSWORD["password1"])
