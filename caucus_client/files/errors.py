"""The error of a file operation that failed on this machine."""

import contextlib
from collections.abc import Iterator

from caucus_client.errors import ClientError


class FileError(ClientError):
    """`code` is the `error` field of a tool result."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail)
        self.code = code


@contextlib.contextmanager
def translate_os_errors(operation: str) -> Iterator[None]:
    """Raise an OSError as a FileError. `operation` completes the sentence "Cannot ..."."""
    try:
        yield
    except OSError as error:
        raise FileError("io_error", f"Cannot {operation}: {error.strerror or error}.") from error
