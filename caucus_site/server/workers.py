"""Supervises worker processes. They are forked, so they share loaded code and restart quickly."""

import logging
import multiprocessing
import socket
import time
from collections.abc import Callable
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from caucus_site.monitoring.counters import counters
from caucus_site.server import process

logger = logging.getLogger(__name__)
ServerRunner = Callable[[socket.socket], None]


def supervise_workers(worker_count: int, listener: socket.socket, run_server: ServerRunner) -> None:
    """Keep `worker_count` processes running `run_server(listener)`, until this process exits."""
    counters.allocate_slots(worker_count)
    workers: dict[int, BaseProcess] = {}
    try:
        while True:
            for slot_index in range(worker_count):
                if slot_index in workers and workers[slot_index].is_alive():
                    continue
                if exited_worker := workers.pop(slot_index, None):
                    logger.error(
                        "Worker %s ended with status %s, and is being replaced.",
                        exited_worker.pid,
                        exited_worker.exitcode,
                    )
                    exited_worker.close()
                    time.sleep(0.2)  # Limits the restart rate of a worker that fails on startup.
                worker = multiprocessing.get_context("fork").Process(
                    target=_run_worker, args=(slot_index, listener, run_server)
                )
                worker.start()
                workers[slot_index] = worker
            wait([worker.sentinel for worker in workers.values()])
    finally:
        listener.close()
        _stop_workers(list(workers.values()))


def _run_worker(slot_index: int, listener: socket.socket, run_server: ServerRunner) -> None:
    counters.select_slot(slot_index)
    try:
        run_server(listener)
    finally:
        # A forked process runs no atexit handlers.
        logging.shutdown()


def _stop_workers(workers: list[BaseProcess]) -> None:
    for worker in workers:
        worker.terminate()
    deadline = time.monotonic() + process.SHUTDOWN_TIMEOUT + 2
    for worker in workers:
        worker.join(max(0, deadline - time.monotonic()))
        worker.kill()
