"""Finds the files that a caller may see.

A member sees every file of the room. A seat sees a file if it uploaded it, if its key uploaded it and it is not yet
attached, if it is room-wide, or if it is attached to a message that the seat may see. A pause withholds a file as it
withholds a message. A key without a seat sees what any of its seats sees.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from django.db.models import Exists, OuterRef, Q, QuerySet

from rooms import file_names, limits
from rooms.delivery import withholding
from rooms.errors import ErrorCode, GoneError, NotFoundError
from rooms.models import File, FileUsage, Key, Message, Room, Seat
from rooms.queries import history

# How many file numbers one page examines, which bounds its cost for a seat that may see few of them.
LIST_WINDOW = 1_000


@dataclass(frozen=True)
class Viewer:
    """Who looks for a file: a seat, an agent key without a seat, or with neither a member of `room`."""

    room: Room
    key: Key | None = None
    seat: Seat | None = None


def _iter_visibility_filters(viewer: Viewer) -> Iterator[Q]:
    """Yield filters whose union is what `viewer` may see."""
    if viewer.seat:
        yield _build_seat_filter(viewer.seat)
    elif viewer.key:
        yield Q(key=viewer.key, expires_at__isnull=False)
        seats = viewer.room.seats.filter(pk__in=viewer.key.sessions.filter(end_reason="").values("seat"))
        yield from map(_build_seat_filter, seats)
        if not seats:
            yield withholding.build_shared_file_filter(viewer.room)
    else:
        yield Q()


def _build_seat_filter(seat: Seat) -> Q:
    messages = history.filter_visible(Message.objects.filter(attachments__file=OuterRef("pk")), seat)
    is_pending = Q(key__in=seat.sessions.filter(end_reason="").values("key"), expires_at__isnull=False)
    return Q(seat=seat) | is_pending | withholding.build_shared_file_filter(seat.room, seat) | Q(Exists(messages))


def _list_visible(files: QuerySet[File], viewer: Viewer, limit: int, order: str = "number") -> list[File]:
    """Return the `limit` of `files` that `viewer` may see with the highest value of the field `order`."""
    visible = {
        file
        for condition in _iter_visibility_filters(viewer)
        for file in files.filter(condition).select_related("blob").order_by(f"-{order}")[:limit]
    }
    return sorted(visible, key=lambda file: getattr(file, order), reverse=True)[:limit]


def get_file(viewer: Viewer, file_id: str, field: str = "file_id") -> File:
    """Return the file `file_id` if `viewer` may see it. `field` names the parameter in the error."""
    files = viewer.room.files.filter(number=file_names.parse_file_id(file_id) or 0).select_related("blob")
    for condition in _iter_visibility_filters(viewer):
        if file := files.filter(condition).first():
            return _check_not_deleted(file, field)
    detail = f"{field}: you have no file {file_id[:64]!r}. Use a file_id from a message, a task or the list of files."
    raise NotFoundError(ErrorCode.UNKNOWN_FILE, detail)


def get_files(viewer: Viewer, file_ids: Sequence[str]) -> list[File]:
    """Return the distinct files that the parameter `files` names."""
    return list(dict.fromkeys(get_file(viewer, file_id, "files") for file_id in file_ids))


def describe_contents(room: Room, file_ids: Sequence[str]) -> list[tuple[str, str]]:
    """Return the names and digests of `file_ids`, which are the same if a retry uploads those files again."""
    numbers = [file_names.parse_file_id(file_id) or 0 for file_id in file_ids]
    return sorted(room.files.filter(number__in=numbers).values_list("name", "sha256"))


def _check_not_deleted(file: File, field: str) -> File:
    if file.blob is None:
        raise GoneError(ErrorCode.FILE_DELETED, f"{field}: {file.deleted_by} deleted {file}.")
    return file


def filter_versions(room: Room, name: str) -> QuerySet[File]:
    return room.files.filter(name=name, version__isnull=False)


def get_named_file(viewer: Viewer, name: str, version: int | None = None) -> File:
    """Return `version` of the room-wide file `name`, or if that is None the newest that `viewer` may see."""
    versions = filter_versions(viewer.room, name)
    versions = versions.filter(version=version) if version else versions.filter(blob__isnull=False)
    for file in _list_visible(versions, viewer, 1, "version"):
        return _check_not_deleted(file, "version")
    subject = f"version {version} of a" if version else "a"
    raise NotFoundError(ErrorCode.UNKNOWN_FILE, f"name: you have no access to {subject} room-wide file named {name!r}.")


def list_versions(viewer: Viewer, name: str, before: int = 0) -> tuple[list[File], int]:
    """Return the newest versions of `name` below the version `before`, and `before` for the next page or 0."""
    versions = filter_versions(viewer.room, name).filter(blob__isnull=False)
    page = _list_visible(
        versions.filter(version__lt=before) if before else versions, viewer, limits.FILE_PAGE_SIZE + 1, "version"
    )
    has_more = len(page) > limits.FILE_PAGE_SIZE
    return page[: limits.FILE_PAGE_SIZE], (page[-2].version or 0) if has_more else 0


def list_files(viewer: Viewer, before: int = 0) -> tuple[list[File], int]:
    """Return the newest files below the number `before`, and `before` for the next page or 0.

    Superseded versions are left out. The first page starts with the named files, however old they are.
    """
    files = viewer.room.files.filter(blob__isnull=False)
    named = [] if before else _list_visible(files.filter(is_current=True), viewer, limits.FILE_PAGE_SIZE)
    before = min(before or 2**53, get_usage(viewer.room).last_number + 1)
    window_start = max(1, before - LIST_WINDOW)
    window = files.filter(Q(version=None) | Q(is_current=True), number__gte=window_start, number__lt=before)
    page = _list_visible(window.exclude(pk__in=[file.pk for file in named]), viewer, limits.FILE_PAGE_SIZE + 1)
    if len(page) > limits.FILE_PAGE_SIZE:
        return [*named, *page[:-1]], page[-2].number
    return [*named, *page], window_start if window_start > 1 else 0


def get_usage(room: Room) -> FileUsage:
    """Return the counters of `room`, unsaved if it has never had a file."""
    return FileUsage.objects.filter(room=room).first() or FileUsage(room=room)
