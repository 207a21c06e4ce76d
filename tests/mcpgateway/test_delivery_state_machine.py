"""Random sends, reads, lost responses, pauses and conversation ends over MCP, checked against the delivery guarantees.

tests/rooms/delivery/test_delivery_model.py does the same for REST, where it also predicts each batch.
"""

import itertools
import json
import random
import re
import uuid
from dataclasses import dataclass, field

import pytest
from django.db.models import Count, Q

from caucus_client.bridge.ledger import Ledger
from rooms.models import Delivery
from tests.support.hub import ApiClient, wait_until
from tests.support.mcp import LEGACY, McpClient
from tests.support.waiting import run_in_background

NAMES = ["bridge", "cursor", "plain"]
RECIPIENTS = [*NAMES, "all"]
# "deferred": a bridge has yet to write the response; any other host discards it and has yet to send its cancel.
OUTCOMES = ["received", "lost", "retried", "deferred"]
# Three padded messages overflow a response.
OVERFLOW_PADDING = 9_000


def parse_number(text):
    return int(re.match(r"\d+", text)[0])


@dataclass
class Request:
    body: dict
    number: int = 0
    result: dict = field(default_factory=dict)
    receipt: str = ""


class Reader:
    """A model on /mcp that passes no cursor. Each message is identified by the number that starts its content."""

    def __init__(self, room_fixture, name):
        self.room_fixture, self.name = room_fixture, name
        self.expected_numbers, self.received_numbers = set(), set()
        # Those that must not be delivered again.
        self.settled_numbers = set()
        # Those of any response, including a lost one.
        self.assigned_numbers = set()
        self.deferred_requests = []
        self.is_open = self.is_paused = False

    def start_conversation(self):
        self.host = McpClient(self.room_fixture.hub, self.room_fixture.key, LEGACY)
        self.host.headers |= {"Caucus-Project": self.name, "Caucus-Directory": self.name}
        result = self.call_tool("join")
        assert result["project"] == self.name
        self.watcher = ApiClient(self.room_fixture.hub, re.search(r"Bearer (cw[\w-]+)", result["watch"])[1])
        self.is_open = True

    def end_conversation(self, method):
        self.finish_deferred_requests(is_written=False)
        if method == "leave":
            assert self.call_tool("leave")["left"]
        elif method == "close":
            self.watcher.post("/close")
        else:
            self.room_fixture.hub.http.delete(
                "/mcp", headers=self.host.headers | self.get_report(self.build_request("leave"))
            )
        self.is_open = False
        self.forget_unacknowledged()

    def forget_unacknowledged(self):
        self.settled_numbers.clear()

    def build_request(self, tool, **arguments):
        return Request(self.host.build_tool_request(tool, **arguments))

    def get_report(self, request):
        return {}

    def post(self, request):
        headers = self.host.build_headers(request.body) | self.get_report(request)
        response = self.room_fixture.hub.http.post("/mcp", json=request.body, headers=headers)
        request.result = json.loads(self.host.parse_result(response)["content"][0]["text"])
        request.receipt = response.headers.get("Caucus-Receipt", "")
        assert "error" not in request.result
        return response

    def call_tool(self, tool, **arguments):
        self.post(request := self.build_request(tool, **arguments))
        self.accept_response(request)
        return request.result

    def accept_response(self, request):
        """Give the response of `request` to the model."""
        if request.body["params"]["name"] == "history":
            return
        for message in request.result.get("messages", ()):
            number = parse_number(message["content"])
            assert number in self.expected_numbers, f"{number} was misdirected to {self.name}"
            assert number not in self.settled_numbers, f"{number} was delivered twice to {self.name}"
            self.settled_numbers.add(number)
            self.received_numbers.add(number)
        for item in request.result.get("unconfirmed", ()):
            self.received_numbers |= self.fetch_listed(item)

    def fetch_listed(self, item):
        arguments = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", item["fetch"])}
        numbers = set()
        while True:
            page = self.call_tool("history", **arguments)
            numbers |= {parse_number(message["content"]) for message in page["messages"]}
            if "before" not in page:
                return numbers
            arguments["before"] = page["before"]

    def drop_response(self, request):
        # With no evidence, a batch is listed only once, so nothing is promised if that listing is lost too.
        for item in request.result.get("unconfirmed", ()):
            self.received_numbers |= self.fetch_listed(item)

    def defer_response(self, request):
        self.drop_response(request)
        self.deferred_requests.append(request)

    def finish_deferred_requests(self, is_written):
        for request in self.deferred_requests:
            params = {"requestId": request.body["id"]}
            self.host.post({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params})
        self.deferred_requests.clear()


class CursorReader(Reader):
    """A model on /mcp that passes the last cursor that it got."""

    def start_conversation(self):
        self.positions, self.acknowledged_position = {}, 0
        super().start_conversation()

    def forget_unacknowledged(self):
        self.settled_numbers -= {n for n, position in self.positions.items() if position > self.acknowledged_position}

    def build_request(self, tool, **arguments):
        if tool == "listen":
            arguments["after"] = self.acknowledged_position = self.cursor
        return super().build_request(tool, **arguments)

    def accept_response(self, request):
        super().accept_response(request)
        if "cursor" in request.result:
            self.cursor = request.result["cursor"]
        if request.body["params"]["name"] != "history":
            self.positions |= {
                parse_number(item["content"]): item["seq"] for item in request.result.get("messages", ())
            }

    def drop_response(self, request):
        pass


class BridgeReader(Reader):
    """One bridge process, which serves each of the seat's conversations."""

    def __init__(self, room_fixture, name):
        super().__init__(room_fixture, name)
        self.ledger = Ledger(uuid.uuid4().hex)

    def forget_unacknowledged(self):
        self.ledger.pending_numbers.clear()

    def build_request(self, tool, **arguments):
        return Request(self.host.build_tool_request(tool, **arguments), self.ledger.begin_request())

    def get_report(self, request):
        return self.ledger.take_snapshot(request.number)

    def post(self, request):
        self.ledger.confirm_receipts(super().post(request).headers.get("Caucus-Confirmed", ""))

    def accept_response(self, request):
        super().accept_response(request)
        if request.receipt:
            self.ledger.add_receipt(request.receipt, request.body["id"])
        self.ledger.end_request(request.number)

    def drop_response(self, request):
        self.ledger.end_request(request.number)

    def defer_response(self, request):
        self.deferred_requests.append(request)

    def finish_deferred_requests(self, is_written):
        for request in self.deferred_requests:
            (self.accept_response if is_written else self.drop_response)(request)
        self.deferred_requests.clear()


class McpRoom:
    def __init__(self, room_fixture):
        self.room_fixture, self.numbers, self.is_paused = room_fixture, itertools.count(), False
        self.peer = room_fixture.join_agent("peer")
        self.readers = {
            name: cls(room_fixture, name) for name, cls in zip(NAMES, [BridgeReader, CursorReader, Reader], strict=True)
        }
        self.operator_numbers, self.left_names = set(), set()
        # The paused sender of each held message.
        self.held_by = {}
        for reader in self.readers.values():
            reader.start_conversation()

    def get_open_reader(self, name):
        if not (reader := self.readers[name]).is_open:
            reader.start_conversation()
            self.left_names.discard(name)
        return reader

    def create_content(self, to, sender=None):
        """Return a new message's content, and expect it at each recipient. A seat that left gets only broadcasts."""
        number = next(self.numbers)
        for name, reader in self.readers.items():
            if name != sender and (to == "all" or (to == name and name not in self.left_names)):
                reader.expected_numbers.add(number)
        if sender and self.readers[sender].is_paused:
            self.held_by[number] = sender
        return str(number)

    def check_not_withheld(self, reader, texts):
        numbers = set(map(parse_number, texts))
        assert not numbers & {number for number, sender in self.held_by.items() if sender != reader.name}
        if self.is_paused or reader.is_paused:
            assert numbers & reader.expected_numbers <= reader.assigned_numbers | self.operator_numbers
        return numbers

    def finish_request(self, reader, request, outcome):
        """Apply `outcome` to the response that `request` has just got."""
        if outcome == "retried":
            self.check_response(reader, request)
            reader.post(request)
        self.check_response(reader, request)
        {"lost": reader.drop_response, "deferred": reader.defer_response}.get(outcome, reader.accept_response)(request)

    def check_response(self, reader, request):
        texts = [message["content"] for message in request.result.get("messages", ())]
        texts += [item["preview"] for item in request.result.get("unconfirmed", ())]
        reader.assigned_numbers |= self.check_not_withheld(reader, texts)

    def send_from_peer(self, to):
        self.peer.say(to, self.create_content(to))

    def overflow_backlog(self, to):
        for _ in range(3):
            self.peer.say(to, self.create_content(to) + " " * OVERFLOW_PADDING)

    def send_from_operator(self, to):
        content = self.create_content(to)
        self.operator_numbers.add(int(content))
        self.room_fixture.owner_client.post("/speak", to=to, content=content)

    def send_message(self, name, to, wait, outcome):
        reader, to = self.get_open_reader(name), "peer" if to == name else to
        reader.post(request := reader.build_request("say", to=to, content=self.create_content(to, name), wait=wait))
        self.finish_request(reader, request, outcome)

    def read_inbox(self, name, outcome_sequence, has_new_messages):
        reader = self.get_open_reader(name)
        for outcome in outcome_sequence:
            if has_new_messages:
                self.send_from_peer(name)
            reader.post(request := reader.build_request("listen", timeout=0))
            self.finish_request(reader, request, outcome)

    def listen_and_say_in_parallel(self, name, listen_outcome, say_outcome):
        reader = self.get_open_reader(name)
        if self.is_paused or reader.is_paused:
            return
        seats = self.room_fixture.room.seats.filter(name=name)
        listen_future = run_in_background(reader.post, listen_request := reader.build_request("listen", timeout=20))
        wait_until(lambda: listen_future.done() or seats.get().listen_until)
        say_request = reader.build_request("say", to="peer", content=self.create_content("peer", name), wait=20)
        say_future = run_in_background(reader.post, say_request)
        wait_until(lambda: say_future.done() or seats.get().reply_waits)
        for future in (say_future, listen_future):
            self.send_from_peer(name)
            future.result()
        self.finish_request(reader, say_request, say_outcome)
        self.finish_request(reader, listen_request, listen_outcome)

    def finish_deferred_requests(self, name, is_written):
        self.readers[name].finish_deferred_requests(is_written)

    def read_history(self, name):
        reader = self.get_open_reader(name)
        self.check_not_withheld(reader, [message["content"] for message in reader.call_tool("history")["messages"]])

    def set_room_pause(self, is_paused):
        self.room_fixture.send_control("pause" if is_paused else "resume")
        self.is_paused = is_paused

    def set_seat_pause(self, name, is_paused):
        if name in self.left_names:
            return
        self.room_fixture.send_control("pause" if is_paused else "resume", peer=name)
        self.readers[name].is_paused = is_paused
        if not is_paused:
            self.held_by = {number: sender for number, sender in self.held_by.items() if sender != name}

    def end_conversation(self, name, method):
        reader = self.readers[name]
        # The pause of a seat that leaves passes to the key's next new seat.
        if reader.is_open and not (method == "leave" and reader.is_paused):
            reader.end_conversation(method)
            self.left_names |= {name} if method == "leave" else set()

    def check_seats(self):
        queued_rows = Count("deliveries", filter=Q(deliveries__position=Delivery.QUEUED))
        for seat in self.room_fixture.room.seats.filter(name__in=NAMES).annotate(queued_row_count=queued_rows):
            assert seat.queued_count == seat.queued_row_count
            assert seat.acked_seq <= seat.delivered_seq <= seat.assigned_seq
            assert seat.is_closed != self.readers[seat.name].is_open

    def check_nothing_lost(self):
        self.set_room_pause(False)
        for name in NAMES:
            self.get_open_reader(name).finish_deferred_requests(is_written=True)
            self.set_seat_pause(name, False)
        for reader in self.readers.values():
            while reader.call_tool("listen", timeout=0)["messages"]:
                pass
            assert reader.received_numbers == reader.expected_numbers, f"{reader.name} lost a message"


# Each step's weight, and the values from which each of its arguments is drawn.
STEPS = {
    McpRoom.send_from_peer: (3, [RECIPIENTS]),
    McpRoom.overflow_backlog: (1, [RECIPIENTS]),
    McpRoom.send_from_operator: (2, [RECIPIENTS]),
    McpRoom.send_message: (5, [NAMES, RECIPIENTS, [0, 0.01, 0.01], OUTCOMES]),
    McpRoom.read_inbox: (7, [NAMES, list(itertools.product(OUTCOMES, repeat=2)), [False, True]]),
    # A retry after the newer cursor of the say would ask for acknowledged messages again.
    McpRoom.listen_and_say_in_parallel: (2, [NAMES, *[["received", "lost", "deferred"]] * 2]),
    McpRoom.finish_deferred_requests: (4, [NAMES, [False, True]]),
    McpRoom.read_history: (2, [NAMES]),
    McpRoom.set_room_pause: (2, [[False, False, False, True]]),
    McpRoom.set_seat_pause: (3, [NAMES, [False, False, True]]),
    McpRoom.end_conversation: (3, [NAMES, ["delete", "close", "leave"]]),
}


@pytest.mark.parametrize("seed", range(6))
def test_no_message_is_lost_doubled_or_shown_while_withheld(create_room_fixture, seed):
    room, generator = McpRoom(create_room_fixture(loop_guard=0)), random.Random(seed)
    for step in generator.choices(list(STEPS), [weight for weight, _ in STEPS.values()], k=120):
        arguments = [generator.choice(values) for values in STEPS[step][1]]
        # pytest shows the steps if the test fails.
        print(step.__name__, *arguments)
        step(room, *arguments)
        room.check_seats()
    room.check_nothing_lost()
