import django.core.validators
import django.db.models.deletion
from django.db import migrations, models

import rooms.models.room_settings


class Migration(migrations.Migration):
    dependencies = [
        ("rooms", "0006_standard_names"),
    ]

    operations = [
        migrations.CreateModel(
            name="Retention",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "days",
                    models.PositiveIntegerField(
                        help_text="Older messages are deleted. Unread messages, pins, forms, decisions and the audit trail stay.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(36500),
                        ],
                    ),
                ),
                (
                    "room",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="retention", to="rooms.room"
                    ),
                ),
            ],
            options={
                "verbose_name": "retention rule",
            },
        ),
        migrations.CreateModel(
            name="Webhook",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "url",
                    models.URLField(
                        help_text="Such as a Slack incoming webhook's.",
                        max_length=1000,
                        validators=[rooms.models.room_settings.validate_webhook_url],
                        verbose_name="URL",
                    ),
                ),
                (
                    "secret",
                    models.CharField(
                        default=rooms.models.room_settings.generate_signing_secret,
                        max_length=64,
                        verbose_name="signing secret",
                    ),
                ),
                (
                    "cursor",
                    models.BigIntegerField(
                        default=0, help_text="The id of the last audit entry that was sent or skipped."
                    ),
                ),
                ("due_at", models.FloatField(default=0, help_text="No worker may send before this time.")),
                ("scheduled_at", models.FloatField(default=0, help_text="When `due_at` was set.")),
                (
                    "disabled",
                    models.BooleanField(default=False, help_text="The receiver answered 410. Save to enable it again."),
                ),
                ("failures", models.PositiveIntegerField(default=0, verbose_name="failures in a row")),
                ("last_error", models.CharField(blank=True, max_length=200)),
                (
                    "room",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="webhook", to="rooms.room"
                    ),
                ),
            ],
        ),
    ]
