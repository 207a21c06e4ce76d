"""Read-only admins for files. Deleting a file frees its room's quota."""

from django.conf import settings
from django.contrib import admin
from django.template.defaultfilters import filesizeformat

from operator_admin.base import ReadOnlyAdmin, make_admin_action
from operator_admin.display import format_created, render_excerpt
from rooms.actions import files
from rooms.models import File, FileUsage


@admin.register(File)
class FileAdmin(ReadOnlyAdmin):
    list_display = (
        *("public_id", "room", "render_name", "version", "format_size", "uploader_name", format_created, "deleted_by"),
    )
    fields = (
        *("public_id", "room", "render_name", "version", "size", "sha256", "base_commit", "uploader_name", "created"),
        "deleted_by",
    )
    list_filter = ("room", ("deleted_by", admin.EmptyFieldListFilter))
    list_select_related = ("room",)
    search_fields = ("name", "uploader_name", "sha256__exact")
    actions = (
        make_admin_action(
            "delete_files",
            "Delete the files for good",
            lambda file, actor: files.delete_file(file.room, file.public_id, actor=actor),
        ),
    )

    @admin.display(description="Name", ordering="name")
    def render_name(self, file: File) -> str:
        return render_excerpt(file.name)

    @admin.display(description="Size", ordering="size")
    def format_size(self, file: File) -> str:
        return filesizeformat(file.size)


@admin.register(FileUsage)
class FileUsageAdmin(ReadOnlyAdmin):
    list_display = fields = ("room", "format_usage")
    list_select_related = ("room",)

    @admin.display(description="Stored", ordering="total_size")
    def format_usage(self, usage: FileUsage) -> str:
        return f"{filesizeformat(usage.total_size)} of {filesizeformat(settings.ROOM_QUOTA_BYTES)}"
