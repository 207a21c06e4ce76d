"""/healthz. It is unauthenticated, so concurrent requests share one probe of each service."""

import asyncio
from collections.abc import Awaitable, Callable

from django.conf import settings
lazy from redis.asyncio import Redis

from rooms.api import http
from rooms.models import Room
from rooms.runtime import runtime

PROBE_TIMEOUT = 0.8


class Probe:
    def __init__(self, query: Callable[[], Awaitable[object]]) -> None:
        self._query = query

    async def _run_query(self) -> bool:
        try:
            await self._query()
        except Exception:
            return False
        return True

    async def is_healthy(self) -> bool:
        done, _ = await asyncio.wait([runtime.start_task_once(self, self._run_query)], timeout=PROBE_TIMEOUT)
        return bool(done) and done.pop().result()


async def _ping_redis() -> None:
    async with asyncio.timeout(PROBE_TIMEOUT), Redis.from_url(settings.REDIS_URL) as redis:
        await redis.ping()


DATABASE_PROBE = Probe(lambda: runtime.run_poll_query(Room.objects.exists))
REDIS_PROBE = Probe(_ping_redis)


async def get_service_states() -> dict[str, str]:
    probes = {"database": DATABASE_PROBE} | ({"redis": REDIS_PROBE} if settings.REDIS_URL else {})
    results = await asyncio.gather(*(probe.is_healthy() for probe in probes.values()))
    return {"database": "", "redis": "unused"} | {
        name: "ok" if is_healthy else "down" for name, is_healthy in zip(probes, results, strict=True)
    }


async def serve_health(scope: http.Scope, receive: http.Receive, send: http.Send) -> None:
    states = await get_service_states()
    # A Redis outage only delays delivery between workers, so the hub still reports that it is healthy.
    await http.send_json(send, 200 if states["database"] == "ok" else 503, states)
