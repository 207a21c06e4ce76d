"""The fault drill. docs/development/fault-drill.md describes it."""

import asyncio
import logging
import time
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from itertools import pairwise
from math import inf
from random import Random

from tests.fault_injection.agents import CLIENT_KINDS
from tests.fault_injection.checker import FETCHED
from tests.fault_injection.cluster import ResourceUsage, create_room_fixtures
from tests.fault_injection.network import Network
from tests.fault_injection.traffic import RoomTraffic

logger = logging.getLogger(__name__)

ROOM_COUNT, AGENTS_PER_ROOM = 2, 25
NETWORK_FAULT_PROBABILITY = 0.04
MESSAGES_PER_PROCESS_FAULT = 1_000
# Each process fault stalls the traffic for seconds, and each start of a bridge costs as much as dozens of messages.
MAX_PROCESS_FAULT_COUNT, MAX_SENDS_PER_RESTART = 32, 400
MAX_SENDS_PER_TASK = 100
# In seconds, for a drill of FULL_MESSAGE_COUNT messages. A shorter drill scales it down.
MAX_READ_DELAY, FULL_MESSAGE_COUNT = 2, 100_000
# The cluster's method for each fault, and its row in the report.
KILLS = {"kill_one_worker": "kills of one worker", "kill_both_workers": "kills of both workers"}
CRASHES = {"crash_redis": "crashes of Redis", "crash_postgresql": "crashes of PostgreSQL"}
# Pools start threads and connections on demand, and the allocator keeps some of what was freed.
ALLOWED_GROWTH = ResourceUsage(memory_mib=48, threads=8, descriptors=4, postgresql_connections=2, redis_connections=0)


@dataclass
class Report:
    seconds: float
    counts: Counter
    violations: list[tuple[str, str]]
    initial_usage: ResourceUsage
    final_usage: ResourceUsage

    @property
    def leaks(self):
        return find_leaks(self.initial_usage, self.final_usage)


def find_leaks(initial_usage, final_usage):
    rows = zip(ResourceUsage._fields, initial_usage, final_usage, ALLOWED_GROWTH, strict=True)
    return [f"{name} rose from {initial} to {final}" for name, initial, final, limit in rows if final > initial + limit]


def plan_process_faults(message_count, random):
    """Kills come only in the first half, so that the workers measured at the end have had time to leak."""
    count = max(4, min(message_count // MESSAGES_PER_PROCESS_FAULT, MAX_PROCESS_FAULT_COUNT) // 2)
    first_half = [[*KILLS, *CRASHES][index % 4] for index in range(count)]
    second_half = [[*CRASHES][index % 2] for index in range(count) if message_count > 4 * MESSAGES_PER_PROCESS_FAULT]
    return random.sample(first_half, len(first_half)) + random.sample(second_half, len(second_half))


async def _inject_process_faults(cluster, network, message_count, random):
    faults, counts = plan_process_faults(message_count, random), network.counts
    stage_count = len(faults) + 1
    thresholds = [message_count * (index + random.uniform(0.25, 0.75)) / stage_count for index in range(stage_count)]
    for fault, (threshold, next_threshold) in zip(faults, pairwise(thresholds), strict=True):
        # On a fast machine, the traffic would otherwise end during one outage and miss the faults after it.
        network.send_limit = next_threshold
        while counts["messages from agents"] < threshold:
            await asyncio.sleep(0.02)
        logger.info("After %d messages: %s", counts["messages from agents"], fault)
        # The pool can hide a short outage, so the first lasts until a client has got a 503.
        options = {"may_restart": lambda: counts["503 responses"]} if fault == "crash_postgresql" else {}
        await asyncio.to_thread(getattr(cluster, fault), random, **options)
        counts[(KILLS | CRASHES)[fault]] += 1
    network.send_limit = inf


@asynccontextmanager
async def run_agents(rooms):
    async with AsyncExitStack() as stack:
        for room in rooms:
            await stack.enter_async_context(room.run_agents())
        yield


async def exchange_messages(rooms, network, message_count, restart_interval=None, task_interval=None):
    share = message_count // len(rooms)
    await asyncio.gather(*(room.exchange_messages(share, restart_interval, task_interval) for room in rooms))
    await asyncio.gather(*network.delayed_requests)
    await asyncio.gather(*(room.work.finish_remaining_tasks() for room in rooms))


async def _warm_up(cluster, rooms, network):
    """One worker may accept every connection of a round, and what the other opens later would look like a leak."""
    while True:
        await exchange_messages(rooms, network, 200, task_interval=4)
        await _close_idle_connections(rooms)
        if cluster.have_both_published():
            return


async def _close_idle_connections(rooms):
    await asyncio.sleep(0.5)
    for room in rooms:
        room.close_idle_connections()
    await asyncio.sleep(0.2)


async def _measure_final_usage(cluster, initial_usage):
    """A pool closes one idle connection every half minute."""
    deadline = time.monotonic() + 180
    while find_leaks(initial_usage, usage := cluster.measure_usage()) and time.monotonic() < deadline:
        await asyncio.sleep(0.5)
    return usage


async def run_drill(cluster, message_count, seed, client_kinds=CLIENT_KINDS):
    network = Network(cluster.hub.port)
    room_fixtures = create_room_fixtures(cluster.hub, *(f"drill-{number}" for number in range(ROOM_COUNT)))
    rooms = [RoomTraffic(room_fixture, network, client_kinds, AGENTS_PER_ROOM, seed) for room_fixture in room_fixtures]
    sends_per_agent = message_count // (ROOM_COUNT * AGENTS_PER_ROOM)
    intervals = min(MAX_SENDS_PER_RESTART, sends_per_agent), min(MAX_SENDS_PER_TASK, sends_per_agent)
    for room in rooms:
        room.max_read_delay = MAX_READ_DELAY * min(1, message_count / FULL_MESSAGE_COUNT)
    async with run_agents(rooms):
        await _warm_up(cluster, rooms, network)
        initial_usage, start_time = cluster.measure_usage(), time.monotonic()
        warm_up_delivery_count = _count_sources(rooms).total()
        network.counts.clear()
        network.fault_probability = NETWORK_FAULT_PROBABILITY
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(exchange_messages(rooms, network, message_count, *intervals))
            tasks.create_task(_inject_process_faults(cluster, network, message_count, Random(seed)))
        seconds, network.fault_probability = time.monotonic() - start_time, 0
    final_usage = await _measure_final_usage(cluster, initial_usage)
    sources = _count_sources(rooms)
    network.counts["fetched messages"] = sources[FETCHED]
    network.counts["deliveries"] = sources.total() - sources[FETCHED] - warm_up_delivery_count
    violations = [violation for room in rooms for violation in room.find_violations()]
    return Report(seconds, network.counts, violations, initial_usage, final_usage)


def _count_sources(rooms):
    inboxes = [inbox for room in rooms for inbox in room.records.inboxes.values()]
    return Counter(message.source for inbox in inboxes for message in inbox.messages)
