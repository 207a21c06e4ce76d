import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rooms import claim_paths
from rooms.actions import claims
from tests.support.waiting import run_in_background


def post_claim(agent, name, action="take", **fields):
    return agent.post("/claims", name=name, action=action, **fields)


def test_the_winner_of_concurrent_claims_is_notified_of_expiry(room_fixture):
    agents = [room_fixture.join_agent(f"a{number}") for number in range(8)]
    results = [future.result() for future in [run_in_background(post_claim, agent, "src/app.py") for agent in agents]]
    [winner] = [agent for agent, result in zip(agents, results, strict=True) if result["ok"]]
    assert {result["held_by"] for result in results if not result["ok"]} == {winner.name}
    assert post_claim(winner, "src/app.py", "renew", ttl=1)["expires_in"] == 1
    assert winner.read_contents(timeout=20) == ['Your claim on "src/app.py" ran out.']
    assert post_claim(winner, "src/app.py", "renew")["error"] == "not_held"


@pytest.mark.parametrize(
    ("other", "free"),
    [
        ("src", False),
        ("./SRC/billing/", False),
        ("src\\billing\\tax.py", False),
        ("src/*/x", False),
        (".", False),
        ("src/bill", True),
        ("bump eslint-* plugins", True),
        ("src/billing2", True),
        ("src/billing/../api", True),
        ("src_billing", True),
    ],
)
def test_overlapping_paths_conflict(room_fixture, other, free):
    post_claim(room_fixture.join_agent("api"), "src/billing")
    assert post_claim(room_fixture.join_agent("web"), other)["ok"] is free


def test_claims_are_listed_and_end_by_release_by_a_person_or_by_leaving(room_fixture):
    api, web = room_fixture.join_agent("api"), room_fixture.join_agent("web")
    for name in ("one", "two", "three"):
        post_claim(api, name)
    assert post_claim(web, "one", "release")["held_by"] == "api"
    post_claim(api, "one", "release")
    claims.force_release_claim(room_fixture.room, "two", actor=room_fixture.owner)
    assert api.read_contents() == ['Your claim on "two" was released by alice.']
    assert [claim["name"] for claim in post_claim(room_fixture.key_client, "", "list")["claims"]] == ["three"]
    api.post("/leave")
    assert post_claim(web, "three")["ok"]


def test_two_patterns_in_one_directory_are_two_claims(room_fixture):
    api, web = room_fixture.join_agent("api"), room_fixture.join_agent("web")
    assert post_claim(api, "my docs/*.md")["ok"] and post_claim(api, "my docs/*.txt")["ok"]
    assert post_claim(api, "my docs/*.txt", "release")["name"] == "my docs/*.txt"
    assert post_claim(web, "my docs/a.md")["name"] == "my docs/*.md"


@pytest.mark.parametrize(
    "name",
    [
        "src/{a,b}.py",
        "src/{b, a}.py",
        "{lib,src/{c,a.py}}",
        "src/{a..c}.py",
        "src/" + "{a,}" * 40 + ".py",
        "src/@(a|b).py",
        "src/b.py, src/a.py",
        "src/b.py;src/a.py",
        "docs, src",
        "src/b.py src/a.py",
        "src/b.py\nsrc/a.py",
        "lib/b.py and src/a.py",
        "lib/b.py src",
        '["lib/b.py", "src/a.py"]',
        "[lib/b.py, src/a.py]",
        "src/?.py",
        "src/[ab].py",
        "src/[!b].py",
        "**/*.py",
        "*.py",
        ".\\src\\a.py",
        "`src/a.py`",
        "'src/'",
        "@src/a.py",
        "src/a.py:10",
        "src/a.py:10-20,30",
        "src/a.py#L10-L20",
        "src/a.py::test_login",
        "fix the parser (src/a.py).",
        "src/a.py: fix the parser",
    ],
)
def test_each_notation_conflicts_with_the_file_in_both_orders(room_fixture, name):
    api, web = room_fixture.join_agent("api"), room_fixture.join_agent("web")
    assert post_claim(api, name)["ok"]
    assert post_claim(web, "src/a.py")["held_by"] == "api"
    assert post_claim(web, "fix the login bug")["ok"]
    assert post_claim(api, name, "release")["released"]
    assert post_claim(web, "src/a.py")["ok"]
    assert post_claim(api, name)["held_by"] == "web"


@pytest.mark.parametrize(
    ("first", "second", "is_conflict"),
    [
        ("..", "fix the login bug", False),
        ("*.md", "BUG-123", False),
        ("*.md", "fix CI/CD", False),
        ("*.md", "upgrade Node.js", False),
        ("src/a.py", "why does login fail?", False),
        ("src/a.py", "login / logout", False),
        ("src/a.py", "fix 2*3 bug", False),
        ("tests/", "fix the tests in src/a.py", False),
        ("fix src/a.py", "fix src/b.py", False),
        ("test Node.js", "upgrade Node.js", False),
        ("fix login, logout", "test login, logout", False),
        ("issue:12", "issue:13", False),
        ("src/{a,b}.py", "src/c.py", False),
        ("app/[id]/page.tsx", "app/about/page.tsx", False),
        ("app/[id]/page.tsx", "app/[id]", True),
        ("(auth)/page.tsx", "(auth)", True),
        ("fix 2*3 bug", "Fix  2*3 bug", True),
        ('"fix the login bug"', "fix the login bug", True),
        ("edit src/a.py", "refactor src/a.py", True),
        ("*.md", "update README.md", True),
        ("my docs", "lib/a.py, my docs/a.md", True),
        ("docs/*/User Guide.md", "docs/a", True),
        ("Makefile:12", "Makefile", True),
    ],
)
def test_tasks_and_paths_conflict_only_if_they_overlap(room_fixture, first, second, is_conflict):
    assert post_claim(room_fixture.join_agent("api"), first)["ok"]
    assert post_claim(room_fixture.join_agent("web"), second)["ok"] is not is_conflict


@st.composite
def draw_covering_names(draw, segments):
    """Generate a claim's name that covers the file with these path segments."""
    patterns = []
    for segment in segments[: draw(st.integers(1, len(segments)))]:
        head, tail = segment[0], segment[1:]
        globs = [f"?{tail}", f"[{head}z]{tail}", f"[a-z]{tail}", f"*{tail}", f"{head}*", "**", f"{{zz,{segment}}}"]
        patterns.append(draw(st.sampled_from([segment, segment.upper()]) | st.sampled_from(globs)))
    path = draw(st.sampled_from(["", "./", "/", "zz/../"])) + "/".join(patterns)
    path += draw(st.sampled_from(["", ":12", "#L3"] if path.endswith(".py") else ["", "/"]))
    path = path.replace("/", draw(st.sampled_from("/\\")))
    quote = draw(st.sampled_from(["", "`", '"', "'"]))
    paths = draw(st.permutations([path, *draw(st.lists(st.sampled_from(["zz/y.md", "y.txt", "yy/"]), max_size=1))]))
    # Between spaces, a word without path syntax is ambiguous.
    separators = [", ", ",", "; ", *([" ", " and "] if set(path) & set("/\\.*") else [])]
    return draw(st.sampled_from(separators)).join(f"{quote}{path}{quote}" for path in paths)


@settings(max_examples=500)
@given(st.lists(st.sampled_from(["src", "api", "v2"]), max_size=2), st.sampled_from(["a.py", "makefile"]), st.data())
def test_two_claims_that_cover_one_file_conflict(directories, file_name, data):
    first, second = (data.draw(draw_covering_names([*directories, file_name])) for _ in range(2))
    assert claim_paths.claims_overlap(first, second) and claim_paths.claims_overlap(second, first)
    shorter, longer = sorted(map(claim_paths.get_common_directory, (first, second)), key=len)
    assert longer.startswith(shorter)
    assert not claim_paths.claims_overlap(first, "fix the login bug")


@given(st.text("ab/.\\*?[]{},:1'` (|)", min_size=1))
def test_any_name_conflicts_with_itself(name):
    assert claim_paths.claims_overlap(name, name.upper())


def test_claims_stored_by_the_first_release_still_work(room_fixture):
    api, web = room_fixture.join_agent("api"), room_fixture.join_agent("web")
    seat = room_fixture.room.seats.get(name="api")
    for name, path in {"src/*.py": "/src/", "lib/{a,b}.py": "/lib/{a,b}.py/", "fix 2*3": "/fix 2*3/"}.items():
        room_fixture.room.claims.create(
            seat=seat, name=name, normalized_name=f"/{name}", path=path, expires_at=time.time() + 600
        )
        assert post_claim(web, name)["held_by"] == "api"
    assert post_claim(web, "src/a.py")["held_by"] == "api"
    assert post_claim(api, "lib/{a,b}.py", "renew")["ok"]
    assert post_claim(web, "lib/a.py")["held_by"] == "api"
    assert post_claim(api, "fix 2*3", "release")["released"]


def test_releasing_part_of_a_claim_names_the_whole(room_fixture):
    api = room_fixture.join_agent("api")
    post_claim(api, "a.py, b.py")
    assert '"a.py, b.py"' in post_claim(api, "a.py", "release")["detail"]


def test_a_list_shows_every_claim_that_a_take_would_conflict_with(room_fixture):
    ann = room_fixture.join_agent("ann")
    ann.post("/claims", name="src/")
    for name, count in {"./src": 1, "src/a.py": 1, "": 1, "docs": 0}.items():
        assert len(ann.post("/claims", action="list", name=name)["claims"]) == count
    assert "repository's root" in ann.post("/claims", name="/home/ann/repo/src")["hint"]
