"""Writes the files that derive from the API's contract. Run it with `make generate`."""

import os
import tempfile
from pathlib import Path

import django

# Lazy, because these import models, which requires `django.setup()`.
lazy from rooms.api.openapi import build_document
lazy from scripts import routes_reference, sdk_types, tools_reference

ROOT = Path(__file__).resolve().parent.parent


def render_files() -> dict[Path, str]:
    """Return the expected content of each generated file, by its path."""
    document = build_document()
    return {
        ROOT / "caucus_client/sdk/types.py": sdk_types.render_module(document),
        ROOT / "docs/reference/routes.md": routes_reference.render_page(document),
        ROOT / "docs/reference/tools.md": tools_reference.render_page(),
    }


def main() -> None:
    # Loading the settings writes to the data directory, which must not be that of the developer's own hub.
    with tempfile.TemporaryDirectory() as data_directory:
        os.environ.update(DJANGO_SETTINGS_MODULE="caucus_site.settings", CAUCUS_DATA_DIR=data_directory)
        django.setup()
        for path, content in render_files().items():
            path.write_text(content, encoding="utf-8")
            print(f"Wrote {path.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
