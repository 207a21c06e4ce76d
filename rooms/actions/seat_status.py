"""What a seat reports about itself: its role, status, wake setting and brake."""

from rooms import limits
from rooms.actions import rate_limits
from rooms.db.prepared import save_fields
from rooms.delivery import fanout
from rooms.models import Seat
from rooms.realtime import events


def update_seat(seat: Seat, **values: str | float | None) -> None:
    """Save the fields in `values`, such as `role` and `wake`. None leaves a field unchanged."""
    changes = {name: value for name, value in values.items() if value is not None and value != getattr(seat, name)}
    for name, value in changes.items():
        setattr(seat, name, value)
    if changes:
        save_fields(seat, *changes)
    if "wake" in changes:
        fanout.wake_waiters(seat.room, seat.room.seats.filter(pk=seat.pk))


def record_brake(seat: Seat) -> None:
    """Record that a hook or runner enforces Pause and Stop on the current conversation of `seat`."""
    if not seat.has_brake:
        seat.has_brake = True
        save_fields(seat, "has_brake")
        events.publish_change(seat.room)


def set_status(seat: Seat, status: str | None, wake: str | None) -> None:
    """Set `status`, `wake` or both. If both are None, clear the status."""
    level, now = rate_limits.consume_bucket(
        seat.status_bucket_level, seat.status_at, rate=limits.STATUS_RATE, burst=limits.STATUS_BURST
    )
    if status is not None or wake is None:
        seat.status, seat.status_at = status or "", now
    # `status_at` dates both the status and the rate limit's level, so the level is stored as of that time.
    seat.status_bucket_level = level + max(0, now - seat.status_at) * limits.STATUS_RATE
    save_fields(seat, "status", "status_at", "status_bucket_level")
    update_seat(seat, wake=wake)
    events.publish_change(seat.room)
