"""Renders the task board, the list of the tasks that have one status, and one task in full."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from django.template.loader import render_to_string

from rooms.models import AuditAction, Member, Room, Task
from rooms.queries import tasks as task_queries

COLUMN_SIZE = 25


class Card(NamedTuple):
    task: Task
    # The numbers of its unfinished prerequisites.
    waiting_on: list[int]


class Column(NamedTuple):
    name: str
    label: str
    cards: list[Card]
    # The statuses whose lists are linked, because the column omits tasks.
    linked_statuses: Sequence[str] = ()


def _build_cards(tasks: Sequence[Task]) -> list[Card]:
    summaries = task_queries.summarize_tasks(tasks)
    return [Card(task, summary.get("waiting_on", [])) for task, summary in zip(tasks, summaries, strict=True)]


def _build_unfinished_column(room: Room, status: str) -> Column:
    """Return the oldest tasks that have `status`, which is the order in which seats take them."""
    tasks = list(room.tasks.filter(status=status).order_by("number")[: COLUMN_SIZE + 1])
    linked_statuses = [Task.Status(status)] if tasks[COLUMN_SIZE:] else []
    return Column(status, Task.Status(status).label, _build_cards(tasks[:COLUMN_SIZE]), linked_statuses)


def _build_finished_column(room: Room) -> Column:
    """Return the tasks that finished last. The audit trail has an index in that order, and the task table does not."""
    entries = [
        entry
        for action in (AuditAction.TASK_DONE, AuditAction.TASK_CANCELLED)
        for entry in room.audit.filter(action=action).order_by("-pk").values_list("pk", "target")[: COLUMN_SIZE + 1]
    ]
    numbers = [int(target) for _, target in sorted(entries, reverse=True)[:COLUMN_SIZE]]
    tasks = sorted(room.tasks.filter(number__in=numbers), key=lambda task: numbers.index(task.number))
    linked_statuses = [Task.Status.DONE, Task.Status.CANCELLED] if entries[COLUMN_SIZE:] else []
    return Column("finished", "Recently finished", _build_cards(tasks), linked_statuses)


def _build_context(room: Room, query: dict[str, Any]) -> dict[str, Any]:
    if "task" in query:
        task = task_queries.get_task(room, query["task"], "task")
        card, *prerequisites = _build_cards([task, *task.prerequisites.order_by("number")])
        return {"selected_card": card, "prerequisites": prerequisites}
    if "status" in query:
        status = Task.Status(query["status"])
        tasks, has_more = task_queries.list_tasks(
            room, status=status, assignee="", before=query.get("before", 0), limit=COLUMN_SIZE
        )
        column = Column(status, f"{status.label}, newest first", _build_cards(tasks))
        return {"columns": [column], "next_before": tasks[-1].number if has_more else None}
    columns = [_build_unfinished_column(room, status) for status in Task.UNFINISHED_STATUSES]
    return {"columns": [*columns, _build_finished_column(room)]}


def render_panels(member: Member, query: dict[str, Any]) -> dict[str, Any]:
    """Return the HTML of the board's panels by name. `query` holds the fields of a `BoardQuery`."""
    room = member.room
    context = {
        "room": room,
        "can_steer": member.can_steer,
        "seat_names": room.seats.seated().order_by("normalized_name").values_list("name", flat=True),
    } | _build_context(room, query)
    return {name: render_to_string(f"console/panels/{name}.html", context) for name in ("board", "assignees")}
