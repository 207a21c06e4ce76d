"""Writes a backup from one snapshot of the database, without blocking writers."""

import gzip
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from typing import IO, Any

from django.conf import settings
from django.db import connection, transaction
from django.db.migrations.loader import MigrationLoader

from caucus_site.backup import blobs, schema
from caucus_site.settings.environment import get_variable


@contextmanager
def _read_snapshot() -> Iterator[None]:
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            # Django would begin an immediate transaction, which takes the write lock.
            cursor.execute("BEGIN DEFERRED")
            try:
                yield
            finally:
                cursor.execute("ROLLBACK")
        else:
            with transaction.atomic():
                cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
                cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
                yield


def write_backup(file: IO[bytes]) -> int:
    """Write a backup to `file`, and return its row count."""
    encode, row_count = json.JSONEncoder(default=datetime.isoformat, separators=(",", ":")).encode, 0
    with ExitStack() as snapshot:
        snapshot.enter_context(_read_snapshot())
        loader = MigrationLoader(connection)
        migrations = schema.filter_installed_migrations(loader, loader.applied_migrations, "The database")
        if not migrations:
            raise schema.BackupError("This database holds no hub. Check CAUCUS_DATA_DIR and DATABASE_URL.")
        with gzip.GzipFile("", "wb", 3, file) as output:

            def write_line(line: Any) -> None:
                output.write(f"{encode(line)}\n".encode())

            # A key that comes from the environment is not included.
            secret_key = "" if get_variable("CAUCUS_SECRET_KEY") else settings.SECRET_KEY
            write_line(
                {schema.FORMAT_NAME: schema.FORMAT_VERSION, "migrations": sorted(migrations), "secret_key": secret_key}
            )
            models = schema.get_historical_models(loader, migrations)
            for table, model in sorted(models.items()):
                columns = [field.attname for field in model._meta.concrete_fields]
                write_line({"table": table, "columns": columns, "last_id": schema.get_last_id(model)})
                for row in model._base_manager.order_by("pk").values_list(*columns).iterator(schema.BATCH_SIZE):
                    write_line(row)
                    row_count += 1
            blob_sizes = blobs.list_blob_sizes(models)
            # Stored bytes never change, and copying them can take long, so they need no snapshot.
            snapshot.close()
            for storage_name, size in blob_sizes.items():
                for line in blobs.iter_blob_lines(storage_name, size):
                    write_line(line)
            # Leaving this block on an error still closes the gzip stream properly, so its checksum is not enough.
            write_line({"rows": row_count})
    return row_count
