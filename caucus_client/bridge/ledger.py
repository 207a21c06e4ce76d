"""The evidence from which the hub learns which of its responses reached the host.

The hub redelivers the messages of an earlier request that is neither pending nor covered by a receipt. No method here
awaits, so each set of headers is one consistent snapshot.
"""

import secrets
from collections import deque
from dataclasses import dataclass, field

MAX_RECENT_RECEIPTS = 64


@dataclass
class Ledger:
    connection_id: str = field(default_factory=lambda: secrets.token_hex(16))
    last_request_number: int = 0
    pending_numbers: set[int] = field(default_factory=set)
    # Receipts of results that were written to the host, until the hub confirms them.
    receipts: set[str] = field(default_factory=set)
    # The latest receipts, each after the JSON-RPC id of the host's request, which a late cancellation names.
    _recent_receipts: deque[tuple[object, str]] = field(default_factory=lambda: deque(maxlen=MAX_RECENT_RECEIPTS))

    def allocate_number(self) -> int:
        self.last_request_number += 1
        return self.last_request_number

    def begin_request(self) -> int:
        self.pending_numbers.add(number := self.allocate_number())
        return number

    def end_request(self, number: int) -> None:
        self.pending_numbers.discard(number)

    def add_receipt(self, receipt: str, request_id: object) -> None:
        self.receipts.add(receipt)
        self._recent_receipts.append((request_id, receipt))

    def withdraw_receipt(self, request_id: object) -> bool:
        """Have the hub redeliver the batch of the host's request `request_id`. Return whether it had one."""
        for entry in reversed(self._recent_receipts):
            if entry[0] == request_id:
                self._recent_receipts.remove(entry)
                self.receipts.discard(entry[1])
                self.receipts.add(f"{entry[1]}-withdrawn")
                return True
        return False

    def confirm_receipts(self, header_value: str) -> None:
        self.receipts -= {receipt.strip() for receipt in header_value.split(",")}

    def take_snapshot(self, number: int) -> dict[str, str]:
        """Return the headers for one attempt of request `number`."""
        headers = {
            "Caucus-Connection": self.connection_id,
            "Caucus-Request": str(number),
            "Caucus-Pending": ",".join(map(str, sorted(self.pending_numbers - {number}))),
            "Caucus-Receipts": ",".join(sorted(self.receipts)),
        }
        return {name: value for name, value in headers.items() if value}
