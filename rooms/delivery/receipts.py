"""Read receipts."""

from collections.abc import Iterable
from typing import TypedDict

from django.db.models import Case, F, When
from django.db.models.functions import Greatest

from rooms.errors import ErrorCode, NotFoundError
from rooms.models import Delivery, Seat

# Over MCP a written response proves nothing, so a message counts as read once it was acknowledged or listed again.
READ_POSITION = Case(
    When(seat__reader_kind__in=Seat.MCP_READER_KINDS, then=Greatest("seat__acked_seq", "seat__listed_seq")),
    default=F("seat__delivered_seq"),
)


class ReadReceipt(TypedDict):
    read: list[str]
    unread_by: list[str]


def get_sent_receipt(seat: Seat, seq: int) -> ReadReceipt:
    """Return the receipt of the message `seq`, which `seat` must have sent."""
    message = seat.messages.filter(seq=seq).first()
    if message is None:
        raise NotFoundError(ErrorCode.UNKNOWN_MESSAGE, f"You sent no message {seq}. Use the message_id from say.")
    return get_receipts([message.pk]).get(message.pk, {"read": [], "unread_by": []})


def get_receipts(message_ids: Iterable[int]) -> dict[int, ReadReceipt]:
    """For each of `message_ids` that has recipients, return the names under `read` and `unread_by`."""
    receipts: dict[int, ReadReceipt] = {}
    deliveries = Delivery.objects.filter(message__in=message_ids).order_by("seat__name")
    for message_id, name, position, read_position in deliveries.values_list(
        "message", "seat__name", "position", READ_POSITION
    ):
        receipt = receipts.setdefault(message_id, {"read": [], "unread_by": []})
        (receipt["read"] if 0 < position <= read_position else receipt["unread_by"]).append(name)
    return receipts
