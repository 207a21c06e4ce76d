"""Bulk-inserts tasks and files into a room. Requires `django.setup()`."""

from django.db import connection

from rooms.db.transactions import room_transaction
from rooms.models import Attachment, File, FileUsage, Task
from tests.support.seeding import insert_copies

# Repeated along the task numbers: the status, the index of the assignee's seat, and `waiting_count`.
TASK_STATES = (
    *[("done", 0, 0)] * 3,
    ("done", 1, 0),
    ("cancelled", None, 0),
    ("open", None, 0),
    ("open", None, 1),
    ("open", 0, 0),
    ("open", 0, 1),
    ("blocked", 0, 0),
)


def seed_shared_work(room, count):
    """Add `count` tasks and `count` files to `room`, which has two seats, no task and one file."""
    seats = list(room.seats.order_by("pk"))
    with room_transaction(room.pk):
        _seed_tasks(room, seats, count)
        _seed_files(room, seats, count)
    if connection.vendor == "postgresql":
        # Autovacuum would have done this while the tables grew.
        connection.cursor().execute("ANALYZE")


def _seed_tasks(room, seats, count):
    def build_row(number):
        status, seat_index, waiting_count = TASK_STATES[(number - 1) % len(TASK_STATES)]
        row = {"number": number, "status": status, "waiting_count": waiting_count}
        if seat_index is None:
            return row
        seat = seats[seat_index]
        return row | {"assignee_id": seat.pk, "assignee_name": seat.name, "reserved_for": seat.normalized_name}

    template = Task(room=room, title="Seeded", creator=seats[1], creator_name=seats[1].name)
    insert_copies(Task, template, map(build_row, range(1, count + 1)))
    # A task that waits depends on the task before it.
    edge_model = Task.prerequisites.through
    waiting_pks = room.tasks.filter(waiting_count=1).values_list("pk", flat=True)
    insert_copies(edge_model, edge_model(), [{"from_task_id": pk, "to_task_id": pk - 1} for pk in waiting_pks])


def _seed_files(room, seats, count):
    """A quarter each: versions of `api.md`, named files, attachments of tasks, and private files of the second seat."""

    def build_row(index):
        return {"number": index + 2} | [
            {"name": "api.md", "version": index // 4 + 1, "is_current": index + 4 >= count},
            {"name": f"named-{index}.md", "version": 1, "is_current": True},
            {},
            {"shared_seq": None},
        ][index % 4]

    template = room.files.get()
    template.seat, template.expires_at, template.shared_seq = seats[1], None, 0
    insert_copies(File, template, map(build_row, range(count)))
    FileUsage.objects.filter(room=room).update(last_number=count + 1)
    file_pks = room.files.filter(version=None, shared_seq=0).values_list("pk", flat=True)
    pairs = zip(file_pks, room.tasks.values_list("pk", flat=True), strict=False)
    insert_copies(Attachment, Attachment(), [{"file_id": file_pk, "task_id": task_pk} for file_pk, task_pk in pairs])
