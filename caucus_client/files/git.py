"""Runs git on a checkout without writing to its index or object database."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, NamedTuple, Self

from caucus_client.files.errors import FileError, translate_os_errors

ABSENT_MODE, SYMLINK_MODE, SUBMODULE_MODE = "000000", "120000", "160000"
# Any other GIT_ variable could select another repository or change the format of a diff.
INHERITED_VARIABLE_PREFIXES = ("GIT_CONFIG_", "GIT_EXEC_PATH", "GIT_CEILING_DIRECTORIES")
CONFIG_OVERRIDES = {
    "apply.ignoreWhitespace": "no",
    "core.fsmonitor": "false",
    "core.hooksPath": os.devnull,
    "core.ignoreStat": "false",
    "core.quotePath": "true",
    "core.safecrlf": "false",
    "core.splitIndex": "false",
    "diff.suppressBlankEmpty": "false",
    "merge.conflictStyle": "merge",
    "merge.default": "text",
    "merge.directoryRenames": "false",
    "submodule.recurse": "false",
    "user.email": "caucus@localhost",
    "user.name": "Caucus",
}


class Change(NamedTuple):
    """One path that differs between two trees. `path` is relative to the checkout's root."""

    path: str
    old_mode: str
    new_mode: str
    new_object_id: str


def split_paths(output: str) -> list[str]:
    return output.split("\0")[:-1]


class Git:
    """Runs git in `directory`, with `variables` added to the environment."""

    def __init__(self, directory: Path, **variables: str) -> None:
        self.directory, self.variables = directory, variables

    def with_variables(self, **variables: str) -> Self:
        return type(self)(self.directory, **self.variables | variables)

    def run_process(
        self, *arguments: str, stdin: str = "", stdout: IO[bytes] | int = subprocess.PIPE
    ) -> subprocess.CompletedProcess[bytes]:
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or name.startswith(INHERITED_VARIABLE_PREFIXES)
        }
        options = [option for name, value in CONFIG_OVERRIDES.items() for option in ("-c", f"{name}={value}")]
        with translate_os_errors("run git"):
            return subprocess.run(
                ["git", "--literal-pathspecs", "--no-replace-objects", *options, *arguments],
                cwd=self.directory,
                env=environment | {"LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0"} | self.variables,
                input=os.fsencode(stdin),
                stdout=stdout,
                stderr=subprocess.PIPE,
            )

    def run_command(self, *arguments: str, stdin: str = "", stdout: IO[bytes] | int = subprocess.PIPE) -> str:
        """Return the output without its final newline. Raise FileError if the command fails."""
        process = self.run_process(*arguments, stdin=stdin, stdout=stdout)
        if process.returncode:
            cause = process.stderr.decode(errors="replace").strip().partition("\n")[0][:200]
            raise FileError("git_failed", f"`git {arguments[0]}` failed: {cause}")
        return os.fsdecode(process.stdout or b"").removesuffix("\n")

    def try_command(self, *arguments: str) -> str | None:
        """Return the stripped output, or None if the command fails."""
        process = self.run_process(*arguments)
        return None if process.returncode else os.fsdecode(process.stdout).strip()


class Checkout:
    """The checkout at `root`. Its index is copied to `scratch_directory`, and new objects are written there."""

    def __init__(self, root: Path, scratch_directory: Path) -> None:
        self.root, self._scratch_directory = root, scratch_directory
        git, scratch_repository = Git(root), scratch_directory / "repository"
        object_format = git.run_command("rev-parse", "--show-object-format")
        git.run_command("init", "--bare", "--template=", f"--object-format={object_format}", str(scratch_repository))
        index_path, objects_path = (
            root / git.run_command("rev-parse", "--git-path", name) for name in ("index", "objects")
        )
        (scratch_repository / "objects/info/alternates").write_bytes(os.fsencode(objects_path) + b"\n")
        if index_path.exists():
            # git compares the index's modification time with its entries' to detect recent edits.
            shutil.copy2(index_path, scratch_directory / "index")
        self.git = git.with_variables(
            GIT_INDEX_FILE=str(scratch_directory / "index"), GIT_OBJECT_DIRECTORY=str(scratch_repository / "objects")
        )
        self.scratch_git = Git(scratch_repository, GIT_DIR=str(scratch_repository))

    def snapshot_working_tree(self, forced_paths: Iterable[str] = ()) -> str:
        """Return a tree of the tracked and untracked files, and of those in `forced_paths` even if ignored."""
        self.git.run_command("add", "--update")
        untracked_paths = split_paths(self.git.run_command("ls-files", "-z", "--others", "--exclude-standard"))
        forced_files = self._select_existing_files(set(forced_paths))
        # A trailing slash marks a nested repository.
        self._update_index([path for path in untracked_paths if not path.endswith("/")] + forced_files, "--add")
        # These two flags hide a file's edits from git.
        for option in ("--no-assume-unchanged", "--no-skip-worktree", "--add"):
            self._update_index(forced_files, option)
        return self.git.run_command("write-tree")

    def _update_index(self, paths: list[str], option: str) -> None:
        if paths:
            stdin = "".join(f"{path}\0" for path in paths)
            self.git.run_command("update-index", option, "--replace", "-z", "--stdin", stdin=stdin)

    def _select_existing_files(self, paths: set[str]) -> list[str]:
        """Return the items of `paths` that are files in the working tree and not behind a symbolic link."""
        return [
            path
            for path in sorted(paths)
            if (parent := (self.root / path).parent).resolve() == parent
            and ((self.root / path).is_symlink() or (self.root / path).is_file())
        ]

    def load_tree(self, tree: str) -> Git:
        """Return a Git whose index is a second one that holds `tree`."""
        git = self.git.with_variables(GIT_INDEX_FILE=str(self._scratch_directory / "tree-index"))
        git.run_command("read-tree", tree)
        return git

    def build_tree(self, base_tree: str, changes: Iterable[Change]) -> str:
        git = self.load_tree(base_tree)
        deletions_first = sorted(changes, key=lambda change: change.new_mode != ABSENT_MODE)
        stdin = "".join(f"{change.new_mode} {change.new_object_id}\t{change.path}\0" for change in deletions_first)
        git.run_command("update-index", "-z", "--index-info", stdin=stdin)
        return git.run_command("write-tree")

    def list_changes(self, old_tree: str, new_tree: str) -> list[Change]:
        fields = split_paths(self.git.run_command("diff-tree", "-r", "-z", "--no-renames", old_tree, new_tree))
        changes = []
        for summary, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, _, new_object_id, _ = summary.removeprefix(":").split()
            changes.append(Change(path, old_mode, new_mode, new_object_id))
        return changes


def find_checkout_root(directory: Path) -> Path | None:
    """Return the root of the checkout that contains `directory`. Outside a checkout, git need not be installed."""
    if not any((path / ".git").exists() for path in (directory, *directory.parents)):
        return None
    try:
        return Path(Git(directory).run_command("rev-parse", "--show-toplevel")).resolve()
    except FileError as error:
        if "not a git repository" in str(error):
            return None
        raise


@contextlib.contextmanager
def open_checkout(directory: Path) -> Iterator[Checkout]:
    """Yield the checkout that contains `directory`. Raise FileError if there is none."""
    if not (root := find_checkout_root(directory)):
        raise FileError("not_a_checkout", f"A patch needs a git checkout, and {directory} is not in one.")
    with translate_os_errors(f"use the checkout {root}"), tempfile.TemporaryDirectory(prefix="caucus-") as scratch:
        yield Checkout(root, Path(scratch))
