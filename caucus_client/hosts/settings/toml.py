"""Edits TOML, and preserves its comments, key order and layout."""

import difflib
from typing import Any

import tomlkit
from tomlkit.items import InlineTable


def parse_text(text: str) -> Any:
    return tomlkit.parse(text).unwrap()


def _update_table(table: Any, current: dict[str, Any], desired: dict[str, Any]) -> dict[str, Any]:
    """Change `table` from `current` to `desired`, except for new subtables, which are returned."""
    missing = {}
    for key in current.keys() - desired.keys():
        del table[key]
    for key, value in desired.items():
        if current.get(key) == value:
            continue
        if isinstance(value, dict) and key in current:
            if missing_subtables := _update_table(table[key], current[key], value):
                missing[key] = missing_subtables
        elif isinstance(value, dict) and not isinstance(table, InlineTable):
            missing[key] = value
        else:
            table[key] = value
    return missing


def _restore_comments(old_text: str, new_text: str) -> str:
    """tomlkit deletes a table with the comments below it, which are about the next table."""
    lines = difflib.ndiff(f"{old_text}\n".splitlines(keepends=True), f"{new_text}\n".splitlines(keepends=True))
    preserved_lines = (
        line[2:] for line in lines if line[0] in " +" or (line[0] == "-" and line[2:].lstrip().startswith("#"))
    )
    return "".join(preserved_lines).strip("\n")


def update_text(text: str, desired: Any) -> str:
    """Return `text`, changed only where its value differs from `desired`."""
    document = tomlkit.parse(text)
    missing = _update_table(document, document.unwrap(), desired)
    # New tables go last. tomlkit would put one among dotted keys, and those below would become its own.
    return f"{_restore_comments(text, tomlkit.dumps(document))}\n\n{tomlkit.dumps(missing)}".lstrip("\n")
