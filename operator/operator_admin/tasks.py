"""A read-only admin for tasks. People change tasks in the console."""

from django.contrib import admin

from operator_admin.base import ReadOnlyAdmin
from operator_admin.display import format_created, make_escaped_field, render_excerpt
from rooms.models import Task


@admin.register(Task)
class TaskAdmin(ReadOnlyAdmin):
    list_display = ("number", "room", "render_title", "status", "assignee_name", "creator_name", format_created)
    fields = (
        *("number", "room", "full_title", "status", "assignee_name", "creator_name", "full_details", "full_paths"),
        *("prerequisites", "full_note", "full_files", "created", "updated"),
    )
    list_filter = ("room", "status")
    list_select_related = ("room",)
    search_fields = ("title", "assignee_name", "creator_name")
    full_title, full_details, full_paths, full_note, full_files = map(
        make_escaped_field, ("title", "details", "paths", "note", "files")
    )

    @admin.display(description="Title", ordering="title")
    def render_title(self, task: Task) -> str:
        return render_excerpt(task.title)
