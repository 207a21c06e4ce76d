"""A hub with single sign-on and mail, against a real OpenID Connect provider and a real SMTP server."""

import email
import email.policy
import html
import os
import re
import subprocess
from pathlib import Path
from queue import Queue
from types import SimpleNamespace

import httpx2
import pytest
from aiosmtpd.controller import Controller

from tests.operator_accounts.users import NEW_PASSWORD, FormClient, extract_link, extract_secret, generate_username
from tests.support.hub import Hub, reserve_port, wait_until
from tests.support.tools import OIDC_PROVIDER, install_npm_packages, require_program

pytestmark = pytest.mark.once
CLIENT_SECRET, PASSWORD = "a-client-secret-for-tests", NEW_PASSWORD["password1"]
MEMBERS_URL = "/operator/team/members/"


class SmtpInbox(Queue):
    async def handle_DATA(self, server, session, envelope):
        self.put(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


def is_reachable(url):
    try:
        return httpx2.get(url, trust_env=False).is_success
    except httpx2.TransportError:
        return False


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The `hub`, its mail server's `inbox`, its `provider`, and its first `admin`, signed in."""
    directory, port, inbox = tmp_path_factory.mktemp("providers"), reserve_port(), SmtpInbox()
    smtp, issuer = Controller(inbox, "127.0.0.1", reserve_port(), ready_timeout=30), f"http://127.0.0.1:{port}"
    env = {
        "CAUCUS_OIDC_ISSUER": f"{issuer}/",
        "CAUCUS_OIDC_CLIENT_ID": "caucus",
        "CAUCUS_OIDC_CLIENT_SECRET": CLIENT_SECRET,
        "CAUCUS_OIDC_NAME": "Example ID",
        "CAUCUS_SMTP_URL": f"smtp://127.0.0.1:{smtp.port}",
        "CAUCUS_MAIL_FROM": "caucus@example.com",
        "CAUCUS_ACCESS_LOG": "1",
    }
    hub = Hub(directory, env)
    command = [require_program("node"), Path(__file__).with_name("oidc_provider.cjs"), str(port), CLIENT_SECRET]
    modules = {"PATH": os.environ["PATH"], "NODE_PATH": str(install_npm_packages(OIDC_PROVIDER))}
    smtp.start()
    provider = subprocess.Popen([*command, f"{hub.url}/accounts/oidc/sso/callback/"], env=modules)
    try:
        with hub, FormClient(hub) as admin:
            wait_until(lambda: is_reachable(f"{issuer}/.well-known/openid-configuration"), 60)
            admin.submit(extract_link(hub.log.read_text()), username="alice", room="team", **NEW_PASSWORD)
            yield SimpleNamespace(hub=hub, inbox=inbox, provider=provider, admin=admin)
    finally:
        provider.kill()
        provider.wait()
        smtp.stop()


def submit_provider_forms(client, form, subject):
    """Submit the provider's login and consent forms as `subject`, and follow the redirect to the hub."""
    consent = client.post(form.url, data={"prompt": "login", "login": subject, "password": "any"})
    return client.post(consent.url, data={"prompt": "consent"})


def sign_in_with_provider(client, page, subject):
    next_url = html.unescape(re.search(r'name="next" value="([^"]*)"', client.get(page).text)[1])
    return submit_provider_forms(client, client.submit("/accounts/oidc/", next=next_url), subject)


def create_invitation(site):
    return extract_secret(site.admin.submit(MEMBERS_URL, action="invite", role="operator", life=1))


def create_sso_member(site):
    """Create a member without a password, whose subject is `id-NAME`, and return NAME."""
    client, name = FormClient(site.hub), generate_username()
    form = sign_in_with_provider(client, create_invitation(site), f"id-{name}")
    assert "password1" not in form.text
    assert client.submit(form.url, username=name).url.path == "/operator/team/"
    return name


def test_sso_user_cannot_set_password(site):
    name, client = create_sso_member(site), FormClient(site.hub)
    sign_in_with_provider(client, "/", f"id-{name}")
    assert client.name == name
    assert "Your password is changed" not in client.submit("/accounts/", action="password", **NEW_PASSWORD).text
    assert client.get("/admin/").status_code == 403


def test_unknown_identity_is_rejected_despite_matching_username(site):
    client = FormClient(site.hub)
    assert "No account here belongs to that Example ID" in sign_in_with_provider(client, "/", "alice").text
    client.submit("/accounts/signup/", username=generate_username())
    assert client.name is None


def test_admin_signs_in_with_connected_identity(site):
    assert "not your current password" in site.admin.submit("/accounts/", action="connect", current="wrong").text
    form = site.admin.submit("/accounts/", action="connect", current=PASSWORD)
    assert "You can now sign in with Example ID" in submit_provider_forms(site.admin, form, "id-alice").text
    response = sign_in_with_provider(FormClient(site.hub), "/admin/rooms/audit/", "id-alice")
    assert response.url.path == "/admin/rooms/audit/" and "alice connected the sign-in id-alice" in response.text
    assert "socialaccount" not in site.admin.get("/admin/").text


def test_sso_rejects_disabled_user(site):
    name, client = create_sso_member(site), FormClient(site.hub)
    site.admin.submit(re.search(r"/admin/auth/user/\d+/change/", site.admin.get(f"/admin/auth/user/?q={name}").text)[0])
    assert "is disabled" in sign_in_with_provider(client, "/", f"id-{name}").text
    assert client.name is None


def test_replayed_callback_is_rejected(site):
    name, client = create_sso_member(site), FormClient(site.hub)
    redirects = sign_in_with_provider(client, "/", f"id-{name}").history
    callback = next(step.url for step in redirects if step.url.path.endswith("/callback/"))
    other = FormClient(site.hub)
    assert "did not finish" in other.get(callback).text
    state = other.submit("/accounts/oidc/").history[0].headers["Location"]
    assert "did not finish" in other.get(callback.copy_set_param("state", httpx2.URL(state).params["state"])).text
    assert other.name is None


def test_email_reset_does_not_reveal_accounts(site):
    member, client, name = FormClient(site.hub), FormClient(site.hub), generate_username()
    member.submit(create_invitation(site), username=name, **NEW_PASSWORD)
    member.submit("/accounts/", action="email", email="member@example.com", current=PASSWORD)
    for address in ("nobody@example.com", "Member@Example.com"):
        assert "a link is on its way" in client.submit("/accounts/forgot/", email=address).text
    message = site.inbox.get(timeout=30)
    assert message["To"] == "member@example.com" and site.inbox.empty()
    client.submit(extract_link(message.get_content()), password1="fig-lantern-meadow", password2="fig-lantern-meadow")
    assert (client.name, member.name) == (name, None)
    statuses = [client.submit("/accounts/forgot/", email="nobody@example.com").status_code for _ in range(5)]
    assert statuses == [200] * 4 + [429]


def test_log_contains_no_secrets(site):
    client, url = FormClient(site.hub), create_invitation(site)
    redirects = sign_in_with_provider(client, url, generate_username())
    client.submit(url, username=generate_username())
    key = extract_secret(client.submit("/operator/team/keys/", action="make", kind="ck"))
    site.hub.call("GET", "/whoami", key)
    client.post(url)
    client.sign_in(PASSWORD, PASSWORD)
    client.get("/the-last-request/")
    log = wait_until(lambda: "/the-last-request/" in (text := site.hub.log.read_text()) and text)
    code = next(step.url.params["code"] for step in redirects.history if "code" in step.url.params)
    secrets = [CLIENT_SECRET, PASSWORD, key, code, url.partition("=")[2], client.cookies["caucus_session"]]
    assert "/accounts/link/" in log and [secret for secret in secrets if secret in log] == []


def test_open_sign_up_creates_user_without_membership(site):
    site.hub.kill()
    site.hub.env["CAUCUS_OIDC_SIGNUP"] = "open"
    client, name = FormClient(site.hub.start()), generate_username()
    client.submit(sign_in_with_provider(client, "/", f"id-{name}").url, username=name)
    assert (client.name, client.get("/operator/team/").status_code) == (name, 404)
    assert site.hub.log.read_text().count("Create the first admin") == 1, "the restart offered another admin"


def test_password_sign_in_works_during_provider_outage(site):
    """Must run last, because it does not restart the provider."""
    site.provider.kill()
    site.provider.wait()
    client = FormClient(site.hub)
    assert "did not finish" in client.submit("/accounts/oidc/").text
    assert client.sign_in("alice", PASSWORD).url.path == "/"
