import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True
    replaces = [("a2a", "0001_initial")]

    dependencies = [
        ("engine", "0001_tables"),
    ]

    operations = [
        migrations.CreateModel(
            name="Received",
            fields=[
                (
                    "fingerprint",
                    models.BinaryField(
                        help_text="Of the account and the message's id.", primary_key=True, serialize=False
                    ),
                ),
                (
                    "context",
                    models.BinaryField(
                        db_index=True, help_text="Of a task's first: its context's fingerprint.", null=True
                    ),
                ),
                ("message_box", models.BinaryField()),
                ("at", models.DateTimeField()),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="received", to="engine.run"
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
    ]
