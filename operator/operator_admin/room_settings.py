from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from operator_accounts.users import get_authenticated_user
from rooms.actions import room_settings
from rooms.models import Retention, Webhook


class RoomSettingAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    """Restricted to superusers, because retention deletes a room's messages and a webhook exports them."""

    actions = None
    list_select_related = ["room"]

    def has_module_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return bool(getattr(request.user, "is_superuser", False))

    has_view_permission = has_add_permission = has_module_permission
    has_change_permission = has_delete_permission = has_module_permission

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return ["room", *self.readonly_fields] if obj else []

    def delete_model(self, request: HttpRequest, obj: Any) -> None:
        room_settings.remove_setting(obj, actor=get_authenticated_user(request))


@admin.register(Retention)
class RetentionAdmin(RoomSettingAdmin):
    list_display = ["room", "days"]

    def save_model(self, request: HttpRequest, obj: Retention, form: Any, change: bool) -> None:
        room_settings.set_retention(obj, actor=get_authenticated_user(request))


@admin.register(Webhook)
class WebhookAdmin(RoomSettingAdmin):
    list_display = ["room", "__str__", "disabled", "failures", "last_error"]
    readonly_fields = ["secret", "disabled", "failures", "last_error"]

    def get_fields(self, request: HttpRequest, obj: Any = None) -> list[Any]:
        return ["room", "url", *(self.readonly_fields if obj else ())]

    def save_model(self, request: HttpRequest, obj: Webhook, form: Any, change: bool) -> None:
        room_settings.set_webhook(obj, actor=get_authenticated_user(request))
