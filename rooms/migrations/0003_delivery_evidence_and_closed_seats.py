import time

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("rooms", "0002_search_and_audit_triggers"),
    ]

    operations = [
        migrations.CreateModel(
            name="StoredResult",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("request_key", models.CharField(max_length=64, unique=True)),
                ("result", models.JSONField()),
                ("created_at", models.FloatField(default=time.time)),
            ],
        ),
        migrations.AddField(
            model_name="delivery",
            name="addressed",
            field=models.BooleanField(default=False, help_text="Urgent, direct, or a mention of or reply to the seat."),
        ),
        migrations.AddField(
            model_name="delivery",
            name="read_id",
            field=models.CharField(blank=True, help_text="The read that it was assigned to.", max_length=64),
        ),
        migrations.AddField(
            model_name="delivery",
            name="send_seq",
            field=models.BigIntegerField(default=0, help_text="If that read was a send that waited, the sent seq."),
        ),
        migrations.AddField(
            model_name="holder",
            name="closed",
            field=models.BooleanField(default=False, help_text="Its conversation ended, and may yet be resumed."),
        ),
        migrations.AddField(
            model_name="holder",
            name="is_disconnected",
            field=models.BooleanField(default=False, help_text="Its connection was ended with DELETE."),
        ),
        migrations.AddField(
            model_name="holder",
            name="connection",
            field=models.CharField(blank=True, help_text="The bridge or MCP session that last used it.", max_length=64),
        ),
        migrations.AddField(
            model_name="message",
            name="held_by",
            field=models.ForeignKey(
                blank=True,
                db_index=False,
                help_text="The paused sender. No other seat gets the message until that seat is resumed.",
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="held_messages",
                to="rooms.seat",
            ),
        ),
        migrations.AddField(
            model_name="room",
            name="paused_seq",
            field=models.BigIntegerField(default=0, help_text="The value of `seq` when the room last stopped running."),
        ),
        migrations.AddField(
            model_name="seat",
            name="closed_seq",
            field=models.BigIntegerField(default=0, help_text="The room's seq when its conversation ended; else 0."),
        ),
        migrations.AddField(
            model_name="seat",
            name="directory",
            field=models.CharField(blank=True, help_text="A digest of where its agent works.", max_length=64),
        ),
        migrations.AddField(
            model_name="seat",
            name="former_channels",
            field=models.JSONField(blank=True, help_text="The channels it was in when it left.", null=True),
        ),
        migrations.AddField(
            model_name="seat",
            name="has_brake",
            field=models.BooleanField(
                default=False, help_text="A hook or runner enforces Pause and Stop on its tools."
            ),
        ),
        migrations.AddField(
            model_name="seat",
            name="listed",
            field=models.BigIntegerField(default=0, help_text="The last position that was listed as unconfirmed."),
        ),
        migrations.AddField(
            model_name="seat",
            name="listed_by",
            field=models.CharField(blank=True, help_text="The read that listed it.", max_length=64),
        ),
        migrations.AddField(
            model_name="seat",
            name="live_until",
            field=models.FloatField(default=0, help_text="Until then, a bridge's heartbeat keeps it from closing."),
        ),
        migrations.AddField(
            model_name="seat",
            name="paused_seq",
            field=models.BigIntegerField(default=0, help_text="The room's seq when its pause began."),
        ),
        migrations.AddField(
            model_name="seat",
            name="read_id",
            field=models.CharField(blank=True, help_text="The latest read.", max_length=64),
        ),
        migrations.AddField(
            model_name="seat",
            name="reader_kind",
            field=models.CharField(
                blank=True,
                choices=[
                    ("program", "REST, with ack_seq"),
                    ("stateless", "REST, without a cursor"),
                    ("bridge", "MCP, through the bridge"),
                    ("cursor_model", "MCP, with a cursor"),
                    ("model", "MCP, without a cursor"),
                ],
                max_length=12,
            ),
        ),
        migrations.AddField(
            model_name="seat",
            name="reply_until",
            field=models.FloatField(default=0),
        ),
        migrations.AddField(
            model_name="seat",
            name="reply_waits",
            field=models.JSONField(blank=True, help_text="Its sends that wait for a reply.", null=True),
        ),
        migrations.AlterField(
            model_name="seat",
            name="reader",
            field=models.CharField(blank=True, help_text="The latest attempt of the latest read.", max_length=64),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(
                condition=models.Q(("addressed", True)),
                fields=["seat", "position", "-urgent", "seq", "size"],
                name="inbox_addressed",
            ),
        ),
        migrations.AddIndex(
            model_name="holder",
            index=models.Index(fields=["key", "connection"], name="holder_by_connection"),
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(
                condition=models.Q(("held_by__isnull", False)), fields=["held_by"], name="message_by_holder"
            ),
        ),
        migrations.AddIndex(
            model_name="seat",
            index=models.Index(fields=["room", "closed_seq", "state"], name="seat_by_closing"),
        ),
    ]
