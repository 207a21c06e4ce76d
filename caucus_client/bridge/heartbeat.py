"""The bridge's own requests, which report that the conversation is live and carry the ledger to the hub."""

import asyncio
import contextlib

from caucus_client.bridge.hub_client import HubClient
from caucus_client.bridge.ledger import Ledger
from caucus_client.errors import ClientError

HEARTBEAT_INTERVAL = 60
# Seconds for which a receipt waits for the host's next request to carry it.
RECEIPT_FLUSH_DELAY = 0.2


class Heartbeat:
    def __init__(self, hub: HubClient, ledger: Ledger) -> None:
        self._hub, self._ledger, self._is_due = hub, ledger, asyncio.Event()

    def send_now(self) -> None:
        self._is_due.set()

    def schedule_flush(self, receipt: str) -> None:
        def flush_if_unconfirmed() -> None:
            if receipt in self._ledger.receipts:
                self.send_now()

        asyncio.get_running_loop().call_later(RECEIPT_FLUSH_DELAY, flush_if_unconfirmed)

    async def run_forever(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._is_due.wait(), HEARTBEAT_INTERVAL)
            self._is_due.clear()
            if self._hub.supports_ledger:
                # The next request carries the same evidence, and reports its own failure to the host.
                with contextlib.suppress(ClientError):
                    await self._hub.send_heartbeat()
