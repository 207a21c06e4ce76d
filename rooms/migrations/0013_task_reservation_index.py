from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("rooms", "0012_claim_repositories")]

    operations = [
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                fields=["reserved_for", "status", "assignee", "room", "number"], name="task_by_reservation"
            ),
        ),
    ]
