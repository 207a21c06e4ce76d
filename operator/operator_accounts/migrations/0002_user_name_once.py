from django.db import migrations


class Migration(migrations.Migration):
    """Settles a race between two sign-ups whose names differ only by case."""

    dependencies = [("accounts", "0001_initial"), ("auth", "0012_alter_user_first_name_max_length")]
    operations = [
        migrations.RunSQL(
            "CREATE UNIQUE INDEX user_name_once ON auth_user (lower(username))", "DROP INDEX user_name_once"
        )
    ]
