"""Confines reads and writes to one project directory."""

import os
import stat
from functools import cached_property
from pathlib import Path

from caucus_client import state_directory
from caucus_client.files import protected
from caucus_client.files.errors import FileError, translate_os_errors

DOWNLOAD_DIRECTORY_NAME = ".caucus-files"


class Project:
    """The directory `root`. Relative paths start at `working_directory`, which defaults to `root`."""

    def __init__(self, root: Path, working_directory: Path | None = None) -> None:
        self.root = root.resolve()
        self.working_directory = (working_directory or root).resolve()

    def resolve_source(self, raw_path: str) -> Path:
        """Return the real path of the file at `raw_path`. Raise FileError unless it may be shared."""
        path = self._make_absolute(raw_path)
        with translate_os_errors(f"read {raw_path}"):
            real_path = path.resolve()
            if not real_path.is_relative_to(self.root):
                cause = "leads through a symbolic link to a file" if path.is_relative_to(self.root) else "is"
                raise FileError("path_refused", f"{raw_path} {cause} outside the project directory {self.root}.")
            if protected.is_git_metadata(real_path.relative_to(self.root)):
                raise FileError("path_refused", f"{raw_path} is git metadata, which is never shared.")
            if self._holds_credentials(real_path) or self._holds_credentials(path):
                raise FileError("path_refused", f"{raw_path} may hold credentials, so it is never shared.")
            mode = real_path.stat().st_mode
            if stat.S_ISDIR(mode):
                raise FileError("path_refused", f"{raw_path} is a directory. Share its files, an archive or a patch.")
            if not stat.S_ISREG(mode):
                raise FileError("path_refused", f"{raw_path} is not a regular file.")
            with real_path.open("rb") as file:
                if protected.contains_private_key(file.read(protected.SCANNED_BYTE_COUNT)):
                    raise FileError("path_refused", f"{raw_path} holds a private key, so it is never shared.")
        return real_path

    def resolve_destination(self, raw_path: str) -> Path:
        """Return `raw_path` as an absolute path. Raise FileError unless a peer's data may be written there."""
        path = self._make_absolute(raw_path)
        if not path.is_relative_to(self.root):
            raise FileError("path_refused", f"{raw_path} is outside the project directory {self.root}.")
        with translate_os_errors(f"write {raw_path}"):
            if path.resolve() != path:
                raise FileError("path_refused", f"{raw_path} leads through a symbolic link. Choose another path.")
        if self.is_protected(path):
            raise FileError(
                "path_refused",
                f"{raw_path} is reserved for git metadata, host configuration or credentials. Choose another path.",
            )
        return path

    def is_protected(self, path: Path) -> bool:
        """Return whether a peer's data must not be written to `path`, which is absolute and normalized."""
        if not path.is_relative_to(self.root):
            return True
        relative_path = path.relative_to(self.root)
        return (
            protected.is_git_metadata(relative_path)
            or protected.is_host_configuration(relative_path)
            or self._holds_credentials(path)
            or any(map(path.is_relative_to, self._linked_host_paths))
        )

    def _holds_credentials(self, path: Path) -> bool:
        if not path.is_relative_to(self.root):
            return False
        # A project that contains the home directory contains every program's settings.
        home = Path.home().resolve()
        is_user_setting = home.is_relative_to(self.root) and any(
            ancestor.parent == home and ancestor.name.startswith(".") and ancestor.name != DOWNLOAD_DIRECTORY_NAME
            for ancestor in (path, *path.parents)
        )
        return (
            is_user_setting
            or path.is_relative_to(Path(state_directory.get_path()).resolve())
            or protected.is_credential_file(path.relative_to(self.root))
        )

    @cached_property
    def _linked_host_paths(self) -> list[Path]:
        """The targets of the symbolic links through which a host loads its settings."""
        paths = [self.root / name for name in protected.HOST_DIRECTORIES | protected.HOST_FILES]
        paths += [child for path in paths for pattern in ("*.json", "*.toml", "hooks") for child in path.glob(pattern)]
        return [path.resolve() for path in paths if path.is_symlink()]

    def _make_absolute(self, raw_path: str) -> Path:
        """Normalize `raw_path`, and resolve only the symbolic links that lead to `root` itself."""
        try:
            is_valid = b"\0" not in os.fsencode(raw_path) and raw_path != ""
        except UnicodeEncodeError:
            is_valid = False
        if not is_valid:
            raise FileError("path_refused", f"{raw_path!a} is not a valid path.")
        path = Path(os.path.normpath(self.working_directory / os.path.expanduser(raw_path)))  # noqa: PTH111
        root_alias = next((parent for parent in (*reversed(path.parents), path) if parent.resolve() == self.root), None)
        return self.root / path.relative_to(root_alias) if root_alias else path
