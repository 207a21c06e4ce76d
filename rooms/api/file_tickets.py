"""Tickets that authorize one kind of transfer for a few minutes, so that a command needs no key.

A ticket is signed and not stored. It names its key and seat session, and stops working with either.
"""

import re
import time

from django.utils.crypto import constant_time_compare, salted_hmac

from rooms import limits
from rooms.api.authentication import Caller
from rooms.db.transactions import register_room
from rooms.errors import AuthenticationError, ErrorCode
from rooms.models import Key

# The key's id, the session's id or 0, the expiry minute and the signature. Digits cost the fewest tokens.
TICKET_PATTERN = re.compile(r"([0-9]{1,15})-([0-9]{1,15})-([0-9]{1,12})-[0-9]{24}")


def _build_ticket(key: Key, session_id: int, expiry_minute: int, purpose: str) -> str:
    subject = f"{key.pk}-{session_id}-{expiry_minute}"
    digest = salted_hmac(__name__, f"{subject} {key.digest} {purpose}", algorithm="sha256").digest()
    return f"{subject}-{int.from_bytes(digest) % 10**24:024d}"


def issue_ticket(caller: Caller, purpose: str) -> str:
    """Return a ticket with the access of `caller`. `purpose` is `get FILE_ID` or `put NAME`."""
    session_id = caller.session.pk if caller.session and caller.seat else 0
    return _build_ticket(caller.key, session_id, int(time.time() + limits.FILE_TICKET_TTL) // 60, purpose)


def authenticate_ticket(ticket: str, purpose: str) -> Caller:
    match = TICKET_PATTERN.fullmatch(ticket)
    key_id, session_id, expiry_minute = map(int, match.groups()) if match else (0, 0, 0)
    key = Key.objects.usable().filter(pk=key_id).select_related("room").first()
    is_authentic = key and constant_time_compare(ticket, _build_ticket(key, session_id, expiry_minute, purpose))
    if key and is_authentic and expiry_minute * 60 > time.time():
        key.room = register_room(key.room)
        if not session_id:
            return Caller(key.kind, key)
        if session := key.sessions.filter(pk=session_id, end_reason="").select_related("seat").first():
            session.seat.room = key.room
            return Caller(key.kind, key, session)
    detail = "ticket: it has expired, is for another file, or its key or seat is gone. Repeat the call that gave it."
    raise AuthenticationError(ErrorCode.UNKNOWN_TICKET, detail)
