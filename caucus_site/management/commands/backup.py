import os
import sys
import tempfile
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError

from caucus_site.backup.schema import BackupError
from caucus_site.backup.writer import write_backup


class Command(BaseCommand):
    help = "Writes the whole hub, as it stands at one moment, to a new FILE. The hub can keep running."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", help="such as caucus.jsonl.gz, or - for standard output")

    def handle(self, *args: Any, **options: Any) -> None:
        file_name = options["file"]
        if file_name == "-" and sys.stdout.isatty():
            raise CommandError("A terminal would corrupt the backup. Redirect it, and give Docker -T.")
        try:
            row_count = (
                write_backup(sys.stdout.buffer) if file_name == "-" else self.write_file(Path(file_name).expanduser())
            )
        except BackupError as error:
            raise CommandError(error) from error
        except OSError as error:
            raise CommandError(f"Cannot write {file_name}: {error.strerror}.") from error
        self.stderr.write(f"Backed up {row_count:,} rows.", style_func=str)

    def write_file(self, path: Path) -> int:
        """Write to `path` atomically with mode 0600, and return the row count."""
        if path.exists():
            raise BackupError(f"{path} exists already. Give a new file's name.")
        descriptor, temporary_path = tempfile.mkstemp(".partial", path.name, path.parent)
        try:
            with os.fdopen(descriptor, "wb") as file:
                row_count = write_backup(file)
                file.flush()
                os.fsync(file)
            Path(temporary_path).replace(path)
        finally:
            Path(temporary_path).unlink(missing_ok=True)
        return row_count
