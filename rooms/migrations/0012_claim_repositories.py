import time
from typing import Any

import django.db.models.deletion
from django.db import migrations, models


def make_claims_extensible(apps: Any, schema_editor: Any) -> None:
    """Let work extend the stored claims. Their `ttl` was not stored, so it is the default or the time that is left."""
    now = time.time()
    claims = apps.get_model("rooms", "Claim").objects
    claims.filter(expires_at__gt=models.F("ttl") + now).update(ttl=models.F("expires_at") - now)
    apps.get_model("rooms", "Seat").objects.filter(pk__in=claims.values("seat")).update(claims_extended_at=now)


class Migration(migrations.Migration):
    dependencies = [
        ("rooms", "0011_files"),
    ]

    operations = [
        migrations.CreateModel(
            name="Edit",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("path", models.CharField(max_length=512)),
                ("edited_at", models.FloatField()),
            ],
        ),
        migrations.RemoveConstraint(
            model_name="claim",
            name="claim_once",
        ),
        migrations.AddField(
            model_name="claim",
            name="repository",
            field=models.CharField(blank=True, help_text="If blank, it applies in every repository.", max_length=128),
        ),
        migrations.AddField(
            model_name="claim",
            name="ttl",
            field=models.FloatField(default=600, help_text="Seconds that it lasts after its holder works."),
        ),
        migrations.AddField(
            model_name="seat",
            name="claims_extended_at",
            field=models.FloatField(default=0, help_text="When its work last extended its claims; 0 if none."),
        ),
        migrations.AddField(
            model_name="seat",
            name="repository",
            field=models.CharField(blank=True, help_text="The repository that it works in, if known.", max_length=128),
        ),
        migrations.AlterField(
            model_name="claim",
            name="seat",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="claims", to="rooms.seat"
            ),
        ),
        migrations.AddConstraint(
            model_name="claim",
            constraint=models.UniqueConstraint(fields=("seat", "normalized_name"), name="claim_once_per_seat"),
        ),
        migrations.AddField(
            model_name="edit",
            name="room",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="edits", to="rooms.room"
            ),
        ),
        migrations.AddField(
            model_name="edit",
            name="seat",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="edits", to="rooms.seat"
            ),
        ),
        migrations.AddIndex(
            model_name="edit",
            index=models.Index(fields=["room", "path"], name="edit_by_path"),
        ),
        migrations.AddIndex(
            model_name="edit",
            index=models.Index(fields=["room", "edited_at"], name="edit_by_time"),
        ),
        migrations.AddConstraint(
            model_name="edit",
            constraint=models.UniqueConstraint(fields=("seat", "path"), name="edit_once"),
        ),
        migrations.RunPython(make_claims_extensible, migrations.RunPython.noop),
    ]
