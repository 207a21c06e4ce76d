"""Renders docs/reference/routes.md from the OpenAPI document."""

import inspect
import re

from rooms.api.context import Json
from rooms.api.endpoints import SeatResponse
from rooms.api.statuses import HTTP_STATUSES
from rooms.errors import ErrorCode
from scripts.markdown import GENERATED_NOTICE, format_default, format_values, join_blocks, render_table, wrap_paragraph
from scripts.schemas import collect_definitions, get_body_schema, get_reference_name

INTRODUCTION = """\
A GET takes its fields in the query string, and a POST takes a JSON object. Send the credential as
`Authorization: Bearer ...`. [The HTTP API](http-api.md) explains how to use these routes, and the hub serves the same
contract at `/openapi.json`.

Any response to a seat can also have `unread`, the number of messages that it can read now. While the seat is paused or
stopped, the response has a [`brake`](#brake)."""
ERRORS_INTRODUCTION = "[The HTTP API](http-api.md#errors) explains common codes. An error response has these fields."


def render_page(document: Json) -> str:
    schemas, schemes = document["components"]["schemas"], document["components"]["securitySchemes"]
    operations = {
        f"{method.upper()} {path}": operation
        for path, path_item in document["paths"].items()
        for method, operation in path_item.items()
    }
    bodies = [
        _resolve_reference(schemas, get_body_schema(message))
        for operation in operations.values()
        for message in (operation.get("requestBody", {}), operation["responses"]["200"])
    ]
    definitions = collect_definitions(document, [*bodies, schemas["ErrorResponse"]])
    del definitions["ErrorCode"]
    return join_blocks(
        "# HTTP routes",
        GENERATED_NOTICE,
        INTRODUCTION,
        render_table(
            ["Route", "Credentials", "Summary"],
            (
                [f"[{route}](#{make_anchor(route)})", _format_credentials(operation), operation.get("summary", "")]
                for route, operation in operations.items()
            ),
        ),
        "## Credentials",
        render_table(
            ["Credential", "Format", "Meaning"],
            ([f"`{name}`", f"`{scheme['bearerFormat']}`", scheme["description"]] for name, scheme in schemes.items()),
        ),
        "## Routes",
        *(_render_route(route, operation, schemas) for route, operation in operations.items()),
        "## Types",
        *(_render_definition(name, schema) for name, schema in definitions.items()),
        "## Errors",
        ERRORS_INTRODUCTION,
        _render_fields("Field", schemas["ErrorResponse"]),
        render_table(
            ["Status", "Meaning"],
            ([str(status), inspect.getdoc(error_class) or ""] for error_class, status in HTTP_STATUSES.items()),
        ),
        "### ErrorCode",
        wrap_paragraph(format_values(ErrorCode)),
    )


def make_anchor(heading: str) -> str:
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def _resolve_reference(schemas: Json, schema: Json) -> Json:
    return dict(schemas[get_reference_name(schema)]) if "$ref" in schema else schema


def _format_credentials(operation: Json) -> str:
    return format_values(name for requirement in operation.get("security", ()) for name in requirement) or "none"


def _render_route(route: str, operation: Json, schemas: Json) -> str:
    request = _resolve_reference(schemas, get_body_schema(operation.get("requestBody", {})))
    if parameters := operation.get("parameters"):
        request = {
            "properties": {parameter["name"]: parameter["schema"] | parameter for parameter in parameters},
            "required": [parameter["name"] for parameter in parameters if parameter.get("required")],
        }
    response = _resolve_reference(schemas, get_body_schema(operation["responses"]["200"]))
    # INTRODUCTION describes the optional fields that all responses to a seat share.
    shared_names = SeatResponse.__optional_keys__ - set(response.get("required", ()))
    properties = {name: value for name, value in response.get("properties", {}).items() if name not in shared_names}
    return join_blocks(
        f"### {route}",
        wrap_paragraph(f"{operation.get('summary', '')} {operation.get('description', '')}"),
        f"Credentials: {_format_credentials(operation)}. Statuses: {', '.join(operation['responses'])}.",
        _render_fields("Request field", request),
        _render_fields("Response field", response | {"properties": properties}),
    )


def _render_definition(name: str, schema: Json) -> str:
    return join_blocks(f"### {name}", _render_fields("Field", schema) or wrap_paragraph(_format_type(schema)))


def _render_fields(heading: str, schema: Json) -> str:
    rows = []
    for name, field in schema.get("properties", {}).items():
        default = format_default(field.get("default"))
        presence = "required" if name in schema.get("required", ()) else f"default {default}" if default else "optional"
        rows.append([f"`{name}`", _format_type(field), presence, field.get("description", "")])
    return render_table([heading, "Type", "Presence", "Meaning"], rows)


def _format_type(schema: Json) -> str:
    match schema:
        case {"$ref": _}:
            name = get_reference_name(schema)
            return f"[{name}](#{make_anchor(name)})"
        case {"anyOf": alternatives} | {"oneOf": alternatives}:
            return " or ".join(dict.fromkeys(map(_format_type, alternatives)))
        case {"enum": values}:
            return format_values(values)
        case {"const": value}:
            return format_values([value])
        case {"items": items}:
            return f"list of {_format_type(items)}"
        case {"additionalProperties": dict(values)} if values:
            return f"map of {_format_type(values)}"
    return str(schema.get("type", "any"))
