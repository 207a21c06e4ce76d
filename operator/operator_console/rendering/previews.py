"""Builds the preview of a file. Its bytes decide what is shown, and anything but a raster image is escaped text."""

from typing import Any

from rooms.models import File
from rooms.queries import file_contents

MAX_IMAGE_BYTES = 10 * 2**20
MAX_TEXT_BYTES = 64 * 1024
MAX_TEXT_LINES = 1_000
DIFF_LINE_CLASSES = {"+": "added", "-": "removed", "@": "hunk"}


def _read_start(file: File) -> bytes:
    with file_contents.open_file(file) as stream:
        return stream.read(MAX_TEXT_BYTES)


def get_image_type(file: File) -> str | None:
    """Return the media type of `file` if it is a raster image of at most MAX_IMAGE_BYTES, and otherwise None."""
    return file_contents.detect_image_type(_read_start(file)) if file.size <= MAX_IMAGE_BYTES else None


def _is_diff(file: File, text: str) -> bool:
    return bool(file.base_commit) or file.name.lower().endswith((".patch", ".diff")) or text.startswith("diff --git ")


def _classify_diff_lines(lines: list[str]) -> list[str]:
    """Return the CSS class of each of `lines`. A git header lasts until its first hunk."""
    classes, is_header = [], False
    for line in lines:
        is_header = line.startswith("diff ") or (is_header and not line.startswith("@@"))
        classes.append("file-header" if is_header else DIFF_LINE_CLASSES.get(line[:1], ""))
    return classes


def build_preview(file: File) -> dict[str, Any]:
    """Return the template context for `file`: `is_image`, or `lines` as pairs of a CSS class and text, or neither."""
    start = _read_start(file)
    if file_contents.detect_image_type(start):
        return {"is_image": file.size <= MAX_IMAGE_BYTES}
    if b"\0" in start:
        return {}
    text = start.decode(errors="replace").replace("\r\n", "\n")
    all_lines = text.removesuffix("\n").split("\n")
    lines = all_lines[:MAX_TEXT_LINES]
    classes = _classify_diff_lines(lines) if _is_diff(file, text) else [""] * len(lines)
    return {
        "lines": list(zip(classes, lines, strict=True)),
        "is_truncated": file.size > len(start) or len(all_lines) > len(lines),
    }
