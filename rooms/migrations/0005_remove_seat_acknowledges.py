from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("rooms", "0004_fill_reader_kinds_and_pause_seqs"),
    ]

    operations = [
        migrations.RemoveField(
            model_name="seat",
            name="acknowledges",
        ),
    ]
