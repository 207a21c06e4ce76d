"""`caucus chat`: a terminal client for a room's member."""

import argparse
import asyncio
import getpass
import os
import sys

from caucus_client import Person, config, installation
from caucus_client.errors import ClientError
from caucus_client.local_hub import autostart
from caucus_client.tokens import PERSONAL_TOKEN_PREFIX
lazy from caucus_client.chat.app import ChatApp

TOKEN_HINT = "Make one in the console, or with `caucus manage addkey USER ROOM --personal`."


def read_personal_token() -> str:
    """Read the token from the environment or a prompt. It is never stored, as agents run as the same user."""
    token = os.environ.get("CAUCUS_PERSONAL_TOKEN")
    if not token and sys.stdin.isatty():
        token = getpass.getpass("Personal token: ")
    if not token:
        raise ClientError(f"Set CAUCUS_PERSONAL_TOKEN to your personal token. {TOKEN_HINT}")
    token = config.validate_key(token)
    if not token.startswith(PERSONAL_TOKEN_PREFIX):
        raise ClientError(f"That is not a personal token, and an agent's key cannot speak as you. {TOKEN_HINT}")
    return token


async def run_chat(person: Person) -> int:
    async with person:
        app = ChatApp(person, await person.whoami())
        await app.run_async()
    if app.fatal_error:
        raise app.fatal_error
    return app.return_code or 0


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="caucus chat",
        description="Read and speak in the room as yourself, with a personal token or CAUCUS_PERSONAL_TOKEN.",
    )
    parser.add_argument("--hub", metavar="URL", help="default: CAUCUS_HUB_URL, or the hub that `caucus setup` stored")
    hub = config.load_config(parser.parse_args(argv).hub).hub
    installation.require_extra("textual", "chat")
    token = read_personal_token()
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise ClientError("`caucus chat` needs a terminal. A script can use the Python SDK.")
    autostart.start_hub(hub)
    return asyncio.run(run_chat(Person(token, hub, retry_timeout=2)))
