"""Columns and read-only fields that several model admins share."""

import json
from collections.abc import Callable

from django.contrib import admin
from django.db.models import Model
from django.utils.html import format_html
from django.utils.text import Truncator

from operator_admin.base import ReadOnlyAdmin
from operator_console.rendering import markup
from rooms.models import Audit, Decision, File, Form, Message, Task


def render_excerpt(text: str) -> str:
    return markup.render_text(Truncator(" ".join(text[:400].split())).chars(160))


def make_escaped_field(name: str) -> Callable[[ReadOnlyAdmin, Model], str]:
    """Return a read-only admin field that shows the model field `name` with hidden characters made visible."""

    @admin.display(description=name.capitalize())
    def render_field(model_admin: ReadOnlyAdmin, row: Model) -> str:
        value = getattr(row, name) or ""
        text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
        return format_html("<pre>{}</pre>", markup.render_text(text))

    return render_field


@admin.display(description="Time (UTC)", ordering="created")
def format_created(row: Audit | Message | Form | Decision | File | Task) -> str:
    return f"{row.created:%Y-%m-%d %H:%M:%S}"
