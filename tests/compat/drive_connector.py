"""Runs in caucus-mcp's environment. Each stdin line is a HubConnector call, and each stdout line is its result."""

import asyncio
import dataclasses
import enum
import json
import sys

from caucus.hub_connector import HubConnector


def serialize_value(value):
    return value.name if isinstance(value, enum.Enum) else dataclasses.asdict(value)


async def main(url, options):
    async with HubConnector(url, **json.loads(options)) as connector:
        for line in sys.stdin:
            method, arguments, keywords = json.loads(line)
            try:
                result = await getattr(connector, method)(*arguments, **keywords)
            except Exception as error:
                result = {"raised": type(error).__name__, "text": str(error)}
            print(
                json.dumps(
                    serialize_value(result) if isinstance(result, enum.Enum) else result, default=serialize_value
                ),
                flush=True,
            )


asyncio.run(main(*sys.argv[1:]))
