"""Logs JSON lines to standard error with secrets redacted. A stalled reader causes dropped lines, never blocking."""

import logging
import os
import queue
import re
import threading
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from json import dumps

from rooms import tokens

MAX_QUEUED_LINES = 1_000
MAX_TEXT_LENGTH = 8_000
REDACTED = "[hidden]"
SECRET_PATTERN = re.compile(
    rf"""
      \b(?:{tokens.KIND_PATTERN})\d+_[\w-]+  # a key or token
    | (?<=://)[^\s/]+(?=@)             # a URL's user and password
    | (?<=[\w/]\?)[^\s"']+             # a query string
    | (?<=/)[\w:=~%-]{{20,}}(?![\w:=~%.-]*\.py\b)  # a one-time link's token, or a webhook's
    """,
    re.VERBOSE,
)


class RedactingJsonFormatter(logging.Formatter):
    """A record's `fields`, given with `extra`, become keys of the line."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        super().__init__()
        # Redacting a short password would also alter ordinary words, and so reveal it.
        self.secrets = [secret for secret in secrets if len(secret) >= 12]

    def _redact_and_truncate(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, REDACTED)
        text = SECRET_PATTERN.sub(REDACTED, text[: 8 * MAX_TEXT_LENGTH])
        return (
            text
            if len(text) <= MAX_TEXT_LENGTH
            else f"{text[: MAX_TEXT_LENGTH // 2]} … {text[-MAX_TEXT_LENGTH // 2 :]}"
        )

    def format(self, record: logging.LogRecord) -> str:
        fields = {"message": record.getMessage(), **getattr(record, "fields", {})}
        if record.exc_info:
            fields["exception"] = self.formatException(record.exc_info)
        return dumps(
            {
                "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
                "level": record.levelname.lower(),
                "logger": record.name,
                "pid": record.process,
                **{
                    name: self._redact_and_truncate(value) if isinstance(value, str) else value
                    for name, value in fields.items()
                },
            }
        )


class NonBlockingHandler(logging.Handler):
    """Queues lines for a writer thread. Drops them while the queue is full, and later logs their count."""

    def __init__(self) -> None:
        super().__init__()
        self._pid = self._dropped_count = 0

    def emit(self, record: logging.LogRecord) -> None:
        if self._pid != os.getpid():
            # No thread survives a fork.
            self._pid, self._lines = os.getpid(), queue.Queue[str | threading.Event](MAX_QUEUED_LINES)
            threading.Thread(target=self._write_lines, name="log", daemon=True).start()
        try:
            if self._dropped_count:
                warning = f"{self._dropped_count} lines were dropped, because nothing read the log."
                self._lines.put_nowait(
                    self.format(logging.LogRecord(__name__, logging.WARNING, "", 0, warning, (), None))
                )
                self._dropped_count = 0
            self._lines.put_nowait(self.format(record))
        except queue.Full:
            self._dropped_count += 1
        except Exception:
            self.handleError(record)

    def _write_lines(self) -> None:
        while True:
            line = self._lines.get()
            if isinstance(line, threading.Event):
                line.set()
                continue
            # Not sys.stderr: the interpreter could not exit while this thread held its lock.
            with suppress(OSError):
                os.write(2, f"{line}\n".encode())

    def flush(self) -> None:
        if self._pid == os.getpid():
            written = threading.Event()
            with suppress(queue.Full):
                self._lines.put(written, timeout=0.5)
                written.wait(0.5)
