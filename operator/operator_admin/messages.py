"""Read-only admins for messages and their deliveries."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from operator_admin.display import format_created, make_escaped_field, render_excerpt
from operator_admin.filters import OPERATORS_FILTER_VALUE, ROOM_PARAMETER, KindFilter, RoomFilter
from operator_admin.pagination import KeysetPaginatedAdmin
from rooms.db.indexes import force_index
from rooms.models import Delivery, Message


@admin.register(Message)
class MessageAdmin(KeysetPaginatedAdmin):
    list_display = (format_created, "room", "seq", "origin", "get_speaker", "recipient", "render_content", "kind")
    list_filter = (("room", RoomFilter), KindFilter)
    search_fields = ("content",)
    fields = (
        *("origin", "get_speaker", "recipient", "full_text", "room", "seq", "created", "kind", "seat"),
        *("actor_name", "reply_to", "tags", "full_payload", "full_files", "full_meta"),
    )
    list_prefetch_related = ("room",)
    full_text, full_payload, full_files, full_meta = map(make_escaped_field, ("content", "payload", "files", "meta"))

    @admin.display(description="Speaker")
    def get_speaker(self, message: Message) -> str:
        return message.actor_name if message.origin == Message.Origin.OPERATOR else message.sender

    @admin.display(description="Excerpt")
    def render_content(self, message: Message) -> str:
        return render_excerpt(message.content)

    def get_page_rows(
        self, request: HttpRequest, rows: QuerySet[Message], before: Message | None, limit: int
    ) -> list[Any]:
        if ROOM_PARAMETER in request.GET:
            kind = request.GET.get(KindFilter.parameter_name)
            if kind and kind != Message.Kind.MESSAGE:
                rows = force_index(rows, "message_by_people" if kind == OPERATORS_FILTER_VALUE else "message_by_kind")
            return list((rows.filter(seq__lt=before.seq) if before else rows).order_by("-seq")[:limit])
        return super().get_page_rows(request, rows, before, limit)


@admin.register(Delivery)
class DeliveryAdmin(KeysetPaginatedAdmin):
    list_display = ("id", "get_room_name", "seq", "seat", "get_state", "urgent", "redelivered")
    list_prefetch_related = ("seat__room",)

    @admin.display(description="Room")
    def get_room_name(self, delivery: Delivery) -> str:
        return delivery.seat.room.name

    @admin.display(description="State")
    def get_state(self, delivery: Delivery) -> str:
        if delivery.position in (Delivery.HELD, Delivery.SKIPPED):
            return "held" if delivery.position == Delivery.HELD else "skipped"
        if not delivery.position:
            return "queued"
        return "acknowledged" if delivery.position <= delivery.seat.acked_seq else "offered"
