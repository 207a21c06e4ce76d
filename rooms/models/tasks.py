from django.db import models
from django.utils import timezone

from rooms import limits
from rooms.models.rooms import Room
from rooms.models.seats import Seat


class TaskStatus(models.TextChoices):
    OPEN = "open"
    IN_PROGRESS = "in_progress", "In progress"
    BLOCKED = "blocked"
    DONE = "done"
    CANCELLED = "cancelled"


class TaskQuerySet(models.QuerySet["Task"]):
    def unfinished(self) -> TaskQuerySet:
        return self.filter(status__in=Task.UNFINISHED_STATUSES)

    def ready(self) -> TaskQuerySet:
        return self.filter(status=Task.Status.OPEN, waiting_count=0)


class Task(models.Model):
    """A unit of work that one seat does at a time. Every seat and member of its room can see it."""

    Status = TaskStatus

    UNFINISHED_STATUSES = (Status.OPEN, Status.IN_PROGRESS, Status.BLOCKED)

    room = models.ForeignKey(Room, models.PROTECT, related_name="tasks", db_index=False)
    number = models.PositiveIntegerField(help_text="Its public id, counted in each room from 1.")
    title = models.CharField(max_length=200)
    details = models.TextField(blank=True)
    paths = models.JSONField(default=list, blank=True, help_text="They are claimed while it is in progress.")
    status = models.CharField(max_length=11, choices=Status, default=Status.OPEN)
    note = models.TextField(blank=True, help_text="Its result, or why it is blocked or cancelled.")
    files = models.JSONField(null=True, blank=True, help_text="The metadata of its attachments.")

    creator = models.ForeignKey(Seat, models.PROTECT, null=True, blank=True, related_name="created_tasks")
    creator_name = models.CharField(max_length=150, help_text="The seat or the person who created it.")
    assignee = models.ForeignKey(Seat, models.PROTECT, null=True, blank=True, related_name="tasks", db_index=False)
    assignee_name = models.CharField(
        max_length=limits.MAX_NAME_LENGTH, blank=True, help_text="It can name a seat that has not joined yet."
    )
    reserved_for = models.TextField(
        blank=True, help_text="The assignee's normalized name. Blank if any seat may take it, as after a release."
    )
    prerequisites = models.ManyToManyField("self", symmetrical=False, related_name="dependents", blank=True)
    waiting_count = models.PositiveIntegerField(default=0, help_text="How many of its prerequisites are unfinished.")
    created = models.DateTimeField(default=timezone.now)
    updated = models.DateTimeField(default=timezone.now)

    objects = TaskQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["room", "reserved_for", "status", "waiting_count", "number"], name="task_queue"),
            models.Index(fields=["room", "status", "number"], name="task_by_status"),
            models.Index(fields=["assignee", "status", "number"], name="task_by_assignee"),
            models.Index(fields=["reserved_for", "status", "assignee", "room", "number"], name="task_by_reservation"),
        ]
        constraints = [models.UniqueConstraint(fields=["room", "number"], name="task_once")]

    def __str__(self) -> str:
        return f"task {self.number}"

    @property
    def is_finished(self) -> bool:
        return self.status not in self.UNFINISHED_STATUSES

    @property
    def is_assignee_absent(self) -> bool:
        return bool(self.reserved_for) and not (self.assignee and self.assignee.is_in_use)

    @property
    def is_ready(self) -> bool:
        return self.status == self.Status.OPEN and not self.waiting_count
