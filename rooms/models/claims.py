"""Claims on tasks and paths, and recent edits of unclaimed files."""

from django.db import models

from rooms import limits
from rooms.models.rooms import Room
from rooms.models.seats import Seat
from rooms.models.tasks import Task


class Claim(models.Model):
    room = models.ForeignKey(Room, models.CASCADE, related_name="claims", db_index=False)
    seat = models.ForeignKey(Seat, models.CASCADE, related_name="claims", db_index=False)
    name = models.CharField(max_length=256)
    normalized_name = models.TextField()
    path = models.TextField(help_text="The directory that contains all of its targets.")
    repository = models.CharField(
        max_length=limits.MAX_REPOSITORY_LENGTH, blank=True, help_text="If blank, it applies in every repository."
    )
    task = models.ForeignKey(
        Task,
        models.CASCADE,
        null=True,
        blank=True,
        related_name="claims",
        help_text="It lasts while this is in progress.",
    )
    ttl = models.FloatField(default=limits.DEFAULT_CLAIM_TTL, help_text="Seconds that it lasts after its holder works.")
    expires_at = models.FloatField(db_index=True)

    class Meta:
        indexes = [models.Index(fields=["room", "path"], name="claim_by_path")]
        constraints = [models.UniqueConstraint(fields=["seat", "normalized_name"], name="claim_once_per_seat")]

    def __str__(self) -> str:
        return self.name


class Edit(models.Model):
    """A seat's latest edit of a file that no claim covered."""

    room = models.ForeignKey(Room, models.CASCADE, related_name="edits", db_index=False)
    seat = models.ForeignKey(Seat, models.CASCADE, related_name="edits", db_index=False)
    path = models.CharField(max_length=limits.MAX_EDIT_PATH_LENGTH)
    edited_at = models.FloatField()

    class Meta:
        indexes = [
            models.Index(fields=["room", "path"], name="edit_by_path"),
            models.Index(fields=["room", "edited_at"], name="edit_by_time"),
        ]
        constraints = [models.UniqueConstraint(fields=["seat", "path"], name="edit_once")]

    def __str__(self) -> str:
        return self.path
