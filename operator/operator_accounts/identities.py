"""Associate users with the identities that an OpenID Connect provider authenticates."""

import time
from typing import TypedDict

from django.contrib.auth.models import User
from django.http import HttpRequest

from operator_accounts.models import Identity
from rooms.actions import audit
from rooms.actors import Actor
from rooms.db.transactions import write_transaction
from rooms.errors import ConflictError, ErrorCode
from rooms.models import AuditAction

PENDING_IDENTITY_TTL_SECONDS = 600


class OidcClaims(TypedDict):
    issuer: str
    subject: str
    name: str
    authenticated_at: float


def find_user(claims: OidcClaims) -> User | None:
    return User.objects.filter(identities__issuer=claims["issuer"], identities__subject=claims["subject"]).first()


def store_pending_identity(request: HttpRequest, claims: OidcClaims) -> None:
    request.session["pending_identity"] = claims


def get_pending_identity(request: HttpRequest) -> OidcClaims | None:
    """Return the claims of a recently authenticated identity that has no user yet, or None."""
    claims: OidcClaims | None = request.session.get("pending_identity")
    return claims if claims and time.time() - claims["authenticated_at"] < PENDING_IDENTITY_TTL_SECONDS else None


def connect_identity(user: User, claims: OidcClaims) -> None:
    with write_transaction():
        identity, created = Identity.objects.get_or_create(
            issuer=claims["issuer"], subject=claims["subject"], defaults={"user": user}
        )
        if identity.user != user:
            raise ConflictError(ErrorCode.IDENTITY_IN_USE, "That sign-in already belongs to another user of this hub.")
        if created:
            audit.write_entry(
                None, user, AuditAction.IDENTITY_ADDED, f"connected the sign-in {identity}", user.username
            )


def disconnect_identity(identity: Identity, *, actor: Actor) -> None:
    with write_transaction():
        name = identity.user.username
        audit.write_entry(None, actor, AuditAction.IDENTITY_REMOVED, f"disconnected {name}'s sign-in {identity}", name)
        identity.delete()
