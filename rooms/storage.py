"""Reads and writes the bytes of files, through Django's default storage. Never call this under a room's lock."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from django.core.files import File
from django.core.files.storage import FileSystemStorage, default_storage
from django.db import connection

from rooms.errors import HubError, StorageUnavailableError

logger = logging.getLogger(__name__)

CHUNK_SIZE = 256 * 1024
# The name of the runtime's thread pool for storage calls, which can be slow.
THREAD_POOL = "storage"


class DurableFileSystemStorage(FileSystemStorage):
    """Flushes each file to the disk, so that a confirmed upload survives a power cut as its row does."""

    def _save(self, name: str, content: Any) -> str:
        saved_name: str = super()._save(name, content)  # type: ignore[misc]
        path = Path(self.path(saved_name))
        with path.open("rb+") as stream:
            os.fsync(stream.fileno())
        for directory in path.parents[:2] if sys.platform != "win32" else ():
            descriptor = os.open(directory, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
        return saved_name


@contextmanager
def translate_errors() -> Iterator[None]:
    """Raise StorageUnavailableError for a storage failure. The backends share no exception class."""
    try:
        yield
    except HubError:
        raise
    except Exception as error:
        logger.error("The file storage failed: %r", error)
        raise StorageUnavailableError from error


def _release_connection() -> None:
    """Return a PostgreSQL connection to its pool, so that a slow transfer does not hold it."""
    if connection.vendor != "sqlite" and not connection.in_atomic_block:
        connection.close()


def save_blob(storage_name: str, content: IO[bytes]) -> None:
    _release_connection()
    content.seek(0)
    with translate_errors():
        default_storage.save(storage_name, File(content))


def open_blob(storage_name: str) -> IO[bytes]:
    _release_connection()
    with translate_errors():
        # On S3, reading this attribute downloads the object to a temporary file.
        stream: IO[bytes] = default_storage.open(storage_name).file  # type: ignore[assignment]
    return stream


def delete_blob(storage_name: str) -> None:
    """Delete the object `storage_name`, if it exists."""
    _release_connection()
    with translate_errors():
        default_storage.delete(storage_name)
