"""The sessions through which conversations use seats."""

from django.db import models

from rooms import tokens
from rooms.models.keys import Key
from rooms.models.seats import ModeState, Seat


class SeatSession(models.Model):
    """One conversation's use of a seat. An ended session is kept for a time, to report `end_reason` to its caller."""

    class End(models.TextChoices):
        REPLACED = "replaced"
        KICKED = "kicked"
        LEFT = "left"

    seat = models.ForeignKey(Seat, models.CASCADE, related_name="sessions")
    key = models.ForeignKey(Key, models.CASCADE, related_name="sessions", db_index=False)
    digest = models.CharField(max_length=64, unique=True)
    handle = models.CharField(max_length=8)
    conversation = models.CharField(max_length=64, blank=True)
    connection = models.CharField(max_length=64, blank=True, help_text="The bridge or MCP session that last used it.")
    is_disconnected = models.BooleanField(default=False, help_text="Its connection was ended with DELETE.")
    closed = models.BooleanField(default=False, help_text="Its conversation ended, and may yet be resumed.")
    ticket = models.CharField(max_length=64, blank=True, db_index=True)
    ticket_until = models.FloatField(default=0)
    is_from_ticket = models.BooleanField(default=False, help_text="Created for a watcher, from a ticket.")
    end_reason = models.CharField(max_length=8, choices=End, blank=True)
    ended_at = models.FloatField(default=0)
    last_brake = models.JSONField(null=True, blank=True, help_text="The pause or stop in effect when it ended.")

    class Meta:
        indexes = [
            models.Index(fields=["key", "conversation"], name="holder_by_conversation"),
            models.Index(fields=["key", "connection"], name="holder_by_connection"),
        ]
        constraints = [models.UniqueConstraint(fields=["key", "handle"], name="handle_once")]

    def __str__(self) -> str:
        return f"session {self.pk}"

    @property
    def residual_mode(self) -> ModeState | None:
        """The mode to report for this ended session, or None if no pause or stop was in effect when it ended.

        For a kicked session this is `last_brake`. Otherwise it is the seat's current mode.
        """
        return self.last_brake if self.end_reason == self.End.KICKED else self.last_brake and self.seat.mode_state

    @property
    def watch_token(self) -> str:
        return tokens.derive_token(tokens.WATCH, self.seat.room_id, str(self.pk))
