from argparse import ArgumentParser
from typing import Any

from django.contrib.auth.models import User
from django.core.management import CommandError

from rooms.actions import keys
from rooms.actors import SystemActor
from rooms.management.base import HubCommand, get_room


class Command(HubCommand):
    help = "Revokes USER's agent keys in ROOM. A running hub rejects them from its next request."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("user")
        parser.add_argument("room")
        # addkey stores the first 64 characters of a label.
        parser.add_argument("--label", type=lambda label: label[:64], help="revoke only the keys with this label")

    def handle(self, *args: Any, **options: Any) -> str:
        user = User.objects.filter(username__iexact=options["user"]).first()
        if user is None:
            raise CommandError(f"There is no user {options['user']!r}.")
        room = get_room(options["room"])
        revoked_keys = keys.revoke_agent_keys(room, user, actor=SystemActor.COMMAND_LINE, label=options["label"])
        lines = [f"Revoked {key}" + (f" ({key.label})" if key.label else "") for key in revoked_keys]
        return "\n".join(lines) or f"No active agent key of {user} in {room} matches, so none was revoked."
