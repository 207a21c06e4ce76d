"""The client for an agent key."""

from typing import Literal, cast

from caucus_client import config
from caucus_client.sdk.base import ConnectionOwner
from caucus_client.sdk.seat import Seat
from caucus_client.sdk.transport import Transport


class Hub(ConnectionOwner):
    """`url` and `key` default to the client's settings. A call retries for `retry_timeout` seconds."""

    def __init__(self, url: str | None = None, key: str | None = None, *, retry_timeout: float = 30) -> None:
        settings = config.load_config(url)
        super().__init__(
            Transport(settings.hub, retry_timeout), config.validate_key(key) if key else settings.require_key()
        )

    async def join(
        self,
        name: str | None = None,
        *,
        resume: bool = False,
        role: str | None = None,
        host: str = "python",
        wake: Literal["all", "direct"] | None = None,
        repository: str | None = None,
    ) -> Seat:
        """Join the room as `name`. With `resume`, take over your existing seat and its unacknowledged messages.

        `repository` is the id of the root commit of the repository that the seat's path claims belong to.
        """
        repeatable = resume and name is not None
        registration = await self._post_json(
            "/register", repeatable, project=name, resume=resume, role=role, host=host, wake=wake, repository=repository
        )
        return Seat(self._transport, registration)

    async def redeem(self, ticket: str) -> str:
        """Exchange the single-use `ticket` for a watch token."""
        return cast(str, (await self._post_json("/watch-ticket/redeem", repeatable=False, ticket=ticket))["token"])
