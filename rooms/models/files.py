from typing import NotRequired, TypedDict

from django.db import models
from django.utils import timezone

from rooms import limits
from rooms.models.keys import Key
from rooms.models.rooms import Room
from rooms.models.seats import Seat

IS_EXPIRING = models.Q(expires_at__isnull=False)


class FileData(TypedDict):
    file_id: str
    name: str
    size: int
    """In bytes."""
    sha256: str
    base_commit: NotRequired[str]
    """For a patch: the commit that it applies to."""
    version: NotRequired[int]
    """For a room-wide named file."""


class FileUsage(models.Model):
    """A room's counters, which change under the room's lock."""

    room = models.OneToOneField(Room, models.CASCADE, related_name="file_usage")
    last_number = models.PositiveBigIntegerField(default=0)
    total_size = models.PositiveBigIntegerField(default=0, help_text="The bytes that count towards the quota.")

    def __str__(self) -> str:
        return f"{self.total_size} bytes in room {self.room_id}"


class Blob(models.Model):
    """One object in the storage. The row is created before the object and deleted after it, so none is orphaned."""

    storage_name = models.CharField(max_length=64, unique=True)
    expires_at = models.FloatField(null=True, blank=True, help_text="Set while no file refers to it.")

    class Meta:
        indexes = [models.Index(fields=["expires_at"], condition=IS_EXPIRING, name="blob_by_expiry")]

    def __str__(self) -> str:
        return self.storage_name


class File(models.Model):
    """An uploaded file. rooms/queries/files.py decides who can see it."""

    room = models.ForeignKey(Room, models.PROTECT, related_name="files", db_index=False)
    number = models.PositiveBigIntegerField(help_text="The number in its public id, counted in each room from 1.")
    name = models.CharField(max_length=limits.MAX_FILE_NAME_BYTES)
    size = models.PositiveBigIntegerField()
    sha256 = models.CharField("SHA-256", max_length=64)
    base_commit = models.CharField(max_length=64, blank=True)
    blob = models.ForeignKey(Blob, models.PROTECT, null=True, blank=True, related_name="files")
    deleted_by = models.CharField(max_length=150, blank=True, help_text="If set, its bytes are gone.")

    key = models.ForeignKey(Key, models.SET_NULL, null=True, blank=True, related_name="files", db_index=False)
    seat = models.ForeignKey(Seat, models.PROTECT, null=True, blank=True, related_name="files", db_index=False)
    uploader_name = models.CharField(max_length=150)
    created = models.DateTimeField(default=timezone.now)
    expires_at = models.FloatField(null=True, blank=True, help_text="Set until it is attached or published.")
    shared_seq = models.BigIntegerField(
        null=True, blank=True, help_text="The room's seq when it became room-wide, or 0 if a person made it so."
    )
    version = models.PositiveIntegerField(null=True, blank=True, help_text="Set for a room-wide named file.")
    is_current = models.BooleanField(default=False, help_text="Whether it is the newest stored version of its name.")

    class Meta:
        indexes = [
            models.Index(fields=["expires_at"], condition=IS_EXPIRING, name="file_by_expiry"),
            models.Index(fields=["key"], condition=IS_EXPIRING, name="file_pending_by_key"),
            models.Index(fields=["room", "number"], condition=models.Q(is_current=True), name="file_current"),
        ]
        constraints = [
            models.UniqueConstraint(fields=["room", "number"], name="file_once"),
            models.UniqueConstraint(
                fields=["room", "name", "version"], condition=models.Q(version__isnull=False), name="file_version_once"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.public_id} ({self.name})"

    @property
    def public_id(self) -> str:
        return f"file_{self.number}"

    def to_dict(self) -> FileData:
        data: FileData = {"file_id": self.public_id, "name": self.name, "size": self.size, "sha256": self.sha256}
        if self.base_commit:
            data["base_commit"] = self.base_commit
        if self.version:
            data["version"] = self.version
        return data


class Attachment(models.Model):
    """Links a file to a message or a task. Their `files` columns hold a copy of its metadata, for reads."""

    file = models.ForeignKey(File, models.CASCADE, related_name="attachments")
    message = models.ForeignKey("rooms.Message", models.CASCADE, null=True, blank=True, related_name="attachments")
    task = models.ForeignKey("rooms.Task", models.CASCADE, null=True, blank=True, related_name="attachments")

    def __str__(self) -> str:
        return f"attachment of file {self.file_id}"
