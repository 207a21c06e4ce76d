"""System checks. Both servers run the checks tagged "caucus" before they migrate."""

import sqlite3
from contextlib import closing
from typing import Any

from django.conf import settings
from django.core import checks
from django.db import connection

FTS5_HINT = "Use a Python that is built with FTS5, or set DATABASE_URL to use PostgreSQL."


def has_fts5() -> bool:
    with closing(sqlite3.connect(":memory:")) as database:
        return ("ENABLE_FTS5",) in database.execute("PRAGMA compile_options").fetchall()


@checks.register("caucus")
def check_sqlite_fts5(**_: Any) -> list[checks.CheckMessage]:
    if connection.vendor != "sqlite":
        return []
    if not has_fts5():
        return [
            checks.Error(
                f"SQLite is {sqlite3.sqlite_version} without FTS5, which search needs.", FTS5_HINT, id="caucus.E002"
            )
        ]
    return []


@checks.register(checks.Tags.security, deploy=True)
def check_open_room(**_: Any) -> list[checks.CheckMessage]:
    if not settings.OPEN_ROOM:
        return []
    return [checks.Error("CAUCUS_OPEN_ROOM lets in anyone without a key.", "Unset it.", id="caucus.E003")]
