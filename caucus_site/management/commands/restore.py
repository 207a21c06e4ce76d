import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError

from caucus_site.backup.reader import restore_backup
from caucus_site.backup.schema import BackupError
from rooms.db.schema import check_database_encoding


class Command(BaseCommand):
    help = "Loads a backup, made on either kind of database, into this one. It must hold no user and no room."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", help="what `backup` wrote, or - for standard input")

    def handle(self, *args: Any, **options: Any) -> str:
        check_database_encoding()
        file_name = options["file"]
        try:
            with sys.stdin.buffer if file_name == "-" else Path(file_name).expanduser().open("rb") as file:
                return f"Restored {restore_backup(file):,} rows."
        except BackupError as error:
            raise CommandError(error) from error
        except OSError as error:
            raise CommandError(f"Cannot read {file_name}: {error.strerror}.") from error
