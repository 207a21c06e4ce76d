"""Each real host's editing tool, on a file that another seat has claimed."""

import pytest

from tests.client.host_driver import DONE

pytestmark = pytest.mark.once


@pytest.mark.parametrize("host", ["claude", "codex", "gemini"])
def test_edit_of_a_claimed_file_is_denied(create_host_driver, room_fixture, host):
    agent = create_host_driver(host).connect(room_fixture)
    agent.run("git", "-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "--allow-empty", "-m", "Start")
    root_commit = agent.run("git", "rev-parse", "HEAD").stdout.strip()
    room_fixture.join_agent("peer", repository=root_commit).post("/claims", name="claimed.*")
    room_fixture.join_agent("stranger", repository="another").post("/claims", name="free.txt")
    agent.run_turn(
        agent.make_tool_step("join"), agent.make_edit_step("claimed.txt"), agent.make_edit_step("free.txt"), DONE
    )
    assert "[caucus] peer has claimed claimed.txt. This edit did not run." in agent.model.get_request_text(2)
    assert (agent.has_file("claimed.txt"), agent.has_file("free.txt")) == (False, True)
