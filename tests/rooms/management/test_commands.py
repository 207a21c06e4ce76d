import stat

import pytest
from django.core.management import CommandError, call_command

from tests.support.hub import AgentClient, Hub
from tests.support.waiting import start_long_poll


@pytest.mark.once
def test_addkey_works_before_the_first_run_and_keeps_the_data_private(tmp_path):
    hub = Hub(tmp_path)
    key = hub.run_management_command("addkey", "carol", "Main")
    assert key.startswith("ck") and key.split() == [key]
    with hub:
        assert AgentClient(hub, key, "api").joined["room"] == "main"
        assert "rate 2 a second, burst 10, loop guard 200\nmembers: carol (operator)" in hub.run_management_command(
            "room", "main"
        )
        for name in ("", "secret-key", "caucus.sqlite3", "caucus.sqlite3-wal"):
            assert stat.S_IMODE((tmp_path / "data" / name).stat().st_mode) & 0o077 == 0
    assert not any(key.encode() in file.read_bytes() for file in (tmp_path / "data").iterdir() if file.is_file())


def test_the_room_command_reaches_a_running_hub(room_fixture):
    api, web = room_fixture.join_agent("api"), room_fixture.join_agent("web")
    waiting = start_long_poll(room_fixture, "web", web.expect_error, "GET", "/receive")
    output = call_command(
        "room", room_fixture.name, "--kick", "web", "--rate", "0.01", "--burst", "1", "--loop-guard", "0"
    )
    assert "web (alice): kicked" in output and "loop guard off" in output
    assert waiting.result(timeout=15)["error"] == "kicked"
    api.say("all", "one")
    assert api.expect_error("POST", "/send", to="all", content="two")["status"] == 429
    waiting = start_long_poll(room_fixture, "api", api.read_contents, 20)
    call_command("room", room_fixture.name, "--mode", "stopped")
    assert waiting.result(timeout=15) == ["stop"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--rate", "0"], "rate"),
        (["--rate", "nan"], "rate"),
        (["--burst", "-1"], "burst"),
        (["--mode", "paused", "--kick", "nobody"], "nobody"),
    ],
)
def test_an_invalid_room_command_is_rejected_with_its_cause(room_fixture, arguments, cause):
    with pytest.raises(CommandError, match=cause):
        call_command("room", room_fixture.name, *arguments)
    assert f"{room_fixture.name}: running\nrate 1000000 " in call_command("room", room_fixture.name)


@pytest.mark.parametrize(
    ("user", "room", "cause"), [("hub", "main", "hub"), ("a b", "main", "username"), ("dan", "a/b", "name")]
)
def test_addkey_refuses_a_bad_name(database, user, room, cause):
    with pytest.raises(CommandError, match=cause):
        call_command("addkey", user, room)


@pytest.mark.once
def test_the_migrations_match_the_models(database):
    call_command("makemigrations", "--check", "--dry-run")
