"""Real hosts with a filtered environment, a missing command, or a turn that a stop ended."""

import pytest

from tests.client.host_driver import DONE, TIMEOUT, get_seats, is_listening, run_before_step
from tests.client.hosts.test_terminals import wait_until_turns_end
from tests.client.tcp_proxy import TcpProxy, create_certificate
from tests.support.hosts import CAUCUS
from tests.support.hub import wait_until

pytestmark = pytest.mark.once


def test_gemini_passes_the_key_and_certificate_in_its_environment_to_the_bridge(
    create_host_driver, create_room_fixture
):
    stored_room, environment_room = create_room_fixture(), create_room_fixture()
    agent = create_host_driver("gemini").connect(stored_room)
    certificate = create_certificate(agent.root / "authorities")
    with TcpProxy(environment_room.hub, certificate) as proxy:
        agent.env |= {"CAUCUS_AGENT_KEY": environment_room.key, "CAUCUS_HUB_URL": proxy.url}
        agent.env["SSL_CERT_FILE"] = str(certificate)
        agent.run_turn(agent.make_tool_step("join"))
        assert environment_room.name in agent.run_caucus("doctor").stdout
    assert (list(get_seats(stored_room)), list(get_seats(environment_room))) == ([], ["work"])


def test_gemini_runs_its_tools_when_the_caucus_command_is_missing(create_host_driver, room_fixture):
    agent = create_host_driver("gemini").connect(room_fixture)
    settings_path = agent.work / ".gemini/settings.json"
    settings_path.write_text(settings_path.read_text().replace(CAUCUS, "caucus"))
    agent.run_turn(agent.make_shell_step("ran"))
    assert agent.has_file("ran")


def test_claude_code_wakes_after_a_stop_ended_its_turn(create_host_driver, room_fixture):
    agent = create_host_driver("claude").connect(room_fixture)
    terminal = agent.open_terminal(agent.make_tool_step("join"), DONE)
    wait_until_turns_end(agent)
    wait_until(lambda: is_listening(room_fixture, "work"))

    # The waiter exits to start this turn, and the stop ends the turn before `listen` or a Stop event.
    agent.model.steps[:] = [
        run_before_step(lambda: room_fixture.send_control("stop"), agent.make_shell_step("stopped"))
    ]
    room_fixture.owner_client.post("/speak", to="work", content="First")
    wait_until(lambda: "Stoppedbyalice" in terminal.get_text(), TIMEOUT)

    agent.model.steps[:] = [agent.make_tool_step("listen"), DONE]
    room_fixture.send_control("resume")
    room_fixture.owner_client.post("/speak", to="work", content="SECOND-MESSAGE")
    # This times out before the waiter's IDLE_TIMEOUT elapses.
    agent.wait_for_steps(terminal)
    assert "SECOND-MESSAGE" in agent.model.get_request_text() and not agent.has_file("stopped")
