import json
import subprocess

import pytest

from rooms.models import Claim, Floor
from tests.caucus_site.hub_factory import (
    FORM_FIELDS,
    METRICS_TOKEN,
    SERVERS,
    create_hub,
    create_signed_in_client,
    rebind_room,
    scrape_metrics,
    wait_for_full_scrape,
    wait_for_health,
)
from tests.support.hub import wait_until
from tests.support.mcp import join_over_mcp
from tests.support.waiting import start_long_poll

SETTINGS = {"CAUCUS_METRICS_TOKEN": METRICS_TOKEN, "CAUCUS_ACCESS_LOG": "true"}
LOGGING_SCRIPT = """
import logging
try:
    raise ValueError({text!r})
except ValueError:
    logging.getLogger("some.library").exception("first line\\n%s", {text!r})
"""


@pytest.fixture(scope="module")
def monitored_hub(database, tmp_path_factory):
    with create_hub(tmp_path_factory.mktemp("watched"), SETTINGS, SERVERS["serve"]) as hub:
        yield hub


def test_health_accepts_an_anonymous_request_for_any_host(hub, settings):
    wait_for_health(hub, 200, {"Host": "10.0.0.7"}, database="ok", redis="ok" if settings.BACKEND_ENV else "unused")


def test_metrics_are_off_by_default(hub):
    assert hub.call("GET", "/metrics", METRICS_TOKEN).status_code == 404


def test_metrics_accept_only_their_own_token(monitored_hub, room_fixture):
    for bearer in (None, METRICS_TOKEN[:-1], room_fixture.key, room_fixture.owner_client.bearer):
        assert monitored_hub.call("GET", "/metrics", bearer).status_code == 401


def test_metrics_count_requests_and_room_activity(monitored_hub, room_fixture):
    # A claim or floor left by an earlier test would queue a notice when it expires.
    Claim.objects.all().delete(), Floor.objects.all().delete()
    room_fixture, before = rebind_room(monitored_hub, room_fixture), wait_for_full_scrape(monitored_hub)
    api, web, _ = room_fixture.join_agent("api"), room_fixture.join_agent("web"), room_fixture.join_agent("docs")
    api.say("docs", "one"), api.say("docs", "two"), api.expect_error("POST", "/send")
    api.post("/ask", title="Stack", fields=FORM_FIELDS)
    monitored_hub.http.get("/no/such/page/")
    waiting = start_long_poll(room_fixture, "web", web.read, 25)
    increases = {name: value - before.get(name, 0) for name, value in wait_for_full_scrape(monitored_hub).items()}
    api.say("web", "done"), waiting.result()
    expected = {
        "caucus_requests_total /send 200": 2,
        "caucus_requests_total /send 422": 1,
        "caucus_requests_total pages 404": 1,
        "caucus_request_seconds_count /send": 3,
        "caucus_messages_total": 2,
        "caucus_queued_deliveries": 2,
        "caucus_waiting_forms": 1,
        "caucus_open_waits": 1,
    }
    assert {name: increases[name] for name in expected} == expected
    assert not any(room_fixture.name in name for name in increases)


@pytest.mark.once
def test_the_log_is_json_and_holds_no_credential_or_message(monitored_hub, room_fixture):
    room_fixture, browser = rebind_room(monitored_hub, room_fixture), create_signed_in_client(monitored_hub)
    api, host = room_fixture.join_agent("api"), join_over_mcp(room_fixture, "web")
    api.say("web", "launch codes"), host("say", to="api", content="launch codes"), api.get("/history", query="codes")
    browser.post("/accounts/login/", data={"username": "alice", "password": "hunter2"})
    for path in (f"/{room_fixture.key}", f"/receive?token={api.bearer}", "/accounts/link/?t=hunter2", "/the%0Aend"):
        monitored_hub.http.get(path)
    scrape_metrics(monitored_hub)
    log = wait_until(lambda: "the\\nend" in (text := monitored_hub.log.read_text()) and text)
    lines = [json.loads(line) for line in log.splitlines() if line.startswith("{")]
    expected = {"level": "info", "method": "POST", "path": "/send", "status": 200, "client": "127.0.0.1"}
    assert any(expected.items() <= line.items() for line in lines)
    assert any(line.get("path") == "/the\nend" for line in lines)
    secrets = [room_fixture.key, api.bearer, api.joined["watch_token"], METRICS_TOKEN, *browser.cookies.values()]
    assert [secret for secret in [*secrets, "hunter2", "codes"] if secret in log] == []


@pytest.mark.once
def test_secrets_that_a_library_logs_are_hidden(monitored_hub, room_fixture, settings):
    raw_secrets = [room_fixture.key, room_fixture.owner_client.bearer, settings.SECRET_KEY, METRICS_TOKEN]
    urls = ["redis://:hunter2@cache:6379", "/link/?t=hunter2", "https://chat.example/T0/hunter2hunter2hunter2hunter2"]
    [line] = monitored_hub.run(
        "shell", "-v0", "-c", LOGGING_SCRIPT.format(text=" ".join(raw_secrets + urls))
    ).stderr.splitlines()
    assert [secret for secret in [*raw_secrets, "hunter2"] if secret in line] == []
    assert json.loads(line)["message"].startswith("first line\n[hidden]")
    assert "ValueError: [hidden]" in json.loads(line)["exception"]


@pytest.mark.once
def test_a_full_log_pipe_drops_lines_without_blocking_requests(database, tmp_path):
    hub = create_hub(tmp_path, SETTINGS, SERVERS["serve"], {"caucus_site.monitoring.logs.MAX_QUEUED_LINES": 10})
    with subprocess.Popen(hub.build_command(), env=hub.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:

        def overflow_log_pipe():
            # Three times what a pipe holds.
            assert {hub.http.get("/static" + "/long" * 800).status_code for _ in range(50)} == {404}

        try:
            assert process.stdout.readline().startswith(b"Caucus is at")
            overflow_log_pipe()
            wait_until(lambda: hub.http.get("/version") and b"lines were dropped" in process.stderr.readline())
            overflow_log_pipe()
            process.terminate()
            assert process.wait(15) == 0
        finally:
            process.kill()
