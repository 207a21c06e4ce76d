"""The plugin folder, under Claude Code's format and under Agent Plugins 1.0.0."""

import json

import pytest

from caucus_client.hosts.claude import ClaudeCode
from caucus_client.installation import get_client_version
from tests.client.host_driver import get_seats, run_before_step
from tests.support.hosts import CAUCUS
from tests.support.tools import ROOT, install_python_packages

pytestmark = pytest.mark.once
PLUGIN = ROOT / "caucus_client/plugin"
VALIDATION_SCRIPT = """
import agent_plugins, json, sys
plugin = agent_plugins.Plugin(sys.argv[1])
issues = [str(issue) for issue in (*plugin.manifest.issues, *plugin.mcp.issues)]
print(json.dumps([issues, list(plugin.mcp.servers), [skill.path.name for skill in plugin.skills]]))
"""


def read_plugin_json(name):
    return json.loads((PLUGIN / name).read_text())


def run_host_command(agent, *arguments):
    result = agent.run(agent.program, *arguments)
    assert result.returncode == 0, result.stdout + result.stderr


def install_command_and_key(agent, room_fixture):
    (agent.root / "bin/caucus").symlink_to(CAUCUS)
    agent.run_setup(room_fixture, "--global", "--host", "none")
    return agent


def test_plugin_hooks_match_those_of_setup():
    assert read_plugin_json(".claude-plugin/hooks.json") == {"hooks": ClaudeCode().build_hooks("caucus")}


def test_plugin_version_matches_the_client():
    assert (
        read_plugin_json("plugin.json")["version"]
        == read_plugin_json(".claude-plugin/plugin.json")["version"]
        == get_client_version()
    )


def test_claude_code_enforces_a_stop_through_the_plugin(create_host_driver, room_fixture):
    agent = install_command_and_key(create_host_driver("claude"), room_fixture)
    for directory in (PLUGIN, ROOT):
        run_host_command(agent, "plugin", "validate", "--strict", directory)
    run_host_command(agent, "plugin", "marketplace", "add", ROOT)
    run_host_command(agent, "plugin", "install", "caucus@caucus")
    agent.build_command = lambda: [agent.program, "--allowedTools=Bash,mcp__plugin_caucus_caucus"]
    stopped = run_before_step(lambda: room_fixture.send_control("stop"), agent.make_shell_step("stopped"))
    agent.run_turn(agent.make_tool_step("join", "plugin_caucus_caucus"), agent.make_shell_step("running"), stopped)
    assert list(get_seats(room_fixture)) == ["work"] and "caucus:caucus" in agent.model.get_request_text()
    assert agent.has_file("running") and not agent.has_file("stopped")
    assert "Claude Code: the plugin is enabled" in agent.run_caucus("doctor").stdout


def test_codex_joins_through_the_validated_plugin(create_host_driver, room_fixture):
    agent = install_command_and_key(create_host_driver("codex"), room_fixture)
    result = agent.run(install_python_packages("agent-plugins==0.2.4") / "python", "-c", VALIDATION_SCRIPT, PLUGIN)
    assert json.loads(result.stdout or "0") == [[], ["caucus"], ["caucus"]], result.stderr

    config = agent.home / ".codex/config.toml"
    config.write_text(config.read_text().replace("plugins = false", "plugins = true"))
    # With plugins on, Codex would fetch its own catalogue. The scripted model refuses to be its proxy.
    agent.env |= {"HTTPS_PROXY": agent.model.url, "https_proxy": agent.model.url, "NO_PROXY": "127.0.0.1"}
    run_host_command(agent, "plugin", "marketplace", "add", ROOT)
    run_host_command(agent, "plugin", "add", "caucus@caucus")
    agent.run_turn(agent.make_tool_step("join", project="api"))
    assert list(get_seats(room_fixture)) == ["api"], agent.log.read_text()
    assert "its plugin has no hooks" in agent.run_caucus("doctor").stdout
    assert not (agent.home / ".caucus/conversations").exists()
