"""Real git repositories for the tests of patches."""

import os
import subprocess

from caucus_client.files import patches
from caucus_client.files.project import Project


def run_git(directory, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    return subprocess.check_output(["git", *identity, *arguments], cwd=directory, env=environment, text=True).strip()


def write_files(directory, contents):
    """Write `contents`, which maps a path to text, bytes, or None to delete the file."""
    for name, content in contents.items():
        path = directory / name
        if content is None:
            path.unlink(missing_ok=True)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())


def commit_all(directory):
    run_git(directory, "add", "--all")
    run_git(directory, "commit", "--quiet", "--allow-empty", "--message", "Change")


def create_clones(directory, contents):
    """Return the clones `sender` and `receiver` of a repository that has one commit of `contents`."""
    (origin := directory / "origin").mkdir()
    run_git(origin, "init", "--quiet", "--template=", "--initial-branch=main")
    write_files(origin, contents)
    commit_all(origin)
    for name in ("sender", "receiver"):
        run_git(directory, "clone", "--quiet", "--template=", "origin", name)
    return directory / "sender", directory / "receiver"


def read_working_tree(directory):
    """Map each path to its content and whether it is executable, or to a symbolic link's target."""
    return {
        str(path.relative_to(directory)): (
            path.readlink() if path.is_symlink() else (path.read_bytes(), os.access(path, os.X_OK))
        )
        for path in directory.rglob("*")
        if ".git" not in path.parts and (path.is_symlink() or path.is_file())
    }


def transfer_patch(sender, receiver, patch_path):
    """Return the results of creating a patch in `sender` and of applying it in `receiver`."""
    with patch_path.open("wb") as output:
        created = patches.create_patch(Project(sender), output)
    return created, patches.apply_patch(Project(receiver), patch_path, created.base_commit)
