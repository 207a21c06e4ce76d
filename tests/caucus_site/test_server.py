"""Starting and stopping, and settings that cannot be right."""

import os
import signal

import psutil
import psycopg
import pytest

from tests.caucus_site.hub_factory import SERVERS, create_hub, open_socket, rebind_room, run_failing_command
from tests.support.hub import Hub, reserve_port
from tests.support.services import Postgres
from tests.support.waiting import start_long_poll

pytestmark = pytest.mark.once


@pytest.mark.parametrize("name", SERVERS)
def test_sigterm_answers_open_waits_and_exits_cleanly(tmp_path, room_fixture, name):
    with create_hub(tmp_path, serve=SERVERS[name]) as hub, open_socket(hub):
        room_fixture = rebind_room(hub, room_fixture)
        web = room_fixture.join_agent("web")
        waiting = start_long_poll(room_fixture, "web", web.read, 25)
        hub.process.send_signal(signal.SIGTERM)
        assert waiting.result(15) == []
        assert hub.process.wait(15) == 0
    assert '"error"' not in hub.log.read_text()


def test_several_workers_without_redis_are_rejected_with_the_reason(tmp_path):
    assert "need REDIS_URL: Redis is how" in run_failing_command(Hub(tmp_path), "serve", "--workers", 2)


def test_a_port_in_use_is_named(tmp_path, hub):
    assert f"port {hub.port}: Address already in use" in run_failing_command(Hub(tmp_path), "serve", "--port", hub.port)


def test_an_unreachable_database_is_reported_without_its_password(tmp_path):
    hub = Hub(tmp_path, {"DATABASE_URL": f"postgres://caucus:hunter2@127.0.0.1:{reserve_port()}/caucus"})
    stderr = run_failing_command(hub, "serve", "--port", hub.port)
    assert "DATABASE_URL" in stderr and "Connection refused" in stderr and "hunter2" not in stderr


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("CAUCUS_PUBLIC_URL", "hub.example.com"),
        ("CAUCUS_PUBLIC_URL", "https://example.com/caucus"),
        ("CAUCUS_METRICS_TOKEN", "hunter2"),
        ("CAUCUS_TRUSTED_PROXIES", "proxy"),
        ("CAUCUS_ACCESS_LOG", "ture"),
        ("CAUCUS_DATA_DIR", os.devnull),
        ("DATABASE_URL", "mysql://caucus:hunter2@127.0.0.1/caucus"),
        ("DATABASE_URL", "postgres://caucus:hunter2/x@127.0.0.1/caucus"),
        ("REDIS_URL", ":hunter2@127.0.0.1"),
    ],
)
def test_an_invalid_setting_is_named_in_the_startup_error(tmp_path, name, value):
    stderr = run_failing_command(Hub(tmp_path, {name: value}), "check")
    assert stderr.startswith(f"{name}: ") and "hunter2" not in stderr


def test_check_deploy_is_clean_with_a_public_url(tmp_path):
    hub = Hub(tmp_path, {"CAUCUS_PUBLIC_URL": "https://hub.example.com"})
    assert "no issues" in hub.run_management_command("check", "--deploy", "--fail-level", "WARNING")


def test_an_unknown_path_is_a_page_for_a_browser_and_json_for_a_program(hub):
    page, response = hub.http.get("/peers/", headers={"Accept": "text/html,*/*;q=0.8"}), hub.http.post("/send/")
    assert (page.status_code, page.headers["Content-Type"]) == (404, "text/html; charset=utf-8")
    assert (response.status_code, response.json()["error"]) == (404, "unknown_path")


def test_the_released_admin_urls_redirect_to_the_rooms_app(hub):
    assert hub.http.get("/admin/operations/webhook/").headers["Location"] == "/admin/rooms/webhook/"


def test_by_default_the_hub_serves_loopback_from_a_private_directory(hub, settings):
    connections = psutil.Process(hub.process.pid).net_connections()
    assert {connection.laddr.ip for connection in connections if connection.status == psutil.CONN_LISTEN} == {
        "127.0.0.1"
    }
    files = [settings.DATA_DIR, settings.DATA_DIR / "secret-key", *settings.DATA_DIR.glob("caucus.sqlite3*")]
    assert {file.stat().st_mode & 0o077 for file in files} == {0}


@pytest.mark.parametrize("encoding", ["LATIN1", "UTF8"])
def test_a_database_that_lacks_unicode_is_rejected_with_a_createdb_hint(tmp_path, encoding):
    with Postgres() as server:
        with psycopg.connect(server.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE latin ENCODING {encoding} LOCALE 'C' TEMPLATE template0")
        hub = Hub(tmp_path, {"DATABASE_URL": f"{server.url.rpartition('/')[0]}/latin"})
        for command in (["serve", "--port", hub.port], ["restore", "-"]):
            assert f"encoding {encoding} and the locale C. Make one with `createdb" in run_failing_command(
                hub, *command
            )
