"""Look up, validate and save users."""

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import IntegrityError
from django.http import HttpRequest

from operator_accounts import signals
from rooms import names
from rooms.actions.rooms import validate_model
from rooms.actors import Actor
from rooms.db.transactions import write_transaction
from rooms.errors import ConflictError, ErrorCode, NotFoundError, PermissionDeniedError
from rooms.models import Audit, AuditAction


def find_user(raw_name: str) -> User | None:
    return User.objects.filter(username__iexact=User.normalize_username(raw_name.strip())).first()


def get_active_user(raw_name: str) -> User:
    user = find_user(raw_name)
    if user is None:
        known_names = ", ".join(User.objects.order_by("username").values_list("username", flat=True)[:20]) or "none yet"
        raise NotFoundError(ErrorCode.UNKNOWN_USER, f"There is no user {raw_name!r}. The users are: {known_names}.")
    if not user.is_active:
        raise PermissionDeniedError(ErrorCode.FORBIDDEN, f"{user} is disabled. Enable them in the admin first.")
    return user


def get_authenticated_user(request: HttpRequest) -> User:
    assert isinstance(request.user, User)
    return request.user


def validate_username(name: str) -> None:
    """Reject a reserved `name`, or one confusable with that of an existing or deleted user.

    Messages and audit entries identify users only by name. The unique constraint rejects exact duplicates.
    """
    normalized_name = names.normalize_name(name)
    if normalized_name in names.RESERVED:
        raise ValidationError("The hub uses this name itself. Choose another.", "reserved")
    existing_names = list(User.objects.values_list("username", flat=True))
    if name not in existing_names and normalized_name in map(names.normalize_name, existing_names):
        raise ValidationError("Another user's name differs from this only in case or look. Choose another.", "similar")
    deleted_names = Audit.objects.filter(action=AuditAction.USER_DELETED).values_list("target", flat=True)
    if name not in existing_names and normalized_name in map(names.normalize_name, deleted_names):
        raise ValidationError(
            "The record still holds a deleted user's acts under this name. Choose another.", "deleted"
        )


def save_user(user: User, *, actor: Actor) -> None:
    """Validate and save `user`. Set its password beforehand: hashing is too slow to run in a write transaction."""
    try:
        with write_transaction(), signals.set_actor(actor):
            validate_model(user)
            user.save()
    except IntegrityError as error:
        raise ConflictError(ErrorCode.NAME_IN_USE, "Someone has just taken this name. Choose another.") from error
