"""Maps a directory to the same relative path in the other checkouts of its git repository."""

import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Repository:
    """`main_root` is the main checkout, or the git directory of a repository that has none."""

    main_root: Path
    worktree_roots: list[Path]
    relative_path: Path
    # The git directory that all of the checkouts share.
    common_directory: Path

    @property
    def main_directory(self) -> Path:
        return self.main_root / self.relative_path

    @property
    def has_main_checkout(self) -> bool:
        return (self.main_root / ".git").is_dir()

    @property
    def directories(self) -> list[Path]:
        """`relative_path` under `main_root` and then under each linked worktree. Some may not exist."""
        return [root / self.relative_path for root in (self.main_root, *self.worktree_roots)]


def _read_path(file: Path) -> Path:
    """The path in one of git's pointer files, where it may be relative to the file's directory."""
    return (file.parent / os.fsdecode(file.read_bytes()).removeprefix("gitdir: ").rstrip("\r\n")).resolve()


def find_repository(directory: Path) -> Repository | None:
    """The repository that contains `directory`, or None if there is none or its metadata is unreadable."""
    directory = directory.resolve()
    try:
        root = next((path for path in (directory, *directory.parents) if (path / ".git").exists()), None)
        if root is None:
            return None
        git_directory = root / ".git" if (root / ".git").is_dir() else _read_path(root / ".git")
        is_linked = (git_directory / "commondir").exists()
        common_directory = _read_path(git_directory / "commondir") if is_linked else git_directory
        worktree_roots = [_read_path(file).parent for file in sorted(common_directory.glob("worktrees/*/gitdir"))]
    except OSError, ValueError:
        return None
    if not is_linked:
        main_root = root
    elif root in worktree_roots:
        main_root = common_directory.parent if common_directory.name == ".git" else common_directory
    else:
        # Any directory can hold a `.git` file. Only a worktree that the repository lists may use its key.
        return None
    return Repository(
        main_root,
        [path for path in worktree_roots if (path / ".git").is_file()],
        directory.relative_to(root),
        common_directory,
    )


def list_checkout_directories(directory: Path) -> list[Path]:
    """`directory`, then each existing directory with the same relative path in another checkout."""
    if not (repository := find_repository(directory)):
        return [directory]
    candidates = repository.directories[0 if repository.has_main_checkout else 1 :]
    # The home directory's host settings are the user's, even if it is a checkout.
    excluded = (directory.resolve(), Path.home().resolve())
    return [directory, *(path for path in candidates if path.is_dir() and path not in excluded)]
