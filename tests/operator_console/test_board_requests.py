"""The task board's HTTP responses, without a browser."""

import re

import pytest
from django.db import connection
from django.test import Client

from operator_console.rendering.board import COLUMN_SIZE
from rooms.models import Audit, AuditAction, Task
from tests.operator_console.support import (
    create_tasks,
)
from tests.support.browser import ConsoleClient, add_member
from tests.support.query_cost import count_sqlite_instructions


def seed_tasks(room, count):
    """Add `count` tasks of each status."""
    statuses = enumerate(Task.Status.values * count, room.tasks.count() + 1)
    tasks = Task.objects.bulk_create(Task(room=room, number=n, title="seed", status=status) for n, status in statuses)
    actions = {Task.Status.DONE: AuditAction.TASK_DONE, Task.Status.CANCELLED: AuditAction.TASK_CANCELLED}
    Audit.objects.bulk_create(
        Audit(room=room, action=actions[task.status], target=task.number) for task in tasks if task.is_finished
    )


def parse_task_numbers(html):
    return [int(number) for number in re.findall(r'<article id="task-(\d+)"', html)]


def test_observer_gets_no_controls(room_fixture):
    create_tasks(room_fixture)
    add_member(room_fixture, "olive", "observer")
    for query in ({}, {"task": 2}):
        assert "data-do=" in ConsoleClient(room_fixture).get("tasks/", **query).text
        html = ConsoleClient(room_fixture, "olive").get("tasks/", **query).text
        assert "Build the endpoint" in html and "data-do=" not in html and "data-dialog=" not in html


def test_repeated_request_creates_one_task(room_fixture):
    client, fields = ConsoleClient(room_fixture), {"action": "create", "title": "Once"}
    responses = [client.post_command("task", idempotency_key=key, **fields) for key in ("a", "a", "b")]
    assert [response.json()["task_id"] for response in responses] == [1, 1, 2]


@pytest.mark.parametrize(
    ("fields", "expected_detail"),
    [
        ({"action": "take", "task_id": 1}, "action: choose one of"),
        ({"action": "create", "title": "x", "depends_on": "soon"}, "depends_on"),
        ({"action": "done", "task_id": 7}, "no task 7"),
    ],
)
def test_invalid_command_names_its_cause(room_fixture, fields, expected_detail):
    assert expected_detail in ConsoleClient(room_fixture).post_command("task", **fields).json()["detail"]


def test_tasks_beyond_a_column_are_reachable(room_fixture):
    seed_tasks(room_fixture.room, COLUMN_SIZE + 1)
    client = ConsoleClient(room_fixture)
    html = client.get("tasks/").text
    assert len(parse_task_numbers(html)) == 4 * COLUMN_SIZE
    assert re.findall(r'href="\?status=(\w+)"', html) == Task.Status.values
    html = client.get("tasks/", status="open").text
    assert parse_task_numbers(client.get("tasks/", status="open", before=re.search(r"before=(\d+)", html)[1]).text) == [
        1
    ]
    assert client.get("tasks/", task=999).status_code == 302


@pytest.mark.skipif(connection.vendor != "sqlite", reason="counts SQLite instructions")
def test_page_cost_does_not_grow_with_the_task_count(room_fixture):
    create_tasks(room_fixture)
    client, costs = Client(headers={"Host": "127.0.0.1"}), []
    client.force_login(room_fixture.owner)
    for count in (100, 1_000):
        seed_tasks(room_fixture.room, count)
        paths = ("", "tasks/", "tasks/?status=done", "tasks/?task=2")
        costs.append([count_sqlite_instructions(client, f"/operator/{room_fixture.name}/{path}") for path in paths])
    assert all(large_cost < 1.2 * small_cost for small_cost, large_cost in zip(*costs, strict=True)), costs
