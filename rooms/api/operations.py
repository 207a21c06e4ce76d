"""An operation's contract, read from its handler. The OpenAPI document and the MCP tools derive from it."""

import inspect
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cache
from typing import Any, cast, get_args, get_origin, get_type_hints

from rooms.api.endpoints import Endpoint, Pending
from rooms.api.validation import EmptyRequest

METHODS = ("GET", "POST")


@dataclass(frozen=True)
class Operation:
    view_class: type[Endpoint]
    method: str
    request_type: Any
    response_type: Any
    summary: str
    description: str


def get_operations(view_class: type[Endpoint]) -> dict[str, Operation]:
    """Return the operations of `view_class` by HTTP method."""
    return _inspect_view(cast(Hashable, view_class))


@cache
def _inspect_view(view_class: Any) -> dict[str, Operation]:
    return {method: _inspect_handler(view_class, method) for method in METHODS if hasattr(view_class, method.lower())}


def _inspect_handler(view_class: type[Endpoint], method: str) -> Operation:
    handler = getattr(view_class, method.lower())
    hints = get_type_hints(handler)
    response_type, *others = get_args(hints["return"]) or [hints["return"]]
    if not any(get_origin(other) is Pending for other in others):
        response_type = hints["return"]
    summary, _, description = (inspect.getdoc(handler) or "").partition("\n\n")
    request_type = hints.get("request", EmptyRequest)
    return Operation(view_class, method, request_type, response_type, summary, " ".join(description.split()))
