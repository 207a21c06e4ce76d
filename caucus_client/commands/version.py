"""`caucus version`."""

import argparse
import asyncio

from caucus_client import config
from caucus_client.escaping import escape_line
from caucus_client.installation import get_client_version
from caucus_client.sdk.transport import Transport


async def fetch_hub_version(url: str) -> str:
    transport = Transport(url, retry_timeout=0)
    async with transport.http:
        return escape_line(str((await transport.call_api("GET", "/version", None, {})).get("version")))


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="caucus version", description="Show the client's and the hub's versions.")
    parser.add_argument("--hub", metavar="URL")
    hub = parser.parse_args(argv).hub
    print(f"client {get_client_version()}", flush=True)
    url = config.load_config(hub).hub
    print(f"hub    {asyncio.run(fetch_hub_version(url))} at {url}")
    return 0
