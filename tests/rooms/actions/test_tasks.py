import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.contrib.auth.models import User

from rooms import limits
from rooms.actions import keys, members
from rooms.models import Key, Role
from tests.support.files import upload_file
from tests.support.hub import ApiClient, wait_until
from tests.support.mcp import LEGACY, McpClient, join_over_mcp
from tests.support.waiting import start_long_poll

PLAN = [
    {"title": "API", "assignee": "api", "paths": ["backend/"]},
    {"title": "Page", "assignee": "web", "depends_on": ["api"]},
]


@pytest.fixture
def seats(room_fixture):
    return [join_over_mcp(room_fixture, name, LEGACY) for name in ("lead", "api", "web")]


def create_task(client, title="Work", **fields):
    return client.post("/tasks", action="create", title=title, **fields)["task_id"]


def test_finishing_a_task_wakes_its_creator_and_whoever_it_unblocks(room_fixture, seats):
    lead, api, web = seats
    created = lead("task", action="create", tasks=PLAN)["tasks"]
    assert [(task["task_id"], task.get("waiting_on")) for task in created] == [(1, None), (2, [1])]
    assert api.read_contents() == ['Task 1 "API" is ready for you: task(action="take", task_id=1).']
    assert "is yours" in web.read_contents()[0]
    assert web("task", action="take", task_id=2)["error"] == "task_not_ready"

    assert api("task", action="take")["status"] == "in_progress"
    listening = start_long_poll(room_fixture, "web", web, "listen", timeout=20)
    api("task", action="done", task_id=1, note="GET /orders")
    [message] = listening.result()["messages"]
    assert (message["sender"], message["kind"], message["meta"]["task_id"]) == ("api", "task", 1)
    assert "GET /orders" in message["content"]
    assert 'Task 2 "Page" is ready for you' in message["content"]
    assert lead.read_contents() == ['Task 1 "API" is done: GET /orders']
    assert web("task", action="take")["prerequisites"][0]["note"] == "GET /orders"


def test_a_tasks_paths_are_claimed_while_it_is_in_progress(seats):
    lead, api, web = seats
    lead("task", action="create", tasks=[*PLAN, {"title": "Also backend", "paths": ["backend/a.py"]}])
    api("task", action="take")
    assert web("claim", name="backend/views.py")["held_by"] == "api"
    assert web("task", action="take", task_id=3)["held_by"] == "api"
    assert web("task", action="take")["error"] == "no_ready_task"
    api("task", action="done", task_id=1)
    assert any('"Also backend" is ready' in content for content in web.read_contents())
    assert web("claim", name="backend/views.py")["ok"] is True


def test_a_path_stays_claimed_until_the_last_task_that_names_it_ends(room_fixture):
    api, web = room_fixture.join_agent("api"), room_fixture.join_agent("web")
    for _ in range(2):
        api.post("/tasks", action="take", task_id=create_task(api, paths=["src"]))
    api.post("/tasks", action="done", task_id=2)
    assert web.post("/claims", name="src")["held_by"] == "api"


def test_parallel_takes_never_share_a_task(room_fixture):
    agents = [room_fixture.join_agent(f"worker-{index}") for index in range(8)]
    agents[0].post("/tasks", action="create", tasks=[{"title": str(index)} for index in range(20)])
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda agent: agent.post("/tasks", action="take"), agents * 3))
    assert sorted(result["task_id"] for result in results if "task_id" in result) == list(range(1, 21))


def test_a_seat_that_found_nothing_is_told_of_the_next_ready_task(seats):
    lead, api, web = seats
    assert api("task", action="take")["error"] == "no_ready_task"
    lead("task", action="create", title="New")
    assert (len(api.read_contents()), web.read_contents()) == (1, [])


def test_a_dependency_cycle_is_named_in_the_error(room_fixture):
    lead = room_fixture.join_agent("lead")
    first = create_task(lead, "A")
    third = create_task(lead, "C", depends_on=[create_task(lead, "B", depends_on=[first])])
    error = lead.expect_error("POST", "/tasks", action="update", task_id=first, depends_on=[third])
    assert error["error"] == "dependency_cycle"
    assert all(step in error["detail"] for step in ('1 "A" -> 3 "C"', '3 "C" -> 2 "B"', '2 "B" -> 1 "A"'))
    assert "waiting_on" not in lead.get("/tasks", task_id=first)


def test_a_refused_batch_creates_nothing(room_fixture):
    lead = room_fixture.join_agent("lead")
    drafts = [{"title": "A", "depends_on": ["B"]}, {"title": "B", "depends_on": ["A"]}]
    assert lead.expect_error("POST", "/tasks", action="create", tasks=drafts)["error"] == "dependency_cycle"
    assert lead.get("/tasks")["tasks"] == []


@pytest.mark.parametrize("seed", range(3))
def test_random_plans_are_taken_in_dependency_order(room_fixture, seed):
    generator, agent = random.Random(seed), room_fixture.join_agent("api")
    titles = generator.sample([f"step {index}" for index in range(20)], 20)
    prerequisites = {title: generator.sample(titles[:index], min(index, 2)) for index, title in enumerate(titles)}
    drafts = [{"title": title, "depends_on": prerequisites[title]} for title in sorted(titles)]
    agent.post("/tasks", action="create", tasks=drafts)
    finished = set()
    while "task_id" in (task := agent.post("/tasks", action="take")):
        assert finished.issuperset(prerequisites[task["title"]])
        finished.add(agent.post("/tasks", action="done", task_id=task["task_id"])["title"])
    assert finished == set(titles)


def test_cancelling_blocks_the_dependents_until_one_is_reopened(seats):
    lead, api, web = seats
    lead("task", action="create", tasks=PLAN)
    web.read_contents()
    api("task", action="cancel", task_id=1, note="Not needed")
    assert "This blocks task 2" in web.read_contents()[0]
    assert web("task", action="take")["error"] == "no_ready_task"
    lead("task", action="update", task_id=2, status="open")
    assert web("task", action="take")["task_id"] == 2


def test_only_those_involved_change_an_assigned_task(seats):
    lead, api, web = seats
    lead("task", action="create", title="API", assignee="api")
    api("task", action="take")
    assert web("task", action="cancel", task_id=1)["error"] == "forbidden"
    assert web("task", action="done", task_id=1)["error"] == "task_taken"
    lead("task", action="update", task_id=1, assignee="web")
    assert "no longer yours" in api.read_contents()[-1]
    assert web("task", action="take")["task_id"] == 1


def test_blocking_tells_the_creator_why(seats):
    lead, api, _ = seats
    lead("task", action="create", title="API", assignee="api")
    api("task", action="update", task_id=1, status="blocked", note="No schema")
    assert lead.read_contents() == ['Task 1 "API" is blocked: No schema']


def test_a_task_can_be_taken_again_after_its_holders_conversation_ends(room_fixture, seats):
    lead, api, web = seats
    lead("task", action="create", tasks=PLAN)
    api("task", action="take")
    room_fixture.hub.http.delete("/mcp", headers=api.headers)
    assert "ended during task 1" in lead.read_contents()[0]
    assert web("task", action="take")["task_id"] == 1
    assert "tasks" not in McpClient(room_fixture.hub, room_fixture.key)("join", project="api")


def test_a_returning_agent_gets_its_untaken_task_back(room_fixture, seats):
    lead, api, web = seats
    lead("task", action="create", tasks=PLAN)
    api("task", action="take")
    room_fixture.hub.http.delete("/mcp", headers=api.headers)
    [task] = McpClient(room_fixture.hub, room_fixture.key)("join", project="api")["tasks"]
    assert (task["task_id"], task["status"]) == (1, "in_progress")
    assert web("claim", name="backend/")["held_by"] == "api"


def test_a_program_that_goes_silent_loses_its_task(room_fixture):
    lead, bot = room_fixture.join_agent("lead"), room_fixture.join_agent("bot")
    bot.post("/tasks", action="take", task_id=create_task(lead))
    room_fixture.room.seats.filter(name="bot").update(seen_at=time.time() - limits.AWAY_TIMEOUT - 1)
    assert "ended during task 1" in wait_until(lead.read_contents)[0]


def test_a_task_waits_for_an_assignee_that_has_not_joined(room_fixture):
    lead = room_fixture.join_agent("lead")
    assert "qa" in lead.post("/tasks", action="create", title="Test", assignee="qa")["hint"]
    assert lead.post("/tasks", action="take")["error"] == "no_ready_task"
    assert room_fixture.join_agent("QA").joined["tasks"][0]["title"] == "Test"


@pytest.mark.parametrize(
    ("control", "code"), [({"action": "stop"}, "stopped"), ({"action": "pause", "peer": "api"}, "paused")]
)
def test_a_braked_seat_cannot_use_tasks(room_fixture, control, code):
    api = room_fixture.join_agent("api")
    create_task(api)
    room_fixture.send_control(**control)
    for action in ("create", "take", "done", "list"):
        assert api.expect_error("POST", "/tasks", action=action, task_id=1, title="New")["error"] == code


def test_a_member_creates_a_task_in_their_own_name(room_fixture):
    api = room_fixture.join_agent("api")
    create_task(room_fixture.owner_client, assignee="api")
    [message] = api.read()
    assert (message["origin"], message["by"]) == ("operator", "alice")
    assert room_fixture.room.audit.get(action="task_created").actor == "alice"


def test_an_observer_can_only_list_tasks(room_fixture):
    room, (user, _) = room_fixture.room, User.objects.get_or_create(username="olive")
    members.set_role(room, user, Role.OBSERVER, actor=user)
    observer = ApiClient(room_fixture.hub, keys.issue_key(room, user, actor=user, kind=Key.Kind.PERSONAL)[1])
    assert observer.get("/tasks")["tasks"] == []
    assert observer.expect_error("POST", "/tasks", action="create", title="No")["status"] == 403


def test_a_repeated_take_with_an_idempotency_key_returns_the_same_task(room_fixture):
    api, web = room_fixture.join_agent("api"), room_fixture.join_agent("web")
    create_task(api), create_task(api)
    task_ids = [agent.post("/tasks", action="take", idempotency_key="k")["task_id"] for agent in (api, api, web)]
    assert task_ids == [1, 1, 2]


def test_a_repeated_create_may_upload_its_files_again(room_fixture):
    api = room_fixture.join_agent("api")
    fields = {"action": "create", "title": "Work", "idempotency_key": "k"}
    results = [api.post("/tasks", **fields, files=[upload_file(api)]) for _ in range(2)]
    assert [result["task_id"] for result in results] == [1, 1]


def test_a_repeated_create_may_come_from_a_resumed_seat(room_fixture):
    key_client, fields = room_fixture.key_client, {"action": "create", "title": "Work", "idempotency_key": "k"}
    for _ in range(2):
        handle = key_client.post("/register", project="api", resume=True)["seat"]
        assert key_client.post("/tasks", seat=handle, **fields)["task_id"] == 1


def test_the_list_is_paged(room_fixture):
    api = room_fixture.join_agent("api")
    api.post("/tasks", action="create", tasks=[{"title": "Work"}] * limits.TASK_PAGE_SIZE)
    create_task(api)
    newest = api.get("/tasks")
    assert [task["task_id"] for task in api.get("/tasks", before=newest["before"])["tasks"]] == [1]


def test_the_list_is_filtered(room_fixture):
    api = room_fixture.join_agent("api")
    create_task(api)
    own_task = create_task(api, assignee="me")
    assert [task["task_id"] for task in api.get("/tasks", assignee="me")["tasks"]] == [own_task]
    assert api.get("/tasks", status="done")["tasks"] == []


def test_a_seat_that_ignores_a_ready_task_is_told_of_later_ones_until_it_takes_one(seats):
    lead, api, _ = seats
    api("task", action="take")
    for title in ("First", "Second"):
        lead("task", action="create", title=title)
        assert title in api.read_contents()[0]
    api("task", action="take")
    lead("task", action="create", title="Third")
    assert api.read_contents() == []


def test_a_large_batch_is_announced_in_one_short_message(seats):
    lead, api, _ = seats
    api("task", action="take")
    lead("task", action="create", tasks=[{"title": "Work"}] * 20)
    [content] = api.read_contents()
    assert content.count("is ready") == 5 and content.endswith("More ready tasks: 15.")


@pytest.mark.parametrize("change", [{"action": "done"}, {"action": "update", "status": "blocked"}])
def test_an_assignee_is_told_when_another_task_releases_its_paths(seats, change):
    lead, api, web = seats
    lead("task", action="create", tasks=[PLAN[0], {"title": "Model", "assignee": "web", "paths": ["backend/a.py"]}])
    api("task", action="take")
    web.read_contents()
    assert web("task", action="take")["error"] == "no_ready_task"
    api("task", task_id=1, **change)
    assert web.read_contents() == ['Task 2 "Model" is ready for you: task(action="take", task_id=2).']


def test_take_names_the_claim_that_withholds_a_ready_task(seats):
    lead, api, web = seats
    web("claim", name="backend/a.py")
    lead("task", action="create", tasks=PLAN)
    assert 'web has claimed "backend/a.py", which task 1 touches' in api("task", action="take")["detail"]


def test_the_creator_is_told_when_an_assignee_leaves_before_taking_its_task(room_fixture, seats):
    lead, api, web = seats
    lead("task", action="create", tasks=PLAN)
    api("leave")
    [content] = lead.read_contents()
    assert "api ended before it took task 1" in content
    assert "Not here now: api" in lead("task", action="create", title="More", assignee="api")["hint"]
    assert web("task", action="take", task_id=1)["assignee"] == "web"


def test_the_creator_is_told_when_a_task_becomes_ready_for_an_absent_assignee(room_fixture, seats):
    lead, api, web = seats
    lead("task", action="create", tasks=PLAN)
    room_fixture.hub.http.delete("/mcp", headers=web.headers)
    api("task", action="done", task_id=1)
    assert "Task 2 is ready, but web is not here" in lead.read_contents()[0]


def test_a_kicked_seat_loses_all_of_its_tasks(room_fixture, seats):
    lead, api, web = seats
    lead("task", action="create", tasks=[PLAN[0], {"title": "Tests", "assignee": "api"}])
    api("task", action="take")
    room_fixture.send_control("kick", peer="api")
    assert sum("has no assignee" in content for content in lead.read_contents()) == 2
    assert not any("assignee" in task for task in lead("task", action="list")["tasks"])
    assert [web("task", action="take")["task_id"] for _ in range(2)] == [1, 2]


def test_a_paused_room_keeps_a_task_with_its_holder(room_fixture, seats):
    _, api, _ = seats
    api("task", action="take", task_id=api("task", action="create", title="API")["task_id"])
    room_fixture.send_control("pause")
    assert api("task", action="done", task_id=1)["error"] == "paused"
    room_fixture.send_control("resume")
    assert api("task", action="list", task_id=1)["status"] == "in_progress"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"depends_on": 1, "paths": "src/"}, {"waiting_on": [1], "paths": ["src/"]}),
        ({"depends_on": "[1]", "paths": '["src/"]'}, {"waiting_on": [1], "paths": ["src/"]}),
        ({"depends_on": [0], "paths": [""], "task_id": 0, "tasks": [{"title": ""}], "assignee": "null"}, {}),
        ({"assignee": "unassigned", "tasks": "[]", "files": [], "patch": False}, {}),
    ],
)
def test_create_reads_arguments_as_models_write_them(seats, arguments, expected):
    lead, _, _ = seats
    lead("task", action="create", title="First")
    assert lead("task", action="create", title="Second", **arguments).get("task_id") == 2
    task = lead("task", action="list", task_id=2)
    assert {name: task[name] for name in ("waiting_on", "paths", "assignee") if name in task} == expected


def test_the_action_takes_precedence_over_status(room_fixture):
    api = room_fixture.join_agent("api")
    assert api.post("/tasks", action="cancel", task_id=create_task(api), status="done")["status"] == "cancelled"


def test_a_progress_update_may_repeat_the_status(room_fixture):
    api = room_fixture.join_agent("api")
    api.post("/tasks", action="take", task_id=create_task(api))
    api.post("/tasks", action="update", task_id=1, status="in_progress", note="Half way")
    assert api.get("/tasks", task_id=1)["note"] == "Half way"


def test_long_notes_of_prerequisites_fit_in_one_response(room_fixture):
    api, note = room_fixture.join_agent("api"), "x" * limits.MAX_TASK_TEXT_LENGTH
    task_ids = [api.post("/tasks", action="done", task_id=create_task(api), note=note)["task_id"] for _ in range(6)]
    task = api.post("/tasks", action="take", task_id=create_task(api, depends_on=task_ids))
    assert len(str(task)) < limits.MAX_RESPONSE_LENGTH
    assert 'task(action="list", task_id=1)' in task["prerequisites"][0]["note"]
    assert api.get("/tasks", task_id=1)["note"] == note


def test_an_empty_list_clears_dependencies_only_when_it_is_the_only_change(seats):
    lead, _, _ = seats
    lead("task", action="create", tasks=PLAN)
    assert lead("task", action="update", task_id=2, title="Form", depends_on=[])["waiting_on"] == [1]
    assert lead("task", action="update", task_id=2, depends_on=[], paths=[])["waiting_on"] == [1]
    lead("task", action="update", task_id=2, depends_on=[])
    assert "waiting_on" not in lead("task", action="list", task_id=2)
