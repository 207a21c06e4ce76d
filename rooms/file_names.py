"""Validates the names and public ids of files. A name is only ever text: the storage never sees it."""

import re
import unicodedata

from rooms import limits
from rooms.errors import ErrorCode, InvalidInputError

FILE_ID_PATTERN = re.compile(r"file_([0-9]{1,15})")
# Control and format characters, surrogates, and line and paragraph separators.
FORBIDDEN_CATEGORIES = frozenset({"Cc", "Cf", "Cs", "Zl", "Zp"})
# Persian words and emoji need these two format characters.
JOINERS = "\u200c\u200d"


def parse_file_id(text: str) -> int | None:
    """Return the number in the public id `text`, or None if `text` is not a file id."""
    return int(match[1]) if (match := FILE_ID_PATTERN.fullmatch(text)) else None


def validate_file_name(raw_name: str, field: str = "name") -> str:
    """Return `raw_name` in normal form. `field` names the parameter in the InvalidInputError."""
    name = unicodedata.normalize("NFC", raw_name).strip()
    forbidden = [char for char in name if unicodedata.category(char) in FORBIDDEN_CATEGORIES and char not in JOINERS]
    if forbidden:
        problem = f"a file name cannot contain the control character U+{ord(forbidden[0]):04X}"
    elif "/" in name or "\\" in name or not name.strip(f". {JOINERS}"):
        problem = "give a file name without a directory, such as api.md"
    elif len(name.encode()) > limits.MAX_FILE_NAME_BYTES:
        problem = f"the file name is over the limit of {limits.MAX_FILE_NAME_BYTES} bytes"
    else:
        return name
    raise InvalidInputError(ErrorCode.INVALID_NAME, f"{field}: {problem}.")
