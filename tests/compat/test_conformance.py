"""The MCP project's conformance suite, which can send no key, against the open room."""

import json
import os
import subprocess

import pytest

from tests.support import tools
from tests.support.mcp import LEGACY, MODERN

pytestmark = pytest.mark.once

SUITE = "@modelcontextprotocol/conformance@0.2.0-alpha.12"
COMMON_SCENARIOS = ["tools-list", "prompts-list", "dns-rebinding-protection", "server-sse-multiple-streams"]
SCENARIOS = {
    LEGACY: [*COMMON_SCENARIOS, "server-initialize", "ping", "server-session-lifecycle"],
    MODERN: [*COMMON_SCENARIOS, "http-header-validation", "server-stateless", "caching"],
}
# These call tools that only the suite's own example server has, or ask for resources, which the hub does not offer.
INAPPLICABLE = {
    "server-stateless": {
        "sep-2575-server-rejects-undeclared-capability",
        "sep-2575-missing-capability-http-400",
        "sep-2575-http-server-no-independent-requests-on-stream",
        "sep-2575-server-no-log-without-loglevel",
    },
    "caching": {"sep-2549-resources-list-caching-hints", "sep-2549-resources-templates-list-caching-hints"},
}


def run_scenario(hub, revision, scenario, directory):
    """Run `scenario` at the protocol `revision`, and return the message of each check that failed or warned."""
    command = [
        tools.require_program("node"),
        tools.install_npm_packages(SUITE) / ".bin/conformance",
        "server",
        "-o",
        directory,
    ]
    command += ["--url", f"{hub.url}/mcp", "--scenario", scenario, "--spec-version", revision]
    result = subprocess.run(
        command, env={"HOME": directory, "PATH": os.defpath}, cwd=directory, capture_output=True, text=True
    )
    checks = [check for report in directory.glob("*/checks.json") for check in json.loads(report.read_text())]
    assert any(check["status"] == "SUCCESS" for check in checks), result.stdout + result.stderr
    return {check["id"]: check.get("errorMessage") for check in checks if check["status"] in ("FAILURE", "WARNING")}


@pytest.mark.parametrize(
    ("revision", "scenario"), [(revision, name) for revision in SCENARIOS for name in SCENARIOS[revision]]
)
def test_the_scenario_passes(open_hub, tmp_path_factory, revision, scenario):
    expected = INAPPLICABLE.get(scenario, set())
    # This scenario gives a stream 800 ms to answer, which a loaded machine can miss.
    for _ in range(3 if scenario == "server-stateless" else 1):
        failed = run_scenario(open_hub, revision, scenario, tmp_path_factory.mktemp("report"))
        if set(failed) == expected:
            break
    assert set(failed) == expected, failed
