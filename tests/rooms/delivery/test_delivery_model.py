"""Random sends, reads, lost responses, acknowledgements, pauses and kicks, on a real hub and on a simple model."""

import itertools
from dataclasses import dataclass, field

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

NAMES = ["ann", "bob", "cyd"]
name = st.sampled_from(NAMES)
recipient = st.sampled_from([*NAMES, "all"])
# Three long ones overflow a response.
padding = st.sampled_from([0, 0, 0, 9_000])


@dataclass
class Inbox:
    """What the client has not yet seen."""

    # In a response that it lost.
    unconfirmed: list = field(default_factory=list)
    from_operators: list = field(default_factory=list)
    from_agents: list = field(default_factory=list)
    # Each with its sender, whose pause holds it.
    withheld: dict = field(default_factory=dict)
    paused: bool = False
    kicked: bool = False


class Room(RuleBasedStateMachine):
    def __init__(self, room_fixture):
        super().__init__()
        self.room_fixture, self.paused, self.numbers = room_fixture, False, itertools.count()
        self.operator_numbers = set()
        self.agents = {name: room_fixture.join_agent(name) for name in NAMES}
        self.inboxes = {name: Inbox() for name in NAMES}

    def get_recipients(self, to, sender=None):
        names = [name for name in NAMES if name != sender] if to == "all" else [to]
        return [name for name in names if not self.inboxes[name].kicked]

    def get_deliverable(self, name):
        inbox = self.inboxes[name]
        if not (self.paused or inbox.paused):
            return inbox.unconfirmed + inbox.from_operators + inbox.from_agents
        deliverable = inbox.unconfirmed + inbox.from_operators
        return deliverable if self.operator_numbers.intersection(deliverable) else []

    @rule(sender=name, to=recipient, padding=padding, twice=st.booleans())
    def send_message(self, sender, to, padding, twice):
        number = next(self.numbers)
        fields = {"to": to, "content": f"{number}{' ' * padding}", "idempotency_key": str(number)}
        if self.inboxes[sender].kicked:
            assert self.agents[sender].expect_error("POST", "/send", **fields)["error"] == "kicked"
            return
        for _ in range(1 + twice):
            assert self.agents[sender].post("/send", **fields)["delivered_to"] == self.get_recipients(to, sender)
        for name in self.get_recipients(to, sender):
            if self.inboxes[sender].paused:
                self.inboxes[name].withheld[number] = sender
            else:
                self.inboxes[name].from_agents.append(number)

    def release_held_messages(self, sender):
        for inbox in self.inboxes.values():
            released = [number for number, paused_sender in inbox.withheld.items() if paused_sender == sender]
            inbox.from_agents = sorted(inbox.from_agents + released)
            inbox.withheld = {
                number: paused_sender for number, paused_sender in inbox.withheld.items() if paused_sender != sender
            }

    @rule(to=recipient)
    def send_as_operator(self, to):
        number = next(self.numbers)
        self.room_fixture.owner_client.post("/speak", to=to, content=str(number))
        self.operator_numbers.add(number)
        for name in self.get_recipients(to):
            self.inboxes[name].from_operators.append(number)

    @rule(name=name, lost=st.booleans(), late_copy=st.booleans())
    def read_inbox(self, name, lost, late_copy=False):
        agent, inbox, expected = self.agents[name], self.inboxes[name], self.get_deliverable(name)
        if inbox.kicked:
            assert agent.expect_error("GET", "/receive", timeout=0)["error"] == "kicked"
            return
        response = agent.get("/receive", timeout=0, ack_seq=agent.position)
        received = [int(message["content"]) for message in response["messages"]]
        positions = [agent.position, *(message["seq"] for message in response["messages"])]
        assert received == expected[: max(1, len(received))]
        assert response["remaining"] == len(expected) - len(received)
        assert positions == sorted(set(positions))
        inbox.unconfirmed = received or inbox.unconfirmed
        inbox.from_operators = [number for number in inbox.from_operators if number not in received]
        inbox.from_agents = [number for number in inbox.from_agents if number not in received]
        if late_copy:
            # An abandoned attempt of this read reaches the hub after it, and after a person has operator_numbers.
            self.send_as_operator(name)
            self.read_inbox(name, lost=True)
        if not lost:
            agent.position = positions[-1]
            inbox.unconfirmed = [number for number in inbox.unconfirmed if number not in received]

    @rule(name=name, behind=st.integers(0, 3))
    def acknowledge_position(self, name, behind):
        if not self.inboxes[name].kicked:
            self.agents[name].post("/ack", seq=max(0, self.agents[name].position - behind))

    @rule(paused=st.booleans())
    def pause_or_resume_the_room(self, paused):
        self.room_fixture.send_control("pause" if paused else "resume")
        self.paused = paused

    @rule(name=name, paused=st.booleans())
    def pause_or_resume_a_seat(self, name, paused):
        if not self.inboxes[name].kicked:
            self.room_fixture.send_control("pause" if paused else "resume", peer=name)
            self.inboxes[name].paused = paused
            if not paused:
                self.release_held_messages(name)

    @rule()
    def kick_or_readmit(self):
        inbox, position = self.inboxes["cyd"], self.agents["cyd"].position
        self.room_fixture.send_control("readmit" if inbox.kicked else "kick", peer="cyd")
        inbox.kicked, inbox.paused = not inbox.kicked, False
        if not inbox.kicked:
            self.release_held_messages("cyd")
            self.agents["cyd"] = self.room_fixture.join_agent("cyd")
            self.agents["cyd"].position = position

    def teardown(self):
        self.pause_or_resume_the_room(False)
        for name in self.get_recipients("all"):
            self.pause_or_resume_a_seat(name, False)
        for name in self.get_recipients("all"):
            while self.get_deliverable(name):
                self.read_inbox(name, lost=False)
            assert self.agents[name].read() == []


def test_the_hub_agrees_with_the_model(create_room_fixture):
    run_state_machine_as_test(
        lambda: Room(create_room_fixture()), settings=settings(max_examples=20, stateful_step_count=50)
    )
