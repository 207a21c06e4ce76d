from collections.abc import Callable
from contextlib import nullcontext
from datetime import UTC, datetime
from typing import Any

from django.contrib import admin, messages
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest, HttpResponseRedirect

from operator_accounts.http import display_errors, parse_row_id
from operator_accounts.users import get_authenticated_user
from rooms.actors import Actor
from rooms.db.transactions import write_transaction


class ReadOnlyAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_action_permission(self, request: HttpRequest) -> bool:
        return request.user.is_superuser

    def changelist_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if any("\0" in value for _, values in request.GET.lists() for value in values):
            return HttpResponseBadRequest(
                "A search or filter cannot contain a NUL character.", content_type="text/plain"
            )
        if not all(map(parse_row_id, request.POST.getlist(ACTION_CHECKBOX_NAME))):
            return HttpResponseBadRequest("Each _selected_action value must be a row id.", content_type="text/plain")
        return super().changelist_view(request, *args, **kwargs)


class EditableAdmin(ReadOnlyAdmin):
    """Base class whose `save_model` calls actions. A HubError rolls back the edit and is shown as a message."""

    def has_add_permission(self, request: HttpRequest) -> bool:
        return self.has_action_permission(request)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.has_action_permission(request)

    def changeform_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        with display_errors(request), write_transaction() if request.method == "POST" else nullcontext():
            return super().changeform_view(request, *args, **kwargs)
        return HttpResponseRedirect(request.get_full_path())


def make_admin_action(name: str, label: str, perform: Callable[[Any, Actor], object]) -> Callable[..., None]:
    """Return an admin action that calls `perform(row, actor)` for each selected row.

    `name` is its form value and `label` its menu text. A HubError for one row is shown and does not stop the others.
    """

    @admin.action(description=label, permissions=["action"])
    def run_action(model_admin: ReadOnlyAdmin, request: HttpRequest, rows: QuerySet[Any]) -> None:
        success_count = 0
        for row in rows:
            with display_errors(request):
                perform(row, get_authenticated_user(request))
                success_count += 1
        if success_count:
            messages.success(request, f"{label}: {success_count} done.")

    run_action.__name__ = name
    return run_action


def to_datetime(timestamp: float) -> datetime | None:
    return datetime.fromtimestamp(timestamp, UTC) if timestamp else None
