import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("rooms", "0005_remove_seat_acknowledges")]
    operations = [
        migrations.RemoveIndex("seat", "seat_by_name"),
        migrations.RemoveConstraint("seat", "name_once"),
        migrations.RemoveConstraint("claim", "claim_once"),
        migrations.RenameModel("Holder", "SeatSession"),
        migrations.RenameField("room", "streak", "unattended_message_count"),
        migrations.RenameField("key", "joins_spent", "join_bucket_level"),
        migrations.RenameField("key", "joins_at", "join_bucket_at"),
        migrations.RenameField("claim", "folded", "normalized_name"),
        migrations.RenameField("seatsession", "spare", "is_from_ticket"),
        migrations.RenameField("seatsession", "ended", "end_reason"),
        migrations.RenameField("seat", "folded", "normalized_name"),
        migrations.RenameField("seat", "held_reason", "send_block_reason"),
        migrations.RenameField("seat", "queued", "queued_count"),
        migrations.RenameField("seat", "offered", "assigned_seq"),
        migrations.RenameField("seat", "handed", "delivered_seq"),
        migrations.RenameField("seat", "acked", "acked_seq"),
        migrations.RenameField("seat", "listed", "listed_seq"),
        migrations.RenameField("seat", "listed_by", "listed_read_id"),
        migrations.RenameField("seat", "turn", "wake_version"),
        migrations.RenameField("seat", "reader", "attempt_id"),
        migrations.RenameField("seat", "eager", "accepts_direct_delivery"),
        migrations.RenameField("seat", "calls_spent", "call_bucket_level"),
        migrations.RenameField("seat", "calls_at", "call_bucket_at"),
        migrations.RenameField("seat", "statuses_spent", "status_bucket_level"),
        migrations.RenameField("seat", "streak", "unattended_message_count"),
        migrations.RenameField("seat", "sent", "sent_count"),
        migrations.RenameField("message", "by", "actor_name"),
        migrations.RenameField("decision", "by", "actor_name"),
        migrations.AlterField(
            "seatsession",
            "key",
            models.ForeignKey("rooms.key", django.db.models.deletion.CASCADE, related_name="sessions", db_index=False),
        ),
        migrations.AlterField(
            "seatsession",
            "seat",
            models.ForeignKey("rooms.seat", django.db.models.deletion.CASCADE, related_name="sessions"),
        ),
        migrations.AddIndex("seat", models.Index(fields=["room", "normalized_name"], name="seat_by_name")),
        migrations.AddConstraint(
            "seat",
            models.UniqueConstraint(
                fields=["room", "normalized_name"], condition=~models.Q(state="left"), name="name_once"
            ),
        ),
        migrations.AddConstraint(
            "claim", models.UniqueConstraint(fields=["room", "normalized_name"], name="claim_once")
        ),
    ]
