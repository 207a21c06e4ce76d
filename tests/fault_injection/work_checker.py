"""Checks a drill's tasks and files from the clients' own records, and from what the room's owner reads at the end."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

WORK_VIOLATIONS = (
    "task held twice",
    "task finished twice",
    "task created twice",
    "task lost",
    "file lost",
    "file altered",
)


class CreatedTask(NamedTuple):
    """A confirmed `create`. Its title is unique in the room."""

    task_id: int
    title: str
    input_digest: str


@dataclass
class Hold:
    """A confirmed `take`, and the outcome of the `done` that followed it."""

    task_id: int
    seat_name: str
    # At the start of the `take`. None during a restart.
    conversation_id: int | None
    # Whether the host restarted before `done` returned, which lets the hub release the task.
    is_interrupted: bool = False
    # None unless `done` was confirmed.
    result_digest: str | None = None


class Download(NamedTuple):
    """A holder's download of its task's input file."""

    task_id: int
    seat_name: str
    digest: str


class StoredTask(NamedTuple):
    task_id: int
    title: str
    status: str
    file_digests: list[str]


@dataclass
class WorkRecords:
    created_tasks: list[CreatedTask] = field(default_factory=list)
    holds: list[Hold] = field(default_factory=list)
    # One item for each confirmed `done`.
    finished_task_ids: list[int] = field(default_factory=list)
    downloads: list[Download] = field(default_factory=list)
    stored_tasks: list[StoredTask] = field(default_factory=list)


def find_work_violations(records):
    """Yield the kind and a description of each violation."""
    for hold in records.holds:
        if not (hold.is_interrupted or hold.result_digest):
            yield "task held twice", f"another seat had task {hold.task_id} while {hold.seat_name} held it"
    for task_id, count in Counter(records.finished_task_ids).items():
        if count > 1:
            yield "task finished twice", f"`done` was confirmed {count} times for task {task_id}"
    for title, count in Counter(task.title for task in records.stored_tasks).items():
        if count > 1:
            yield "task created twice", f"{count} tasks have the title {title!r}"
    stored_tasks = {(task.task_id, task.title): task for task in records.stored_tasks}
    for created in records.created_tasks:
        stored = stored_tasks.get((created.task_id, created.title))
        if not stored or stored.status != "done" or created.task_id not in records.finished_task_ids:
            yield "task lost", f"task {created.task_id} has no confirmed result, and is stored as {stored}"
        if stored:
            yield from _check_files(records, created, stored)


def _check_files(records, created, stored):
    result_digests = [hold.result_digest for hold in records.holds if hold.task_id == created.task_id]
    expected_digests = [created.input_digest, *filter(None, result_digests)]
    if len(stored.file_digests) < len(expected_digests):
        yield "file lost", f"task {stored.task_id} has {len(stored.file_digests)} of {len(expected_digests)} files"
    elif stored.file_digests != expected_digests:
        yield "file altered", f"task {stored.task_id} has the digests {stored.file_digests}, not {expected_digests}"
    for download in records.downloads:
        if download.task_id == created.task_id and download.digest != created.input_digest:
            yield "file altered", f"{download.seat_name} downloaded other bytes for task {created.task_id}"
