"""The entry point of `manage.py`, `caucus manage` and `python -m caucus_site`."""

import os
import sys

from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line
from django.db import DatabaseError


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "caucus_site.settings")
    try:
        # Django would hide a settings error behind "Unknown command".
        __import__(os.environ["DJANGO_SETTINGS_MODULE"])
        execute_from_command_line(sys.argv)
    except ImproperlyConfigured as error:
        sys.exit(str(error))
    except DatabaseError as error:
        if "--traceback" in sys.argv:
            raise
        location = "that DATABASE_URL names" if os.environ.get("DATABASE_URL") else "in the data folder"
        sys.exit(f"Cannot use the database {location}: {' '.join(str(error).split())}")


if __name__ == "__main__":
    # The program name in help and usage text.
    sys.argv[0] = "caucus manage"
    main()
