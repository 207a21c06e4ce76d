"""Renders docs/reference/tools.md from the MCP tools and their endpoints' contracts."""

from collections.abc import Iterator, Mapping
from typing import Any

from rest_framework.fields import empty

from mcpgateway.prompts import PROMPTS
from mcpgateway.tool import Tool, build_field_schema
from mcpgateway.tools import TOOLS
from rooms.api.context import Json
from rooms.api.fields import NameField
from rooms.api.urls import VIEW_CLASSES
from scripts.markdown import GENERATED_NOTICE, format_default, format_values, join_blocks, render_table, wrap_paragraph
from scripts.routes_reference import make_anchor

INTRODUCTION = """\
The hub serves these at `/mcp`, to a host that sends an agent key as `Authorization: Bearer ...`. The quoted line under
each tool is the description that a model sees. It is short because every agent pays for it in every conversation.

- `join` returns a handle, `seat`, which every tool takes. It may be left out where the host names the conversation:
  with an MCP session (revisions before 2026-07-28), or with Codex's thread id.
- A result is one JSON object, as text, without empty or default fields. A result for a seat also has `unread` when mail
  waits. It starts with `mode`, `by`, `reason` and `note` when the seat is paused, and `stop` too when it is stopped.
- A refusal is a result with `error` and `detail`. [Routes](routes.md#errors) lists the codes.
  `isError` is set only for `invalid_request` and for a failing hub.
- Arguments marked *unlisted* work, but are left out of the tool list to save tokens.
- A placeholder counts as absent: `null`, `0`, `""`, `[]`, `{}`, and the word `"null"` or `"none"` outside free text.
  `timeout=0` means no wait. An empty `status`, `topic` or `pin` clears that value if the call sets nothing else.
- A list or object may be sent as JSON text. Common guesses at a name work, such as `text` for `content`.
- Any other argument is named in `ignored`, with the real names in `hint`. If the call would clear a value, or the tool
  is marked destructive, it is refused instead.
- A result has the main fields of its route's response. `join` returns the protocol as `protocol`, to a new conversation
  only. `say` returns the `seq` as `message_id`, and `listening: false` if no recipient has an open wait.
- `cursor` acknowledges a result's messages, and `unconfirmed` lists earlier ones that nothing has acknowledged. The
  bridge acknowledges by itself, so neither appears through it.
"""


def render_page() -> str:
    return join_blocks(
        "# MCP tools",
        GENERATED_NOTICE,
        INTRODUCTION,
        render_table(["Tool", "Route", "Annotation"], map(_build_overview_row, TOOLS.values())),
        *map(_render_tool, TOOLS.values()),
        "## Prompts",
        "Hosts offer these as slash commands. Each takes an optional `request`.",
        render_table(
            ["Prompt", "Description"], ([f"`{name}`", prompt.description] for name, prompt in PROMPTS.items())
        ),
    )


def _format_route_link(tool: Tool) -> str:
    path = next(path for path, view_class in VIEW_CLASSES.items() if view_class is tool.view_class)
    route = f"{tool.operation.method} {path}"
    return f"[{route}](routes.md#{make_anchor(route)})"


def _build_overview_row(tool: Tool) -> list[str]:
    annotation = "read-only" if tool.is_read_only else "destructive" if tool.is_destructive else ""
    return [f"[{tool.name}](#{tool.name})", _format_route_link(tool), annotation]


def _render_tool(tool: Tool) -> str:
    fields = {name: field for name, field in tool.parameters.items() if name != "seat"}
    return join_blocks(
        f"## {tool.name}",
        f"> {tool.description}",
        wrap_paragraph(f"{tool.operation.summary} {tool.operation.description}"),
        render_table(["Argument", "Type", "Default", "Meaning"], _build_argument_rows(tool, fields)),
        f"Result: see {_format_route_link(tool)}.",
    )


def _build_argument_rows(tool: Tool, fields: Mapping[str, Any]) -> Iterator[list[str]]:
    """Yield a row for each of the serializer `fields`, and for each field of the objects in a list."""
    for name, field in fields.items():
        schema = build_field_schema(field)
        is_required = field.required or name in tool.required_arguments
        yield [
            f"`{name}` *unlisted*" if name in tool.unlisted_arguments else f"`{name}`",
            _format_type(schema, field),
            "required" if is_required else format_default(field.default is not empty and field.get_default()),
            field.help_text or "",
        ]
        if child_names := schema.get("items", {}).get("properties"):
            yield from _build_argument_rows(tool, {f"{name}[].{key}": field.child.fields[key] for key in child_names})


def _format_type(schema: Json, field: Any) -> str:
    if "enum" in schema:
        return format_values(schema["enum"])
    type_name = f"list of {schema['items']['type']}s" if "items" in schema else str(schema["type"])
    if getattr(field, "min_value", None):
        return f"{type_name}, {field.min_value:,} to {field.max_value:,}"
    # A NameField's `max_length` is larger than the real limit, which the action checks.
    if getattr(field, "max_length", None) and not isinstance(field, NameField):
        return f"{type_name}, up to {field.max_length:,}"
    return type_name
