from argparse import ArgumentParser, ArgumentTypeError
from typing import Any
from urllib.parse import urlsplit

from operator_accounts import links, users
from operator_accounts.models import Link
from rooms.actors import SystemActor
from rooms.management.base import HubCommand


def parse_hub_url(raw_url: str) -> str:
    parts = urlsplit(raw_url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ArgumentTypeError("give the hub's address, such as http://127.0.0.1:8000")
    return f"{parts.scheme}://{parts.netloc}"


class LinkCommand(HubCommand):
    """Prints only the URL of a new one-time link of type `kind`."""

    kind: Link.Kind

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("user")
        parser.add_argument(
            "--base-url",
            type=parse_hub_url,
            default=links.get_default_base_url(),
            metavar="URL",
            help="the hub's address (default: %(default)s)",
        )

    def handle(self, *args: Any, **options: Any) -> str:
        return links.create_user_link(
            self.kind, users.get_active_user(options["user"]), options["base_url"], actor=SystemActor.COMMAND_LINE
        )
