"""Console clients for tests: HTTP requests, a room's WebSocket, and Chromium pages."""

import json
from contextlib import contextmanager

import httpx2
from django.conf import settings
from django.contrib.auth.models import User
from django.test import Client
from playwright.sync_api import expect
from websockets.sync.client import connect

from rooms.actions import members
from tests.support.tools import install_npm_packages

CSRF_TOKEN = "c" * 32
TIMEOUT_SECONDS = 20
expect.set_options(timeout=TIMEOUT_SECONDS * 1000)


def create_session_cookie(name):
    """Return a session cookie for the user `name`, creating the user if necessary."""
    client = Client()
    client.force_login(User.objects.get_or_create(username=name)[0])
    return {settings.SESSION_COOKIE_NAME: client.session.session_key}


def add_cookies(context, hub, cookies):
    context.add_cookies([{"name": name, "value": value, "url": hub.url} for name, value in cookies.items()])


def add_member(room_fixture, name, role):
    return members.set_role(
        room_fixture.room,
        User.objects.get_or_create(username=name)[0],
        role,
        actor=room_fixture.owner,
    )


class ConsoleClient:
    """Sends the console script's requests as the user `name`, or anonymously if `name` is None."""

    def __init__(self, room_fixture, name="alice"):
        self.hub, self.base = room_fixture.hub, f"/operator/{room_fixture.name}/"
        self.cookies = {settings.CSRF_COOKIE_NAME: CSRF_TOKEN} | (create_session_cookie(name) if name else {})
        self.headers = {"Cookie": "; ".join(map("=".join, self.cookies.items())), "X-CSRFToken": CSRF_TOKEN}

    def request(self, method, path, headers=None, **options):
        # Bypass the shared client's cookie jar, which would mix the sessions of different users.
        url = self.hub.url + (path if path.startswith("/") else self.base + path)
        return self.hub.http.send(httpx2.Request(method, url, headers=self.headers | (headers or {}), **options))

    def get(self, path="", **query):
        return self.request("GET", path, params=query or None)

    def post_command(self, command, /, **data):
        return self.request("POST", f"do/{command}/", json=data)

    @contextmanager
    def open_socket(self, **options):
        url, options = f"ws://127.0.0.1:{self.hub.port}{self.base}socket", {"origin": self.hub.url} | options
        with connect(url, additional_headers=self.headers, proxy=None, **options) as connection:
            yield ConsoleSocket(connection)


class ConsoleSocket:
    def __init__(self, connection):
        self.connection, self.ack = connection, ""

    def send_request(self, **request):
        self.connection.send(json.dumps(request | {"ack": self.ack}))

    def receive_frame(self, timeout=TIMEOUT_SECONDS):
        frame = json.loads(self.connection.recv(timeout))
        self.ack = frame["ack"]
        return frame


def open_monitored_page(context):
    """Return a new page in `context` whose `script_errors` list collects script errors and CSP violations."""
    page = context.new_page()
    page.set_default_timeout(TIMEOUT_SECONDS * 1000)
    page.script_errors = []
    page.on("console", lambda line: "Content Security Policy" in line.text and page.script_errors.append(line.text))
    # The script displays a plain Error to the user; any other error type is a bug.
    page.on("pageerror", lambda error: error.name != "Error" and page.script_errors.append(error.stack))
    return page


def find_accessibility_violations(page):
    """Return the axe-core violations of any impact level in the current state of `page`."""
    if not page.evaluate("'axe' in window"):
        page.evaluate((install_npm_packages("axe-core@4.14.2") / "axe-core/axe.min.js").read_text())
    violations = page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")["violations"]
    return [f"{rule['id']} ({rule['impact']}): {node['html'][:160]}" for rule in violations for node in rule["nodes"]]
