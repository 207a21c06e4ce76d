"""Restores a backup into an empty database, atomically."""

import gzip
import json
import zlib
from collections.abc import Iterator
from typing import IO, Any

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management.color import no_style
from django.db import DEFAULT_DB_ALIAS, connection, connections, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.models import DateTimeField, JSONField

from caucus_site.backup import schema
from caucus_site.backup.blobs import BlobRestorer
from caucus_site.backup.schema import BackupError
from caucus_site.settings.environment import get_variable
from rooms.db.schema import migrate_database
from rooms.models import Audit, Room
from rooms.queries import search

# Far larger than any row. It bounds the memory that an invalid file can use.
MAX_LINE_BYTES = 16 * 2**20
EMPTY_DATABASE_HINT = "Restore into a new data folder or a new PostgreSQL database."


def _parse_lines(file: IO[bytes]) -> Iterator[Any]:
    try:
        with gzip.GzipFile(mode="rb", fileobj=file) as source:
            while line := source.readline(MAX_LINE_BYTES):
                yield json.loads(line)
    except (gzip.BadGzipFile, EOFError, zlib.error, ValueError, RecursionError) as error:
        raise BackupError(f"The file is damaged, or is not as `backup` wrote it: {error}.") from error


def restore_backup(file: IO[bytes]) -> int:
    """Restore the backup in `file`, migrate it to the current version, and return its row count."""
    lines = _parse_lines(file)
    header = next(lines, None)
    if not isinstance(header, dict) or header.get(schema.FORMAT_NAME) not in schema.READABLE_VERSIONS:
        raise BackupError("The file is not a backup that this version of Caucus can read.")
    models = _create_empty_tables([tuple(key) for key in header["migrations"]])
    with BlobRestorer() as blob_restorer, transaction.atomic(), connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        # Migrating creates permissions and content types, which the backup holds with its own ids.
        for sql in connection.ops.sql_flush(no_style(), list(models), allow_cascade=True):
            cursor.execute(sql)
        row_count = _load_rows(lines, models, blob_restorer)
    if header["secret_key"] and not get_variable("CAUCUS_SECRET_KEY"):
        (settings.DATA_DIR / "secret-key").write_text(header["secret_key"])
    migrate_database()
    blob_restorer.delete_missing_files()
    while search.index_next_chunk():
        pass
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("ANALYZE")
    return row_count


def _create_empty_tables(migrations: schema.MigrationKeys) -> dict[str, Any]:
    """Migrate an unused database to the backup's `migrations`, and return its models by table name."""
    table_names = connection.introspection.table_names()
    for model in (User, Room, Audit):
        if model._meta.db_table in table_names and model._default_manager.exists():
            raise BackupError(f"This database already holds a hub, and is never overwritten. {EMPTY_DATABASE_HINT}")
    executor = MigrationExecutor(connection)
    backup_migrations = schema.filter_installed_migrations(executor.loader, migrations, "The backup")
    apps = {app for app, _ in backup_migrations}
    if any(key[0] in apps and key not in backup_migrations for key in executor.loader.applied_migrations):
        raise BackupError(f"This database's tables are of a later version than the backup's. {EMPTY_DATABASE_HINT}")
    full_plan = executor.migration_plan(executor.loader.graph.leaf_nodes())
    executor.migrate(
        sorted(backup_migrations),
        [step for step in full_plan if (step[0].app_label, step[0].name) in backup_migrations],
    )
    return schema.get_historical_models(executor.loader, backup_migrations)


def _load_rows(lines: Iterator[Any], models: dict[str, Any], blob_restorer: BlobRestorer) -> int:
    table_header: dict[str, Any] = {}
    batch: list[list[Any]] = []
    row_count = 0
    for line in lines:
        if isinstance(line, list):
            batch.append(line)
            row_count += 1
        if batch and (len(batch) == schema.BATCH_SIZE or isinstance(line, dict)):
            _insert_rows(models, table_header, batch)
            batch = []
        if isinstance(line, dict) and "blob" in line:
            blob_restorer.restore_blob(line, lines)
        elif isinstance(line, dict):
            table_header = line
            if line.get("last_id") and line["table"] in models:
                schema.set_last_id(models[line["table"]], line["last_id"])
    if table_header != {"rows": row_count}:
        raise BackupError(f"The backup is truncated: it ends after {row_count:,} rows, without a matching row count.")
    return row_count


def _insert_rows(models: dict[str, Any], table_header: dict[str, Any], rows: list[list[Any]]) -> None:
    """Insert `rows` with SQL, because the ORM would overwrite `auto_now_add` columns."""
    table, database = table_header["table"], connections[DEFAULT_DB_ALIAS]
    if table not in models:
        raise BackupError(
            f"The backup has rows of the unknown table {table}. Use the settings of the hub that wrote it."
        )
    fields = [models[table]._meta.get_field(name) for name in table_header["columns"]]
    converted_fields = [
        (index, field) for index, field in enumerate(fields) if isinstance(field, DateTimeField | JSONField)
    ]
    for row in rows:
        for index, field in converted_fields:
            row[index] = field.get_db_prep_save(row[index], database)
    columns = ", ".join(f'"{field.column}"' for field in fields)
    with database.cursor() as cursor:
        cursor.executemany(f'INSERT INTO "{table}" ({columns}) VALUES ({", ".join(["%s"] * len(fields))})', rows)
