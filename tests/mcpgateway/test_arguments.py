import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcpgateway.arguments import parse_arguments
from mcpgateway.tools import TOOLS
from tests.support.mcp import LEGACY, MODERN, McpClient, join_over_mcp

pytestmark = pytest.mark.once
FIELDS = [{"key": "go", "label": "Go?", "type": "radio", "options": ["yes", "none"]}]
# The arguments without which a tool does nothing.
MINIMAL_ARGUMENTS = {
    "protocol_section": {"name": "claims"},
    "ping": {"peer": "web"},
    "say": {"to": "web", "content": "hello"},
    "set_status": {"wake": "direct"},
    "join_channel": {"channel": "#plan"},
    "leave_channel": {"channel": "#plan"},
    "set_channel_topic": {"channel": "#plan", "topic": "the plan"},
    "floor": {"action": "status"},
    "ask_operator": {"title": "Go?", "fields": FIELDS},
    "withdraw_form": {"form_id": "1"},
    "listen": {"timeout": 0},
    "claim": {"name": "src"},
    "task": {"action": "list"},
    "file": {"action": "list"},
}
FREE_TEXT_PARAMETERS = {"role", "query", "reason", "tag"}
unknown_names = st.from_regex(r"x_[a-z]{1,8}", fullmatch=True)


@pytest.fixture
def api(room_fixture):
    """A seat with a status and a claim, in a channel with a topic and a pin."""
    host = join_over_mcp(room_fixture, "api")
    host("set_status", status="busy")
    host("claim", name="docs")
    host("set_channel_topic", channel="#plan", topic="the plan", pin=host("say", to="#plan", content="x")["message_id"])
    return host


def get_state(room_fixture):
    seat, channel = room_fixture.room.seats.get(name="api"), room_fixture.room.channels.get(name="#plan")
    return {
        "status": seat.status,
        "topic": channel.topic,
        "is_pinned": channel.pinned_id is not None,
        "is_subscribed": seat.subscriptions.exists(),
        "has_claim": seat.claims.filter(name="docs").exists(),
    }


def draw_placeholders(data, tool):
    placeholders = {}
    for name in tool.parameters:
        if name not in MINIMAL_ARGUMENTS.get(tool.name, {}):
            words = [] if name in FREE_TEXT_PARAMETERS else ["null", "None"]
            placeholders[name] = data.draw(st.sampled_from([None, "", " ", 0, [], {}, False, *words]), label=name)
    return placeholders


@pytest.mark.parametrize("tool", TOOLS.values(), ids=TOOLS)
@settings(max_examples=25)
@given(data=st.data())
def test_placeholders_and_json_text_are_equivalent_to_the_minimal_call(tool, data):
    minimal = MINIMAL_ARGUMENTS.get(tool.name, {})
    encoded = {name: json.dumps(value) if isinstance(value, list) else value for name, value in minimal.items()}
    parsed = parse_arguments(tool, draw_placeholders(data, tool) | encoded | {"wait_for_previous": True})
    assert (parsed.ignored, parsed.error) == ([], "")
    # wait=0 is kept, and equals the default.
    assert {"wait": 0} | parsed.data == {"wait": 0} | {
        tool.field_names.get(n, n): value for n, value in minimal.items()
    }


def test_no_tool_erases_state_or_hides_an_unknown_argument(room_fixture, api):
    room_fixture.join_agent("web")
    expected_state = get_state(room_fixture)

    @settings(max_examples=6)
    @given(st.data(), unknown_names, st.sampled_from(["x", "", 7, ["a"], None]), st.booleans())
    def check_all_tools(data, unknown_name, value, is_minimal):
        for tool in TOOLS.values():
            arguments = draw_placeholders(data, tool) | api.seat | {unknown_name: value}
            if is_minimal or not tool.clearable_arguments:
                arguments |= MINIMAL_ARGUMENTS.get(tool.name, {})
            result = api(tool.name, **arguments)
            assert result["ignored"] == [unknown_name], tool.name
            assert all(name in result["hint"] for name in tool.schema["properties"])
            assert "error" not in result or tool.is_destructive or (tool.clearable_arguments and not is_minimal), result
        assert get_state(room_fixture) == expected_state

    check_all_tools()


@pytest.mark.parametrize(
    ("tool", "arguments", "changes"),
    [
        ("set_status", {}, {"status": ""}),
        ("set_status", {"status": "", "wake": ""}, {"status": ""}),
        ("set_status", {"status": "", "wake": "direct"}, {}),
        ("set_status", {"status": "null", "wake": "direct"}, {}),
        ("set_status", {"status": "", "text": "testing"}, {"status": "testing"}),
        ("set_status", {"doing": "testing"}, {}),
        ("set_channel_topic", {"channel": "#plan"}, {"topic": ""}),
        ("set_channel_topic", {"channel": "#plan", "topic": "", "pin": None}, {"topic": ""}),
        ("set_channel_topic", {"channel": "#plan", "pin": 0}, {"is_pinned": False}),
        ("set_channel_topic", {"channel": "#plan", "pin": "0", "topic": "null"}, {"is_pinned": False}),
        ("set_channel_topic", {"channel": "#plan", "topic": "new", "pin": 0}, {"topic": "new"}),
        ("set_channel_topic", {"channel": "#plan", "topic": "", "pin": 0}, {}),
        ("set_channel_topic", {"channel": "#plan", "subject": "new"}, {}),
        ("leave", {"channel": "#plan"}, {}),
    ],
)
def test_a_value_is_cleared_only_on_purpose(room_fixture, api, tool, arguments, changes):
    expected_state = get_state(room_fixture) | changes
    result = api(tool, **arguments)
    assert get_state(room_fixture) == expected_state
    assert changes or result.get("status") == "busy" or api.result["isError"]


@pytest.mark.parametrize("era", [MODERN, LEGACY])
def test_guessed_names_and_json_text_are_understood(room_fixture, era):
    web, qa = room_fixture.join_agent("web"), McpClient(room_fixture.hub, room_fixture.key, era)
    assert qa("join", name="qa")["project"] == "qa"
    sent = qa("say", recipient="web", message="none", tags='["api"]', payload='{"a": 1}', idempotency_key="null")
    assert "ignored" not in sent
    qa("say", to="web", content="[1]", tags="db, ui", replyTo=sent["message_id"], idempotency_key="null")
    first, second = web.read()
    assert (first["content"], first["tags"], first["payload"]) == ("none", ["api"], {"a": 1})
    assert (second["content"], second["tags"], second["reply_to"]) == ("[1]", ["db", "ui"], first["seq"])
    form_field = {"name": "go", "label": "Go?", "type": "radio", "choices": '["yes", "none"]', "default": "yes"}
    assert qa("ask_operator", title="Go?", fields=json.dumps([form_field]))["ignored"] == ["fields[0].default"]
    assert qa("list_forms")["forms"][0]["fields"] == FIELDS


def test_an_ambiguous_argument_is_reported_and_not_guessed(room_fixture):
    api, web = join_over_mcp(room_fixture, "api"), room_fixture.join_agent("web")
    assert api("say", channel="web", content="for the channel")["ignored"] == ["channel"]
    assert api("say", to="web", content="one", text="two", colour="red")["ignored"] == ["text", "colour"]
    assert web.read_contents() == ["one"]
    assert api("say", to="wbe", content="x", urgent=True)["hint"].startswith("Not delivered")


def test_listen_with_after_zero_returns_unread_messages(room_fixture):
    api, web = room_fixture.join_agent("api"), join_over_mcp(room_fixture, "web")
    for content in ("one", "two"):
        api.say("web", content)
        assert web.read_contents(after=0) == [content]


def test_rejected_arguments_still_report_a_stop(room_fixture, api):
    room_fixture.send_control("stop")
    assert api("set_status", doing="x")["stop"] is True


def test_rejected_arguments_still_report_an_invalid_key(api):
    api.headers["Authorization"] += "x"
    assert api.post(api.build_tool_request("set_status", doing="x")).status_code == 401
