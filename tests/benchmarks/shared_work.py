"""Median milliseconds of the task and file calls, with few and with many stored tasks and files."""

import argparse
import statistics
from contextlib import ExitStack

from tests.benchmarks.calls import CallTimer
from tests.benchmarks.hubs import NO_LIMIT_OPTIONS, print_header, print_row, run_django_code, run_hub
from tests.support.files import download_file, upload_file
from tests.support.hub import RoomFixture

CONTENT = b"One line of a small text file.\n" * 1_000
SEED_SCRIPT = """
from rooms.models import Room
from tests.benchmarks.shared_work_seeding import seed_shared_work
seed_shared_work(Room.objects.get(name={room!r}), {count})
"""
TASK_FILTERS = {
    "newest": {},
    "by status": {"status": "in_progress"},
    "by assignee": {"assignee": "ann"},
    "by assignee and status": {"assignee": "ann", "status": "cancelled"},
    "by absent assignee": {"assignee": "absent"},
    "oldest": {"before": 50},
}


def create_seeded_room(hub, count):
    """Return a room with `count` tasks and `count` files, and its seat `bob`. Most tasks belong to the seat `ann`."""
    room_fixture = RoomFixture.create_with_commands(hub)
    hub.run_management_command("room", room_fixture.name, *NO_LIMIT_OPTIONS)
    room_fixture.join_agent("ann").post("/leave")
    upload_file(bob := room_fixture.join_agent("bob"), CONTENT)
    run_django_code(hub, SEED_SCRIPT.format(room=room_fixture.name, count=count))
    return room_fixture, bob


def time_task_calls(time_call, ann, bob):
    def call_task(label, seat, action, **fields):
        result = time_call(f"task {action}, {label}".rstrip(", "), seat.post, "/tasks", action=action, **fields)
        assert "error" not in result, result
        return result

    first_id = call_task("one", bob, "create", title="First", paths=["src/api"])["task_id"]
    second_id = call_task("with a prerequisite", bob, "create", title="Second", depends_on=[first_id])["task_id"]
    call_task("ten", bob, "create", tasks=[{"title": "Later"}] * 10)
    call_task("prerequisites", bob, "update", task_id=second_id, depends_on=[first_id, 7])
    call_task("by id", ann, "take", task_id=first_id)
    call_task("with a file", ann, "done", task_id=first_id, note="Done.", files=[upload_file(ann, CONTENT)])
    call_task("", bob, "cancel", task_id=second_id)
    for label, seat in (("next assigned", ann), ("next unassigned", bob)):
        call_task("", seat, "done", task_id=call_task(label, seat, "take")["task_id"])
    call_task("one in full", ann, "list", task_id=second_id)
    for label, fields in TASK_FILTERS.items():
        call_task(label, ann, "list", **fields)


def time_file_calls(time_call, ann, bob):
    def call_file(label, action, **fields):
        return time_call(f"file {action}, {label}".rstrip(", "), ann.post, "/file", action=action, **fields)

    file_id = time_call("upload", upload_file, bob, CONTENT)
    time_call("say, with a file", bob.say, "ann", "Here.", files=[file_id])
    assert time_call("download", download_file, ann, file_id) == CONTENT
    call_file("by id", "get", file_id=file_id)
    call_file("", "read", file_id=file_id, end_line=20)
    version = call_file("by name", "get", name="api.md")["version"]
    call_file("old version", "get", name="api.md", version=1)
    call_file("next version", "put", path=upload_file(ann, CONTENT), name="api.md", version=version)
    call_file("newest", "list")
    call_file("oldest", "list", before=50)
    call_file("versions", "list", name="api.md")


def time_round(time_call, room_fixture, bob):
    ann = time_call("join", room_fixture.join_agent, "ann", resume=True)
    assert ann.joined["tasks"]
    time_task_calls(time_call, ann, bob)
    time_file_calls(time_call, ann, bob)
    time_call("leave", ann.post, "/leave")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", type=int, default=[100, 100_000], metavar="RECORDS")
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    with ExitStack() as stack:
        hubs = [stack.enter_context(run_hub(serve=[], postgres=options.postgres)) for _ in options.sizes]
        rooms = list(map(create_seeded_room, hubs, options.sizes, strict=True))
        timers = [CallTimer() for _ in hubs]
        # The sizes alternate, so that a change in the machine's load affects each.
        for _ in range(options.rounds):
            for timer, room in zip(timers, rooms, strict=True):
                time_round(timer, *room)
    print_header("Call", *(f"{count:,} stored" for count in options.sizes))
    for name in sorted(timers[0].times):
        print_row(name, *(statistics.median(timer.times[name]) for timer in timers))


if __name__ == "__main__":
    main()
