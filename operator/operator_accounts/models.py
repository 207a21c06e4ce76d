from django.conf import settings
from django.db import models
from django.utils import timezone

from rooms.models import Role, Room


class Link(models.Model):
    """A single-use link with an expiry. Only the hash of its secret is stored, and consuming it deletes the row."""

    class Kind(models.TextChoices):
        FIRST_ADMIN = "first_admin"
        SIGN_IN = "sign_in"
        RESET = "reset", "password reset"
        INVITATION = "invitation"

    kind = models.CharField(max_length=12, choices=Kind)
    digest = models.CharField(max_length=64, unique=True)
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.CASCADE,
        null=True,
        related_name="links",
        help_text="Whom it signs in; for an invitation, who made it.",
    )
    room = models.ForeignKey(Room, models.CASCADE, null=True, related_name="+")
    role = models.CharField(max_length=8, choices=Role, blank=True)
    note = models.CharField(max_length=64, blank=True)
    expires = models.DateTimeField()

    def __str__(self) -> str:
        return f"{self.get_kind_display().lower()} link {self.pk}"


class Identity(models.Model):
    """A user's OpenID Connect identity. Unlike a name or email address, `issuer` and `subject` are never reassigned."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="identities")
    issuer = models.CharField(max_length=255)
    subject = models.CharField(max_length=255)

    class Meta:
        verbose_name_plural = "identities"
        constraints = [models.UniqueConstraint(fields=["issuer", "subject"], name="identity_once")]

    def __str__(self) -> str:
        return f"{self.subject} at {self.issuer}"


class Attempt(models.Model):
    """A throttled attempt. `name` is hashed, because users sometimes type a password into the name field."""

    name = models.CharField(max_length=64, db_index=True)
    address = models.CharField(max_length=64, db_index=True)
    created = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return f"attempt from {self.address}"


class Submission(models.Model):
    """A recent form submission. The key to its encrypted response derives from the request, which is not stored."""

    digest = models.CharField(max_length=64, primary_key=True)
    response = models.TextField(blank=True, help_text="Empty until the view has returned.")
    created = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return f"submission at {self.created}"
