import re

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from operator_console import serializers
from operator_console.decorators import require_membership
from rooms.errors import HubError
from rooms.models import Member

PAGE_SIZE = 30


@require_membership()
def list_decisions(request: HttpRequest, member: Member) -> HttpResponse:
    try:
        query = serializers.parse_query(serializers.FeedQuery, request.GET.dict())
    except HubError as error:
        messages.error(request, error.detail)
        return redirect("console:decisions", member.room.name)
    decisions = member.room.decisions.select_related("form__seat").defer("form__fields").order_by("-pk")
    if "before" in query:
        decisions = decisions.filter(pk__lt=query["before"])
    for word in query.get("q", "").split():
        # The summary names the decider, the asker, the title and the answers. SQLite's LIKE folds only ASCII.
        decisions = decisions.filter(summary__iregex=re.escape(word))
    page = list(decisions[: PAGE_SIZE + 1])
    older = page[PAGE_SIZE - 1].pk if len(page) > PAGE_SIZE else None
    context = {"member": member, "decisions": page[:PAGE_SIZE], "older": older, "q": query.get("q", "")}
    return render(request, "console/decisions.html", context)
