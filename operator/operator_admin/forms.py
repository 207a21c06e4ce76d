"""Read-only admins for the forms that agents submit, and for their decisions."""

from django.contrib import admin

from operator_admin.base import ReadOnlyAdmin
from operator_admin.display import format_created, make_escaped_field, render_excerpt
from operator_console.rendering import markup
from rooms.models import Decision, Form


@admin.register(Form)
class FormAdmin(ReadOnlyAdmin):
    list_display = (format_created, "room", "seat", "render_title", "status")
    list_filter = ("room", "status")
    search_fields = ("title", "seat__name")
    fields = ("room", "seq", "seat", "to", "full_title", "full_fields", "status", "created")
    full_title, full_fields = map(make_escaped_field, ("title", "fields"))

    @admin.display(description="Question", ordering="title")
    def render_title(self, form: Form) -> str:
        return markup.render_text(form.title)


@admin.register(Decision)
class DecisionAdmin(ReadOnlyAdmin):
    list_display = (format_created, "room", "actor_name", "form", "form__status", "render_summary")
    list_filter = ("room", "form__status", "created")
    search_fields = ("summary",)
    fields = ("room", "form", "actor_name", "full_summary", "full_answers", "created")
    full_summary, full_answers = map(make_escaped_field, ("summary", "answers"))

    @admin.display(description="Outcome")
    def render_summary(self, decision: Decision) -> str:
        return render_excerpt(decision.summary)
