"""Leaky buckets, kept in the database so that they hold across workers and restarts."""

import time

from rooms.actions import clock
from rooms.db.prepared import save_fields
from rooms.errors import ErrorCode, RateLimitError
from rooms.models import Key, Seat


def consume_bucket(stored_level: float, stored_at: float, *, rate: float, burst: float) -> tuple[float, float]:
    """Return the bucket's level after one more call, and the current time. Above `burst`, raise RateLimitError."""
    now = time.time()
    if stored_at > now + clock.MAX_SKEW_SECONDS:
        # The clock stepped back, so the elapsed time is unknown. A rejected call would not correct `stored_at`.
        stored_level = 0
    level = max(0, stored_level - max(0, now - stored_at) * rate) + 1
    if level > burst:
        retry_after = round((level - burst) / rate + 0.005, 2)
        raise RateLimitError(
            ErrorCode.RATE_LIMITED, f"Too many calls. Try again in {retry_after} seconds.", retry_after=retry_after
        )
    return level, now


def compute_call_bucket(seat: Seat) -> tuple[float, float]:
    """Return `call_bucket_level` and `call_bucket_at` after one more call, or raise RateLimitError."""
    clock.correct_claims(seat)
    return consume_bucket(seat.call_bucket_level, seat.call_bucket_at, rate=seat.room.rate, burst=seat.room.burst)


def consume_call(seat: Seat) -> None:
    seat.call_bucket_level, seat.call_bucket_at = compute_call_bucket(seat)
    save_fields(seat, "call_bucket_level", "call_bucket_at")


def consume_join(key: Key) -> None:
    room = key.room
    key.join_bucket_level, key.join_bucket_at = consume_bucket(
        key.join_bucket_level, key.join_bucket_at, rate=room.rate / 2, burst=room.burst * 2
    )
    save_fields(key, "join_bucket_level", "join_bucket_at")
