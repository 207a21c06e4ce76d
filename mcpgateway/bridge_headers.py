"""The HTTP headers in which `caucus bridge` reports what reached its host. See docs/development/delivery.md."""

import re
from collections.abc import Iterable

from rooms import tokens
from rooms.delivery.evidence import BatchReceipt, BridgeReport
from rooms.errors import ErrorCode, MalformedRequestError

HEARTBEAT_METHOD = "notifications/caucus/heartbeat"
NUMBER = re.compile(r"[0-9]{1,15}")
RECEIPT = re.compile(r"([0-9]{1,15})-([0-9]{1,15})-([0-9]{1,15})(-withdrawn)?")


def get_connection_id(raw_id: str) -> str:
    return raw_id and tokens.hash_token(raw_id)[:24]


def parse_report(headers: dict[bytes, str]) -> BridgeReport | None:
    """Return the bridge's report, or None for a request that did not come through the bridge."""
    if not (raw_id := headers.get(b"caucus-connection")):
        return None
    request_number = headers.get(b"caucus-request", "")
    if not NUMBER.fullmatch(request_number):
        raise MalformedRequestError(
            ErrorCode.INVALID_REQUEST, "Caucus-Request: send a request number with Caucus-Connection."
        )
    receipts = RECEIPT.findall(headers.get(b"caucus-receipts", ""))
    return BridgeReport(
        get_connection_id(raw_id),
        int(request_number),
        frozenset(map(int, NUMBER.findall(headers.get(b"caucus-pending", "")))),
        frozenset(
            BatchReceipt(int(seat_id), int(number), int(position), bool(suffix))
            for seat_id, number, position, suffix in receipts
        ),
    )


def format_receipts(receipts: Iterable[BatchReceipt]) -> bytes:
    return ",".join(
        f"{seat_id}-{number}-{position}{'-withdrawn' if is_withdrawn else ''}"
        for seat_id, number, position, is_withdrawn in sorted(receipts)
    ).encode()
