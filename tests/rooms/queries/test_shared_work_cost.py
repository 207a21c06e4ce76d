from functools import partial

import pytest
from django.db import connection

from rooms.actions.task_holders import restore_tasks
from rooms.queries import files, tasks
from tests.benchmarks.shared_work_seeding import seed_shared_work
from tests.support.files import upload_file
from tests.support.query_cost import count_call_instructions


def measure_costs(room_fixture, record_count):
    room = room_fixture.room
    room_fixture.join_agent("ann")
    upload_file(room_fixture.join_agent("bob"))
    seed_shared_work(room, record_count)
    seat = room.seats.get(name="ann")
    viewer, list_tasks = files.Viewer(room, seat=seat), partial(tasks.list_tasks, room, before=0, limit=10)
    calls = {
        "restore tasks": partial(restore_tasks, seat),
        "list a seat's tasks": partial(tasks.list_seat_tasks, seat),
        "list files": partial(files.list_files, viewer),
        "list versions": partial(files.list_versions, viewer, "api.md"),
        "get a named file": partial(files.get_named_file, viewer, "api.md"),
    }
    for assignee in ("", "ann", "absent"):
        for status in ("", "open", "in_progress"):
            calls[f"list tasks, {assignee=}, {status=}"] = partial(list_tasks, assignee=assignee, status=status)
    return {name: count_call_instructions(call) for name, call in calls.items()}


@pytest.mark.skipif(connection.vendor != "sqlite", reason="counts SQLite instructions")
def test_query_cost_does_not_grow_with_the_record_count(create_room_fixture):
    small_costs, large_costs = (measure_costs(create_room_fixture(), count) for count in (400, 4_000))
    assert {name: cost for name, cost in large_costs.items() if cost > 1.5 * small_costs[name]} == {}


def test_a_list_by_assignee_has_the_newest_tasks_of_every_status(room_fixture):
    room_fixture.join_agent("ann")
    upload_file(room_fixture.join_agent("bob"))
    seed_shared_work(room_fixture.room, 100)
    page, has_more = tasks.list_tasks(room_fixture.room, status="", assignee="ann", before=100, limit=6)
    assert ([task.number for task in page], has_more) == ([99, 98, 93, 92, 91, 90], True)
