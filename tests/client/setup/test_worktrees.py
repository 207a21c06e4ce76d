"""One `caucus setup` applies to every checkout of a repository."""

import json
import shutil

import pytest

from tests.client.commands.test_doctor import get_doctor_failure, get_passing_doctor_report
from tests.client.scenarios import add_worktree, issue_key, rotate_key, run_git
from tests.support.hosts import write_file

pytestmark = pytest.mark.once


def get_room_name(machine, directory):
    """The room that `caucus doctor` reports in `directory`, or None if it finds no key."""
    output = machine.run_caucus("doctor", cwd=directory).stdout
    return output.partition(" in the room ")[2].partition(" ")[0] or None


def test_setup_in_a_worktree_stores_the_key_for_all_checkouts_and_uninstall_reverts_it(machine, room_fixture):
    main_directory, sibling = machine.work, add_worktree(machine, "sibling")
    machine.work = add_worktree(machine, "first")
    machine.run_setup(room_fixture, "--host=claude", "--host=gemini")
    (added_later := add_worktree(machine, "later") / "src").mkdir()
    assert {get_room_name(machine, path) for path in (main_directory, sibling, added_later)} == {room_fixture.name}
    assert "ok   Gemini CLI" in machine.run_caucus("doctor", "--host=gemini", cwd=sibling).stdout
    assert "ok   Claude Code" in machine.run_caucus("doctor", "--host=claude", cwd=added_later.parent).stdout

    assert machine.run_caucus("setup", "--uninstall", cwd=sibling).returncode == 0
    remaining = {path.name for path in machine.root.rglob("*") if path.is_file() and ".git" not in path.parts}
    assert remaining == {"keys.json", ".gitignore"} and get_room_name(machine, main_directory) is None


def test_a_worktree_can_have_its_own_room_and_an_unlisted_copy_gets_no_key(machine, create_room_fixture):
    main_room, worktree_room = create_room_fixture(), create_room_fixture()
    main_directory, worktree = machine.work, add_worktree(machine, "feature")
    machine.run_setup(main_room, "--host=none")
    machine.work = worktree
    machine.run_setup(worktree_room, "--host=none")
    copy = shutil.copytree(worktree, machine.root / "copy")
    room_names = [get_room_name(machine, path) for path in (main_directory, worktree, copy)]
    assert room_names == [main_room.name, worktree_room.name, None]


def test_a_key_stored_for_one_worktree_only_applies_to_the_others(machine, room_fixture):
    """The released version wrote this keys.json. The repository is bare, so it has no main checkout."""
    add_worktree(machine, "unused")
    run_git(machine, "clone", "--bare", ".", machine.root / "bare.git")
    machine.work = machine.root / "bare.git"
    for name in ("one", "two"):
        run_git(machine, "worktree", "add", machine.root / name)
    write_file(
        machine.home / ".caucus/keys.json",
        {str(machine.root / "one"): {"hub": room_fixture.hub.url, "key": room_fixture.key}},
    )
    assert get_room_name(machine, machine.root / "two") == room_fixture.name


def test_setup_reports_each_key_that_it_stores_or_replaces(machine, room_fixture):
    assert f"stored the key for {machine.work}" in machine.run_setup(room_fixture, "--host=gemini")
    assert "stored the global key" in machine.run_setup(room_fixture, "--host=none", "--global")
    assert "already stored" in machine.run_setup(room_fixture, "--host=gemini")

    rotate_key(room_fixture)
    output = machine.run_setup(room_fixture, "--host=gemini")
    assert f"replaced the key for {machine.work}" in output and "replaced the global key" in output
    assert "join again" in output and "Gemini CLI: settings unchanged" in output

    room_fixture.key = issue_key(room_fixture)
    output = machine.run_setup(room_fixture, "--host=none")
    assert "until you restart it" in output and "global" not in output


def test_setup_adds_missing_variables_to_existing_entries_and_keeps_the_users(machine, room_fixture):
    entry = {"command": "caucus", "args": ["bridge"]}
    write_file(
        gemini := machine.work / ".gemini/settings.json", {"mcpServers": {"caucus": entry | {"env": {"A": "b"}}}}
    )
    codex = machine.work / ".codex/config.toml"
    write_file(
        codex, '[mcp_servers.caucus]\ncommand = "caucus"\nargs = ["bridge"]\nenv_vars = ["MINE", "HTTPS_PROXY"]\n'
    )
    machine.run_setup(room_fixture, "--host=gemini", "--host=codex")
    assert {"A", "CAUCUS_AGENT_KEY"} <= json.loads(gemini.read_text())["mcpServers"]["caucus"]["env"].keys()
    assert [codex.read_text().count(f'"{name}"') for name in ("MINE", "HTTPS_PROXY", "https_proxy")] == [1, 1, 1]


def test_doctor_names_the_file_and_the_key_that_codex_uses_in_a_worktree(create_host_driver, room_fixture):
    agent = create_host_driver("codex")
    hooks_path, agent.work = agent.work / ".codex/hooks.json", add_worktree(agent, "feature")
    agent.connect(room_fixture)
    hooks_path.unlink()
    assert f"{hooks_path} lacks the current hooks. Run `caucus setup --host codex`" in get_doctor_failure(agent)
    agent.run_caucus("setup", "--host", "codex")
    assert "Codex trusts the hooks" in get_passing_doctor_report(agent)
    assert "Codex ignores CAUCUS_HUB_URL and CAUCUS_AGENT_KEY" in get_doctor_failure(
        agent, CAUCUS_AGENT_KEY=issue_key(room_fixture)
    )
