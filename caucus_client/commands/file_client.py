"""The options and the connection that `caucus share` and `caucus get` have in common."""

import argparse
import os
from pathlib import Path
from typing import Any, cast

from caucus_client import config, tokens
from caucus_client.files.git import find_checkout_root
from caucus_client.files.project import Project
from caucus_client.files.uploads import Upload
from caucus_client.sdk.base import ConnectionOwner
from caucus_client.sdk.responses import Sent
from caucus_client.sdk.transport import Transport
from caucus_client.sdk.types import FileData
from caucus_client.sdk.work import FileClient

RETRY_TIMEOUT = 3
TOKEN_VARIABLES = ("CAUCUS_SEAT_TOKEN", "CAUCUS_PERSONAL_TOKEN")


def add_connection_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seat", metavar="HANDLE", help="act as the seat whose handle `join` returned")
    parser.add_argument("--hub", metavar="URL", help="default: CAUCUS_HUB_URL, or the hub that `caucus setup` stored")


def find_project() -> Project:
    """Return the checkout that contains the working directory, or else that directory."""
    return Project(find_checkout_root(Path.cwd()) or Path.cwd(), Path.cwd())


class CommandClient(FileClient, ConnectionOwner):
    """Acts as the seat `options.seat`, or else with a token from the environment, or else with the agent key."""

    def __init__(self, options: argparse.Namespace) -> None:
        settings, self._seat_handle = config.load_config(options.hub), options.seat
        token = None if options.seat else next(filter(None, map(os.environ.get, TOKEN_VARIABLES)), None)
        super().__init__(
            Transport(settings.hub, RETRY_TIMEOUT), config.validate_key(token) if token else settings.require_key()
        )

    @property
    def has_sender(self) -> bool:
        """Whether it is a seat or a person. A key alone can only upload and download."""
        return bool(self._seat_handle) or not self._token.startswith(tokens.AGENT_KEY_PREFIX)

    async def _post_json(self, path: str, /, repeatable: bool = True, **fields: Any) -> Any:
        return await super()._post_json(path, repeatable, seat=self._seat_handle, **fields)

    async def send_upload(self, upload: Upload) -> FileData:
        return cast(FileData, await self._transport.upload_file(self._token, upload))

    async def send_message(self, to: str, content: str, file_ids: list[str]) -> Sent:
        path = "/speak" if self._token.startswith(tokens.PERSONAL_TOKEN_PREFIX) else "/send"
        return await self._post_message(path, file_ids, None, to=to, content=content)
