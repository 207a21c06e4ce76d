from django.db import models

from rooms import limits
from rooms.audiences import AudienceField
from rooms.models.rooms import Room
from rooms.models.seats import Seat


class Floor(models.Model):
    """The exclusive right to send to the room or to one channel. The row exists only while a seat holds it."""

    room = models.ForeignKey(Room, models.CASCADE, related_name="floors", db_index=False)
    scope = models.CharField(max_length=limits.MAX_NAME_LENGTH)
    audience = AudienceField()
    holder = models.ForeignKey(Seat, models.CASCADE, related_name="floors")
    reason = models.CharField(max_length=280, blank=True)
    hands = models.JSONField(default=list, blank=True, help_text="The names of the seats that wait, in order.")
    since = models.FloatField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["room", "audience"], name="floor_once")]

    def __str__(self) -> str:
        return f"floor of {self.scope}"
