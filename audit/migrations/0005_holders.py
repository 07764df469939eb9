"""The table in which processes behind a pooler name their master keys."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("audit", "0004_retired_master_keys")]

    operations = [
        migrations.CreateModel(
            name="Holder",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("name", models.TextField()),
                (
                    "holds",
                    models.TextField(
                        help_text="The ids of its master keys, and of the folder that it reads them from."
                    ),
                ),
                ("seen_at", models.DateTimeField()),
            ],
            options={"default_permissions": ()},
        ),
    ]
