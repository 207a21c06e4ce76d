"""Handles for new seat sessions, and ending a seat's sessions."""

import secrets
import time

from rooms.delivery import receive
from rooms.models import Key, Seat

# How long an ended session is kept, so that its caller can be told `end_reason`.
ENDED_SESSION_TTL = 7 * 86_400


def generate_handle(key: Key) -> str:
    """Return an unused six-digit handle, which costs a model two tokens. It is only valid together with `key`."""
    key.sessions.exclude(end_reason="").filter(ended_at__lt=time.time() - ENDED_SESSION_TTL).delete()
    while key.sessions.filter(handle=(handle := str(100_000 + secrets.randbelow(900_000)))).exists():
        pass
    return handle


def end_sessions(seat: Seat, end_reason: str) -> None:
    # A pause while typing ends by itself, so it is not stored in `last_brake`.
    brake = seat.mode_state if seat.paused_by or (seat.brake and not seat.room.resumes_at) else None
    if seat.sessions.filter(end_reason="").update(
        end_reason=end_reason, ended_at=time.time(), ticket="", last_brake=brake
    ):
        receive.end_all_waits(seat)
