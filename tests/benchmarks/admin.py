"""Times the admin's lists and searches, and each export, as one room grows: `python -m tests.benchmarks.admin`.

It exits with 1 if a page takes over twice as long or makes more queries, or if an export's memory grows with the log.
"""

import argparse
import os
import statistics
import sys
import time

import django
import psutil

from tests.support.admin_pages import get_admin_pages

ROUNDS = 15
FORMATS = ("json", "jsonl", "markdown", "text")
# Allows for the allocator and the database's page cache. The log itself is hundreds of megabytes.
MEMORY_TOLERANCE_MB = 20


def measure_page(visitor, client, url):
    """Return the median milliseconds for `url` through the server, and its query count in this process."""
    from django.db import connection
    from django.test.utils import CaptureQueriesContext

    times = []
    for _ in range(ROUNDS):
        start_time = time.perf_counter()
        visitor.get(url, follow_redirects=False).raise_for_status()
        times.append(time.perf_counter() - start_time)
    with CaptureQueriesContext(connection) as queries:
        client.get(url)
    return statistics.median(times) * 1000, len(queries)


def measure_export(hub, visitor, room, name):
    """Return the seconds, megabytes sent and peak hub megabytes for the format `name`. The reader stalls once."""
    process, stall_seconds = psutil.Process(hub.process.pid), 2
    start_time, size, peak = time.perf_counter(), 0, 0
    with visitor.stream("GET", f"/operator/{room}/export", params={"format": name}) as response:
        response.raise_for_status()
        time.sleep(stall_seconds)
        for chunk in response.iter_raw(2**18):
            size, peak = size + len(chunk), max(peak, process.memory_info().rss)
    return time.perf_counter() - start_time - stall_seconds, size / 1e6, peak / 1e6


def measure_log_sizes(hub, sizes):
    from rooms.actions import keys, rooms
    from tests.operator_accounts.users import FormClient, create_admin, create_authenticated_client
    from tests.support.hub import AgentClient
    from tests.support.seeding import seed_messages

    admin = create_admin()
    room = rooms.create_room("bench", actor=admin, owner=admin)
    AgentClient(hub, keys.issue_key(room, admin, actor=admin)[1], "quiet").say("all", "hello")
    client = create_authenticated_client(admin)
    with FormClient(hub, admin) as visitor:
        for size in sizes:
            room.refresh_from_db()
            seed_messages(room, size - room.seq)
            room.refresh_from_db()
            lists = {name: measure_page(visitor, client, url) for name, url in get_admin_pages(room).items()}
            yield lists, {name: measure_export(hub, visitor, room, name) for name in FORMATS}


def print_report(sizes, small, large):
    """Print the page and export tables, and return the names of the rows that exceed their limits."""
    failed_rows, (small_size, large_size) = [], (f"{size:,}" for size in sizes)
    print(f"| Page | ms at {small_size} | ms at {large_size} | Ratio | Queries |\n|---|--:|--:|--:|--:|")
    for name, (before, queries) in small[0].items():
        after, large_queries = large[0][name]
        print(f"| {name} | {before:.1f} | {after:.1f} | {after / before:.2f} | {queries}, {large_queries} |")
        failed_rows += [name] * (after > 2 * before or large_queries > queries)
    print(f"\n| Export | Seconds at {large_size} | MB sent | Hub's MB at {small_size} | Hub's MB at {large_size} |")
    print("|---|--:|--:|--:|--:|")
    for name, (_, _, before) in small[1].items():
        seconds, sent, after = large[1][name]
        print(f"| {name} | {seconds:.1f} | {sent:.0f} | {before:.0f} | {after:.0f} |")
        failed_rows += [name] * (after > before + MEMORY_TOLERANCE_MB)
    return failed_rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs=2, type=int, default=[10_000, 1_000_000], metavar="MESSAGES")
    sizes = parser.parse_args().sizes
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from django.conf import settings

    from tests.support.hub import Hub

    with Hub(settings.TEST_DIRECTORY, settings.BACKEND_ENV) as hub:
        if failed_rows := print_report(sizes, *measure_log_sizes(hub, sizes)):
            sys.exit(f"Missed: {'; '.join(failed_rows)}")


if __name__ == "__main__":
    main()
