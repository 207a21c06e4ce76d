"""Compares latency with and without thousands of idle agents, and throughput with one and two workers."""

import argparse
import asyncio
import contextlib
import multiprocessing
import resource
import statistics

import psutil

from tests.benchmarks import load_generator
from tests.benchmarks.hubs import create_target, print_header, print_row, run_django_code, run_hub

CREATE_ROOMS_SCRIPT = """
from django.contrib.auth.models import User
from rooms.actions import keys, rooms
user = User.objects.create(username="crowd")
for number in range({count}):
    room = rooms.create_room(f"crowd-{{number}}", actor=user, owner=user)
    rooms.set_limits(room, actor=user, rate=10**6, burst=10**6, loop_guard=0)
    print(keys.issue_key(room, user, actor=user)[1])
"""
# Takes over 25 seconds, so that every idle long poll times out and restarts during the measurement.
HOP_COUNT = 1_300


def create_targets(hub, count):
    return [
        load_generator.Target(hub.url, key, hub.process.pid)
        for key in run_django_code(hub, CREATE_ROOMS_SCRIPT.format(count=count)).split()
    ]


async def run_idle_agents(targets, agents_per_room, all_joined):
    async def poll_forever(agent):
        while True:
            await agent.receive_messages()

    async with asyncio.TaskGroup() as task_group:
        for hub in targets:
            for _ in range(agents_per_room):
                agent = load_generator.LoadAgent(hub)
                await agent.register_seat()
                task_group.create_task(poll_forever(agent))
        all_joined.set()


def run_idle_agent_process(*arguments):
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    asyncio.run(run_idle_agents(*arguments))


@contextlib.contextmanager
def start_idle_agents(targets, agents_per_room):
    """Run `agents_per_room` idle agents in each of `targets`, in a subprocess so that they do not delay the timed
    client.
    """
    all_joined = multiprocessing.Event()
    process = multiprocessing.Process(target=run_idle_agent_process, args=(targets, agents_per_room, all_joined))
    process.start()
    try:
        while not all_joined.wait(1):
            assert process.is_alive(), "the idle agent process exited before all agents joined"
        yield
        assert process.is_alive(), "the idle agent process exited during the measurement"
    finally:
        process.kill()


def measure_latency_and_memory(hub):
    times = asyncio.run(load_generator.measure_latencies(hub, mcp=True, listeners=1, count=HOP_COUNT))
    megabytes = psutil.Process(hub.pid).memory_info().rss / 1e6
    return statistics.median(times), statistics.quantiles(times, n=100)[-1], megabytes


async def measure_total_throughput(targets):
    return sum(
        await asyncio.gather(*(load_generator.measure_throughput(hub, mcp=True, pairs=4, count=150) for hub in targets))
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rooms", type=int, default=50)
    parser.add_argument("--each", type=int, default=100, help="waiting agents in each room")
    options = parser.parse_args()
    print_header("Waiting agents", "Median hop, ms", "99th percentile, ms", "Hub's MB")
    with run_hub(serve=[]) as hub:
        targets = create_targets(hub, options.rooms)
        print_row(0, *measure_latency_and_memory(targets[0]))
        with start_idle_agents(targets, options.each):
            print_row(f"{options.rooms * options.each:,}", *measure_latency_and_memory(targets[0]))

    print_header("Workers, on PostgreSQL and Redis", "MCP hop, ms", "MCP messages a second, one room", "Four rooms")
    for workers in ("1", "2"):
        with run_hub(serve=["--workers", workers], postgres=True) as hub:
            one, four = create_target(hub), create_targets(hub, 4)
            rates = (
                statistics.median(asyncio.run(measure_total_throughput(targets)) for _ in range(3))
                for targets in ([one] * 4, four)
            )
            print_row(workers, asyncio.run(load_generator.SCENARIOS["hop_mcp_ms"](one)), *rates)


if __name__ == "__main__":
    main()
