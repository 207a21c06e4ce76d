"""One private file for each open connection, from which the next bridge closes the connection of a killed one."""

import contextlib
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path

import psutil

from caucus_client import config, host_process, state_directory, tokens
from caucus_client.bridge.headers import hash_directory
from caucus_client.bridge.ledger import Ledger

# The request counter is not stored, so an orphaned connection continues above any number that it can have used.
ORPHAN_REQUEST_NUMBER = 2**30


class ConnectionStore:
    """The connections to one hub from one project directory."""

    def __init__(self, settings: config.Config, project_directory: Path) -> None:
        self._directory = Path(state_directory.get_path()) / "connections"
        scope = f"{settings.hub} {hash_directory(project_directory)}"
        # A seat token, as `caucus agent` passes, cannot close a key's connections, so it must not delete their files.
        if settings.require_key().startswith(tokens.SEAT_TOKEN_PREFIXES):
            scope += " seat"
        self._prefix = hashlib.sha256(scope.encode()).hexdigest()[:32]
        process = psutil.Process()
        self._owner = {"pid": process.pid, "create_time": _get_create_time(process)}

    def save_connection(self, ledger: Ledger) -> None:
        if not self._directory.is_dir():
            state_directory.create_directory()
            self._directory.mkdir(mode=0o700, exist_ok=True)
        record = self._owner | {"connection_id": ledger.connection_id, "receipts": sorted(ledger.receipts)}
        # The file has to outlive only this process, so it needs no fsync.
        state_directory.write_atomically(self._get_path(ledger), json.dumps(record), durable=False)

    def delete_connection(self, ledger: Ledger) -> None:
        with contextlib.suppress(OSError):
            self._get_path(ledger).unlink()

    def find_orphans(self) -> Iterator[Ledger]:
        """Yield the connections whose process has ended."""
        for path in self._directory.glob(f"{self._prefix}-*.json"):
            # Another bridge may have deleted the file, or a power failure may have truncated it.
            with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
                record = json.loads(path.read_bytes())
                if not _is_running(record["pid"], record["create_time"]):
                    yield Ledger(record["connection_id"], ORPHAN_REQUEST_NUMBER, receipts=set(record["receipts"]))

    def _get_path(self, ledger: Ledger) -> Path:
        return self._directory / f"{self._prefix}-{ledger.connection_id}.json"


def _get_create_time(process: psutil.Process) -> float:
    # Linux derives it from the boot time, which moves whenever the clock is set.
    return process.create_time() - (psutil.boot_time() if psutil.LINUX else 0)


def _is_running(pid: int, create_time: float) -> bool:
    try:
        process = psutil.Process(pid)
        return host_process.is_alive(process) and abs(_get_create_time(process) - create_time) < 1
    except psutil.NoSuchProcess, psutil.AccessDenied:
        return False
