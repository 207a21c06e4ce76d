"""Saves a download in a project, atomically and only if its digest matches."""

import asyncio
import filecmp
import hashlib
import os
import re
import secrets
import shutil
from collections.abc import AsyncIterable
from pathlib import Path, PureWindowsPath

from caucus_client.files.errors import FileError, translate_os_errors
from caucus_client.files.project import DOWNLOAD_DIRECTORY_NAME, Project

MAX_NAME_BYTES = 255


def choose_destination(project: Project, name: str, sha256: str, save_as: str | None = None) -> Path:
    """Return the path for the file that its sender called `name`. `save_as` is a file or a directory."""
    base_name = _sanitize_name(name)
    if save_as:
        path = project.resolve_destination(save_as)
        is_directory = save_as.endswith(("/", os.sep)) or os.path.isdir(path)  # noqa: PTH112
        return project.resolve_destination(str(path / base_name)) if is_directory else path
    # The digest separates files that have the same name.
    directory = project.root / DOWNLOAD_DIRECTORY_NAME / _sanitize_name(sha256[:8])
    is_reserved_name = project.is_protected(directory / base_name)
    return project.resolve_destination(str(directory / ("download" if is_reserved_name else base_name)))


def _sanitize_name(name: str) -> str:
    # PureWindowsPath splits at both kinds of slash.
    base_name = re.sub(r"[\x00-\x1f\x7f:]", "_", PureWindowsPath(name).name).rstrip(". ")
    return base_name.encode(errors="replace")[-MAX_NAME_BYTES:].decode(errors="ignore") or "download"


async def save_chunks(chunks: AsyncIterable[bytes], path: Path, sha256: str, *, overwrite: bool = False) -> None:
    """Write `chunks` to `path` if their digest is `sha256`. A different file at `path` needs `overwrite`."""
    with translate_os_errors(f"write {path}"):
        if path.exists() and not path.is_file():
            raise FileError("path_refused", f"{path} exists and is not a regular file.")
        _create_download_directory(path)
        existing_directory = next(parent for parent in path.parents if parent.exists())
        temporary_path, digest = existing_directory / f".caucus-{secrets.token_hex(8)}.tmp", hashlib.sha256()
        file = temporary_path.open("xb")
        try:
            with file:
                async for chunk in chunks:
                    digest.update(chunk)
                    await asyncio.to_thread(file.write, chunk)
                file.flush()
                await asyncio.to_thread(os.fsync, file.fileno())
            if digest.hexdigest() != sha256:
                raise FileError("digest_mismatch", "The download does not match its SHA-256, so it was not saved.")
            await asyncio.to_thread(_commit_file, temporary_path, path, overwrite)
        finally:
            temporary_path.unlink(missing_ok=True)


def _create_download_directory(path: Path) -> None:
    """If `path` is in a download directory, create that with a .gitignore that ignores all of it."""
    directory = path.parent.parent
    if directory.name == DOWNLOAD_DIRECTORY_NAME and not os.path.lexists(directory / ".gitignore"):
        directory.mkdir(parents=True, exist_ok=True)
        (directory / ".gitignore").write_text("*\n")


def _commit_file(temporary_path: Path, path: Path, overwrite: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        # Unlike a rename, this fails if `path` exists.
        path.hardlink_to(temporary_path)
    except FileExistsError:
        if filecmp.cmp(temporary_path, path, shallow=False):
            return
        if not overwrite:
            raise FileError(
                "file_exists", f"{path} exists with other content. Choose another path, or set `overwrite`."
            ) from None
        shutil.copymode(path, temporary_path)
        temporary_path.replace(path)
