"""Helpers for the JSON schemas in the OpenAPI document."""

from collections.abc import Iterator
from typing import Any

from rooms.api.context import Json


def get_reference_name(schema: Json) -> str:
    return str(schema["$ref"].rpartition("/")[2])


def get_body_schema(request_or_response: Json) -> Json:
    """Return the schema of the JSON body, or an empty schema if there is no such body."""
    return dict(request_or_response.get("content", {}).get("application/json", {}).get("schema", {}))


def collect_definitions(document: Json, root: Any) -> dict[str, Json]:
    """Return the schemas in `document` that `root` refers to, directly or indirectly, sorted by name."""
    definitions: dict[str, Json] = {}
    pending = list(_find_references(root))
    while pending:
        if (name := pending.pop()) not in definitions:
            definitions[name] = document["components"]["schemas"][name]
            pending += _find_references(definitions[name])
    return dict(sorted(definitions.items()))


def _find_references(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if "$ref" in node:
            yield get_reference_name(node)
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _find_references(child)
