"""One room's agents and its owner, which send and read at the same time."""

import asyncio
from contextlib import asynccontextmanager
from itertools import cycle
from random import Random

from tests.fault_injection.agents import RestClient, UnknownOutcomeError, create_agent
from tests.fault_injection.checker import Received, Records, Sent, find_violations
from tests.fault_injection.work import RoomWork
from tests.fault_injection.work_checker import find_work_violations

CHANNEL_COUNT = 5
# An agent holds each task during this fraction of `task_interval`.
HOLD_FRACTION = 0.5
READ_DELAY_PROBABILITY = 0.25
FILLER = "Move occurred_at to the envelope; naïve dates break 日本 \U0001f680\n"


class RoomTraffic:
    def __init__(self, room_fixture, network, client_kinds, agent_count, seed):
        self.room_fixture, self.network, self.seed, self.round_number = (
            room_fixture,
            network,
            f"{seed}/{room_fixture.name}",
            0,
        )
        self.agents, self.audiences = {}, {"all": set()}
        for number, kind in zip(range(agent_count), cycle(client_kinds)):
            # Every room uses the same names, so that a message that crossed rooms would find a seat.
            name = f"{kind}-{number}"
            directory = room_fixture.hub.directory / room_fixture.name / name
            self.agents[name] = create_agent(
                kind, room_fixture, directory, network, Random(f"{self.seed} {name} faults")
            )
            for audience in ("all", f"#topic-{number % CHANNEL_COUNT}"):
                self.audiences.setdefault(audience, set()).add(name)
        self.owner = RestClient(
            network, Random(f"{self.seed} human faults"), room_fixture.owner_client.bearer, "/speak"
        )
        self.records = Records(inboxes={name: agent.inbox for name, agent in self.agents.items()})
        # In seconds. A reader that sleeps gets larger batches, and so makes fewer requests.
        self.max_read_delay = 0
        self.work = RoomWork(room_fixture, self.agents, network.counts, self.seed)

    @asynccontextmanager
    async def run_agents(self):
        try:
            await asyncio.gather(*map(self._start_agent, self.agents))
            yield
        finally:
            await asyncio.gather(*(client.stop() for client in [self.owner, *self.agents.values()]))

    async def _start_agent(self, name):
        await self.agents[name].start()
        await self.agents[name].join_channel(*self._get_channels(name))

    def _get_channels(self, name):
        return [audience for audience, members in self.audiences.items() if audience != "all" and name in members]

    async def exchange_messages(self, message_count, restart_interval=None, task_interval=None):
        """Send and read at the same time. Return once every inbox is empty."""
        all_sent = asyncio.Event()
        async with asyncio.TaskGroup() as readers:
            for agent in self.agents.values():
                readers.create_task(self._read_until_empty(agent, all_sent))
            await self.send_messages(message_count, restart_interval, task_interval)
            all_sent.set()

    async def send_messages(self, message_count, restart_interval=None, task_interval=None):
        """The agents send `message_count` in total.

        Each restarts once in `restart_interval` of its own sends. Once in `task_interval`, it creates a task, takes
        one and finishes that.
        """
        self.round_number += 1
        shares = {name: len(range(index, message_count, len(self.agents))) for index, name in enumerate(self.agents)}
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._send_share(tasks, self.owner, "human", min(shares.values())))
            for name, share in shares.items():
                tasks.create_task(
                    self._send_share(tasks, self.agents[name], name, share, restart_interval, task_interval)
                )

    async def _send_share(self, tasks, client, name, share, restart_interval=None, task_interval=None):
        random, counts = Random(f"{self.seed} {self.round_number} {name}"), self.network.counts
        audience_groups = [[peer for peer in self.agents if peer != name], self._get_channels(name) or ["all"], ["all"]]
        restart_offset = restart_interval and random.randrange(restart_interval)
        task_offset, hold, finish_number = task_interval and random.randrange(task_interval), None, None
        for number in range(share):
            while counts["messages from agents"] >= self.network.send_limit:
                await asyncio.sleep(0.02)
            if restart_interval and number % restart_interval == restart_offset:
                tasks.create_task(self._restart_after(client, random.uniform(0, 0.1)))
            if task_interval and number % task_interval == task_offset:
                await self.work.create_task(name)
                hold = await self.work.take_task(name)
                finish_number = min(number + int(task_interval * HOLD_FRACTION), share - 1)
            to = random.choice(random.choices(audience_groups, [85, 13, 2])[0])
            key = f"{self.round_number}.{number}"
            text = f"{self.seed} {name} {key}: " + FILLER * random.choices([1, 4, 200], [50, 49, 1])[0]
            sent = Sent(text, None, name, to, frozenset(self.audiences.get(to, {to}) - {name}))
            try:
                self.records.sent.append(sent._replace(id=await client.send_message(to, text, key)))
            except UnknownOutcomeError:
                self.records.sent.append(sent._replace(is_confirmed=False))
                counts["sends of unknown outcome"] += 1
            counts["messages from operators" if name == "human" else "messages from agents"] += 1
            if hold and number == finish_number:
                await self.work.finish_task(hold)
            # Some messages then find their reader waiting, and others queue up.
            await asyncio.sleep(random.uniform(0, 0.1))

    @staticmethod
    async def _restart_after(client, delay):
        await asyncio.sleep(delay)
        await client.restart_client()

    async def _read_until_empty(self, agent, all_sent):
        random = agent.pool.random
        while not all_sent.is_set():
            await agent.read_messages(timeout=1)
            if self.max_read_delay and random.random() < READ_DELAY_PROBABILITY:
                await asyncio.sleep(random.uniform(0, self.max_read_delay))
        while await agent.read_messages(timeout=0):
            pass

    def close_idle_connections(self):
        for client in [self.owner, *self.agents.values()]:
            client.pool.close_connections()

    def find_violations(self):
        """Read the room's final state from the hub, and return the kind and a description of each violation."""
        self._read_log()
        self.work.read_stored_tasks()
        return [*find_violations(self.records), *find_work_violations(self.work.records)]

    def _read_log(self):
        after = 0
        while page := self.room_fixture.owner_client.get("/feed", after=after, limit=200, timeout=0)["messages"]:
            self.records.log.messages += Received.from_messages(page)
            after = page[-1]["seq"]
