from typing import Literal, NotRequired, TypedDict

from django.db import models
from django.utils import timezone

from rooms import limits
from rooms.audiences import AudienceField
from rooms.models.rooms import Room
from rooms.models.seats import Seat


class FormField(TypedDict):
    key: str
    label: str
    type: Literal["radio", "checkbox", "text", "textarea"]
    options: list[str]
    required: bool
    allow_other: bool
    source: NotRequired[str]


class FormStatus(models.TextChoices):
    PENDING = "pending"
    ANSWERED = "answered"
    CANCELLED = "cancelled", "Rejected"
    WITHDRAWN = "withdrawn"


class Form(models.Model):
    """A seat's question to the room's operators."""

    Status = FormStatus

    room = models.ForeignKey(Room, models.PROTECT, related_name="forms", db_index=False)
    seq = models.BigIntegerField(help_text="Its entry in the room's log, and its public id.")
    seat = models.ForeignKey(Seat, models.PROTECT, related_name="forms")
    to = models.CharField(max_length=limits.MAX_NAME_LENGTH)
    audience = AudienceField()
    title = models.CharField(max_length=200)
    fields = models.JSONField()
    status = models.CharField(max_length=10, choices=Status, default=Status.PENDING)
    created = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [models.Index(fields=["room", "status"], name="form_by_status")]
        constraints = [models.UniqueConstraint(fields=["room", "seq"], name="form_once")]

    def __str__(self) -> str:
        return self.title


class Decision(models.Model):
    """The answer to a form, or its rejection, according to `form.status`."""

    form = models.OneToOneField(Form, models.PROTECT, related_name="decision")
    room = models.ForeignKey(Room, models.PROTECT, related_name="decisions")
    actor_name = models.CharField(max_length=150)
    answers = models.JSONField(null=True, blank=True)
    reason = models.TextField(blank=True)
    summary = models.TextField()
    created = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"{self.form}, by {self.actor_name}"
