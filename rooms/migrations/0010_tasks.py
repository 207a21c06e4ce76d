import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("rooms", "0009_help_texts"),
    ]

    operations = [
        migrations.AddField(
            model_name="seat",
            name="is_waiting_for_task",
            field=models.BooleanField(default=False, help_text="It found no task to take, and is told of one."),
        ),
        migrations.AlterField(
            model_name="message",
            name="kind",
            field=models.CharField(
                choices=[
                    ("message", "Message"),
                    ("answer", "Answer"),
                    ("system", "System"),
                    ("control", "Control"),
                    ("task", "Task"),
                    ("event", "Event"),
                    ("form", "Form"),
                ],
                default="message",
                max_length=8,
            ),
        ),
        migrations.CreateModel(
            name="Task",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.PositiveIntegerField(help_text="Its public id, counted in each room from 1.")),
                ("title", models.CharField(max_length=200)),
                ("details", models.TextField(blank=True)),
                (
                    "paths",
                    models.JSONField(blank=True, default=list, help_text="They are claimed while it is in progress."),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("open", "Open"),
                            ("in_progress", "In progress"),
                            ("blocked", "Blocked"),
                            ("done", "Done"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="open",
                        max_length=11,
                    ),
                ),
                ("note", models.TextField(blank=True, help_text="Its result, or why it is blocked or cancelled.")),
                ("creator_name", models.CharField(help_text="The seat or the person who created it.", max_length=150)),
                (
                    "assignee_name",
                    models.CharField(
                        blank=True, help_text="It can name a seat that has not joined yet.", max_length=64
                    ),
                ),
                (
                    "reserved_for",
                    models.TextField(
                        blank=True,
                        help_text="The assignee's normalized name. Blank if any seat may take it, as after a release.",
                    ),
                ),
                (
                    "waiting_count",
                    models.PositiveIntegerField(default=0, help_text="How many of its prerequisites are unfinished."),
                ),
                ("created", models.DateTimeField(default=django.utils.timezone.now)),
                ("updated", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "assignee",
                    models.ForeignKey(
                        blank=True,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="tasks",
                        to="rooms.seat",
                    ),
                ),
                (
                    "creator",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="created_tasks",
                        to="rooms.seat",
                    ),
                ),
                ("prerequisites", models.ManyToManyField(blank=True, related_name="dependents", to="rooms.task")),
                (
                    "room",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="tasks",
                        to="rooms.room",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="claim",
            name="task",
            field=models.ForeignKey(
                blank=True,
                help_text="It lasts while this is in progress.",
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="claims",
                to="rooms.task",
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(fields=["room", "reserved_for", "status", "waiting_count", "number"], name="task_queue"),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(fields=["room", "status", "number"], name="task_by_status"),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(fields=["assignee", "status", "number"], name="task_by_assignee"),
        ),
        migrations.AddConstraint(
            model_name="task",
            constraint=models.UniqueConstraint(fields=("room", "number"), name="task_once"),
        ),
    ]
