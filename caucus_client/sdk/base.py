"""The base classes of `Hub`, `Person` and `Seat`, with the calls that they share."""

from typing import Any, Self, cast

from caucus_client.sdk.transport import Transport
from caucus_client.sdk.types import (
    ChannelSummary,
    FloorSummary,
    Form,
    PeersResponse,
    PingResponse,
    ProtocolResponse,
    WhoAmIResponse,
)


class BaseClient:
    def __init__(self, transport: Transport, token: str) -> None:
        self._transport, self._token = transport, token

    @property
    def url(self) -> str:
        return self._transport.url

    async def _get_json(self, path: str, /, retry_timeout: float | None = None, **fields: Any) -> Any:
        return await self._transport.call_api("GET", path, self._token, fields, retry_timeout=retry_timeout)

    async def _post_json(self, path: str, /, repeatable: bool = True, **fields: Any) -> Any:
        return await self._transport.call_api("POST", path, self._token, fields, repeatable=repeatable)

    async def whoami(self) -> WhoAmIResponse:
        return cast(WhoAmIResponse, await self._get_json("/whoami"))

    async def floors(self) -> dict[str, FloorSummary]:
        return cast(dict[str, FloorSummary], (await self._get_json("/floor"))["floors"])

    async def forms(self) -> list[Form]:
        """Return the forms that are waiting for an answer."""
        return cast(list[Form], (await self._get_json("/forms"))["forms"])


class ConnectionOwner(BaseClient):
    """A client that owns its connection pool. Use it in `async with`, or call `close`."""

    @property
    def retry_timeout(self) -> float:
        """The number of seconds for which a call is retried. Seats from `join` share the value."""
        return self._transport.retry_timeout

    @retry_timeout.setter
    def retry_timeout(self, seconds: float) -> None:
        self._transport.retry_timeout = seconds

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception_info: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._transport.http.aclose()

    async def version(self) -> str:
        return cast(str, (await self._get_json("/version"))["version"])

    async def protocol(self, section: str | None = None) -> ProtocolResponse:
        return cast(ProtocolResponse, await self._get_json("/protocol", section=section))

    async def peers(self) -> PeersResponse:
        return cast(PeersResponse, await self._get_json("/peers"))

    async def ping(self, peer: str) -> PingResponse:
        return cast(PingResponse, await self._get_json("/ping", peer=peer))

    async def channels(self) -> dict[str, ChannelSummary]:
        return cast(dict[str, ChannelSummary], (await self._get_json("/channels"))["channels"])
