"""Filters a room's whole log, for its members, by the query values `channel`, `seat`, `kind` and `thread`."""

from collections.abc import Mapping
from functools import reduce
from itertools import product
from operator import and_
from typing import cast

from django.db.models import Q, QuerySet

from rooms import names
from rooms.audiences import Audience
from rooms.db.expressions import combine_with_or
from rooms.db.indexes import force_index
from rooms.errors import ErrorCode, InvalidInputError, NotFoundError
from rooms.models import Message, Room

FILTERS = ("channel", "seat", "kind", "thread")
# The index for each combination of filtered columns, most selective first. Each index ends with `seq`.
INDEX_NAMES = (
    ({"seq"}, None),
    ({"seat", "thread"}, "message_by_seat_thread"),
    ({"thread"}, "message_by_thread"),
    ({"seat", "kind"}, "message_by_seat_kind"),
    ({"kind"}, "message_by_kind"),
    ({"seat", "audience"}, "message_by_pair"),
    ({"origin", "audience"}, "message_by_people_to"),
    ({"origin"}, "message_by_people"),
    ({"audience"}, "message_by_audience"),
    ({"seat"}, "message_by_seat"),
)
# The partial indexes on `kind` and `origin` exclude these values.
UNINDEXED_LOOKUPS = (("kind", Message.Kind.MESSAGE), ("origin", Message.Origin.AGENT))


def parse_audience(channel: str) -> Audience:
    """Return the audience of `channel`, whose # is optional. "all" means broadcasts."""
    return (
        Audience.ALL
        if names.normalize_name(channel) == names.ALL
        else Audience.for_channel(names.validate_channel_name(channel))
    )


def _build_channel_filters(room: Room, value: str) -> list[Q]:
    return [Q(audience=parse_audience(value))]


def _build_seat_filters(room: Room, value: str) -> list[Q]:
    """Match the messages from the seat `value` and its direct messages. "human" means the room's members."""
    if names.normalize_name(value) == names.HUMAN:
        return [Q(origin=Message.Origin.OPERATOR), Q(audience=Audience.PEOPLE, origin=Message.Origin.AGENT)]
    # Several seats can have had one name, one after another.
    seats = list(room.seats.filter(normalized_name=names.normalize_name(value)))
    if not seats:
        raise NotFoundError(
            ErrorCode.UNKNOWN_SEAT, f"seat: {names.clean_name(value)[:64]} has never been a seat in this room."
        )
    return [Q(seat__in=seats), Q(audience__in=[seat.audience for seat in seats])]


def _build_kind_filters(room: Room, value: str) -> list[Q]:
    if value not in Message.Kind.values:
        raise InvalidInputError(ErrorCode.INVALID_REQUEST, f"kind: choose one of {', '.join(Message.Kind.values)}.")
    return [Q(kind=value)]


def _build_thread_filters(room: Room, value: str) -> list[Q]:
    message = room.messages.filter(seq=value).first() if value.isdecimal() and len(value) < 17 else None
    if message is None:
        raise NotFoundError(ErrorCode.UNKNOWN_MESSAGE, "thread: give the number of a message in this room.")
    root = message.thread or message.seq
    return [Q(seq=root), Q(thread=root)]


def build_alternatives(room: Room, query: Mapping[str, object]) -> list[Q]:
    """Return filters whose union matches `query`. Each can use one index, so a page can take the newest of each."""
    builders = zip(
        FILTERS, (_build_channel_filters, _build_seat_filters, _build_kind_filters, _build_thread_filters), strict=True
    )
    choices = [
        build_filters(room, value) for name, build_filters in builders if (value := str(query.get(name) or "").strip())
    ]
    return [reduce(and_, terms, Q(room=room)) for terms in product(*choices)]


def select_messages(condition: Q) -> QuerySet[Message]:
    """Return the messages that match `condition`, a conjunction of lookups, through the index that fits it."""
    lookups = cast(list[tuple[str, object]], condition.children)
    columns = {name.removesuffix("__in") for name, value in lookups if (name, value) not in UNINDEXED_LOOKUPS}
    index_name = next((name for required, name in INDEX_NAMES if required <= columns), None)
    return force_index(Message.objects.filter(condition), index_name)


def filter_messages(room: Room, query: Mapping[str, object]) -> QuerySet[Message]:
    """Return the messages that match `query`, unordered. Raise a HubError for an invalid or unknown value."""
    return Message.objects.filter(combine_with_or(build_alternatives(room, query)))
