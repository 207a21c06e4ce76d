"""The operating protocol that agents are given. Its text is in the Markdown files beside this one."""

from functools import cache
from pathlib import Path

from rooms.errors import ErrorCode, NotFoundError

# Raise this when the text changes. It starts above caucus-mcp's 24, so that its clients fetch ours.
VERSION = 26


@cache
def _load_texts() -> dict[str, str]:
    return {path.stem: path.read_text("utf-8").strip() for path in sorted(Path(__file__).parent.glob("*.md"))}


def get_core_text() -> str:
    return _load_texts()["core"]


def get_section_names() -> list[str]:
    return [name for name in _load_texts() if name != "core"]


def get_section_text(name: str) -> str:
    if name not in _load_texts():
        raise NotFoundError(
            ErrorCode.UNKNOWN_SECTION, "Choose one of `sections`.", requested=name, sections=get_section_names()
        )
    return _load_texts()[name]
