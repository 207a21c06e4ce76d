"""Tickets, which a watcher exchanges for a seat token."""

import secrets
import time

from rooms import limits, tokens
from rooms.actions import sessions
from rooms.db.prepared import save_fields
from rooms.errors import (
    ErrorCode,
    NotFoundError,
)
from rooms.models import Key, SeatSession


def issue_ticket(session: SeatSession) -> str:
    """Return a single-use substitute for the seat token, safe on a command line. It replaces any earlier ticket."""
    ticket = secrets.token_hex(8)
    session.ticket, session.ticket_until = tokens.hash_token(ticket), time.time() + limits.TICKET_TTL
    save_fields(session, "ticket", "ticket_until")
    return ticket


def redeem_ticket(key: Key, ticket: str) -> str:
    """Consume `ticket`, and return a new token for its seat."""
    session = key.sessions.filter(ticket=tokens.hash_token(ticket), ticket_until__gt=time.time(), end_reason="").first()
    if session is None:
        raise NotFoundError(
            ErrorCode.UNKNOWN_TICKET, "That ticket is unknown, used or too old. Call watch_command for another."
        )
    session.ticket = ""
    save_fields(session, "ticket")
    # Only the first token's hash is stored, so the seat gets a second one.
    token = tokens.generate_token(tokens.SEAT, key.room_id)
    ticket_sessions = session.seat.sessions.filter(end_reason="", is_from_ticket=True).order_by("-pk")
    session.seat.sessions.filter(pk__in=list(ticket_sessions.values_list("pk", flat=True)[7:])).delete()
    session.seat.sessions.create(
        key=key, digest=tokens.hash_token(token), handle=sessions.generate_handle(key), is_from_ticket=True
    )
    return token
