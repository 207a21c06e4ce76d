"""The unchanged clients of caucus-mcp 5.1.0 work through this hub."""

import pytest

from tests.compat.stock import StockClients, wait_for_exit
from tests.support import tools, waiting
from tests.support.hub import wait_until

pytestmark = pytest.mark.once

FIELDS = [
    {"key": "day", "label": "Which day?", "type": "radio", "options": ["Monday", "Friday"], "required": True},
    {"key": "parts", "label": "Which parts?", "type": "checkbox", "options": ["api", "ui"], "allow_other": True},
]


@pytest.fixture
def stock(hub, room_fixture, tmp_path):
    with StockClients(tools.PEER, hub, tmp_path, room_fixture.key) as stock:
        yield stock


def wait_until_listening(room_fixture, name):
    wait_until(lambda: waiting.is_listening(room_fixture, name))


def test_the_bridge_the_watcher_and_the_connector_hold_a_conversation(room_fixture, stock):
    bob, ann = stock.start_connector(), stock.start_bridge()
    joined = ann("join", project="ann")
    assert bob.join("bob")["protocol_text"] == joined["protocol"] == bob.call("fetch_protocol")["text"]
    assert ann("whoami")["joined_as"] == "ann"
    assert ann("protocol_section", name="channels")["text"] == bob.call("fetch_protocol_section", "channels")["text"]
    assert ann("list_peers")["peers"] == bob.call("peers") == ["ann", "bob"]
    assert bob.call("register", "ann", None)["raised"] == "NameInUseError"
    ann("set_status", status="writing")
    bob.set_status("reviewing")
    assert (bob.call("ping", "ann")["status"], ann("ping", peer="bob")["status"]) == ("writing", "reviewing")

    # The watcher does not repeat a message that listen returned, and vice versa.
    assert bob.send("ann", "one")["delivered_to"] == ["ann"]
    assert ann("peek")["last"]["preview"] == "one"
    assert ann.read_contents() == ["one"]
    command = ann("watch_command")["command"]
    assert "--token-file" in command
    watcher = stock.start_watcher(command)
    wait_until_listening(room_fixture, "ann")
    ann("say", to="all", content="my own broadcast")
    bob.send("ann", "два\n三")
    output, status = wait_for_exit(watcher)
    assert (status, output.count("[caucus] msg")) == (0, 1)
    assert "[caucus] msg bob -> ann: два\n三" in output
    # As with caucus-mcp's hub, the bridge gets one error after the watcher takes its lease.
    assert ann.try_call("listen", timeout=0.05)["error"] == "already_listening"
    assert ann.read_contents() == []
    assert bob.peek()["pending"] == 1
    assert bob.read_contents() == ["my own broadcast"]
    assert ann("say", to="bbo", content="a typo")["missed"] == ["bbo"]

    ann("join_channel", channel="#plan")
    ann("set_channel_topic", channel="#plan", topic="The release")
    assert bob.set_channel_topic("#plan", "mine") == "REJECTED"
    assert bob.join_channel("#plan") == "OK"
    assert ann("list_channels")["channels"] == bob.call("channels")
    assert bob.call("channels")["#plan"]["members"] == ["ann", "bob"]

    assert ann("floor", action="take", scope="#plan", reason="the outline")["holder"] == "ann"
    assert bob.send("#plan", "but")["floor_holder"] == "ann"
    assert bob.raise_hand("#plan")["position"] == 1
    assert bob.lower_hand("#plan")["ok"]
    assert bob.take_floor("#plan", "an objection")["position"] == 1
    ann("say", to="#plan", content="the outline")
    assert ann("floor", action="pass", scope="#plan")["passed_to"] == "bob"
    assert [message["kind"] for message in bob.read()["messages"]] == ["system", "message", "system"]
    assert ann.try_call("say", to="#plan", content="also")["held_by"] == "bob"
    # Both send no credential with this one call.
    assert "401" in bob.call("floors")["text"]
    assert "401" in ann.try_call("floor", action="status")["detail"]
    assert bob.drop_floor("#plan")["released"]
    assert ann.read_contents() == ["The floor of #plan is free."]

    form = ann("ask_operator", title="The date", fields=FIELDS, to="#plan")["form_id"]
    assert [open_form["id"] for open_form in ann("list_forms")["forms"]] == [bob.call("list_forms")[0]["id"]] == [form]
    answers = {"day": "Friday", "parts": ["api", "docs"]}
    room_fixture.owner_client.post("/forms/answer", form_id=form, answers=answers)
    (answer,) = ann("listen", timeout=5)["messages"]
    assert (answer["kind"], answer["origin"], answer["meta"]["answers"]) == ("answer", "operator", answers)
    assert bob.read_contents() == [answer["content"]] == [decision["answer_summary"] for decision in bob.decisions()]
    assert ann("decisions")["decisions"][0]["status"] == "answered"
    room_fixture.owner_client.post(
        "/forms/answer", form_id=bob.ask_operator("all", "More?", FIELDS)["form_id"], reject=True
    )
    assert bob.read()["messages"][0]["meta"]["status"] == "cancelled"
    assert len(ann.read_contents()) == 1

    # The operator's message is delivered first. Acknowledging it must not acknowledge the paused message's lower seq.
    room_fixture.send_control("pause")
    bob.send("ann", "held")
    room_fixture.owner_client.post("/speak", to="ann", content="wait a moment")
    paused = ann("listen", timeout=5)
    assert (paused["mode"], [message["content"] for message in paused["messages"]]) == ("paused", ["wait a moment"])
    assert ann.read_contents() == []
    room_fixture.send_control("resume")
    assert ann.read_contents() == ["held"]
    room_fixture.send_control("interrupt", peer="bob")
    assert bob.read()["commands"] == ["interrupt"]

    watcher = stock.start_watcher(command)
    wait_until_listening(room_fixture, "ann")
    room_fixture.send_control("stop")
    output, status = wait_for_exit(watcher)
    assert (status, output[:13]) == (0, "[caucus] STOP")
    assert ann.try_call("listen", timeout=0.05)["error"] == "already_listening"
    assert ann("listen", timeout=5)["stop"] and bob.read()["stop"]
    assert ann.try_call("say", to="bob", content="more")["stopped"] and bob.send("ann", "more")["stopped"]
    room_fixture.send_control("resume")
    assert not ann("listen", timeout=0.05)["stop"] and not bob.read()["stop"]

    ann("leave_channel", channel="#plan")
    assert bob.leave_channel("#plan") == "OK"
    ann("leave")
    bob.leave()
    assert room_fixture.key_client.get("/peers")["peers"] == []
    assert ann.used_tools == {tool["name"] for tool in ann.call_rpc("tools/list")["tools"]}


def test_the_watcher_redeems_a_ticket_once(hub, room_fixture, stock):
    ann = room_fixture.join_agent("ann")
    command = f"caucus-watch --hub {hub.url} --ticket {ann.post('/watch-ticket')['ticket']}"
    room_fixture.owner_client.post("/speak", to="ann", content="hello")
    output, status = wait_for_exit(stock.start_watcher(command))
    assert status == 0 and output.startswith("[caucus] msg human -> ann: hello")
    assert ann.read() == []
    output, status = wait_for_exit(stock.start_watcher(command))
    assert status == 1 and output.startswith("[caucus] TICKET REJECTED")


def test_the_bridge_pushes_messages_in_channel_mode(room_fixture, stock):
    ann, bob = stock.start_bridge(CAUCUS_CLAUDE_CHANNEL="1", CAUCUS_PUSH_SETTLE="0.1"), room_fixture.join_agent("bob")
    ann("join", project="ann")
    assert ann("confirm_delivery", nonce=ann.read_event()["meta"]["nonce"])["state"] == "live"
    seq = bob.say("ann", "pushed to you")["seq"]
    assert "pushed to you" in ann.read_event()["content"]
    wait_until(lambda: bob.get("/receipts", seq=seq)["read"] == ["ann"])
    room_fixture.send_control("stop")
    assert "stopped the room" in ann.read_event()["content"]


def test_the_clients_recover_from_a_hub_crash(hub, room_fixture, stock):
    bob, ann = stock.start_connector(), stock.start_bridge()
    bob.join("bob")
    ann("join", project="ann")
    ann("say", to="bob", content="before")
    watcher = stock.start_watcher(ann("watch_command")["command"])
    wait_until_listening(room_fixture, "ann")
    hub.kill()
    try:
        assert ann.try_call("say", to="bob", content="during")["error"] == "hub_unreachable"
    finally:
        hub.start()
    assert "note" not in ann("say", to="bob", content="after")
    assert bob.read_contents() == ["before", "after"]
    bob.send("ann", "still there?")
    output, status = wait_for_exit(watcher)
    assert status == 0 and output.startswith("[caucus] msg bob -> ann: still there?")


def test_the_bridge_cannot_undo_a_kick(room_fixture, stock):
    ann = stock.start_bridge()
    ann("join", project="ann")
    watcher = stock.start_watcher(ann("watch_command")["command"])
    wait_until_listening(room_fixture, "ann")
    room_fixture.send_control("kick", peer="ann")
    output, status = wait_for_exit(watcher)
    assert status == 1 and output.startswith("[caucus] SESSION EXPIRED")
    # This call gets a 401, at which the bridge registers again by itself.
    assert ann.try_call("say", to="all", content="back again")["error"] == "session_expired"
    assert "An operator removed ann" in ann.try_call("join", project="ann")["note"]
    ann("leave")
    assert "an operator must admit ann-2" in ann.try_call("join", project="ann-2")["note"]
    assert room_fixture.key_client.get("/peers")["peers"] == []
    assert "back again" not in [message["content"] for message in room_fixture.owner_client.get("/feed")["messages"]]

    room_fixture.send_control("readmit", peer="ann")
    assert ann("join", project="ann")["joined"]
