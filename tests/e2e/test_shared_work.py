"""End to end: Claude Code, Codex and Gemini CLI build one feature, each in its own clone and default sandbox."""

import contextlib
import hashlib
import re
import threading

import pytest

from tests.client.host_driver import DONE, HostDriver, run_before_step
from tests.support.hosts import write_file

pytestmark = pytest.mark.once
# Only a failing run waits this long.
TIMEOUT = 180
GIT = ("git", "-c", "user.name=alice", "-c", "user.email=alice@example.com")
BASE_FILES = {"backend/routes.py": "ROUTES = []\n", "frontend/index.html": "<h1>Shop</h1>\n", "docs/index.md": "Shop\n"}
PLAN = [
    {"title": "Endpoint", "assignee": "api", "paths": ["backend/"]},
    {"title": "Page", "assignee": "web", "paths": ["frontend/"], "depends_on": ["Endpoint"]},
    {"title": "Guide", "assignee": "lead", "paths": ["docs/"]},
]
BUILD_COMMAND = r"printf '\000\377\001' > backend/logo.bin && echo 'ROUTES.append(1)' >> backend/routes.py"
CHANGED_FILES = {
    "backend/logo.bin": b"\x00\xff\x01",
    "backend/orders.py": b"text\n",
    "backend/routes.py": b"ROUTES = []\nROUTES.append(1)\n",
}


class SandboxedHostDriver(HostDriver):
    def build_command(self):
        """Keep Codex's default sandbox. The other hosts' options only approve their editing tools."""
        return [self.program] if self.host == "codex" else super().build_command()

    def run_git(self, *arguments):
        result = self.run(*GIT, *arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def make_get_step(self, pattern, **arguments):
        """Return a step that gets the file whose id is the group of the last match of `pattern` in the conversation."""

        def build_step(request):
            file_id = re.findall(pattern, self.model.get_request_text().replace("\\", ""))[-1]
            return self.make_tool_step("file", action="get", file_id=file_id, **arguments)

        return build_step


@pytest.fixture
def agents(tmp_path_factory, room_fixture):
    """The drivers of the seats lead, api and web, whose checkouts have one root commit."""
    with contextlib.ExitStack() as stack:
        lead, api, web = drivers = [
            stack.enter_context(SandboxedHostDriver(tmp_path_factory.mktemp("h"), host, directory_name=name))
            for name, host in {"lead": "gemini", "api": "codex", "web": "claude"}.items()
        ]
        for name, content in BASE_FILES.items():
            write_file(lead.work / name, content)
        lead.run_git("add", ".")
        lead.run_git("commit", "-m", "Start")
        for driver in (api, web):
            driver.run_git("pull", str(lead.work))
        yield [driver.connect(room_fixture) for driver in drivers]


def run_phases(agents, *phases):
    """Run one turn of each agent. A phase maps agents to steps, and starts when all have finished the one before."""
    barrier = threading.Barrier(len(agents), timeout=TIMEOUT)

    def build_script(agent):
        """A host asks for a step once the one before has run, so waiting in a phase's first step orders the phases."""
        script, wait_count = [], 0
        for phase in (*phases, {each: [DONE] for each in agents}):
            wait_count += 1
            if agent in phase:
                first_step, *other_steps = phase[agent]
                script += [delay_step(first_step, wait_count), *other_steps]
                wait_count = 0
        return script

    def delay_step(step, wait_count):
        def run_step(request):
            try:
                for _ in range(wait_count):
                    barrier.wait()
                return step(request) if callable(step) else step
            except Exception:
                barrier.abort()
                raise

        return run_step

    turns = [agent.start_turn(*build_script(agent)) for agent in agents]
    for agent, turn in zip(agents, turns, strict=True):
        assert (turn.wait(TIMEOUT), agent.model.steps, agent.model.failures) == (0, [], []), agent.log.read_text()


def test_three_hosts_build_a_feature_with_tasks_files_and_claims(agents, room_fixture):
    lead, api, web = agents
    recipients = {lead: api, api: web, web: lead}
    # Each path is claimed by the task of the seat that is named.
    denied_edits = {lead: ("backend/lead.py", "api"), api: ("docs/api.md", "lead"), web: ("backend/web.py", "api")}
    reports = {agent: f"Report of {agent.host}\n" * 5000 for agent in agents}

    def make_share_step(agent):
        name = f"{agent.host}.txt"
        step = agent.make_tool_step("say", to=recipients[agent].work.name, content="My report", files=[name])
        return run_before_step(lambda: write_file(agent.work / name, reports[agent]), step)

    run_phases(
        agents,
        {agent: [agent.make_tool_step("join")] for agent in agents},
        {lead: [lead.make_tool_step("task", action="create", tasks=PLAN)]},
        {agent: [agent.make_tool_step("task", action="take")] for agent in agents},
        {agent: [agent.make_edit_step(path)] for agent, (path, _) in denied_edits.items()},
        {
            api: [
                api.make_edit_step("backend/orders.py"),
                {"js": f"text(await tools.exec_command({{cmd: String.raw`{BUILD_COMMAND}`}}))"},
                api.make_tool_step("task", action="done", task_id=1, note="GET /orders", patch=True),
            ]
        },
        {
            web: [
                web.make_tool_step("task", action="take"),
                web.make_get_step(r'"prerequisites":.*?"file_id": ?"(\w+)"', apply=True),
                web.make_edit_step("frontend/orders.html"),
                web.make_tool_step("task", action="done", task_id=2),
            ],
            lead: [lead.make_edit_step("docs/orders.md"), lead.make_tool_step("task", action="done", task_id=3)],
        },
        {agent: [make_share_step(agent)] for agent in agents},
        {
            recipient: [
                recipient.make_tool_step("listen"),
                recipient.make_get_step(rf'"file_id": ?"(\w+)", ?"name": ?"{sender.host}.txt"', save_as="received.txt"),
            ]
            for sender, recipient in recipients.items()
        },
    )

    for agent, (path, holder) in denied_edits.items():
        assert f"{holder} has claimed {path}" in agent.model.get_request_text()
        assert not agent.has_file(path)
    assert "no_ready_task" in web.model.get_request_text()
    assert {name: (web.work / name).read_bytes() for name in CHANGED_FILES} == CHANGED_FILES
    assert web.has_file("frontend/orders.html") and lead.has_file("docs/orders.md")
    assert "is done: GET /orders" in lead.model.get_request_text()
    for sender, recipient in recipients.items():
        assert (recipient.work / "received.txt").read_text() == reports[sender]
    assert not any("Report of" in agent.model.get_request_text() for agent in agents)

    owner, room = room_fixture.owner_client, room_fixture.room
    assert [(task["assignee"], task["status"]) for task in owner.get("/tasks")["tasks"]] == [
        (draft["assignee"], "done") for draft in PLAN
    ]
    assert sorted(room.audit.filter(action="task_taken").values_list("actor", flat=True)) == ["api", "lead", "web"]
    assert not room.claims.exists()
    [patch] = owner.get("/tasks", task_id=1)["files"]
    assert patch["base_commit"] == lead.run_git("rev-parse", "HEAD")
    response = room_fixture.hub.http.get(
        f"/files/{patch['file_id']}", headers={"Authorization": f"Bearer {room_fixture.key}"}
    )
    # The patch must not carry the host configuration that `caucus setup` wrote.
    assert re.findall(r"^diff --git a/(\S+)", response.text, re.MULTILINE) == list(CHANGED_FILES)
    assert set(room.files.values_list("sha256", flat=True)) == {
        patch["sha256"],
        *(hashlib.sha256(report.encode()).hexdigest() for report in reports.values()),
    }
