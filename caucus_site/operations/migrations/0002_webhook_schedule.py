from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("operations", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="webhook",
            name="disabled",
            field=models.BooleanField(default=False, help_text="The receiver answered 410. Save to enable it again."),
        ),
        migrations.AddField(
            model_name="webhook",
            name="scheduled_at",
            field=models.FloatField(default=0, help_text="When `due_at` was set."),
        ),
    ]
