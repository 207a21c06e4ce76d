from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NotRequired, TypedDict, cast

from rest_framework import serializers

from rooms import limits, tokens
from rooms.actions import modes, tasks
from rooms.actors import Actor
from rooms.api.context import Json
from rooms.api.endpoints import RoomEndpoint, SeatResponse
from rooms.api.fields import (
    FILES_FIELD,
    PATCH_FIELD,
    ActionField,
    ChoiceField,
    NameField,
    NumberField,
    PathPatternField,
    SingleLineField,
    TextField,
    omit_nulls,
)
from rooms.api.views.messages import IDEMPOTENCY_KEY_FIELD
from rooms.errors import ConflictError, ErrorCode, InvalidInputError, NotFoundError, RateLimitError
from rooms.models import Room, Task
from rooms.models.files import FileData
from rooms.models.tasks import TaskStatus
from rooms.queries import files as file_queries
from rooms.queries import tasks as task_queries
from rooms.queries.tasks import TaskResult, TaskSummary

MAX_TASK_ID = 2**31 - 1
TITLE_FIELD = SingleLineField(200, allow_blank=False, help_text="What is to be done, in one line.")
DETAILS_HELP = "All that the assignee needs to know."
ASSIGNEE_HELP = "A seat, which need not have joined yet; `me`; or `nobody`."
PATHS_HELP = "The paths that it touches, from the repository's root. They are claimed while it is in progress."


def _build_paths_field(**options: Any) -> serializers.ListField:
    child = PathPatternField()
    return serializers.ListField(child=child, max_length=limits.MAX_PATHS_PER_TASK, help_text=PATHS_HELP, **options)


class TaskDraftSerializer(serializers.Serializer[Any]):
    title = TITLE_FIELD
    details = TextField(limits.MAX_TASK_TEXT_LENGTH, allow_blank=True, required=False, help_text=DETAILS_HELP)
    assignee = NameField(allow_blank=True, required=False, help_text=ASSIGNEE_HELP)
    depends_on = serializers.ListField(
        child=SingleLineField(200, allow_blank=False),
        max_length=limits.MAX_PREREQUISITES,
        required=False,
        help_text="The titles of other tasks in this list, or the ids of existing ones.",
    )
    paths = _build_paths_field(required=False)

    def to_internal_value(self, data: Any) -> Any:
        return super().to_internal_value(omit_nulls(data) if isinstance(data, dict) else data)


@dataclass(kw_only=True)
class TaskListRequest:
    task_id: Annotated[int | None, NumberField(1, MAX_TASK_ID, help_text="The task to act on, or to show in full.")] = (
        None
    )
    status: Annotated[
        str | None,
        ChoiceField(Task.Status.values, help_text="A filter for `list`. `update` can set `blocked` or `open`."),
    ] = None
    assignee: Annotated[str | None, NameField(help_text=f"{ASSIGNEE_HELP} For `list`, a filter.")] = None
    before: Annotated[int, NumberField(0, MAX_TASK_ID, help_text="From the last list, for the page before it.")] = 0


@dataclass(kw_only=True)
class TaskRequest(TaskListRequest):
    action: Annotated[
        str,
        ActionField(
            ["create", "take", "update", "done", "cancel", "list"],
            help_text="`take` without `task_id` takes the next ready task.",
        ),
    ]
    title: Annotated[str | None, TITLE_FIELD] = None
    details: Annotated[str | None, TextField(limits.MAX_TASK_TEXT_LENGTH, allow_blank=True, help_text=DETAILS_HELP)] = (
        None
    )
    depends_on: Annotated[
        Sequence[int] | None,
        serializers.ListField(
            child=NumberField(1, MAX_TASK_ID),
            max_length=limits.MAX_PREREQUISITES,
            help_text="The ids of the tasks that must be done first.",
        ),
    ] = None
    paths: Annotated[Sequence[str] | None, _build_paths_field()] = None
    note: Annotated[
        str | None,
        TextField(
            limits.MAX_TASK_TEXT_LENGTH, allow_blank=True, help_text="The result, or why it is blocked or cancelled."
        ),
    ] = None
    tasks: Annotated[
        Sequence[Json],
        serializers.ListField(
            child=TaskDraftSerializer(),
            max_length=limits.MAX_TASKS_PER_CALL,
            help_text="Several tasks to create at once.",
        ),
    ] = ()
    files: Annotated[Sequence[str], FILES_FIELD] = ()
    patch: Annotated[bool, PATCH_FIELD] = False
    idempotency_key: Annotated[str, IDEMPOTENCY_KEY_FIELD] = ""


class TaskFields(TypedDict, total=False):
    """A call on one task gives that task's fields. `list`, and `create` with `tasks`, give `tasks`."""

    task_id: int
    title: str
    status: TaskStatus
    assignee: str
    creator: str
    details: str
    paths: list[str]
    note: str
    files: list[FileData]
    waiting_on: list[int]
    """The ids of its unfinished prerequisites."""
    prerequisites: list[TaskResult]
    """The tasks that it depends on, with their results."""
    tasks: list[TaskSummary]
    before: int
    """Set if older tasks remain. Pass it back for the page before this one."""
    hint: str


class TaskResponse(TaskFields, SeatResponse):
    ok: NotRequired[bool]
    """False if `take` found the task, or every task, unavailable. `error` then says why."""
    error: NotRequired[ErrorCode]
    detail: NotRequired[str]
    held_by: NotRequired[str]


class TasksView(RoomEndpoint):
    accepted_tokens = (tokens.SEAT, tokens.KEY, tokens.PERSONAL)
    error_classes = (NotFoundError, ConflictError, RateLimitError)
    uses_idempotency_key = True

    def is_read_only(self) -> bool:
        return self.method == "GET" or self.context.data.get("action") == "list"

    def describe_request(self) -> object:
        """After its host restarts, a retry has another `seat` handle, and has uploaded its `files` under new ids."""
        fields = {name: value for name, value in self.context.data.items() if name != "seat"}
        if isinstance(file_ids := fields.get("files"), list) and 0 < len(file_ids) <= limits.MAX_FILES_PER_TASK:
            fields["files"] = file_queries.describe_contents(self.room, [str(file_id) for file_id in file_ids])
        return sorted(fields.items())

    def get(self, request: TaskListRequest) -> TaskResponse:
        """List the room's newest tasks, or get one in full."""
        seat = self.caller.seat
        if seat:
            modes.check_not_braked(seat)
        if request.task_id:
            return cast(TaskResponse, task_queries.describe_task(task_queries.get_task(self.room, request.task_id)))
        assignee = seat.name if seat and request.assignee == "me" else request.assignee or ""
        page, has_more = task_queries.list_tasks(
            self.room,
            status=request.status or "",
            assignee=assignee,
            before=request.before,
            limit=limits.TASK_PAGE_SIZE,
        )
        response: TaskResponse = {"tasks": task_queries.summarize_tasks(page[::-1])}
        return {**response, "before": page[-1].number} if has_more else response

    def post(self, request: TaskRequest) -> TaskResponse:
        """Create, take, update, finish, cancel or list tasks.

        Finishing a task sends its note to its creator and to the seats that it unblocks. If its holder's conversation
        ends, the creator is told and any seat can take it.
        """
        if request.action == "list":
            return self.get(request)
        if request.action == "take":
            return cast(TaskResponse, task_queries.describe_task(tasks.take_task(self.seat, request.task_id)))
        self.check_files_uploaded("files", request.files, patch=request.patch)
        return cast(TaskResponse, apply_task_request(self.room, request, self.get_actor()))


def apply_task_request(room: Room, request: TaskRequest, actor: Actor) -> TaskFields:
    """Carry out `create`, `update`, `done` or `cancel`, for the API and the console."""
    if request.action == "create":
        changed_tasks = tasks.create_tasks(room, _get_drafts(request), actor=actor)
    elif request.task_id is None:
        raise InvalidInputError(ErrorCode.INVALID_REQUEST, f"task_id: give the task to {request.action}.")
    else:
        changed_tasks = [_change_task(room, request.task_id, request, actor)]
    summaries = task_queries.summarize_tasks(changed_tasks)
    response: TaskFields = {"tasks": summaries} if request.tasks else cast(TaskFields, summaries[0])
    if request.files and not request.tasks:
        response["files"] = changed_tasks[0].files or []
    if absent_names := sorted(
        {task.assignee_name for task in changed_tasks if task.is_assignee_absent and not task.is_finished}
    ):
        response["hint"] = f"Not here now: {', '.join(absent_names)}. A seat is told its tasks when it joins."
    return response


def _get_drafts(request: TaskRequest) -> list[tasks.TaskDraft]:
    if bool(request.title) == bool(request.tasks):
        raise InvalidInputError(ErrorCode.INVALID_REQUEST, "title: give either one title, or several tasks in `tasks`.")
    defaults: Json = omit_nulls(
        {
            "details": request.details,
            "assignee": request.assignee,
            "paths": request.paths,
            "depends_on": request.depends_on,
            "files": request.files,
        }
    )
    return [tasks.TaskDraft(**defaults | fields) for fields in request.tasks or [{"title": request.title}]]


def _change_task(room: Room, number: int, request: TaskRequest, actor: Actor) -> Task:
    status = {"done": Task.Status.DONE, "cancel": Task.Status.CANCELLED}.get(request.action, request.status)
    if status == Task.Status.DONE:
        return tasks.finish_task(room, number, request.note or "", request.files, actor=actor)
    if status == Task.Status.CANCELLED:
        if request.files:
            raise InvalidInputError(ErrorCode.INVALID_REQUEST, "files: cancel takes none. Attach them with update.")
        return tasks.cancel_task(room, number, request.note or "", actor=actor)
    if status == Task.Status.IN_PROGRESS and task_queries.get_task(room, number).status != status:
        raise InvalidInputError(ErrorCode.INVALID_REQUEST, 'status: a seat starts a task with action="take".')
    changes = tasks.TaskChanges(
        request.title,
        request.details,
        request.assignee,
        request.paths,
        request.depends_on,
        request.note,
        request.status,
        request.files,
    )
    return tasks.update_task(room, number, changes, actor=actor)
