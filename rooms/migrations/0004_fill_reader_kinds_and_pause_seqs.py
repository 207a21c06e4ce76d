from datetime import UTC, datetime
from typing import Any

from django.db import migrations


def fill_reader_kinds(apps: Any, schema_editor: Any) -> None:
    seats = apps.get_model("rooms", "Seat").objects
    seats.filter(acknowledges=True).update(reader_kind="program")
    seats.filter(acknowledges=False).update(reader_kind="stateless")
    # Only MCP clients identified their conversation, and they always stated a host.
    seats.filter(acknowledges=False).exclude(host="").update(reader_kind="model")
    seats.filter(acknowledges=None, holders__conversation__gt="").update(reader_kind="model")


def mark_addressed_deliveries(apps: Any, schema_editor: Any) -> None:
    queued = apps.get_model("rooms", "Delivery").objects.filter(position=0)
    queued.filter(message__audience__startswith="@").update(addressed=True)
    apps.get_model("rooms", "Delivery").objects.filter(urgent=True).update(addressed=True)


def fill_pause_seqs(apps: Any, schema_editor: Any) -> None:
    messages = apps.get_model("rooms", "Message").objects

    def get_seq_at(room_id: int, timestamp: float) -> int:
        earlier = messages.filter(room=room_id, created__lte=datetime.fromtimestamp(timestamp, UTC))
        return earlier.order_by("-seq").values_list("seq", flat=True).first() or 0

    for room in apps.get_model("rooms", "Room").objects.exclude(mode="running"):
        room.paused_seq = get_seq_at(room.pk, room.mode_at)
        room.save(update_fields=["paused_seq"])
    for seat in apps.get_model("rooms", "Seat").objects.exclude(paused_by=""):
        seat.paused_seq = get_seq_at(seat.room_id, seat.paused_at)
        seat.save(update_fields=["paused_seq"])


class Migration(migrations.Migration):
    dependencies = [("rooms", "0003_delivery_evidence_and_closed_seats")]
    operations = [
        migrations.RunPython(fill_reader_kinds),
        migrations.RunPython(mark_addressed_deliveries),
        migrations.RunPython(fill_pause_seqs),
    ]
