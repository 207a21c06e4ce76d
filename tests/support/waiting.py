"""Helpers for tests of long polls."""

import http.client
import json
from concurrent.futures import ThreadPoolExecutor

from tests.support.hub import wait_until

run_in_background = ThreadPoolExecutor(16).submit


def is_listening(room_fixture, name):
    return room_fixture.key_client.get("/ping", peer=name)["listening"]


def start_long_poll(room_fixture, name, call, /, *arguments, **options):
    """Run `call` on a thread, and return its future once the seat `name` is listening."""
    future = run_in_background(call, *arguments, **options)
    wait_until(lambda: future.done() or is_listening(room_fixture, name))
    assert not future.done(), future.result()
    return future


def start_request(hub, method, path, headers, body=None):
    """Send a request without reading the response, and return the open connection."""
    connection = http.client.HTTPConnection("127.0.0.1", hub.port)
    connection.request(method, path, body and json.dumps(body), headers | {"Content-Type": "application/json"})
    return connection
