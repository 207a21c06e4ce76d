"""Request counters and gauges, in shared memory that is allocated before the workers fork.

prometheus-client's multiprocess mode does the same job, but takes about ten times as long per request.
"""

import mmap
from bisect import bisect_left
from collections.abc import Iterator

from rooms.api.urls import VIEW_CLASSES, resolve_route

OTHER_ROUTES = "pages"
ROUTES = [*VIEW_CLASSES, "/mcp", OTHER_ROUTES]
BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 60, float("inf"))
GAUGES = {
    "open_waits": "Reads, watches and console sockets that wait for an event.",
    "writer_backlog": "Jobs queued for a worker's database writer.",
    "resident_memory_bytes": "The workers' resident memory. Shared pages count once per worker.",
    "open_descriptors": "The workers' open files and sockets.",
    "threads": "The workers' threads.",
}

# A route's cells: a count for each status, a count for each bucket, and the sum of its durations.
STATUS_CELL_COUNT = 600
DURATION_CELL = STATUS_CELL_COUNT + len(BUCKETS)
ROUTE_OFFSETS = {name: len(GAUGES) + index * (DURATION_CELL + 1) for index, name in enumerate(ROUTES)}
ROUTE_OFFSETS["/mcp/"] = ROUTE_OFFSETS["/mcp"]
CELL_COUNT = len(GAUGES) + len(ROUTES) * (DURATION_CELL + 1)


class Counters:
    """Each worker writes only to its own slot, so no lock is needed. A restarted worker reuses the slot."""

    def __init__(self) -> None:
        self.allocate_slots(1)

    def allocate_slots(self, worker_count: int) -> None:
        self.slots = [memoryview(mmap.mmap(-1, 8 * CELL_COUNT)).cast("d") for _ in range(worker_count)]
        self.select_slot(0)

    def select_slot(self, slot_index: int) -> None:
        self.worker_cells = self.slots[slot_index]

    def record_request(self, path: str, status: int, seconds: float) -> None:
        route = match.route if (match := resolve_route(path)) else path
        cells, offset = self.worker_cells, ROUTE_OFFSETS.get(route) or ROUTE_OFFSETS[OTHER_ROUTES]
        cells[offset + status] += 1
        cells[offset + STATUS_CELL_COUNT + bisect_left(BUCKETS, seconds)] += 1
        cells[offset + DURATION_CELL] += seconds

    def set_gauges(self, **values: float) -> None:
        for offset, name in enumerate(GAUGES):
            self.worker_cells[offset] = values[name]

    def _sum_cells(self, start: int, length: int) -> list[float]:
        return list(map(sum, zip(*(slot[start : start + length] for slot in self.slots), strict=True)))

    def get_gauges(self) -> dict[str, float]:
        return dict(zip(GAUGES, self._sum_cells(0, len(GAUGES)), strict=True))

    def iterate_routes(self) -> Iterator[tuple[str, dict[int, float], list[float], float]]:
        """Yield each requested route with its counts by status, its counts by bucket, and its total seconds."""
        for name in ROUTES:
            cells = self._sum_cells(ROUTE_OFFSETS[name], DURATION_CELL + 1)
            if statuses := {status: count for status, count in enumerate(cells[:STATUS_CELL_COUNT]) if count}:
                yield name, statuses, cells[STATUS_CELL_COUNT:DURATION_CELL], cells[DURATION_CELL]


counters = Counters()
