"""Factories for hubs with their own settings, and raw socket clients."""

import copy
import re
import socket
import sys
from pathlib import Path

import httpx2
import psutil
from django.conf import settings
from prometheus_client.parser import text_string_to_metric_families

from tests.support.hub import ApiClient, Hub, wait_until
from tests.support.tools import ROOT

SERVERS = {"runserver": None, "serve": []}
METRICS_TOKEN = "metrics-" + "0123456789" * 3
FORM_FIELDS = [{"key": "db", "label": "Database", "type": "text"}]


class PatchedHub(Hub):
    """A hub with some constants changed, so that a test need not wait minutes to reach them."""

    def __init__(self, directory, env, serve, constants):
        super().__init__(directory, env, serve)
        self.constants = constants

    def build_command(self):
        lines = ["from unittest.mock import patch", "from django.core.management import call_command"]
        lines += [f"patch({name!r}, {value!r}).start()" for name, value in self.constants.items()]
        lines.append(f"call_command(*{super().build_command()[2:]!r})")
        return [sys.executable, ROOT / "manage.py", "shell", "-v0", "-c", "\n".join(lines)]


def create_hub(directory, env=None, serve=None, constants=None):
    """Return an unstarted hub on the session's database, with extra `env` variables and patched `constants`."""
    env = settings.BACKEND_ENV | {"CAUCUS_DATA_DIR": str(settings.DATA_DIR)} | (env or {})
    return PatchedHub(directory, env, serve, constants) if constants else Hub(directory, env, serve)


def rebind_client(hub, caller):
    """Return a copy of `caller` that sends its requests to `hub`."""
    rebound = copy.copy(caller)
    rebound.hub = hub
    return rebound


def rebind_room(hub, room_fixture):
    room_fixture = rebind_client(hub, room_fixture)
    room_fixture.key_client, room_fixture.owner_client = (
        ApiClient(hub, room_fixture.key),
        rebind_client(hub, room_fixture.owner_client),
    )
    return room_fixture


def open_socket(hub, *, window=None):
    client_socket = socket.socket()
    client_socket.settimeout(30)
    if window:
        client_socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, window)
    client_socket.connect(("127.0.0.1", hub.port))
    return client_socket


def build_request_head(method, path, *headers):
    return "\r\n".join([f"{method} {path} HTTP/1.1", "Host: 127.0.0.1", *headers, "", ""]).encode()


def read_status(client_socket):
    return int(client_socket.recv(65_536)[9:12])


def sign_in(client, link):
    """Follows a one-time link as a browser would, and returns the page that it leads to."""
    fields = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', client.get(link).text))
    origin = str(client.base_url).rstrip("/")
    page = client.post(link, data=fields, headers={"Origin": origin}, follow_redirects=True)
    assert page.status_code == 200 and "caucus_session" in client.cookies, page.text
    return page


def create_signed_in_client(hub, user="alice"):
    client = httpx2.Client(base_url=hub.url, timeout=30, trust_env=False)
    sign_in(client, hub.run_management_command("signin", user, "--base-url", hub.url))
    return client


def wait_for_health(hub, status, headers=None, **states):
    """Waits, because a probe that a busy machine delays by a second reports a service as down."""

    def get_health():
        response = hub.http.get("/healthz", headers=headers)
        return response.status_code, response.json()

    wait_until(lambda: get_health() == (status, states))


def wait_for_full_scrape(hub):
    """Scrape until no probe times out, so that the result includes the database metrics."""

    def scrape_if_complete():
        samples = scrape_metrics(hub)
        return "caucus_messages_total" in samples and samples.get("caucus_redis_up", 1) and samples

    return wait_until(scrape_if_complete)


def scrape_metrics(hub):
    """Return each sample's value, keyed by its name and label values."""
    response = hub.call("GET", "/metrics", METRICS_TOKEN)
    assert response.status_code == 200, response.text
    samples = (sample for family in text_string_to_metric_families(response.text) for sample in family.samples)
    return {" ".join([sample.name, *sample.labels.values()]): sample.value for sample in samples}


def run_failing_command(hub, *arguments):
    result = hub.run(*arguments)
    assert result.returncode == 1 and "Traceback" not in result.stderr, result.stderr
    return result.stderr


def list_processes(hub):
    return [process := psutil.Process(hub.process.pid), *process.children(recursive=True)]


def measure_peak_memory(hub):
    statuses = (Path(f"/proc/{process.pid}/status").read_text() for process in list_processes(hub))
    return sum(int(status.partition("VmHWM:")[2].split()[0]) * 1024 for status in statuses)
