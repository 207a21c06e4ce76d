"""Corrects stored deadlines after the system clock steps back.

Deadlines are wall-clock times, because they must hold across processes and restarts. A step shows as a past event
with a future timestamp, or as a deadline beyond its maximum duration. Each correction is idempotent.
"""

import time

from django.db.models import F
from django.db.models.functions import Least

from rooms import limits
from rooms.db.prepared import Param, PreparedRows, save_fields
from rooms.db.transactions import room_transaction
from rooms.models import Claim, Room, Seat, SeatSession

# The clock difference between machines that is not treated as a step.
MAX_SKEW_SECONDS = 1
# Higher for claims, where skew that is mistaken for a step would shorten them at every call.
MAX_CLAIM_SKEW_SECONDS = 30

AFFECTED_ROOM_IDS = PreparedRows(
    Seat.objects.filter(seen_at__gt=Param("seen_at"))
    .values_list("room")
    .union(
        Claim.objects.filter(seat__call_bucket_at__gt=Param("call_bucket_at")).values_list("room"),
        SeatSession.objects.filter(ticket__gt="", ticket_until__gt=Param("ticket_until")).values_list("seat__room"),
        Room.objects.filter(resumes_at__gt=Param("resumes_at")).values_list("pk"),
    )
)


def find_affected_rooms() -> set[int]:
    now = time.time()
    rows = AFFECTED_ROOM_IDS(
        seen_at=now + MAX_SKEW_SECONDS,
        call_bucket_at=now + MAX_CLAIM_SKEW_SECONDS,
        ticket_until=now + MAX_SKEW_SECONDS + limits.TICKET_TTL,
        resumes_at=now + MAX_SKEW_SECONDS + limits.TYPING_PAUSE_TTL,
    )
    return {room_id for (room_id,) in rows}


def correct_claims(seat: Seat) -> None:
    """Restore the time that each claim of `seat` had left at `call_bucket_at`, which every claim action sets."""
    step_seconds = seat.call_bucket_at - time.time()
    if step_seconds > MAX_CLAIM_SKEW_SECONDS:
        seat.claims.update(expires_at=F("expires_at") - step_seconds)
        seat.call_bucket_at -= step_seconds
        save_fields(seat, "call_bucket_at")


def correct_deadlines(room_id: int) -> None:
    with room_transaction(room_id) as room:
        now = time.time()
        for seat in room.seats.filter(call_bucket_at__gt=now):
            correct_claims(seat)
        room.claims.filter(task=None).update(expires_at=Least("expires_at", F("ttl") + now))
        wait_deadline = now + limits.MAX_MCP_WAIT_TIMEOUT
        room.seats.filter(seen_at__gt=now).update(
            seen_at=now,
            listen_until=Least("listen_until", wait_deadline),
            reply_until=Least("reply_until", wait_deadline),
            watch_until=Least("watch_until", wait_deadline),
        )
        ticket_deadline = now + limits.TICKET_TTL
        SeatSession.objects.filter(seat__room=room, ticket_until__gt=ticket_deadline).update(
            ticket_until=ticket_deadline
        )
        room.resumes_at = min(room.resumes_at, now + limits.TYPING_PAUSE_TTL)
        save_fields(room, "resumes_at")
