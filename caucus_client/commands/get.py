"""`caucus get`: saves a shared file in this project, and can apply a patch."""

import argparse
import asyncio
from pathlib import Path

from caucus_client.commands.file_client import CommandClient, add_connection_arguments, find_project
from caucus_client.errors import ClientError
from caucus_client.escaping import escape_line
from caucus_client.files import downloads, patches
from caucus_client.files.project import Project

MAX_LIST_LENGTH = 2000


def parse_arguments(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="caucus get", description="Save a shared file, and print its path.")
    parser.add_argument("reference", metavar="FILE", help="a file id, such as file_3, or a room-wide name")
    parser.add_argument("--version", metavar="N", type=int, help="the version of that name (default: the current one)")
    parser.add_argument("--output", metavar="PATH", help="a file or directory in this project")
    parser.add_argument("--overwrite", action="store_true", help="replace a file that has other content")
    parser.add_argument("--apply", action="store_true", help="merge a patch into this checkout")
    add_connection_arguments(parser)
    return parser.parse_args(argv)


def apply_patch(project: Project, path: Path, base_commit: str) -> None:
    patch = patches.apply_patch(project, path, base_commit)
    if patch.excluded_paths:
        print(escape_line(f"Not applied: {patches.summarize_paths(patch.excluded_paths, MAX_LIST_LENGTH)}."))
    if patch.conflicts:
        conflicts = patches.summarize_paths(patch.conflicts, MAX_LIST_LENGTH)
        raise ClientError(f"Conflicts in {conflicts}. {patches.CONFLICT_ADVICE}")
    changes = patches.summarize_paths(patch.changed_paths, MAX_LIST_LENGTH)
    print(escape_line(f"Changed {changes}." if changes else "No file changed."))


async def get_file(options: argparse.Namespace) -> None:
    project = find_project()
    async with CommandClient(options) as client:
        file = await client.get_file(options.reference, version=options.version)
        if options.apply:
            patches.check_is_patch(file.get("base_commit"))
        path = downloads.choose_destination(project, file["name"], file["sha256"], options.output)
        await client.download_file(file, path, overwrite=options.overwrite)
    print(escape_line(str(path)))
    if options.apply:
        apply_patch(project, path, file["base_commit"])


def main(argv: list[str]) -> int:
    asyncio.run(get_file(parse_arguments(argv)))
    return 0
