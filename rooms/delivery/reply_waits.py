"""Open `say(wait=...)` calls. Each reserves its peer's answer, so that parallel reads of one seat do not take it."""

import time
from typing import NamedTuple

from rooms.models import Delivery, Seat


class ReplyWait(NamedTuple):
    read_id: str
    attempt_id: str
    # The seq of the sent message, and its only recipient if it had just one.
    send_seq: int
    peer: str
    expires_at: float


def get_waits(seat: Seat) -> list[ReplyWait]:
    """Return the open waits, oldest first. A hub that crashed leaves entries behind, which expire."""
    now = time.time()
    return [wait for wait in map(ReplyWait._make, seat.reply_waits or ()) if wait.expires_at > now]


def set_waits(seat: Seat, waits: list[ReplyWait]) -> None:
    seat.reply_waits = [list(wait) for wait in sorted(waits, key=lambda wait: wait.send_seq)] or None
    seat.reply_until = max((wait.expires_at for wait in waits), default=0)


def get_reservations(seat: Seat, waits: list[ReplyWait]) -> dict[int, int]:
    """Map the id of each queued entry that answers one of `waits` to that wait's `send_seq`."""
    if not waits or not seat.queued_count or seat.brake:
        return {}
    send_seqs = [wait.send_seq for wait in waits]
    queue = seat.deliveries.filter(position=Delivery.QUEUED, urgent__in=[False], seq__gt=min(send_seqs))
    reservations = {}
    for pk, seq, sender, reply_to in queue.values_list("pk", "seq", "message__sender", "message__reply_to"):
        matching_seqs = [wait.send_seq for wait in waits if wait.peer == sender and wait.send_seq < seq]
        if reply_to in send_seqs or matching_seqs:
            reservations[pk] = reply_to if reply_to in send_seqs else matching_seqs[0]
    return reservations
