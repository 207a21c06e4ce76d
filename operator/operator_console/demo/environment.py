"""Sets up the demo's hub and room."""

import itertools
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

import httpx2
from django.contrib.auth.models import User
from django.core.management import CommandError

from operator_accounts import users
from rooms.actions import forms, keys, members, rooms
from rooms.actors import SystemActor
from rooms.db.transactions import room_transaction, write_transaction
from rooms.loopback import LOOPBACK_HOSTS
from rooms.models import Form, Role, Room

GUEST_USERNAME = "demo-guest"


def _is_hub_running(url: str) -> bool:
    try:
        response = httpx2.get(f"{url}/version", trust_env=False)
    except httpx2.TransportError:
        return False
    if not (response.is_success and response.text.startswith('{"version"')):
        raise CommandError(f"Something other than Caucus answers at {url}. Give another port with --hub.")
    return True


@contextmanager
def ensure_hub(url: str) -> Iterator[subprocess.Popen[bytes] | None]:
    """Start a hub at `url` unless one is running. Yield the started process, or None."""
    if _is_hub_running(url):
        yield None
        return
    address = urlsplit(url if urlsplit(url).port else f"{url}:80")
    if address.scheme != "http" or address.netloc.rpartition(":")[0] not in LOOPBACK_HOSTS:
        raise CommandError(f"No hub answers at {url}, and the demo serves one only at http://127.0.0.1:PORT.")
    # -P keeps a `rooms` package in the working directory from shadowing the installed one.
    command = [sys.executable, "-P", "-m", "caucus_site", "runserver", address.netloc]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as server:
        try:
            while not _is_hub_running(url):
                if server.poll() is not None:
                    raise CommandError(f"A hub could not be served at {url}. Give another port with --hub.")
                time.sleep(0.1)
            yield server
        finally:
            server.terminate()
            # After KeyboardInterrupt, Popen.__exit__ waits only a quarter of a second.
            server.wait()


@dataclass
class DemoEnvironment:
    room: Room
    guest: User
    key: str


@contextmanager
def create_environment() -> Iterator[DemoEnvironment]:
    """Create a new room, so that no existing room or earlier Stop or Kick is involved. Revoke its key on exit."""
    actor = SystemActor.COMMAND_LINE
    with write_transaction():
        if users.find_user(GUEST_USERNAME) is None:
            User.objects.create_user(GUEST_USERNAME)
        guest = users.get_active_user(GUEST_USERNAME)
        existing_names = set(Room.objects.filter(name__startswith="demo").values_list("name", flat=True))
        names = itertools.chain(["demo"], (f"demo-{number}" for number in itertools.count(2)))
        room = rooms.create_room(next(name for name in names if name not in existing_names), actor=actor)
        members.set_role(room, guest, Role.OPERATOR, actor=actor)
        for admin in User.objects.filter(is_superuser=True):
            members.set_role(room, admin, Role.OWNER, actor=actor)
        key, token = keys.issue_key(room, guest, actor=actor, label="scripted demo agents")
    try:
        yield DemoEnvironment(room, guest, token)
    finally:
        with room_transaction(room.pk) as room:
            for form in room.forms.filter(status=Form.Status.PENDING, seat__key=key):
                form.seat.room = room
                forms.withdraw_form(form.seat, form.seq)
            keys.revoke_key(key, actor=actor)
