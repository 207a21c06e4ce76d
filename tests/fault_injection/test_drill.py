import asyncio
import sys
from collections import Counter

import pytest

from tests.fault_injection.cluster import ResourceUsage, create_room_fixtures, start_cluster
from tests.fault_injection.drill import ALLOWED_GROWTH, CRASHES, KILLS, Report, exchange_messages, run_agents, run_drill
from tests.fault_injection.network import NETWORK_FAULTS, Network
from tests.fault_injection.traffic import RoomTraffic
from tests.support.hub import Hub
from tests.support.tools import ROOT

pytestmark = pytest.mark.once
MESSAGE_COUNT = 1_000
# For each room of the faulty hub: its agents, and the violation that the checker must find.
PLANTED_FAULTS = {
    "has-no-fault": (["rest", "cursor-2026", "no-cursor-2026", "bridge-2025"], None),
    "skips-deliveries": (["rest"] * 3, "lost"),
    "ignores-keys": (["rest"] * 3, "duplicated"),
    "reverses-batches": (["rest", "cursor-2025"], "out of order"),
    "leaks-channels": (["rest"] * 3, "wrong seat"),
    "alters-senders": (["rest", "cursor-2025"], "altered"),
    "acknowledges-on-write": (["cursor-2026", "no-cursor-2025", "bridge-2026"], "lost"),
    "ignores-receipts": (["bridge-2025"] * 2, "duplicated"),
    "leaves-taken-tasks-open": (["rest"] * 3, "task held twice"),
    "finishes-finished-tasks": (["rest"] * 2, "task finished twice"),
    "ignores-task-keys": (["rest"] * 3, "task created twice"),
    "hides-tasks": (["rest"] * 2, "task lost"),
    "drops-attachments": (["rest"] * 2, "file lost"),
    "alters-files": (["rest"] * 2, "file altered"),
}
# The rooms that use tasks, and their `task_interval`. A fault that needs a race or a lost response needs many tasks.
TASK_INTERVALS = {"leaves-taken-tasks-open": 2, "ignores-task-keys": 2} | dict.fromkeys(
    ("has-no-fault", "finishes-finished-tasks", "hides-tasks", "drops-attachments", "alters-files"), 10
)


@pytest.mark.timeout(400)
def test_a_short_drill_finds_no_violation_and_no_leak(tmp_path):
    with start_cluster(tmp_path) as running_cluster:
        report = asyncio.run(run_drill(running_cluster, MESSAGE_COUNT, seed=1))
    assert (report.violations, report.leaks) == ([], [])
    assert report.counts["messages from agents"] == MESSAGE_COUNT
    expected_events = [*(KILLS | CRASHES).values(), *NETWORK_FAULTS, "503 responses", "lost connections"]
    expected_events += ["host restarts", "kills of a bridge", "cancelled calls", "sends that wait"]
    expected_events += ["tasks created", "tasks held across a restart", "files attached"]
    assert [name for name in expected_events if not report.counts[name]] == []


class FaultyHub(Hub):
    def build_command(self):
        code = f"from tests.fault_injection.faulty_hub import run_faulty_hub; run_faulty_hub({self.port})"
        return [sys.executable, ROOT / "manage.py", "shell", "-v0", "-c", code]


async def exchange_after_backlog(rooms, network):
    async with run_agents(rooms.values()):
        network.fault_probability = 0.3
        # Only a batch of several messages can be out of order, and a reader that keeps up gets one at a time.
        await asyncio.gather(*(room.send_messages(15) for room in rooms.values()))
        await asyncio.gather(
            *(
                exchange_messages([room], network, 45, task_interval=TASK_INTERVALS.get(name))
                for name, room in rooms.items()
            )
        )
        network.fault_probability = 0


def test_the_drill_detects_exactly_the_injected_faults(tmp_path):
    with FaultyHub(tmp_path) as hub:
        network, rooms = Network(hub.port), {}
        for room_fixture in create_room_fixtures(hub, *PLANTED_FAULTS):
            client_kinds = PLANTED_FAULTS[room_fixture.name][0]
            rooms[room_fixture.name] = RoomTraffic(room_fixture, network, client_kinds, len(client_kinds), seed=1)
        asyncio.run(exchange_after_backlog(rooms, network))
        violations = {name: room.find_violations() for name, room in rooms.items()}
    assert violations.pop("has-no-fault") == []
    for name, room_violations in violations.items():
        assert PLANTED_FAULTS[name][1] in {kind for kind, _ in room_violations}, name


def test_growth_past_the_allowance_is_a_leak():
    initial_usage, excess = ResourceUsage(0, 0, 0, 0, 0), ResourceUsage(*(limit + 1 for limit in ALLOWED_GROWTH))
    assert Report(0, Counter(), [], initial_usage, ALLOWED_GROWTH).leaks == []
    assert len(Report(0, Counter(), [], initial_usage, excess).leaks) == len(ALLOWED_GROWTH)
