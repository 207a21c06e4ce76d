"""Watchers: waits that report unread messages without reading them."""

import time

from rooms.db.prepared import save_fields
from rooms.db.transactions import room_transaction
from rooms.delivery import fanout
from rooms.models import Seat

# A watcher that timed out polls again within this time, and counts as listening meanwhile.
GRACE_SECONDS = 3


def start_watch(seat: Seat, timeout: float) -> None:
    seat.watch_until = max(seat.watch_until, time.time() + timeout + GRACE_SECONDS)
    save_fields(seat, "watch_until")


def end_watch(room_id: int, seat_id: int) -> None:
    """Stop showing the seat as listening. Any other watcher of it polls again, which restores that state."""
    with room_transaction(room_id) as room:
        seats = room.seats.filter(pk=seat_id)
        seats.update(watch_until=0)
        fanout.wake_waiters(room, seats)
