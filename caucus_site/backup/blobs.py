"""The bytes of files in a backup: for each blob a header, and then its chunks as base64 strings, one on each line."""

import base64
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.conf import settings
from django.core.files.storage import default_storage

from caucus_site.backup.schema import BackupError
from rooms import storage
from rooms.actions import files
from rooms.actors import SystemActor
from rooms.errors import StorageUnavailableError
from rooms.models import File

STORAGE_NAME_PATTERN = re.compile(r"[0-9]+/[0-9a-f]{32}")


@contextmanager
def _report_storage_errors(action: str) -> Iterator[None]:
    try:
        yield
    except StorageUnavailableError as error:
        raise BackupError(f"Cannot {action}: {error.__cause__}.") from error


def list_blob_sizes(models: dict[str, Any]) -> dict[str, int]:
    """Return the size of each blob that a file refers to, by storage name. `models` are the historical models."""
    model = models.get(File._meta.db_table)
    return dict(model.objects.exclude(blob=None).values_list("blob__storage_name", "size")) if model else {}


def iter_blob_lines(storage_name: str, size: int) -> Iterator[Any]:
    """Yield the lines for one blob. The hub may have deleted it since the database was read."""
    try:
        stream = storage.open_blob(storage_name)
    except StorageUnavailableError as error:
        if file := File.objects.filter(blob__storage_name=storage_name).select_related("room").first():
            advice = "If it is lost, delete the file in the admin."
            raise BackupError(f"Cannot read {file} of room {file.room}: {error.__cause__}. {advice}") from error
        yield {"blob": storage_name, "deleted": True}
        return
    with stream:
        yield {"blob": storage_name, "size": size}
        while chunk := stream.read(storage.CHUNK_SIZE):
            yield base64.b64encode(chunk).decode()
        if stream.tell() != size:
            raise BackupError(f"The stored file {storage_name} has {stream.tell():,} bytes in place of {size:,}.")


class BlobRestorer:
    """Saves blobs to the storage. If the block that it manages fails, it deletes those that it added."""

    def __init__(self) -> None:
        self.saved_names: list[str] = []
        self.deleted_names: list[str] = []

    def __enter__(self) -> BlobRestorer:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        for storage_name in self.saved_names if error_type else ():
            with _report_storage_errors(f"delete the file {storage_name} after a failed restore"):
                storage.delete_blob(storage_name)

    def restore_blob(self, header: dict[str, Any], lines: Iterator[Any]) -> None:
        """Read the chunks that follow `header` from `lines`."""
        storage_name = header["blob"]
        if not STORAGE_NAME_PATTERN.fullmatch(str(storage_name)):
            raise BackupError(f"The backup has the invalid file name {storage_name!r}.")
        if header.get("deleted"):
            self.deleted_names.append(storage_name)
            return
        with tempfile.TemporaryFile(dir=settings.DATA_DIR) as stream:
            while stream.tell() < header["size"]:
                if not isinstance(line := next(lines, None), str):
                    raise BackupError(f"The backup is truncated: it ends within the file {storage_name}.")
                stream.write(base64.b64decode(line))
            with _report_storage_errors(f"store the file {storage_name}"), storage.translate_errors():
                # A restore often reuses the hub's bucket. A name is never given to other bytes.
                if default_storage.exists(storage_name) and default_storage.size(storage_name) == header["size"]:
                    return
                storage.delete_blob(storage_name)
                self.saved_names.append(storage_name)
                storage.save_blob(storage_name, stream)

    def delete_missing_files(self) -> None:
        """Mark the files whose bytes were deleted while the backup was written. The database must be up to date."""
        for storage_name in self.deleted_names:
            for file in File.objects.filter(blob__storage_name=storage_name):
                files.delete_file(file.room, file.public_id, actor=SystemActor.HUB)
