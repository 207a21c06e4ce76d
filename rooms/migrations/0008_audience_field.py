from django.db import migrations

import rooms.audiences


class Migration(migrations.Migration):
    dependencies = [
        ("rooms", "0007_retention_and_webhooks"),
    ]

    # No column changes. Without the wrapper, SQLite would rebuild the tables and drop their triggers.
    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField(
                    model_name="channel",
                    name="audience",
                    field=rooms.audiences.AudienceField(),
                ),
                migrations.AlterField(
                    model_name="floor",
                    name="audience",
                    field=rooms.audiences.AudienceField(),
                ),
                migrations.AlterField(
                    model_name="form",
                    name="audience",
                    field=rooms.audiences.AudienceField(),
                ),
                migrations.AlterField(
                    model_name="message",
                    name="audience",
                    field=rooms.audiences.AudienceField(),
                ),
            ]
        )
    ]
