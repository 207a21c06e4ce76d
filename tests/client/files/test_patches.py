"""Creating and applying patches, with real git."""

import random

import pytest

from caucus_client.files import patches
from caucus_client.files.errors import FileError
from caucus_client.files.project import Project
from tests.client.files.repositories import (
    commit_all,
    create_clones,
    read_working_tree,
    run_git,
    transfer_patch,
    write_files,
)

pytestmark = pytest.mark.once
LINES = "".join(f"line {number}\n" for number in range(20))
PRIVATE_KEY = f"-----BEGIN PRIVATE KEY-----\n{'A' * 64}\n"


@pytest.fixture
def clones(tmp_path):
    return create_clones(tmp_path, {"app.py": LINES, "api/routes.py": "routes\n", ".gitignore": "*.log\nbuild\n"})


@pytest.fixture
def patch_path(tmp_path):
    return tmp_path / "changes.patch"


def read_git_directory(checkout):
    return {path: path.read_bytes() for path in (checkout / ".git").rglob("*") if path.is_file()}


def edit_randomly(generator, checkout, names, label):
    """Change each of `names`, and leave the change unstaged, staged or committed."""
    for name in names:
        path = checkout / name
        match generator.choice(["text", "text", "binary", "delete", "mode", "empty"]):
            case "text":
                lines = (path.read_bytes() if path.exists() else b"").splitlines(keepends=True)
                line = f"{label} {name} ".encode() + generator.choice([b"\n", b"\r\n", b"\xe9\n"])
                lines.insert(generator.randint(0, len(lines)), line)
                write_files(checkout, {name: b"".join(lines).removesuffix(generator.choice([b"", b"\n"]))})
            case "binary":
                write_files(checkout, {name: b"\0" + generator.randbytes(300)})
            case "delete":
                write_files(checkout, {name: None})
            case "mode" if path.exists():
                path.chmod(0o755)
            case _:
                write_files(checkout, {name: ""})
        if (state := generator.random()) < 0.2:
            commit_all(checkout)
        elif state < 0.5:
            run_git(checkout, "add", "--all")


@pytest.mark.parametrize("seed", range(20))
def test_random_changes_merge_without_losing_local_work(tmp_path, patch_path, seed):
    generator = random.Random(seed)
    names = ["a.txt", "b c.txt", "d/é.txt", 'd/"q".txt', "d/e/*.txt", "-f", ":g", "h\ti", "j/k", "l"]
    tracked = {name: "".join(f"{name} {number}\n" for number in range(12)) for name in generator.sample(names, 7)}
    sender, receiver = create_clones(tmp_path, tracked)
    base = read_working_tree(sender)
    write_files(sender, {"always": "sender\n"})
    edit_randomly(generator, sender, generator.sample(names, 5), "sender")
    edit_randomly(generator, receiver, generator.sample(names, 5), "receiver")
    sent, local = read_working_tree(sender), read_working_tree(receiver)
    git_directories = read_git_directory(sender), read_git_directory(receiver)

    _, applied = transfer_patch(sender, receiver, patch_path)

    merged = read_working_tree(receiver)
    assert (read_git_directory(sender), read_git_directory(receiver)) == git_directories
    assert read_working_tree(sender) == sent
    for name in {*names, *merged}:
        if sent.get(name) in (base.get(name), local.get(name)):
            assert merged.get(name) == local.get(name) and name not in applied.conflicts
        elif local.get(name) == base.get(name):
            assert merged.get(name) == sent.get(name) and name not in applied.conflicts
        else:
            base_lines, sent_lines, local_lines, merged_lines = (
                set(tree.get(name, [b""])[0].splitlines()) for tree in (base, sent, local, merged)
            )
            assert local_lines - base_lines <= merged_lines
            assert sent_lines - base_lines <= merged_lines or name in applied.conflicts


def test_a_conflict_keeps_both_versions_and_merges_the_other_files(clones, patch_path):
    sender, receiver = clones
    write_files(sender, {"app.py": LINES.replace("line 3\n", "sent\n"), "new.py": "new\n"})
    write_files(receiver, {"app.py": LINES.replace("line 3\n", "mine\n")})
    assert transfer_patch(sender, receiver, patch_path)[1].conflicts == ["app.py"]
    assert "<<<<<<< local\nmine\n=======\nsent\n>>>>>>> patch\n" in (receiver / "app.py").read_text()
    assert (receiver / "new.py").read_text() == "new\n"


def test_a_second_application_changes_nothing(clones, patch_path):
    write_files(clones[0], {"app.py": f"{LINES}end\n", "new.py": "new\n"})
    assert transfer_patch(*clones, patch_path)[1].changed_paths == ["app.py", "new.py"]
    assert transfer_patch(*clones, patch_path)[1] == patches.AppliedPatch([], [], [])


def test_an_edit_follows_a_local_rename(clones, patch_path):
    sender, receiver = clones
    write_files(sender, {"app.py": f"{LINES}end\n"})
    (receiver / "app.py").rename(receiver / "main.py")
    assert transfer_patch(sender, receiver, patch_path)[1].changed_paths == ["main.py"]


def test_files_and_directories_can_replace_each_other(clones, patch_path):
    sender, receiver = clones
    write_files(sender, {"app.py": None, "app.py/main.py": "main\n", "api/routes.py": None})
    (sender / "api").rmdir()
    write_files(sender, {"api": "file\n"})
    (sender / "link").symlink_to("api")
    transfer_patch(sender, receiver, patch_path)
    assert read_working_tree(receiver) == read_working_tree(sender)


def test_git_configuration_does_not_change_the_patch(clones, patch_path, monkeypatch):
    sender, receiver = clones
    write_files(sender, {"app.py": LINES.replace("line 3\n", "trailing space \n"), "é.py": "new\n"})
    with patch_path.open("wb") as output:
        patches.create_patch(Project(sender), output)
    expected = patch_path.read_bytes()
    settings = "diff.noprefix=true color.ui=always diff.external=false diff.context=0 diff.upper.textconv=rev"
    settings += " apply.whitespace=error core.quotePath=false commit.gpgSign=true core.splitIndex=true"
    for checkout in clones:
        write_files(checkout, {".git/info/attributes": "*.py diff=upper\n"})
        for setting in settings.split():
            run_git(checkout, "config", *setting.split("="))
    monkeypatch.setenv("GIT_DIFF_OPTS", "-u0")
    monkeypatch.setenv("GIT_DIR", "missing")
    transfer_patch(sender, receiver, patch_path)
    assert patch_path.read_bytes() == expected and read_working_tree(receiver) == read_working_tree(sender)


def test_credentials_and_host_settings_are_excluded_by_name(clones, patch_path):
    sender, receiver = clones
    secrets = {".claude/settings.json": "secret", ".env": "secret", "deploy.pem": PRIVATE_KEY}
    write_files(sender, secrets | {".env.example": "NAME=\n", "debug.log": "secret"})
    commit_all(sender)
    (sender / "outside").symlink_to("../origin")
    created, applied = transfer_patch(sender, receiver, patch_path)
    assert created.excluded_paths == [*secrets, "outside"] and applied.changed_paths == [".env.example"]
    assert b"secret" not in patch_path.read_bytes()


def test_a_project_in_a_subdirectory_exchanges_only_its_own_changes(clones, patch_path):
    sender, receiver = clones
    write_files(sender, {"app.py": "changed\n", "api/routes.py": "changed\n"})
    applied = transfer_patch(sender, receiver / "api", patch_path)[1]
    assert (applied.changed_paths, applied.excluded_paths) == (["api/routes.py"], ["app.py"])
    assert transfer_patch(sender / "api", receiver, patch_path)[1].changed_paths == []


def test_a_linked_worktree_without_an_upstream_sends_its_commits(clones, patch_path, tmp_path):
    sender, receiver = clones
    run_git(sender, "worktree", "add", "--quiet", "-b", "feature", worktree := tmp_path / "feature")
    write_files(worktree, {"new.py": "new\n"})
    commit_all(worktree)
    assert transfer_patch(worktree, receiver, patch_path)[1].changed_paths == ["new.py"]


def test_a_missing_base_commit_is_reported_with_a_remedy_that_works(clones, patch_path, tmp_path):
    sender, receiver = clones
    commit_all(tmp_path / "origin")
    run_git(sender, "pull", "--quiet")
    write_files(sender, {"new.py": "new\n"})
    with pytest.raises(FileError, match=r"lacks the base commit .* `git fetch`"):
        transfer_patch(sender, receiver, patch_path)
    run_git(receiver, "fetch", "--quiet")
    assert transfer_patch(sender, receiver, patch_path)[1].changed_paths == ["new.py"]


@pytest.mark.parametrize(
    ("sent_name", "local_name"), [("debug.log", "debug.log"), ("build", "build/output"), ("build/output", "build")]
)
def test_ignored_local_files_are_not_lost(clones, patch_path, sent_name, local_name):
    sender, receiver = clones
    write_files(sender, {sent_name: "sent\n"})
    run_git(sender, "add", "--force", sent_name)
    write_files(receiver, {local_name: "mine\n"})
    if sent_name == "build":
        with pytest.raises(FileError, match="would replace ignored files at build"):
            transfer_patch(sender, receiver, patch_path)
    else:
        assert transfer_patch(sender, receiver, patch_path)[1].conflicts
    assert any(b"mine\n" in content for content, _ in read_working_tree(receiver).values())


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
def test_an_edit_that_the_index_hides_is_not_lost(clones, patch_path, flag):
    sender, receiver = clones
    write_files(sender, {"app.py": f"{LINES}sent\n"})
    run_git(receiver, "update-index", flag, "app.py")
    write_files(receiver, {"app.py": f"mine\n{LINES}"})
    transfer_patch(sender, receiver, patch_path)
    assert (receiver / "app.py").read_text() == f"mine\n{LINES}sent\n"


def apply_new_file(receiver, patch_path, name, content="text", mode="100644"):
    patch_path.write_text(
        f"diff --git a/{name} b/{name}\nnew file mode {mode}\n--- /dev/null\n+++ b/{name}\n"
        f"@@ -0,0 +1 @@\n+{content}\n\\ No newline at end of file\n"
    )
    return patches.apply_patch(Project(receiver), patch_path, run_git(receiver, "rev-parse", "HEAD"))


@pytest.mark.parametrize("name", ["../outside", ".git/hooks/pre-commit", "api/.GIT/config"])
def test_a_patch_with_an_invalid_path_is_refused(clones, patch_path, name):
    with pytest.raises(FileError, match="invalid path"):
        apply_new_file(clones[1], patch_path, name)
    assert not (clones[1] / name).exists()


@pytest.mark.parametrize("name", [".claude/settings.json", ".Codex/hooks.json", ".mcp.json", ".env", "shared/a.json"])
def test_a_patch_does_not_change_host_settings(clones, patch_path, name):
    (clones[1] / ".gemini").symlink_to("shared")
    assert apply_new_file(clones[1], patch_path, name) == patches.AppliedPatch([], [], [name])


@pytest.mark.parametrize("target", ["../origin", ".git", "api/../.."])
def test_a_patch_does_not_create_a_link_out_of_the_project(clones, patch_path, target):
    assert apply_new_file(clones[1], patch_path, "link", target, "120000") == patches.AppliedPatch([], [], ["link"])


def test_a_patch_does_not_write_through_a_local_link(clones, patch_path, tmp_path):
    (tmp_path / "outside").mkdir()
    (clones[1] / "build").symlink_to(tmp_path / "outside")
    assert apply_new_file(clones[1], patch_path, "build/output").conflicts
    assert not list((tmp_path / "outside").iterdir())


def test_a_directory_without_changes_commits_or_git_gives_its_own_error(clones, patch_path, tmp_path):
    (tmp_path / "plain").mkdir()
    run_git(tmp_path, "init", "--quiet", "unborn")
    for name, expected_text in {"sender": "no changes", "unborn": "no commits", "plain": "not in one"}.items():
        with pytest.raises(FileError, match=expected_text):
            transfer_patch(tmp_path / name, clones[1], patch_path)
