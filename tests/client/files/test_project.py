"""Which paths a project lets a transfer read and write."""

import hashlib
import os

import pytest

from caucus_client.files import downloads
from caucus_client.files.errors import FileError
from caucus_client.files.project import Project
from tests.client.files.repositories import read_working_tree, run_git, write_files

pytestmark = pytest.mark.once
DIGEST = hashlib.sha256(b"content").hexdigest()


@pytest.fixture
def project(tmp_path):
    write_files(tmp_path, {"outside.txt": "outside", "project/notes.txt": "notes"})
    return Project(tmp_path / "project")


async def save_file(project, name="a.txt", save_as=None, chunks=(b"con", b"tent"), **options):
    async def generate_chunks():
        for chunk in chunks:
            if isinstance(chunk, Exception):
                raise chunk
            yield chunk

    path = downloads.choose_destination(project, name, DIGEST, save_as)
    await downloads.save_chunks(generate_chunks(), path, DIGEST, **options)
    return path


@pytest.mark.parametrize(
    "name",
    [
        *(".env", ".ENV", "api/.env.local", ".env.example.local", "prod.env", ".envrc", ".netrc", ".npmrc"),
        *("id_ed25519", "tls.key", ".aws/config", ".docker/config.json", ".git/config", ".mcp.json"),
        *(".claude/settings.local.json", ".codex/config.toml", ".gemini/settings.json", ".caucus/keys.json"),
    ],
)
def test_a_credential_file_is_refused_directly_and_through_a_link(project, name):
    write_files(project.root, {name: "secret"})
    (project.root / "link.txt").symlink_to(name)
    for path in (name, "link.txt"):
        with pytest.raises(FileError, match="never shared"):
            project.resolve_source(path)


@pytest.mark.parametrize("name", [".env.example", "env.py", "id_rsa.pub", ".gitignore", ".claude/commands/a.md"])
def test_a_similar_name_is_accepted(project, name):
    write_files(project.root, {name: 'HEADER = "-----BEGIN PRIVATE KEY-----"'})
    assert project.resolve_source(name) == project.root / name


@pytest.mark.parametrize(
    ("path", "expected_text"),
    [
        ("../outside.txt", "is outside the project"),
        ("link/outside.txt", "symbolic link"),
        (".", "is a directory"),
        ("pipe", "not a regular file"),
        ("missing", "No such file"),
        ("loop", "symbolic links"),
        ("account.json", "private key"),
        ("a\0b", "not a valid path"),
        ("x" * 300, "too long"),
    ],
)
def test_an_unusable_source_is_refused_with_its_cause(project, path, expected_text):
    (project.root / "link").symlink_to("..")
    (project.root / "loop").symlink_to("loop")
    os.mkfifo(project.root / "pipe")
    write_files(project.root, {"account.json": f'{{"key": "-----BEGIN PRIVATE KEY-----\\n{"A" * 64}"}}'})
    with pytest.raises(FileError, match=expected_text):
        project.resolve_source(path)


def test_a_project_can_be_reached_through_a_link(project, tmp_path):
    (tmp_path / "alias").symlink_to("project")
    path = str(tmp_path / "alias/notes.txt")
    assert project.resolve_source(path) == project.resolve_destination(path) == project.root / "notes.txt"


def test_hidden_files_of_a_home_directory_are_protected(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project.root))
    write_files(project.root, {".config/tool/token": "secret"})
    with pytest.raises(FileError, match="credentials"):
        project.resolve_source("~/.config/tool/token")
    with pytest.raises(FileError, match="reserved"):
        project.resolve_destination(".bashrc")


@pytest.mark.anyio
@pytest.mark.parametrize("name", ["a.txt", "../../a.txt", "/a.txt", "..\\a.txt", "..", ".git", ".gitignore", "é" * 200])
async def test_the_default_destination_is_inside_an_ignored_directory(project, name):
    run_git(project.root, "init", "--quiet")
    path = await save_file(project, name)
    assert path.read_bytes() == b"content" and path.parent.parent == project.root / ".caucus-files"
    assert run_git(project.root, "status", "--porcelain") == "?? notes.txt"


@pytest.mark.anyio
@pytest.mark.parametrize(
    "save_as",
    ["../new.txt", ".git/hooks/pre-commit", ".claude/settings.json", ".env", "link", "directory/a", ".", None],
)
async def test_an_unsafe_destination_is_refused(project, tmp_path, save_as):
    for name, target in {"link": "../outside.txt", "directory": "..", ".caucus-files": ".."}.items():
        (project.root / name).symlink_to(target)
    before = read_working_tree(tmp_path)
    with pytest.raises(FileError, match=r"outside|reserved|symbolic link"):
        await save_file(project, ".mcp.json", save_as, overwrite=True)
    assert read_working_tree(tmp_path) == before


@pytest.mark.anyio
async def test_only_overwrite_replaces_different_content(project):
    (project.root / "notes.txt").chmod(0o755)
    with pytest.raises(FileError, match="exists with other content"):
        await save_file(project, save_as="notes.txt")
    assert read_working_tree(project.root) == {"notes.txt": (b"notes", True)}
    await save_file(project, save_as="notes.txt", overwrite=True)
    await save_file(project, save_as="notes.txt")
    assert read_working_tree(project.root) == {"notes.txt": (b"content", True)}


@pytest.mark.anyio
@pytest.mark.parametrize("chunks", [[b"altered"], [b"con", ConnectionResetError()]])
async def test_a_failed_download_leaves_nothing(project, chunks):
    with pytest.raises(FileError):
        await save_file(project, save_as="new/a.txt", chunks=chunks)
    assert [path.name for path in project.root.iterdir()] == ["notes.txt"]
