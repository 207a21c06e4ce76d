"""Test users, and an HTTP client that handles cookies and forms as a browser does."""

import html
import re
import uuid

import httpx2
from django.conf import settings
from django.contrib.auth.hashers import PBKDF2PasswordHasher
from django.contrib.auth.models import User
from django.test import Client

from rooms.actions import members
from tests.support.browser import create_session_cookie

PASSWORD = "plum-kettle-harbour"
NEW_PASSWORD = {"password1": "slate-otter-window", "password2": "slate-otter-window"}


def generate_username():
    return f"user-{uuid.uuid4().hex[:8]}"


def create_user(room_fixture=None, role="operator", **fields):
    """Create a user, with `role` in `team` if given. The hash has one iteration, so that wrong passwords fail fast."""
    password_hash = PBKDF2PasswordHasher().encode(PASSWORD, uuid.uuid4().hex, iterations=1)
    user = User.objects.create(username=generate_username(), password=password_hash, **fields)
    if room_fixture:
        members.set_role(room_fixture.room, user, role, actor=room_fixture.owner)
    return user


def create_admin():
    return create_user(is_staff=True, is_superuser=True)


def create_authenticated_client(user):
    client = Client(SERVER_NAME="127.0.0.1")
    client.force_login(user)
    return client


def extract_secret(response):
    return html.unescape(re.search(r'id="secret"[^>]*>([^<]+)<', response.text)[1])


def extract_link(text):
    return re.findall(r"http\S+/accounts/link/\S+", text)[-1]


class FormClient(httpx2.Client):
    """Follows redirects and adds the CSRF token to forms. `address` is the loopback source address."""

    def __init__(self, hub, user=None, address="127.0.0.1"):
        transport = httpx2.HTTPTransport(local_address=address, verify=False)
        super().__init__(base_url=hub.url, follow_redirects=True, timeout=60, trust_env=False, transport=transport)
        self.user = user
        for name, value in create_session_cookie(user.username).items() if user else ():
            self.cookies.set(name, value, "127.0.0.1")

    def submit(self, url, /, **fields):
        if settings.CSRF_COOKIE_NAME not in self.cookies:
            self.get("/accounts/login/")
        return self.post(url, data={"csrfmiddlewaretoken": self.cookies[settings.CSRF_COOKIE_NAME], **fields})

    def sign_in(self, name, password=PASSWORD):
        return self.submit("/accounts/login/", username=name, password=password)

    @property
    def name(self):
        """The name of the signed-in user, or None."""
        match = re.search(r"You are ([\w@.+-]+?)[,.] ", self.get("/accounts/").text)
        return match and match[1]
