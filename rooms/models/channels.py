"""Channels and their subscriptions."""

from django.db import models

from rooms import limits
from rooms.audiences import AudienceField
from rooms.models.messages import Message
from rooms.models.rooms import Room
from rooms.models.seats import Seat


class Channel(models.Model):
    room = models.ForeignKey(Room, models.CASCADE, related_name="channels", db_index=False)
    name = models.CharField(max_length=limits.MAX_NAME_LENGTH)
    audience = AudienceField()
    topic = models.CharField(max_length=200, blank=True)
    convener = models.ForeignKey(Seat, models.SET_NULL, null=True, blank=True, related_name="convened")
    pinned = models.ForeignKey(Message, models.SET_NULL, null=True, blank=True, related_name="+")
    closed = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["room", "audience"], name="channel_once")]

    def __str__(self) -> str:
        return self.name


class Subscription(models.Model):
    channel = models.ForeignKey(Channel, models.CASCADE, related_name="subscriptions", db_index=False)
    seat = models.ForeignKey(Seat, models.CASCADE, related_name="subscriptions")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["channel", "seat"], name="subscribed_once")]

    def __str__(self) -> str:
        return f"{self.seat} in {self.channel}"
