from typing import Any

from django.apps import AppConfig
from django.conf import settings
from django.db.backends.signals import connection_created
from django.db.models.signals import post_save, pre_delete


class RoomsConfig(AppConfig):
    name = "rooms"

    def ready(self) -> None:
        from rooms.actions import members
        from rooms.api import checks  # noqa: F401 (registers the system check)
        from rooms.db import postgresql
        from rooms.queries import search

        connection_created.connect(search.register_sqlite_function)
        connection_created.connect(postgresql.set_idle_timeout)

        # Django's admin and commands change users without calling an action, so these changes arrive as signals.
        def on_user_saved(instance: Any, raw: bool, **_: Any) -> None:
            if not instance.is_active and not raw:
                members.disconnect_user(instance, is_deleted=False)

        def on_user_deleted(instance: Any, **_: Any) -> None:
            members.disconnect_user(instance, is_deleted=True)

        post_save.connect(on_user_saved, settings.AUTH_USER_MODEL, weak=False)
        pre_delete.connect(on_user_deleted, settings.AUTH_USER_MODEL, weak=False)
