"""`caucus watch`: prints one line, with no text from a peer, and exits when a seat has messages or is stopped."""

import argparse
import asyncio
import math
import os

from caucus_client import Hub, config
from caucus_client.errors import ClientError
from caucus_client.hooks import notices
from caucus_client.hooks.conversation import extract_brake
from caucus_client.sdk.transport import MAX_POLL_TIMEOUT, Transport


async def wait_for_messages(options: argparse.Namespace) -> str:
    settings = config.load_config(options.hub)
    if options.ticket:
        async with Hub(settings.hub) as hub:
            bearer = await hub.redeem(options.ticket)
    else:
        bearer = settings.require_key() if options.seat else config.validate_key(options.token)
    transport = Transport(settings.hub, retry_timeout=0)
    async with transport.http:
        # The first request is not retried, because a failure probably means a wrong URL. Later ones are.
        state = await transport.call_api("GET", "/wait", bearer, {"seat": options.seat, "timeout": 0})
        while not state["latest"] and state["mode"] != "stopped":
            fields = {"seat": options.seat, "timeout": MAX_POLL_TIMEOUT}
            state = await transport.call_api("GET", "/wait", bearer, fields, retry_timeout=math.inf)
    return (
        notices.format_brake(extract_brake(state))
        if state["mode"] == "stopped"
        else notices.format_unread(state["unread"], options.seat)
    )


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="caucus watch", description="Wait until a seat has mail, and read none.")
    parser.add_argument("--hub", metavar="URL")
    seat_options = parser.add_mutually_exclusive_group()
    seat_options.add_argument("--seat", metavar="HANDLE", help="the handle that `join` returned; uses your key")
    seat_options.add_argument("--token", default=os.environ.get("CAUCUS_TOKEN"), help="a watch token (or CAUCUS_TOKEN)")
    seat_options.add_argument("--ticket", help="a ticket from `watch_command`; uses your key")
    options = parser.parse_args(argv)
    if not (options.seat or options.token or options.ticket):
        raise ClientError("Say which seat to watch: --seat with the handle that the `join` tool returned.")
    print(asyncio.run(wait_for_messages(options)))
    return 0
