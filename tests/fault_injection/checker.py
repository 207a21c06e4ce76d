"""Checks a drill from the clients' own records. It knows nothing of the hub's implementation."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

VIOLATIONS = ("lost", "duplicated", "out of order", "wrong seat", "altered")
FETCHED, REDELIVERED = "fetched", "redelivered"


class Sent(NamedTuple):
    """A send. Its text is unique in the drill."""

    text: str
    # None over MCP.
    id: str | None
    sender: str
    audience: str
    # Computed by the sender from the room's membership, and never taken from the hub's response.
    recipients: frozenset[str]
    is_confirmed: bool = True


class Received(NamedTuple):
    text: str
    id: str | None
    sender: str
    seq: int
    # The call that returned it, or FETCHED or REDELIVERED.
    source: str

    @classmethod
    def from_messages(cls, messages, source="receive"):
        return [
            cls(message["content"], message.get("id"), message["sender"], message["seq"], source)
            for message in messages
            if message.get("kind", "message") == "message"
        ]


@dataclass
class Inbox:
    """What one reader received, in order, and the guarantees that apply to it."""

    acknowledges: bool = True
    # Otherwise order holds for each sender and audience.
    is_totally_ordered: bool = True
    messages: list[Received] = field(default_factory=list)


@dataclass
class Records:
    """The records of one room."""

    sent: list[Sent] = field(default_factory=list)
    inboxes: dict[str, Inbox] = field(default_factory=dict)
    # The room's log, as its owner read it at the end.
    log: Inbox = field(default_factory=Inbox)


def find_violations(records):
    """Yield the kind and a description of each violation."""
    logged_texts = {message.text for message in records.log.messages}
    stored = [message for message in records.sent if message.is_confirmed or message.text in logged_texts]
    expected_by_reader = defaultdict(list)
    for message in stored:
        for name in message.recipients:
            expected_by_reader[name].append(message)
    yield from _check_inbox("the log", records.log, stored)
    for name, inbox in records.inboxes.items():
        yield from _check_inbox(name, inbox, expected_by_reader[name])


def _check_inbox(reader, inbox, expected_messages):
    expected = {message.text: message for message in expected_messages}
    received_texts = {message.text for message in inbox.messages}
    for text in expected.keys() - received_texts:
        yield "lost", f"{reader} never got {_get_label(text)}"
    # A fetch is the reader's own request for a message, so it is no delivery.
    delivered = [message for message in inbox.messages if message.source != FETCHED]
    for text, count in Counter(message.text for message in delivered).items():
        if count > 1 and inbox.acknowledges:
            yield "duplicated", f"{reader} got {_get_label(text)} {count} times"
    for message in inbox.messages:
        if not (sent := expected.get(message.text)):
            yield "wrong seat", f"{reader} got {_get_label(message.text)}, which nobody sent to it"
        elif message.sender != sent.sender or (message.id and sent.id and message.id != sent.id):
            yield "altered", f"{reader} got {_get_label(sent.text)} as {message.id} from {message.sender}"
    first_deliveries = {}
    for message in delivered:
        if message.text in expected:
            first_deliveries.setdefault(message.text, message)
    if inbox.is_totally_ordered:
        yield from _check_total_order(reader, delivered, first_deliveries.values())
    yield from _check_sender_order(reader, inbox, first_deliveries.values(), expected)


def _check_total_order(reader, delivered, first_deliveries):
    for earlier, later in pairwise(delivered):
        if later.seq <= earlier.seq:
            yield "out of order", f"{reader} got seq {later.seq} after {earlier.seq}"
    # An operator's message may overtake agents', so each kind keeps the log's order only among itself.
    for is_operator in (True, False):
        for earlier, later in pairwise(m for m in first_deliveries if (m.sender == "human") == is_operator):
            if later.id < earlier.id:
                yield "out of order", f"{reader} got {later.id} after {earlier.id}"


def _check_sender_order(reader, inbox, first_deliveries, expected):
    send_indexes, last_indexes = {text: index for index, text in enumerate(expected)}, {}
    for message in first_deliveries:
        # The results of parallel calls arrive in any order, and a redelivery follows what overtook it.
        audience = None if inbox.is_totally_ordered else expected[message.text].audience
        stream, index = (message.sender, audience, message.source), send_indexes[message.text]
        if message.source != REDELIVERED and index < last_indexes.get(stream, 0):
            yield "out of order", f"{reader} got {_get_label(message.text)} after a later message of its sender"
        last_indexes[stream] = index


def _get_label(text):
    return repr(text.partition(":")[0])
