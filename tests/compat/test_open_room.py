"""CAUCUS_OPEN_ROOM lets in clients that can send no key, such as those of caucus-mcp 2.4.0."""

import pytest

from tests.compat.stock import StockClients, wait_for_exit
from tests.support.hub import Hub

pytestmark = pytest.mark.once


def test_the_keyless_clients_of_2_4_0_talk_in_the_open_room(open_hub, tmp_path):
    with StockClients("caucus-mcp==2.4.0", open_hub, tmp_path) as stock:
        bob, ann = stock.start_connector(), stock.start_bridge()
        ann("join", project="ann")
        bob.join("bob")
        assert ann("list_peers")["peers"] == ["ann", "bob"]
        assert ann("say", content="hello, all")["delivered_to"] == ["bob"]
        assert bob.join_channel("#plan") is True
        ann("say", to="#plan", content="a plan")
        assert bob.read_contents() == ["hello, all", "a plan"]
        assert bob.take_floor("all", "news")["ok"]
        assert ann("floor", action="status")["floors"]["all"]["holder"] == "bob"
        assert ann.read_contents() == ["bob took the floor of all."]
        bob.send("ann", "the news")
        output, status = wait_for_exit(stock.start_watcher(ann("watch_command")["command"]))
        assert status == 0 and output.startswith("[caucus] msg bob -> ann: the news")


def test_the_open_room_rejects_unauthorized_requests(open_hub):
    assert open_hub.call("GET", "/whoami").json()["room"] == "lobby"
    assert open_hub.call("POST", "/control", action="stop").status_code == 403
    assert open_hub.call("GET", "/export").status_code in (401, 403)
    assert open_hub.call("GET", "/peers", "ck1_wrong").status_code == 401


@pytest.mark.parametrize(
    ("command", "env"),
    [
        (["runserver", "0.0.0.0:{port}"], {}),
        (["serve", "--host", "0.0.0.0", "--port", "{port}"], {}),
        (["serve", "--port", "{port}"], {"CAUCUS_PUBLIC_URL": "https://hub.example.com"}),
    ],
)
def test_a_non_loopback_hub_rejects_an_open_room(tmp_path, command, env):
    hub = Hub(tmp_path, {"CAUCUS_OPEN_ROOM": "lobby", **env})
    result = hub.run(*(part.format(port=hub.port) for part in command))
    assert result.returncode != 0
    assert "CAUCUS_OPEN_ROOM" in result.stderr and "loopback" in result.stderr
