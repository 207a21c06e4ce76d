"""A system check for DRF configuration that rooms/api/dispatch.py would silently ignore."""

from collections.abc import Iterable, Iterator
from typing import Any

from django.conf import settings
from django.core import checks
from rest_framework.views import APIView

from rooms.api.endpoints import Endpoint
from rooms.api.urls import VIEW_CLASSES

# Every attribute and method of APIView is part of its request cycle, which an Endpoint does not run.
IGNORED_NAMES = {name for name in dir(APIView) if not name.startswith("_")} - {"schema"}
IGNORED_NAMES |= {"serializer_class", "pagination_class", "filter_backends", "throttle_scope", "put", "patch", "delete"}
IGNORED_SETTINGS = ("DEFAULT_PERMISSION_CLASSES", "DEFAULT_THROTTLE_CLASSES", "DEFAULT_VERSIONING_CLASS")


def find_ignored_attributes(view_classes: Iterable[type[Endpoint]]) -> Iterator[checks.Error]:
    for view_class in view_classes:
        own_classes = [base for base in view_class.__mro__ if base not in APIView.__mro__]
        for name in sorted(IGNORED_NAMES.intersection(name for base in own_classes for name in vars(base))):
            hint = "Use accepted_tokens, authorize() and the handler's request type, or enforce the rule in an action."
            yield checks.Error(f"{view_class.__name__}.{name} has no effect.", hint, view_class, "rooms.E001")


@checks.register
def check_endpoints(**_: Any) -> list[checks.Error]:
    names = [name for name in IGNORED_SETTINGS if name in settings.REST_FRAMEWORK]
    errors = [
        checks.Error(f"REST_FRAMEWORK[{name!r}] has no effect on the agent API.", id="rooms.E002") for name in names
    ]
    return [*errors, *find_ignored_attributes(VIEW_CLASSES.values())]
