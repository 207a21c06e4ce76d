"""The JSON endpoint behind the `file` tool. The bytes move through rooms/api/views/transfers.py."""

from dataclasses import dataclass
from typing import Annotated, NotRequired, TypedDict, cast

from rest_framework.serializers import BooleanField

from rooms import file_names, storage, tokens
from rooms.actions import files
from rooms.api import file_commands
from rooms.api.authentication import Caller
from rooms.api.endpoints import RoomEndpoint, SeatResponse
from rooms.api.fields import PATCH_FIELD, ActionField, NumberField, PathField, TextField
from rooms.errors import ConflictError, ErrorCode, GoneError, InvalidInputError, NotFoundError, RateLimitError
from rooms.models import File
from rooms.models.files import FileData
from rooms.queries import file_contents
from rooms.queries import files as file_queries
from rooms.queries.file_contents import FileContent

MAX_VERSION = 2**31 - 1


@dataclass(kw_only=True)
class FileRequest:
    action: Annotated[
        str,
        ActionField(
            ["put", "get", "read", "list"], help_text="`read` returns lines of text or an image. `get` saves the file."
        ),
    ]
    file_id: Annotated[str, TextField(64, allow_blank=True, help_text="The file to get or read.")] = ""
    path: Annotated[str, PathField(allow_blank=True, help_text="What to put: a local path or a `file_id`.")] = ""
    patch: Annotated[bool, PATCH_FIELD] = False
    name: Annotated[
        str,
        TextField(1024, allow_blank=True, help_text="A room-wide name. For `list`, it selects that name's versions."),
    ] = ""
    version: Annotated[
        int | None,
        NumberField(0, MAX_VERSION, help_text="For `put`, the version that it replaces. Otherwise the one to fetch."),
    ] = None
    save_as: Annotated[str, PathField(allow_blank=True, help_text="The local path for `get`.")] = ""
    overwrite: Annotated[bool, BooleanField(help_text="Let `get` replace a local file.")] = False
    apply: Annotated[bool, BooleanField(help_text="Let `get` apply a patch, with git's three-way merge.")] = False
    start_line: Annotated[int, NumberField(1, help_text="The first line to read.")] = 1
    end_line: Annotated[
        int | None, NumberField(1, help_text="The last line to read. By default, 200 lines are read.")
    ] = None
    before: Annotated[int, NumberField(help_text="From the last list, for the page before it.")] = 0


class DownloadData(TypedDict):
    url: str
    """The path and query of a download that needs no other credential, for a few minutes."""
    name: str
    size: int
    sha256: str
    base_commit: NotRequired[str]
    save_as: NotRequired[str]
    overwrite: bool
    apply: bool


class FileResponse(FileContent, SeatResponse, total=False):
    """`list` gives `files`. Any other action gives the file's fields."""

    file_id: str
    name: str
    size: int
    sha256: str
    base_commit: str
    version: int
    command: str
    """For `get`: a shell command that downloads the file. It works for a few minutes."""
    download: DownloadData
    """For `get` through the bridge, in place of `command`."""
    files: list[FileData]
    before: int
    """Set if older files may remain. Pass it back for the page before this one."""
    hint: str


class FileView(RoomEndpoint):
    accepted_tokens = (tokens.SEAT, tokens.KEY, tokens.PERSONAL)
    error_classes = (NotFoundError, ConflictError, GoneError, RateLimitError)
    thread_pool = storage.THREAD_POOL

    def is_read_only(self) -> bool:
        return str(self.context.data.get("action")).strip().lower() != "put"

    def check_seat(self, caller: Caller) -> None:
        # One conversation must not see the files of the key's other seats by leaving out its handle.
        if caller.seat is None and (self.context.conversation or caller.has_unknown_handle):
            raise caller.make_no_seat_error()
        super().check_seat(caller)

    def post(self, request: FileRequest) -> FileResponse:
        """Publish, get, read or list files.

        With `name`, `put` publishes a file to the whole room as the next version of that name. It is refused unless
        `version` is the current one.
        """
        if request.action == "list":
            return self._list_files(request)
        if request.action == "put":
            return self._put_file(request)
        file = self._find_file(request)
        response = cast(FileResponse, file.to_dict())
        if request.action == "get":
            return response | self._describe_download(file, request)
        return response | cast(FileResponse, file_contents.read_content(file, request.start_line, request.end_line))

    def _list_files(self, request: FileRequest) -> FileResponse:
        viewer = self.caller.get_file_viewer()
        if request.name:
            name = file_names.validate_file_name(request.name)
            page, before = file_queries.list_versions(viewer, name, min(request.before, MAX_VERSION))
        else:
            page, before = file_queries.list_files(viewer, request.before)
        response: FileResponse = {"files": [file.to_dict() for file in page]}
        return {**response, "before": before} if before else response

    def _put_file(self, request: FileRequest) -> FileResponse:
        source = request.path or request.file_id
        if not source and not request.patch:
            raise InvalidInputError(ErrorCode.INVALID_REQUEST, "path: give the file to put, or patch=true.")
        self.check_files_uploaded("path", [source], patch=request.patch)
        if request.name:
            file = files.publish_file(self.room, source, request.name, request.version or None, actor=self.get_actor())
            return cast(FileResponse, file.to_dict())
        file = file_queries.get_file(self.caller.get_file_viewer(), source, "path")
        response = cast(FileResponse, file.to_dict())
        return {**response, "hint": "Not shared yet: pass file_id in files."} if file.expires_at else response

    def _find_file(self, request: FileRequest) -> File:
        viewer = self.caller.get_file_viewer()
        if request.file_id:
            return file_queries.get_file(viewer, request.file_id)
        if request.name:
            return file_queries.get_named_file(viewer, file_names.validate_file_name(request.name), request.version)
        raise InvalidInputError(ErrorCode.INVALID_REQUEST, f"file_id: give the file to {request.action}, or its name.")

    def _describe_download(self, file: File, request: FileRequest) -> FileResponse:
        # Models often name the destination `path`, as they do the source of `put`.
        url, save_as = file_commands.build_download_path(self.caller, file), request.save_as or request.path
        options = {"overwrite": request.overwrite, "apply": request.apply}
        if self.context.bridge_report is None:
            url = self.context.base_url + url
            return {"command": file_commands.build_download_command(url, file.name, save_as, **options)}
        download = {"url": url, "name": file.name, "size": file.size, "sha256": file.sha256, **options}
        optional_fields = {"base_commit": file.base_commit, "save_as": save_as}
        download |= {name: value for name, value in optional_fields.items() if value}
        return {"download": cast(DownloadData, download)}
