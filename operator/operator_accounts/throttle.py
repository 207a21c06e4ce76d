"""Rate-limit password attempts. They are stored in the database, so limits apply across workers and restarts."""

import ipaddress
import math
from datetime import timedelta

from django.core.exceptions import ValidationError
from django.http import HttpRequest
from django.utils import timezone
from django.utils.crypto import salted_hmac

from operator_accounts.models import Attempt
from rooms import names
from rooms.actions import audit
from rooms.actors import Actor
from rooms.db.transactions import write_transaction
from rooms.models import AuditAction

WINDOW = timedelta(minutes=15)
# Maximum attempts in WINDOW that share these fields. The limit for a name alone is the highest, so that
# an attacker at one address cannot lock out the user.
LIMITS = {("name", "address"): 5, ("address",): 30, ("name",): 100}


def _get_client_network(address: str) -> str:
    """Return `address` in canonical form, its /64 network for IPv6 (one client has all of it), or '' if invalid."""
    try:
        ip_address = ipaddress.ip_address(address)
    except ValueError:
        return ""
    if isinstance(ip_address, ipaddress.IPv6Address):
        return str(ip_address.ipv4_mapped or ipaddress.ip_network((int(ip_address), 64), strict=False))
    return str(ip_address)


def _build_attempt_fields(request: HttpRequest, name: str) -> dict[str, str]:
    name_hash = salted_hmac(__name__, names.normalize_name(name), algorithm="sha256").hexdigest()
    return {"name": name_hash, "address": _get_client_network(request.META.get("REMOTE_ADDR", ""))}


def _check_limits(attempt_fields: dict[str, str], *, own_attempt_count: int) -> None:
    """Raise ValidationError at any limit. `own_attempt_count` is 1 once the current attempt is stored, else 0."""
    now = timezone.now()
    recent_times = (
        Attempt.objects.filter(created__gt=now - WINDOW).order_by("-created").values_list("created", flat=True)
    )
    for fields, limit in LIMITS.items():
        for created in recent_times.filter(**{field: attempt_fields[field] for field in fields})[
            limit + own_attempt_count - 1 : limit + own_attempt_count
        ]:
            minutes = math.ceil((created + WINDOW - now) / timedelta(minutes=1))
            raise ValidationError(f"Too many attempts. Try again in {minutes} min.", "throttled")


def record_attempt(request: HttpRequest, name: str) -> None:
    """Record an attempt for `name`, and raise ValidationError if it exceeds a limit. Call before checking a password.

    The attempt is stored before the final check, so concurrent requests cannot exceed the limits.
    """
    attempt_fields = _build_attempt_fields(request, name)
    # After the clock steps back, an attempt dated in the future would count for longer than WINDOW.
    if (future_attempts := Attempt.objects.filter(created__gt=timezone.now())).exists():
        with write_transaction():
            future_attempts.update(created=timezone.now())
    _check_limits(attempt_fields, own_attempt_count=0)
    with write_transaction():
        Attempt.objects.filter(created__lt=timezone.now() - WINDOW).delete()
        Attempt.objects.create(**attempt_fields)
    _check_limits(attempt_fields, own_attempt_count=1)


def clear_attempts(request: HttpRequest, name: str) -> None:
    with write_transaction():
        Attempt.objects.filter(**_build_attempt_fields(request, name)).delete()


def dismiss_attempt(attempt: Attempt, *, actor: Actor) -> None:
    with write_transaction():
        audit.write_entry(None, actor, AuditAction.ATTEMPT_DISMISSED, f"dismissed a failed {attempt}", attempt.address)
        attempt.delete()
