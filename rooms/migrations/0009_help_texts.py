from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("rooms", "0008_audience_field"),
    ]

    # No column changes. Without the wrapper, SQLite would rebuild the tables and drop their triggers.
    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField(
                    model_name="claim",
                    name="path",
                    field=models.TextField(help_text="The directory that contains all of its targets."),
                ),
                migrations.AlterField(
                    model_name="delivery",
                    name="position",
                    field=models.BigIntegerField(default=0, help_text="The seq assigned by a read; 0 while queued."),
                ),
                migrations.AlterField(
                    model_name="delivery",
                    name="urgent",
                    field=models.BooleanField(default=False, help_text="Delivered first, even during a pause."),
                ),
                migrations.AlterField(
                    model_name="key",
                    name="owner",
                    field=models.CharField(help_text="The user's name, kept if the user is deleted.", max_length=150),
                ),
                migrations.AlterField(
                    model_name="message",
                    name="actor_name",
                    field=models.CharField(blank=True, help_text="The user who sent or caused it.", max_length=150),
                ),
                migrations.AlterField(
                    model_name="message",
                    name="result",
                    field=models.JSONField(
                        blank=True, help_text="The result to return for a repeat of this send.", null=True
                    ),
                ),
                migrations.AlterField(
                    model_name="room",
                    name="resumes_at",
                    field=models.FloatField(default=0, help_text="When the typing pause expires; else 0."),
                ),
                migrations.AlterField(
                    model_name="room",
                    name="seq",
                    field=models.BigIntegerField(default=0, help_text="The last assigned sequence number."),
                ),
                migrations.AlterField(
                    model_name="room",
                    name="unattended_message_count",
                    field=models.BigIntegerField(default=0, help_text="Agent messages since an operator action."),
                ),
                migrations.AlterField(
                    model_name="room",
                    name="version",
                    field=models.BigIntegerField(default=0, help_text="Incremented by every published change."),
                ),
                migrations.AlterField(
                    model_name="seat",
                    name="accepts_direct_delivery",
                    field=models.BooleanField(default=False, help_text="Its open read accepts any message."),
                ),
                migrations.AlterField(
                    model_name="seat",
                    name="directory",
                    field=models.CharField(blank=True, help_text="A digest of its working directory.", max_length=64),
                ),
                migrations.AlterField(
                    model_name="seat",
                    name="send_block_reason",
                    field=models.CharField(
                        blank=True, help_text="Set while the loop guard blocks its sends.", max_length=280
                    ),
                ),
                migrations.AlterField(
                    model_name="seat",
                    name="unattended_message_count",
                    field=models.BigIntegerField(default=0, help_text="Messages since an operator action."),
                ),
                migrations.AlterField(
                    model_name="seatsession",
                    name="is_from_ticket",
                    field=models.BooleanField(default=False, help_text="Created for a watcher, from a ticket."),
                ),
                migrations.AlterField(
                    model_name="seatsession",
                    name="last_brake",
                    field=models.JSONField(
                        blank=True, help_text="The pause or stop in effect when it ended.", null=True
                    ),
                ),
            ]
        )
    ]
