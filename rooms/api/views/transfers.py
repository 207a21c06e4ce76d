"""Uploads and downloads of a file's bytes. Neither holds a lock or a database connection while the bytes move."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, NotRequired, TypedDict, cast

from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header
from rest_framework.serializers import RegexField

from rooms import file_names, limits, storage, tokens
from rooms.actions import uploads
from rooms.api import file_tickets
from rooms.api.authentication import Caller, authenticate_request
from rooms.api.context import RequestContext
from rooms.api.endpoints import UploadEndpoint
from rooms.api.fields import TextField
from rooms.api.streaming import StreamingEndpoint
from rooms.errors import ConflictError, ErrorCode, GoneError, NotFoundError, RateLimitError
from rooms.models import File
from rooms.queries import file_contents
from rooms.queries import files as file_queries
from rooms.runtime import runtime

TICKET_FIELD = TextField(128, help_text="From `POST /file`, in place of a key or token.")
# No browser renders or runs a response with these headers.
DOWNLOAD_HEADERS = {
    "Content-Security-Policy": "sandbox; default-src 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
    "X-Accel-Buffering": "no",
}

# The number of uploads that this process is receiving, by key id.
_active_upload_counts: Counter[int] = Counter()


def _authenticate_transfer(context: RequestContext, purpose: str) -> Caller:
    """Return the caller that the request's ticket for `purpose`, or else its bearer token, identifies."""
    if ticket := context.data.get("ticket"):
        return file_tickets.authenticate_ticket(ticket, purpose)
    caller = authenticate_request(context)
    if caller.has_lost_seat or caller.has_unknown_handle:
        raise caller.make_no_seat_error()
    return caller


@contextmanager
def _count_active_upload(key_id: int) -> Iterator[None]:
    """Bound the disk space that one key's unfinished uploads take, since the quota counts only stored files."""
    if _active_upload_counts[key_id] >= limits.MAX_ACTIVE_UPLOADS_PER_KEY:
        detail = f"This key has {limits.MAX_ACTIVE_UPLOADS_PER_KEY} uploads in progress. Try again when one ends."
        raise RateLimitError(ErrorCode.RATE_LIMITED, detail, retry_after=1)
    _active_upload_counts[key_id] += 1
    try:
        yield
    finally:
        _active_upload_counts[key_id] -= 1


@dataclass
class UploadRequest:
    name: Annotated[str, TextField(1024, help_text="The file's name, without a directory.")]
    base_commit: Annotated[
        str,
        RegexField(
            r"^[0-9a-fA-F]{7,64}\Z",
            help_text="For a patch: the commit that it applies to.",
            error_messages={"invalid": "Give a commit's hexadecimal id."},
        ),
    ] = ""
    sha256: Annotated[
        str,
        RegexField(
            r"^[0-9a-fA-F]{64}\Z",
            help_text="If the bytes have another digest, nothing is stored.",
            error_messages={"invalid": "Give 64 hexadecimal digits."},
        ),
    ] = ""
    ticket: Annotated[str, TICKET_FIELD] = ""


class UploadResponse(TypedDict):
    """An upload with a ticket gets only `file_id`, since a model reads the response."""

    file_id: str
    name: NotRequired[str]
    size: NotRequired[int]
    sha256: NotRequired[str]
    base_commit: NotRequired[str]


class UploadView(UploadEndpoint):
    accepted_tokens = (tokens.SEAT, tokens.KEY, tokens.PERSONAL)
    error_classes = (ConflictError, RateLimitError)

    def authenticate(self) -> Caller:
        self.authenticated_caller = _authenticate_transfer(self.context, f"put {self.context.data.get('name')}")
        return self.authenticated_caller

    def _get_uploader(self) -> uploads.Uploader:
        self.authorize(caller := self.authenticate())
        actor = self.get_actor() if caller.seat or caller.token_kind == tokens.PERSONAL else caller.key
        return uploads.Uploader(caller.room, actor, caller.key)

    async def post(self, request: UploadRequest) -> UploadResponse:
        """Upload a file.

        The body is the file's bytes, and the fields go in the query string. Until the file is attached or published,
        only this key's seats and the room's people can see it, and it expires after a day.
        """
        name = file_names.validate_file_name(request.name)
        used_size = await runtime.run_read(lambda: uploads.check_upload_allowed(self._get_uploader(), self.body_size))
        with _count_active_upload(self.caller.key.pk), uploads.open_upload(name, used_size) as upload:
            async for chunk in self.body:
                await asyncio.to_thread(upload.write, chunk)
            store = partial(uploads.store_upload, base_commit=request.base_commit, sha256=request.sha256)
            file = await runtime.run_read(partial(store, self.room, upload, self._get_uploader), storage.THREAD_POOL)
        return {"file_id": file.public_id} if request.ticket else cast(UploadResponse, file.to_dict())


def stream_file(file: File) -> StreamingHttpResponse:
    """Return the download of `file`, which the caller has found with `rooms.queries.files.get_file`."""
    stream = file_contents.open_file(file)

    async def read_chunks() -> AsyncIterator[bytes]:
        with stream:
            while chunk := await asyncio.to_thread(stream.read, storage.CHUNK_SIZE):
                yield chunk

    headers = DOWNLOAD_HEADERS | {
        "Content-Disposition": str(content_disposition_header(True, file.name)),
        "Content-Length": str(file.size),
    }
    return StreamingHttpResponse(read_chunks(), content_type="application/octet-stream", headers=headers)


@dataclass
class DownloadRequest:
    ticket: Annotated[str, TICKET_FIELD] = ""


class DownloadView(StreamingEndpoint):
    accepted_tokens = (tokens.SEAT, tokens.KEY, tokens.PERSONAL)
    error_classes = (NotFoundError, GoneError)
    media_types = ("application/octet-stream",)

    def authenticate_caller(self, context: RequestContext) -> Caller:
        context = replace(context, token=context.token or runtime.open_room_token)
        return _authenticate_transfer(context, f"get {self.kwargs['file_id']}")

    def get(self, request: DownloadRequest, file_id: str) -> StreamingHttpResponse:
        """Download a file."""
        return stream_file(file_queries.get_file(self.caller.get_file_viewer(), file_id))
