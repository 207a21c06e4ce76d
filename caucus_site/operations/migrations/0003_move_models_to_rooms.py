from typing import Any

from django.core.management.color import no_style
from django.db import migrations


def move_to_rooms(apps: Any, schema_editor: Any) -> None:
    """Copy the rows with their ids, and relabel the content types, which permissions and admin history refer to."""
    content_types = apps.get_model("contenttypes", "ContentType").objects
    for model_name in ("retention", "webhook"):
        source, destination = apps.get_model("operations", model_name), apps.get_model("rooms", model_name)
        destination.objects.bulk_create(destination(**row) for row in source.objects.values())
        for sql in schema_editor.connection.ops.sequence_reset_sql(no_style(), [destination]):
            schema_editor.execute(sql)
        # It exists if `migrate rooms` was run separately.
        content_types.filter(app_label="rooms", model=model_name).delete()
        content_types.filter(app_label="operations", model=model_name).update(app_label="rooms")


class Migration(migrations.Migration):
    dependencies = [
        ("auth", "0001_initial"),
        ("contenttypes", "0002_remove_content_type_name"),
        ("operations", "0002_webhook_schedule"),
        ("rooms", "0007_retention_and_webhooks"),
    ]

    operations = [
        migrations.RunPython(move_to_rooms),
        migrations.DeleteModel("Retention"),
        migrations.DeleteModel("Webhook"),
    ]
