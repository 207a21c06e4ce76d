import time

from django.db import models


class StoredResult(models.Model):
    """The result of an MCP request, kept for a short time so that a retry gets it and changes nothing."""

    request_key = models.CharField(max_length=64, unique=True)
    result = models.JSONField()
    created_at = models.FloatField(default=time.time)

    def __str__(self) -> str:
        return f"result {self.pk}"
