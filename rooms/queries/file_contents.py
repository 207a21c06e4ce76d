"""Reads the part of a file that fits in a response: a range of its lines, or an image."""

import base64
import re
from typing import IO, NotRequired, TypedDict

import orjson

from rooms import limits, storage
from rooms.errors import ErrorCode, InvalidInputError, RequestTooLargeError
from rooms.models import File

# The formats that models accept. None of them can hold a script.
IMAGE_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF.{4}WEBP", re.DOTALL),
}
SAMPLE_SIZE = 8_192
DEFAULT_LINE_COUNT = 200


class ImageData(TypedDict):
    media_type: str
    data: str
    """In base64."""


class FileContent(TypedDict):
    text: NotRequired[str]
    start_line: NotRequired[int]
    end_line: NotRequired[int]
    """The last line in `text`."""
    next_line: NotRequired[int]
    """Set if the file has more lines. Pass it as `start_line`."""
    truncated: NotRequired[bool]
    """Set if `text` is only the start of one long line."""
    image: NotRequired[ImageData]


def detect_image_type(sample: bytes) -> str | None:
    """Return the media type of the image whose first bytes are `sample`, or None if it is not an image."""
    return next((media_type for media_type, pattern in IMAGE_SIGNATURES.items() if pattern.match(sample)), None)


def open_file(file: File) -> IO[bytes]:
    assert file.blob is not None
    return storage.open_blob(file.blob.storage_name)


def read_content(file: File, start_line: int = 1, end_line: int | None = None) -> FileContent:
    """Return `file` as an image, or else as many of its lines from `start_line` to `end_line` as fit in a response."""
    if end_line is not None and end_line < start_line:
        raise InvalidInputError(ErrorCode.INVALID_REQUEST, f"end_line: {end_line} is before start_line {start_line}.")
    with open_file(file) as stream:
        sample = stream.read(SAMPLE_SIZE)
        stream.seek(0)
        if media_type := detect_image_type(sample):
            if file.size > limits.MAX_IMAGE_BYTES:
                detail = f"{file} is over the limit of {limits.MAX_IMAGE_BYTES:,} bytes for reading an image. Use get."
                raise RequestTooLargeError(ErrorCode.TOO_LARGE, detail, max_bytes=limits.MAX_IMAGE_BYTES)
            return {"image": {"media_type": media_type, "data": base64.b64encode(stream.read()).decode()}}
        if b"\0" in sample:
            raise InvalidInputError(ErrorCode.NOT_TEXT, f"{file} is neither UTF-8 text nor an image. Use get.")
        _skip_lines(stream, start_line - 1)
        if start_line > 1 and stream.tell() == file.size:
            raise InvalidInputError(ErrorCode.INVALID_REQUEST, f"start_line: {file} has fewer than {start_line} lines.")
        return _read_lines(stream, start_line, end_line or start_line + DEFAULT_LINE_COUNT - 1)


def _skip_lines(stream: IO[bytes], line_count: int) -> None:
    while line_count and (chunk := stream.read(storage.CHUNK_SIZE)):
        if (newline_count := chunk.count(b"\n")) >= line_count:
            stream.seek(stream.tell() - len(chunk.split(b"\n", line_count)[-1]))
            return
        line_count -= newline_count


def _measure_json_length(text: str) -> int:
    return len(orjson.dumps(text)) - 2


def _read_lines(stream: IO[bytes], start_line: int, end_line: int) -> FileContent:
    lines: list[str] = []
    remaining_length = limits.MAX_RESPONSE_LENGTH
    content: FileContent = {"start_line": start_line}
    while raw_line := stream.readline(limits.MAX_RESPONSE_LENGTH + 1):
        line, line_number = raw_line.decode(errors="replace"), start_line + len(lines)
        remaining_length -= _measure_json_length(line)
        if line_number > end_line or (lines and remaining_length < 0):
            content["next_line"] = line_number
            break
        if remaining_length < 0:
            content["truncated"] = True
            while _measure_json_length(line) > limits.MAX_RESPONSE_LENGTH:
                line = line[: len(line) * 9 // 10]
            _skip_lines(stream, 0 if raw_line.endswith(b"\n") else 1)
        lines.append(line)
    return {**content, "end_line": start_line + len(lines) - 1, "text": "".join(lines)}
