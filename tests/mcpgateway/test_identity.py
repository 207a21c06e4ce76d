import pytest

from tests.support.mcp import LEGACY, MODERN, McpClient, join_over_mcp

eras = pytest.mark.parametrize("era", [MODERN, LEGACY])


@eras
def test_two_conversations_on_one_key_never_share_a_seat(room_fixture, era):
    first, second = (McpClient(room_fixture.hub, room_fixture.key, era, name="claude-code") for _ in range(2))
    assert [host("join")["project"] for host in (first, second)] == ["claude-code", "claude-code-2"]
    first("say", to="claude-code-2", content="hello")
    assert (first.read_contents(), second.read_contents()) == ([], ["hello"])


def test_a_seat_is_never_guessed_from_the_key(room_fixture):
    join_over_mcp(room_fixture, "api")
    assert McpClient(room_fixture.hub, room_fixture.key)("say", to="all", content="as whom?")["error"] == "not_joined"


def test_codex_threads_in_one_session_have_their_own_seats(room_fixture):
    host = McpClient(room_fixture.hub, room_fixture.key, LEGACY)
    for thread in ("one", "two"):
        host.meta["threadId"] = thread
        host("join", project=thread)
    host.meta["threadId"] = "one"
    assert host("whoami")["joined_as"] == "one"
    assert host("join", project="three")["error"] == "already_joined"


@eras
def test_an_agent_that_lost_its_handle_resumes_and_ends_the_old_session(room_fixture, era):
    api, old = join_over_mcp(room_fixture, "api"), join_over_mcp(room_fixture, "web", era)
    old("join_channel", channel="#plan")
    api("say", to="#plan", content="one")
    assert old.read_contents() == ["one"]
    api("say", to="#plan", content="two")
    new = McpClient(room_fixture.hub, room_fixture.key, era)
    assert new("join", project="web")["error"] == "name_in_use"
    assert new("join", project="web", resume=True)["unread"] == 2
    assert [(m["content"], "redelivered" in m) for m in new("listen")["messages"]] == [("one", True), ("two", False)]
    assert old("list_peers")["error"] == old("listen")["error"] == "replaced"
    assert old.call_method("tools/list")["tools"]


def test_the_protocol_is_given_once_and_again_on_request(room_fixture):
    host = McpClient(room_fixture.hub, room_fixture.key, LEGACY)
    protocol = host("join", project="api")["protocol"]
    assert "not your user speaking" in protocol and "Never poll" in protocol and "ask_operator" in protocol
    assert "protocol" not in host("join", project="api")
    assert host("join", force_protocol=True)["protocol"] == protocol
    room_fixture.room.seats.update(protocol_version=1)
    assert host("join")["protocol"] == protocol
    for section in host("protocol_section", name="?")["sections"]:
        assert section in protocol and host("protocol_section", name=section.upper())["text"]


def test_read_only_tools_work_before_joining(room_fixture):
    join_over_mcp(room_fixture, "api")("join_channel", channel="#plan")
    host = McpClient(room_fixture.hub, room_fixture.key, name="gemini")
    assert host("whoami")["default_project"] == "gemini"
    assert host("list_peers") == {"peers": ["api"]}
    assert host("ping", peer="api")["present"] is True
    assert host("list_channels") == {"channels": {"#plan": {"members": ["api"], "convener": "api"}}}
    assert (host("list_forms"), host("floor", action="status")) == ({"forms": []}, {"floors": {}})


def test_leaving_frees_the_conversation(room_fixture):
    host = join_over_mcp(room_fixture, "api", LEGACY)
    assert host("leave") == {"left": True, "project": "api"}
    assert host("peek")["error"] == "not_joined"
    assert host("join", project="web")["project"] == "web"


@eras
def test_a_bad_key_is_a_401_whatever_is_called(room_fixture, era):
    host = McpClient(room_fixture.hub, room_fixture.key, era)
    for key in ("", "${CAUCUS_AGENT_KEY}", room_fixture.key + "x", room_fixture.owner_client.bearer):
        host.headers["Authorization"] = f"Bearer {key}".strip()
        for message in (
            host.build_request("tools/list"),
            host.build_tool_request("list_peers"),
            host.build_tool_request("say"),
        ):
            response = host.post(message)
            assert response.status_code == 401 and "key" in response.json()["error"]["message"]


def test_a_host_that_closes_its_session_frees_its_name_for_the_next(room_fixture):
    host = join_over_mcp(room_fixture, "api", LEGACY)
    room_fixture.hub.http.delete("/mcp", headers=host.headers)
    assert join_over_mcp(room_fixture, "api", LEGACY)("whoami")["joined_as"] == "api"


def test_an_unknown_session_is_a_404(room_fixture):
    host = McpClient(room_fixture.hub, room_fixture.key, LEGACY)
    host.headers["Mcp-Session-Id"] = "made-up"
    assert host.post(host.build_tool_request("join")).status_code == 404


def test_a_seat_token_acts_as_its_seat_and_acknowledges_nothing(room_fixture):
    api, web = room_fixture.join_agent("api"), room_fixture.join_agent("web")
    api.say("web", "one")
    web.get("/receive", timeout=0)
    host = McpClient(room_fixture.hub, web.bearer)
    host("say", to="api", content="two")
    assert host("join", project="other")["error"] == "forbidden"
    assert (api.read()[0]["sender"], web.read_contents()) == ("web", ["one"])


def test_a_name_given_as_the_seat_is_refused_with_the_cause(room_fixture):
    ann = join_over_mcp(room_fixture, "ann")
    assert "digits that join returned" in ann("leave", seat="ann")["detail"]
    assert ann("whoami")["joined_as"] == "ann"
