"""Request and response helpers for the account pages, the console and the admin."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render

from rooms.errors import HubError


def get_post_data(request: HttpRequest, action: str | None = None) -> QueryDict | None:
    """Return the data of a POST request, else None. If `action` is given, the submit button's value must equal it."""
    return request.POST if request.method == "POST" and action in (None, request.POST.get("action")) else None


@contextmanager
def display_errors(request: HttpRequest) -> Iterator[None]:
    """Suppress a HubError in the `with` block, and add its detail to the messages of `request`."""
    try:
        yield
    except HubError as error:
        messages.error(request, error.detail)


def render_form_page(request: HttpRequest, template: str, form: forms.Form | None, **context: Any) -> HttpResponse:
    is_throttled = form is not None and any(form.has_error(field, "throttled") for field in form.errors)
    return render(request, f"accounts/{template}.html", {"form": form, **context}, status=429 if is_throttled else 200)


def parse_row_id(raw_id: str) -> int:
    """Return `raw_id` as an integer, or 0 (which matches no row) if it is not a valid primary key."""
    return int(raw_id) if raw_id.isdecimal() and len(raw_id) < 19 else 0


def get_posted_id(request: HttpRequest) -> int:
    return parse_row_id(request.POST.get("id", ""))
